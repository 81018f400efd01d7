"""A scripted OpenAI-compatible server on loopback.

    async with ModelServer() as server:
        plugins.settings(server.settings())
        server.call("weather", {"city": "Oslo"}).reply("It rains.")
        ...
        server.requests[0]["messages"]

Each request takes the next step of the script. With none left, a chat request gets `default` (or a 400
if that is None) and audio is transcribed as "heard". Texts to embed get `embedding(text)`, and leave
the script alone unless `scripted_embeddings` is set.
"""

import asyncio
import json
import math
import re
import zlib
from collections import deque

from aiohttp import web

DIMENSIONS = 64
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def embedding(text):
    """A unit vector. Texts that share words, or Chinese characters, are near each other."""
    vector = [0.0] * DIMENSIONS
    for word in re.findall(r"[a-z0-9]+|\w", text.lower()) or [text]:
        vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return [value / math.hypot(*vector) for value in vector]


def tool_call(name, arguments, call_id="call_0"):
    """`arguments` is a dict, or the text to send in its place, which need not be JSON."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


class ModelServer:
    def __init__(self, default=None):
        self.default = default
        self.scripted_embeddings = False
        # The JSON body or form of each request, with its `path` and `headers` added.
        self.requests = []
        self._script = deque()
        self._arrival = asyncio.Condition()
        self._released = asyncio.Event()
        self._calls = 0

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        self.release()
        await self._runner.cleanup()

    def settings(self, more="", **llm):
        """plugbay.toml with the model "mock" for every task. Keywords go in [llm]; `more` follows it."""
        keys = {"base_url": self.url, "model": "mock", **llm}
        return "\n".join(
            ["[llm]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items()), more, ""]
        )

    # The script. Each of these returns the server, so they chain.

    def reply(self, text="", *, calls=(), reasoning=None, usage=USAGE, delay=0, held=False, end=None):
        """`text` may be a function of the request. A `held` reply waits for `release()`.

        `end` is its `finish_reason`.
        """

        async def step(request):
            await (self._released.wait() if held else asyncio.sleep(delay))
            message = {"role": "assistant", "content": (text(request) if callable(text) else text) or None}
            message |= {"tool_calls": list(calls)} if calls else {}
            message |= {"reasoning_content": reasoning} if reasoning else {}
            ending = end or ("tool_calls" if calls else "stop")
            choice = {"index": 0, "message": message, "finish_reason": ending}
            return web.json_response({"model": request["model"], "choices": [choice], "usage": usage})

        return self.step(step)

    def call(self, name, arguments=None, *, text="", **options):
        """Call one tool. `arguments` as text is sent as it is: `call("f", "{oops")` is a malformed call."""
        self._calls += 1
        return self.reply(text, calls=[tool_call(name, arguments or {}, f"call_{self._calls}")], **options)

    def fail(self, status=500, message="It broke.", *, times=1, headers=None):
        """The client tries 408, 409, 429 and 5xx three times, unless `settings(retries=0)`."""
        for _ in range(times):
            body = json.dumps({"error": {"message": message, "type": "error", "code": None}})
            self.raw(body, status=status, headers={"retry-after-ms": "1"} if headers is None else headers)
        return self

    def rate_limit(self, times=1):
        return self.fail(429, "Rate limit reached.", times=times)

    def stream(self, *deltas, end="stop"):
        """An event for each delta. With no `end`, the stream stops short."""
        chunks = [{"choices": [{"delta": delta}], "usage": None} for delta in deltas]
        if end:
            chunks += [{"choices": [{"delta": {}, "finish_reason": end}]}, {"choices": [], "usage": USAGE}]
        events = [*map(json.dumps, chunks), *["[DONE]"] * bool(end)]
        body = ": waiting\r\n\r\n" + "".join(f"data: {event}\r\n\r\n" for event in events)
        return self.raw(body, content_type="text/event-stream")

    def hang(self):
        return self.reply("too late", held=True)

    def raw(self, body, *, status=200, content_type="application/json", headers=None):
        async def step(request):
            return web.Response(text=body, status=status, content_type=content_type, headers=headers)

        return self.step(step)

    def step(self, respond):
        """`respond` is an async function from the recorded request to an aiohttp response."""
        self._script.append(respond)
        return self

    def release(self):
        self._released.set()

    async def received(self, count=1):
        """Wait for the `count`th request, and return it."""
        async with asyncio.timeout(30), self._arrival:
            await self._arrival.wait_for(lambda: len(self.requests) >= count)
        return self.requests[count - 1]

    async def _serve(self, http):
        body = await http.json() if http.content_type == "application/json" else dict(await http.post())
        if upload := body.get("file"):
            with upload.file:
                body["file"] = (upload.filename, upload.file.read())
        request = {**body, "path": http.match_info["path"], "headers": http.headers.copy()}
        async with self._arrival:
            self.requests.append(request)
            self._arrival.notify_all()
        if request["path"] == "embeddings" and not self.scripted_embeddings:
            data = [{"index": i, "embedding": embedding(text)} for i, text in enumerate(body["input"])]
            return web.json_response({"data": data, "usage": {"prompt_tokens": len(data)}})
        if not self._script:
            if request["path"] == "audio/transcriptions":
                return web.json_response({"text": "heard"})
            if self.default is None:
                self.fail(400, "The script has no reply left.")
            else:
                self.reply(self.default)
        return await self._script.popleft()(request)
