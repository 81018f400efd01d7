// A tool, a hook and a command. Run `npm install` in this folder first.
import { call, serve } from "./wire.js";

let config;
const shout = (text) => text.toUpperCase() + config.ending;

const components = [
  {
    type: "TOOL",
    name: "shout",
    metadata: {
      description: "Say something loudly",
      parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    },
  },
  { type: "HOOK_HANDLER", name: "no_whispers", metadata: { hook: "tool.call.before" } },
  { type: "COMMAND", name: "shout_here", metadata: { command_pattern: "^/shout (?P<text>.+)" } },
];

const handlers = {
  shout: ({ text }) => shout(text),
  no_whispers: ({ tool_name }) => (tool_name === "whisper" ? { action: "abort" } : null),
  async shout_here({ matched_groups, stream_id }, cause) {
    await call("send.text", { text: shout(matched_groups.text), stream_id }, cause);
    return [true, "", true];
  },
};

await serve({
  hello: () => 1,
  load([request]) {
    config = request.config;
    return { components };
  },
  invoke: ([, name, , kwargs], id) => handlers[name](kwargs, id),
  config_updated([, updated]) {
    config = updated;
  },
  // It keeps no state, so a new version may start while this one still serves.
  holdings: () => [],
  stop: () => null,
});
