// `Ambrace`, over Plugbay's bridge. The host puts this first in the page of a manifest.json.

(() => {
  const methods = {
    ai: (bridge, { messages, model, temperature }) => bridge.generate(messages, { model, temperature }),
    "store.get": (bridge, { key }) => bridge.store.get(key),
    "store.set": (bridge, { key, value }) => bridge.store.set(key, value),
    http: async (bridge, { url, method, headers, body }) => {
      const content = typeof body === "string" ? { body } : { json: body ?? undefined };
      const answer = await bridge.fetch(url, { method: method ?? "GET", headers: headers ?? {}, ...content });
      return { status: answer.status, headers: Object.fromEntries(answer.headers), body: await answer.text() };
    },
    toast: (bridge, { msg }) => bridge.toast(msg),
    copy: (bridge, { text }) => bridge.copy(text),
    navigate: (bridge, { url }) => bridge.navigate(url),
    openChat: (bridge) => bridge.navigate("chat"),
    call: (_, { api, params }) => call(api, params),
  };

  async function call(api, params) {
    if (!Object.hasOwn(methods, api)) throw new Error(`Plugbay has no ${api}. See docs/porting.md.`);
    return methods[api](await (await import("/pages/kit/plugbay.js")).connect(), params ?? {});
  }

  window.Ambrace = {
    call,
    ai: (params) => call("ai", params),
    store: { get: (key) => call("store.get", { key }), set: (key, value) => call("store.set", { key, value }) },
    http: (url, method, body, headers) => call("http", { url, method, headers, body }),
    toast: (msg) => call("toast", { msg }),
    copy: (text) => call("copy", { text }),
    navigate: (url) => call("navigate", { url }),
    ...Object.fromEntries(["openChat", "getAiList", "getAiInfo", "getUserInfo"].map((api) => [api, () => call(api)])),
  };
})();
