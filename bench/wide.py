"""Times what has no counterpart in `compare.py`: sustained chat, an image, each interface and capability."""

import argparse
import asyncio
import base64
import itertools
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import uvloop

from plugbay_host import CallFailed, Host
from plugbay_host.agent.conversation import Intent
from plugbay_host.collector import tune_collector
from plugbay_host.errors import PlugbayError
from plugbay_host.web.listener import listen_on
from plugbay_host.web.server import serving
from plugbay_sdk.capabilities import CAPABILITIES

MIB = 1 << 20
DRIVER = "bench.driver"
SMALL, LARGE = "x" * 100, "x" * 1_000_000
SETTINGS = """\
[limits]
proactive_per_hour = 100_000_000

[plugins."bench.driver"]
manager = true
"""
SERVER_SETTINGS = """
[install]
market = "{url}/plugins.json"

[llm]
base_url = "{url}/v1"
model = "served"
limits.requests_per_minute = 100_000_000
providers.plugin.client_type = "bench"
models.by_plugin.provider = "plugin"
"""
REFUSED = "always refused"


@contextmanager
def model_and_market():
    command = [sys.executable, Path(__file__).with_name("wide_server.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield SERVER_SETTINGS.format(url=server.stdout.readline().strip())
        finally:
            server.terminate()


@asynccontextmanager
async def running(*, hooks, settings=""):
    with tempfile.TemporaryDirectory(prefix="plugbay-bench-") as home:
        Path(home, "plugbay.toml").write_text(SETTINGS + settings)
        for name in ("driver", "answerer", *(f"hook{number}" for number in range(hooks))):
            folder = shutil.copytree(Path(__file__).with_name("wide_plugin"), Path(home, "plugins", name))
            manifest = {"id": f"bench.{name}", "capabilities": sorted(CAPABILITIES)}
            if name == "answerer":
                manifest["llm_providers"] = [{"client_type": "bench"}]
            (folder / "README.md").write_text(SMALL * 100)
            (folder / "_manifest.json").write_text(json.dumps(manifest))
        async with Host(home) as host:
            if errors := [status.error for status in host.status().values() if status.error]:
                raise SystemExit("\n".join(errors))
            tune_collector()  # As `plugbay run` does.
            yield host


def row(work, samples, seconds=None):
    samples = sorted(samples)
    p50, p99 = statistics.median(samples), samples[len(samples) * 99 // 100]
    rate = len(samples) / (seconds or sum(samples))
    print(f"| {work} | {p50 * 1e3:.3f} | {p99 * 1e3:.3f} | {rate:,.0f} |", flush=True)


def picture(size):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + os.urandom(size)).decode()


async def converse(host, work, **arguments):
    began = time.perf_counter()
    samples = await host.call_tool(DRIVER, "time_chat", arguments)
    row(work, samples, time.perf_counter() - began)


async def chat(seconds):
    async with running(hooks=1) as host:
        await converse(host, "Gateway, hook, command, reply: 1 user", users=1, seconds=5 * seconds)
        await converse(host, "Gateway, hook, command, reply: 64 users", users=64, seconds=50 * seconds)


async def image(seconds):
    async with running(hooks=5) as host:
        work = "A 5 MiB image through five hooks, and a reply"
        await converse(host, work, users=1, seconds=10 * seconds, image=picture(5 * MIB))


async def interfaces(seconds):
    async with running(hooks=0) as host, serving(host, listener := listen_on(0)):
        token = json.loads(host.home.daemon_file.read_bytes())["token"]
        reader, writer = await asyncio.open_connection(*listener.getsockname())

        async def post(path, body):
            """By hand, because a client library would take longer than the server."""
            content = json.dumps(body).encode()
            writer.write(
                f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
                "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(content)}\r\n\r\n".encode()
                + content
            )
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].split()[0])
            return json.loads(await reader.readexactly(length))["result"]

        async def over_mcp(arguments):
            call = {"name": "echo", "arguments": arguments}
            result = await post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
            return result["content"][0]["text"]

        for interface, echo in {
            "library": partial(host.call_tool, DRIVER, "echo"),
            "HTTP": partial(post, f"/api/v1/plugins/{DRIVER}/tools/echo"),
            "MCP": over_mcp,
        }.items():
            for size, data in (("100 B", SMALL), ("1 MB", LARGE)):
                await echo({"data": data})
                samples, end = [], time.perf_counter() + 3 * seconds
                while (began := time.perf_counter()) < end:
                    answer = await echo({"data": data})
                    samples.append(time.perf_counter() - began)
                    if not answer.startswith(SMALL):  # MCP cuts a long result, as for a model.
                        raise SystemExit(f"{interface} answered {answer[:200]!r}")
                row(f"Echo of {size}, {interface}", samples)
        writer.close()


def capability_calls(stream, message, person):
    """Each capability's name, what is large about this call if anything is, and its arguments."""
    to, chat_id = {"stream_id": stream}, {"chat_id": stream}
    span = {"start_time": 0, "end_time": time.time()}
    records = [{"id": number, "name": f"name {number}", "score": 0.5} for number in range(10_000)]
    segment, notes = {"type": "text", "data": SMALL}, {"model_name": "Notes"}
    ready = {"gateway_name": "wire", "ready": True, "platform": "bench", "account_id": "bot"}
    adjusted = {**chat_id, "value": 1}
    for size, value in (("", SMALL), ("1 MB", LARGE), ("10,000 records", records)):
        yield "api.call", size, {"api_name": "bench.answerer.mirror", "args": {"data": value}}
        yield "store.set", size, {"key": "value", "value": value}
        yield "store.get", size, {"key": "value"}
    for size, text in (("", SMALL), ("1 MB", LARGE)):
        yield "artifacts.save", size, {"path": "file.txt", "content": text}
        yield "database.save", size, {**notes, "data": {"text": text}, "key_field": "id", "key_value": 1}
        yield "database.get", size, notes
        yield "llm.generate", size, {"prompt": text}
        yield "llm.generate", f"{size} by a plugin".strip(), {"prompt": text, "model": "by_plugin"}
        yield "maisaka.reply.generate", size, {**to, "reference": text}
        yield "maisaka.context.append", size, {**to, "segments": [{"type": "text", "data": text}]}
        yield "tool.call", size, {"name": "echo", "args": {"data": text}}
    for size, count in (("", 1), ("1,000 messages", 1000)):
        yield "message.get_recent", size, {**chat_id, "limit": count}
        yield "message.get_by_time", size, {**span, "limit": count}
        yield "message.get_by_time_in_chat", size, {**chat_id, **span, "limit": count}
        yield "message.build_readable", size, {"messages": [message] * count}
    for size, data in (("", picture(1000)), ("1 MiB", picture(MIB))):
        yield "send.image", size, {**to, "image_base64": data}
        yield "send.emoji", size, {**to, "emoji_base64": data}
        yield "llm.transcribe_audio", size, {"audio_base64": data}
    for size, count in (("", 1), ("100 parts", 100)):
        yield "send.hybrid", size, {**to, "segments": [segment] * count}
        yield "send.forward", size, {**to, "messages": [{"user_id": "1", "segments": [segment]}] * count}
        yield "llm.embed", size, {"texts": [SMALL] * count}
        tools = [{"name": f"tool{n}", "parameters": {"city": {"type": "string"}}} for n in range(count)]
        yield "llm.generate_with_tools", size, {"prompt": SMALL, "tools": tools}
    for size, count in (("", 1), ("200 lines", 200)):
        yield "render.html2png", size, {"html": f"<p>{SMALL}</p>" * count}
    for names, args in (
        ("api.get", {"api_name": "bench.answerer.mirror"}),
        ("api.replace_dynamic", {"apis": []}),
        ("api.list artifacts.list store.keys tool.get_definitions llm.get_available_models", {}),
        ("chat.get_avatar", {"platform": "bench", "target_id": "user0"}),
        ("chat.get_all_streams chat.get_group_streams chat.get_private_streams", {"platform": "bench"}),
        ("chat.get_stream_by_group_id", {"platform": "bench", "group_id": "none"}),
        ("chat.get_stream_by_user_id person.get_id", {"platform": "bench", "user_id": "user0"}),
        ("chat.open_session", {"platform": "bench", "user_id": "user0", "chat_type": "private"}),
        ("component.get_all_plugins component.list_loaded_plugins component.list_registered_plugins", {}),
        ("component.get_plugin_info component.get_plugin_config_schema", {"plugin_name": DRIVER}),
        ("component.disable component.enable", {"name": "echo", "component_type": "TOOL"}),
        ("component.reload_plugin component.load_plugin", {"plugin_name": "bench.answerer"}),
        ("config.get config.get_plugin config.get_all", {"key": "absent"}),
        ("database.count database.query", {**notes, "filters": {"id": 1}}),
        ("frequency.set_adjust frequency.get_adjust frequency.get_current_talk_value", adjusted),
        ("gateway.update_state", ready),
        ("market.get_readme", {"plugin_id": DRIVER}),
        ("message.get_by_id", {"message_id": message["message_id"]}),
        ("message.count_new", {**chat_id, "since": 0}),
        ("person.get_id_by_name", {"person_name": "User"}),
        ("person.get_value", {"person_id": person, "field_name": "nickname"}),
        ("send.command", {**to, "command": "poke"}),
        ("send.custom", {**to, "message_type": "card", "content": {"title": SMALL}}),
        (" ".join(name for name in CAPABILITIES if name.startswith("statistics.")), {}),
        ("store.increment", {"key": "count"}),
    ):  # fmt: skip
        for name in names.split():
            yield name, "", args
    for size, text in (("", SMALL), ("1 MB", LARGE)):  # Last, or the rows that read history would get these.
        yield "send.text", size, {**to, "text": text}
    yield "market.search", "of 1,000 plugins", {"query": "dice"}
    yield "market.get_detail", "of 1,000 plugins", {"plugin_id": "bench.listed500"}
    yield "component.unload_plugin", REFUSED, {"plugin_name": DRIVER}


async def prepared_calls(host, ask, stream):
    """Those that need something in place. For a call that uses it up, the arguments are a function."""
    to, numbers = {"stream_id": stream}, itertools.count()

    def after(name, args):
        async def prepare():
            await ask(name, args)
            return args

        return prepare

    async def new_sticker(size):
        for sticker in host.back_ends.stickers.all():
            await host.back_ends.stickers.delete(sticker.digest, keep_description=False)
        return {"emoji_base64": picture(size), "description": "happy"}

    async def stored_sticker(size):
        return {"emoji_hash": (await ask("emoji.register", await new_sticker(size)))["hash"]}

    async def new_upload(size):
        upload = await host.back_ends.uploads.put(DRIVER, base64.b64decode(picture(size)))
        return {"upload_id": upload.upload_id}

    async def new_memory():
        return {"chat_id": stream, "content": f"Cat {next(numbers)} likes fish."}

    async def idle_agent():
        await host.agent.propose(stream, Intent(DRIVER, "Greet them.")).done.wait()
        return {**to, "intent": "Greet them."}

    note = {"model_name": "Scraps", "data": {"kind": "old"}, "filters": {"kind": "old"}}
    yield "database.delete", "", after("database.save", note)
    yield "artifacts.delete", "", after("artifacts.save", {"path": "file.txt", "content": SMALL})
    yield "store.delete", "", after("store.set", {"key": "value", "value": SMALL})
    for label, size in (("", 1000), ("1 MiB", MIB)):
        yield "webui.claim_upload", label, partial(new_upload, size)
        yield "emoji.delete", label, partial(stored_sticker, size)
        yield "emoji.register", label, partial(new_sticker, size)
        for name in ("emoji.get_all", "emoji.get_random", "emoji.get_by_description"):
            yield name, label, {"description": "happy"}
        image = {"type": "image", "binary_data_base64": picture(size)}
        await ask("maisaka.context.append", {**to, "segments": [image], "message_id": "shown"})
        yield "maisaka.context.resolve_image", label, {**to, "source_id": "shown"}
    for name in ("emoji.get_count", "emoji.get_emotions", "emoji.get_info"):
        yield name, "", {}
    for label, total in (("", 10), ("of 1,000 memories", 1000)):
        while (await ask("knowledge.save", await new_memory()))["memory_id"] < total:
            pass
        await ask("knowledge.search", search := {"chat_id": stream, "query": "cats"})
        yield "knowledge.search", label, search
    yield "knowledge.save", "", new_memory
    yield "maisaka.proactive.trigger", "", idle_agent


async def time_capability(host, name, label, args, seconds):
    async def timed(seconds):
        given = {"capability": name, "args": await args() if callable(args) else args, "seconds": seconds}
        samples = await host.call_tool(DRIVER, "time_capability", given)
        for entry in host.logs.tail(DRIVER, 5):  # Most failures are values, and only the log tells.
            if entry["event"].startswith(f"{name} failed") and label != REFUSED:
                raise PlugbayError(entry["event"])
        return samples

    await timed(0)  # What starts on first use is not timed.
    samples, end = [], time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < end:
        samples += await timed(0 if callable(args) else seconds)
    row(f"`{name}` {label}".strip(), samples)


async def capabilities(seconds):
    with model_and_market() as settings:
        async with running(hooks=0, settings=settings) as host:
            await host.call_tool(DRIVER, "time_chat", {"users": 1, "seconds": 1})
            ask = partial(host.capabilities.serve, host.fleet[DRIVER].current)
            stream = next(iter(host.chat.chats)).id
            [message] = (await ask("message.get_recent", {"chat_id": stream, "limit": 1}))["messages"]
            person = (await ask("person.get_id", {"platform": "bench", "user_id": "user0"}))["person_id"]
            untimed = dict.fromkeys(CAPABILITIES.keys() - {"gateway.route_message"}, "it has no row")

            async def attempt(name, label, args):
                try:
                    await time_capability(host, name, label, args, seconds / 2)
                    untimed.pop(name, None)
                except (CallFailed, PlugbayError) as error:
                    if name != "render.html2png":  # Chromium is optional.
                        raise SystemExit(f"{name}: {error}") from None
                    untimed[name] = error

            for call in capability_calls(stream, message, person):
                await attempt(*call)
            async for call in prepared_calls(host, ask, stream):
                await attempt(*call)
    print("\n`gateway.route_message` is timed as chat.")
    for name, reason in untimed.items():
        print(f"`{name}` was not timed: {reason}")


def main():
    parts = {part.__name__: part for part in (chat, image, interfaces, capabilities)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=0.2, help="scales the time given to each row")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| Work | p50, ms | p99, ms | A second |\n|---|--:|--:|--:|")
    for name in options.only:
        uvloop.run(parts[name](options.seconds))


if __name__ == "__main__":
    main()
