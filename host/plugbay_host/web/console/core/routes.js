// Addresses within the console. They live in the fragment, so the daemon serves one page.

export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export const pluginLink = (id, ...rest) => link("plugins", id, ...rest);

export function currentPath() {
  try {
    return location.hash.split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}
