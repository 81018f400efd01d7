// MessagePack-RPC with the host, on the socket that is this process's standard input.
import { Socket } from "node:net";
import { decodeMultiStream, encode } from "@msgpack/msgpack";

const REQUEST = 0, RESPONSE = 1;
const socket = new Socket({ fd: 0 });
const waiting = new Map();
let lastId = 0;

/** Use a capability. `cause` is the id of the request that is being served. */
export function call(capability, args, cause) {
  return new Promise((resolve, reject) => {
    waiting.set(++lastId, { resolve, reject });
    socket.write(encode([REQUEST, lastId, "call", [capability, args, cause]]));
  });
}

/** Answer the host's requests. Each method takes the request's params and its id. */
export async function serve(methods) {
  for await (const message of decodeMultiStream(socket)) {
    if (message[0] === REQUEST) answer(methods, message);
    else if (message[0] === RESPONSE) settle(message);
    else if (message[1] === "exit") break;
  }
  process.exit(0);
}

async function answer(methods, [, id, method, params]) {
  const reply = (error, result) => socket.write(encode([RESPONSE, id, error, result]));
  if (!Object.hasOwn(methods, method)) return reply({ code: "E_METHOD_NOT_ALLOWED", message: method }, null);
  try {
    reply(null, await methods[method](params, id));
  } catch (error) {
    reply({ code: "E_PLUGIN_ERROR", message: String(error), details: { traceback: error?.stack ?? "" } }, null);
  }
}

function settle([, id, error, result]) {
  const { resolve, reject } = waiting.get(id);
  waiting.delete(id);
  if (error) reject(new Error(error.message));
  else resolve(result);
}
