// `SentinelPlugin`, over Plugbay's bridge. The host puts this first in each page of a container.

(() => {
  const { plugin, types } = JSON.parse(document.currentScript.dataset.about);
  let connection;

  // Such pages treat every setting as text.
  const typed = (key, value) =>
    ({ number: Number(value), boolean: String(value) === "true" })[types[key]] ?? String(value);

  async function connect() {
    const bridge = await (await import("/pages/kit/plugbay.js")).connect();
    const declared = (values) => Object.entries(values).filter(([key]) => key in types);
    const keysOf = (values) => declared(values).map(([key]) => key);

    const methods = {
      "tool.call": async ({ name, arguments: args }) => {
        const { success, content, content_items = [], ...more } = await bridge.tools.call(name, args);
        const text = typeof content === "string" ? content : JSON.stringify(content);
        const media = content_items.map(({ content_type, mime_type, data }) => ({
          type: content_type,
          mimeType: mime_type,
          data,
        }));
        return {
          content: [{ type: "text", text }, ...media],
          isError: !success,
          structuredContent: more.structured_content,
          _meta: { artifacts: more.artifacts ?? [] },
        };
      },
      "artifact.list": () => bridge.artifacts.list(),
      "artifact.read": async ({ path, encoding }) =>
        encoding === "base64"
          ? bridge.call("artifacts.read", { path })
          : (await bridge.artifacts.read(path)).text(),
      "config.get": async () => {
        const open = declared(await bridge.config.get()).filter(([key]) => types[key] !== "secret");
        return Object.fromEntries(open.map(([key, value]) => [key, String(value)]));
      },
      "config.save": async ({ values }) => {
        const patch = Object.entries(values).map(([key, value]) => [key, value === "" ? null : typed(key, value)]);
        return keysOf(await bridge.config.save(Object.fromEntries(patch)));
      },
      "storage.get": ({ key }) => bridge.store.get(key),
      "storage.set": ({ key, value }) => bridge.store.set(key, value),
      "storage.delete": ({ key }) => bridge.store.delete(key),
    };
    const call = async (method, params = {}) => {
      if (!Object.hasOwn(methods, method)) throw new Error(`There is no method ${method}.`);
      return methods[method](params);
    };

    const [tools, config] = await Promise.all([bridge.tools.list(), bridge.config.get()]);
    return {
      context: { plugin, host: { id: "local", name: "Plugbay" }, project: null, tools, configKeys: keysOf(config) },
      call,
      callTool: (name, args = {}) => call("tool.call", { name, arguments: args }),
      listArtifacts: () => call("artifact.list"),
      readArtifact: (path, encoding = "text") => call("artifact.read", { path, encoding }),
      getConfig: () => call("config.get"),
      saveConfig: (values = {}) => call("config.save", { values }),
      storage: {
        get: (key) => call("storage.get", { key }),
        set: (key, value) => call("storage.set", { key, value }),
        delete: (key) => call("storage.delete", { key }),
      },
    };
  }

  // The page's own sdk.js, as a file or in a bundle, goes on to assign one that would get no answer here.
  const sdk = { protocol: 1, connect: () => (connection ??= connect()) };
  Object.defineProperty(window, "SentinelPlugin", { get: () => sdk, set() {} });
})();
