// A tool, a hook and a command. Needs a JDK 17 and msgpack-core: Debian's libmsgpack-java, or its jar in lib/.
import static org.msgpack.value.ValueFactory.*;

import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import org.msgpack.core.*;
import org.msgpack.value.*;

public class Main {
    static volatile String ending;

    static final List<?> COMPONENTS = List.of(
        Map.of("type", "TOOL", "name", "shout", "metadata", Map.of(
            "description", "Say something loudly",
            "parameters", Map.of(
                "type", "object",
                "properties", Map.of("text", Map.of("type", "string")),
                "required", List.of("text")))),
        Map.of("type", "HOOK_HANDLER", "name", "no_whispers", "metadata", Map.of("hook", "tool.call.before")),
        Map.of("type", "COMMAND", "name", "shout_here", "metadata", Map.of(
            "command_pattern", "^/shout (?P<text>.+)")));

    public static void main(String[] arguments) throws IOException {
        Wire.serve(Map.of(
            "hello", (params, id) -> 1,
            "load", (params, id) -> {
                ending = text(field(params.get(0), "config"), "ending");
                return Map.of("components", COMPONENTS);
            },
            "invoke", (params, id) -> invoke(params.get(1).toString(), params.get(3), id),
            "config_updated", (params, id) -> ending = text(params.get(1), "ending"),
            // It keeps no state, so a new version may start while this one still serves.
            "holdings", (params, id) -> List.of(),
            "stop", (params, id) -> null));
    }

    static Object invoke(String name, Value kwargs, Value cause) throws Exception {
        return switch (name) {
            case "shout" -> shout(text(kwargs, "text"));
            case "no_whispers" -> text(kwargs, "tool_name").equals("whisper") ? Map.of("action", "abort") : null;
            default -> {
                var said = shout(text(field(kwargs, "matched_groups"), "text"));
                Wire.call("send.text", Map.of("text", said, "stream_id", field(kwargs, "stream_id")), cause);
                yield List.of(true, "", true);
            }
        };
    }

    static String shout(String text) {
        return text.toUpperCase(Locale.ROOT) + ending;
    }

    static Value field(Value map, String key) {
        return Objects.requireNonNull(map.asMapValue().map().get(newString(key)), key + " is missing");
    }

    static String text(Value map, String key) {
        return field(map, key).asStringValue().asString();
    }
}

/** MessagePack-RPC with the host, on the socket that is this process's standard input. */
class Wire {
    interface Method {
        Object answer(ArrayValue params, Value id) throws Exception;
    }

    static final int REQUEST = 0, RESPONSE = 1;
    static final MessagePacker out = MessagePack.newDefaultPacker(new FileOutputStream(FileDescriptor.in));
    static final Map<Integer, CompletableFuture<ArrayValue>> waiting = new ConcurrentHashMap<>();
    static int lastId;

    static void serve(Map<String, Method> methods) throws IOException {
        var in = MessagePack.newDefaultUnpacker(new FileInputStream(FileDescriptor.in));
        var threads = Executors.newCachedThreadPool();
        while (in.hasNext()) {
            var message = in.unpackValue().asArrayValue();
            int kind = message.get(0).asIntegerValue().asInt();
            if (kind == REQUEST) threads.submit(() -> answer(methods, message));
            else if (kind == RESPONSE) waiting.remove(message.get(1).asIntegerValue().asInt()).complete(message);
            else if (message.get(1).toString().equals("exit")) break;
        }
        System.exit(0);
    }

    /** Use a capability. `cause` is the id of the request that is being served. */
    static Value call(String capability, Map<String, ?> arguments, Value cause) throws Exception {
        var answer = new CompletableFuture<ArrayValue>();
        synchronized (Wire.class) {
            waiting.put(++lastId, answer);
            send(REQUEST, lastId, "call", List.of(capability, arguments, cause));
        }
        var response = answer.get();
        if (!response.get(2).isNilValue()) throw new IOException(response.get(2).toString());
        return response.get(3);
    }

    static Void answer(Map<String, Method> methods, ArrayValue request) throws IOException {
        Value id = request.get(1), name = request.get(2);
        var method = methods.get(name.toString());
        try {
            if (method == null) send(RESPONSE, id, Map.of("code", "E_METHOD_NOT_ALLOWED", "message", name), null);
            else send(RESPONSE, id, null, method.answer(request.get(3).asArrayValue(), id));
        } catch (Exception error) {
            send(RESPONSE, id, error.toString(), null);
        }
        return null;
    }

    static synchronized void send(Object... message) throws IOException {
        out.packValue(value(Arrays.asList(message))).flush();
    }

    static Value value(Object plain) {
        if (plain == null) return newNil();
        if (plain instanceof Value value) return value;
        if (plain instanceof Boolean flag) return newBoolean(flag);
        if (plain instanceof Integer number) return newInteger(number);
        if (plain instanceof List<?> list) return newArray(list.stream().map(Wire::value).toList());
        if (plain instanceof Map<?, ?> map) {
            var entries = newMapBuilder();
            map.forEach((key, item) -> entries.put(value(key), value(item)));
            return entries.build();
        }
        return newString(plain.toString());
    }
}
