// Builds and updates nodes. Strings only ever become text.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];
const NOTHING = [null, undefined, false, ""];

export const present = (children) => [children].flat(Infinity).filter((child) => !NOTHING.includes(child));

/** `on…` are handlers, `style` is an object, and `key` tells `morph` which sibling is which. */
export function h(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.append(...present(children));
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on") || name === "key" || name === "value") node[name] = value;
    else if (name === "style") for (const entry of Object.entries(value)) node.style.setProperty(...entry);
    else node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/** Like `fill`, but changes the nodes that are there, so that focus, selection and scrolling stay. */
export function morph(parent, ...children) {
  const focused = document.activeElement;
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  patchChildren(parent, nodes);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map((node) => patch(spare.get(identity(node))?.shift(), node));
  for (const nodes of spare.values()) for (const node of nodes) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (!old || old === fresh) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "aria-busy") old.removeAttribute(name);
  }
  for (const name of fresh.getAttributeNames()) {
    const value = fresh.getAttribute(name);
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) if (old[name] !== fresh[name]) old[name] = fresh[name];
  const { value, checked } = fresh;
  patchChildren(old, [...fresh.childNodes]);
  if (old.type === "checkbox") old.checked = checked;
  if (old instanceof HTMLSelectElement) old.value = value;
  return old;
}

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

let ids = 0;
export const newId = () => `id${++ids}`;
