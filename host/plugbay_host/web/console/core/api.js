// The HTTP API, and the session that opens it.

import { t } from "./i18n.js";

const SESSION = "plugbay.session";
const RECONNECT_MS = 2000;

export const sessionEvents = new EventTarget();
export const hasSession = () => localStorage.getItem(SESSION) !== null;

function setSession(token, why) {
  if (token) localStorage.setItem(SESSION, token);
  else localStorage.removeItem(SESSION);
  sessionEvents.dispatchEvent(new CustomEvent("change", { detail: why }));
}

addEventListener(
  "storage",
  ({ key }) => key === SESSION && sessionEvents.dispatchEvent(new CustomEvent("change")),
);

export async function logIn(code) {
  setSession((await api.post("/login", { code })).token);
}

export async function logOut() {
  await api.delete("/session");
  setSession(null);
}

/** A template tag that escapes its values: path`/plugins/${id}`. */
export const path = (strings, ...values) => String.raw(strings, ...values.map(encodeURIComponent));

/** Account and group ids can be too long for a number, and must not be rounded. */
export function parseExactly(text) {
  return JSON.parse(text, (_key, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value,
  );
}

export function toJson(value, indent) {
  return JSON.stringify(
    value,
    (_key, item) => (typeof item === "bigint" ? JSON.rawJSON(item) : item),
    indent,
  );
}

/** Resolves to the response. Rejects with an error that has the API's `code` and `details`. */
export async function request(method, route, body, signal) {
  const isFile = body instanceof Blob;
  const token = localStorage.getItem(SESSION);
  const headers = {
    Authorization: `Bearer ${token}`,
    "Content-Type": isFile ? "application/octet-stream" : "application/json",
  };
  const options = { method, headers, signal, body: isFile ? body : toJson(body) };
  const response = await fetch(`/api/v1${route}`, options).catch((error) => {
    throw signal?.aborted ? error : new Error(t("Plugbay does not answer. Is it still running?"));
  });
  if (response.ok) return response;
  if (response.status === 401 && route !== "/login" && token && token === localStorage.getItem(SESSION)) {
    setSession(null, t("Your session has ended."));
  }
  const { error } = await response.json();
  throw Object.assign(new Error(error.message), error);
}

const json = async (...args) => (await request(...args)).json();

export const api = {
  get: (route, signal) => json("GET", route, undefined, signal),
  post: (route, body, signal) => json("POST", route, body, signal),
  put: (route, body) => json("PUT", route, body),
  delete: (route) => json("DELETE", route),
};

/** Calls `onItems` with each batch of a stream's lines, and `onOpen` at each connection, until `signal`. */
export async function stream(route, signal, { onItems, onOpen }) {
  while (!signal.aborted) {
    try {
      const response = await request("GET", route, undefined, signal);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onOpen?.();
      for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        onItems(lines.map((line) => JSON.parse(line)));
      }
    } catch {
      // The shell tells of an outage.
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
