// The bridge, as a plugin's page sees it:
//
//   import { connect } from "/pages/kit/plugbay.js";
//   const plugbay = await connect();
//
// It runs inside the sandbox and has no rights. The console and the host decide what each call may do.

const CONNECT_TIMEOUT_MS = 10_000;
const BODILESS = [204, 205, 304];

export class BridgeError extends Error {
  constructor({ message, code, details }) {
    super(message);
    Object.assign(this, { name: "BridgeError", code, details });
  }
}

let connection;

export function connect() {
  return (connection ??= new Promise((resolve, reject) => {
    const fail = () => reject(new BridgeError({ message: "Open this page from the Plugbay console." }));
    if (parent === window) return fail();
    const timer = setTimeout(fail, CONNECT_TIMEOUT_MS);
    const { port1, port2 } = new MessageChannel();
    const bridge = new Bridge(port1);
    bridge.addEventListener("change", () => (clearTimeout(timer), resolve(bridge)), { once: true });
    parent.postMessage("plugbay:connect", location.origin, [port2]);
  }));
}

// Fires "change" when the theme or the language does.
class Bridge extends EventTarget {
  context = {};
  #port;
  #waiting = new Map();
  #lastId = 0;

  constructor(port) {
    super();
    this.#port = port;
    port.onmessage = ({ data }) => (data.context ? this.#adopt(data.context) : this.#settle(data));
  }

  call = (method, params = {}) =>
    new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      this.#port.postMessage({ id, method, params });
      this.#waiting.set(id, { resolve, reject });
    });

  tools = {
    list: () => this.call("tools.list"),
    call: (name, args = {}) => this.call("tools.call", { name, arguments: args }),
  };

  config = {
    get: () => this.call("config.get"),
    save: (values) => this.call("config.save", { values }),
  };

  store = {
    get: (key, fallback = null) => this.call("store.get", { key, default: fallback }),
    set: (key, value) => this.call("store.set", { key, value }),
    increment: (key, by = 1) => this.call("store.increment", { key, by }),
    delete: (key) => this.call("store.delete", { key }),
    keys: (prefix = "") => this.call("store.keys", { prefix }),
  };

  artifacts = {
    list: () => this.call("artifacts.list"),
    read: async (path) => new Blob([fromBase64(await this.call("artifacts.read", { path }))]),
    download: (path) => this.call("artifacts.download", { path }),
  };

  generate = (prompt, options = {}) => this.call("generate", { prompt, ...options });
  toast = (text) => this.call("toast", { text });
  copy = (text) => this.call("copy", { text });
  navigate = (to) => this.call("navigate", { to });

  fetch = (url, options) => this.#exchange("fetch", { url: String(url) }, options);

  route = (target, options) => {
    const { pathname, searchParams } = new URL(target, "http://plugin");
    const where = { path: decodeURIComponent(pathname), query: Object.fromEntries(searchParams) };
    return this.#exchange("route", where, options);
  };

  async #exchange(kind, where, { method = "GET", headers, body, json } = {}) {
    // A Response knows how to encode every kind of body, and which type to call it.
    const sent = json === undefined ? new Response(body, { headers }) : Response.json(json, { headers });
    const answer = await this.call(kind, {
      ...where,
      method: method.toUpperCase(),
      headers: Object.fromEntries(sent.headers),
      body: toBase64(new Uint8Array(await sent.arrayBuffer())),
    });
    return new Response(BODILESS.includes(answer.status) ? null : fromBase64(answer.body), answer);
  }

  #settle({ id, result, error }) {
    const { resolve, reject } = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (error) reject(new BridgeError(error));
    else resolve(result);
  }

  #adopt(context) {
    this.context = context;
    const root = document.documentElement;
    root.lang = context.language;
    root.dataset.theme = root.style.colorScheme = context.theme;
    for (const [name, value] of Object.entries(context.variables)) root.style.setProperty(name, value);
    this.dispatchEvent(new Event("change"));
  }
}

function toBase64(bytes) {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

function fromBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
