"""The plugin that `wide.py` drives. Its folder's name says which of its parts it plays."""

import asyncio
import time
from itertools import count
from pathlib import Path

from plugbay_sdk import API, Command, HookHandler, LLMProvider, MessageGateway, Plugin, Tool

PLATFORM = "bench"
ACCOUNT = "bot"


class Driver(Plugin):
    """The gateway, and the caller of capabilities."""

    def __init__(self):
        super().__init__()
        self._numbers = count(time.time_ns())
        self._replies = {}

    async def on_load(self):
        await self.ctx.gateway.update_state("wire", ready=True, platform=PLATFORM, account_id=ACCOUNT)

    @Tool("echo", description="Return the argument.")
    async def echo(self, data: str):
        return data

    @Tool("time_capability", description="Call a capability again and again, and give each duration.")
    async def time_capability(self, capability, args, seconds, **_):
        samples, end = [], time.perf_counter() + seconds
        while not samples or time.perf_counter() < end:
            began = time.perf_counter()
            await self.ctx.call_capability(capability, **args)
            samples.append(time.perf_counter() - began)
        return samples

    @API("adapter.avatar.get", public=True)
    async def avatar(self, **_):
        return {"status": "available", "url": "https://example.com/avatar.png"}

    @MessageGateway("duplex", name="wire", platform=PLATFORM)
    async def wire(self, message, **_):
        if waiting := self._replies.pop(message["processed_plain_text"][:30], None):
            waiting.set_result(None)
        return {"success": True}

    @Tool("time_chat", description="Give the time from each message to its reply.")
    async def time_chat(self, users, seconds, image="", **_):
        samples, end = [], time.perf_counter() + seconds

        async def converse(user):
            while time.perf_counter() < end:
                number = str(next(self._numbers))
                segments = [{"type": "text", "data": f"/ping {number}"}]
                if image:  # Each is new to the media store.
                    segments.append({"type": "image", "binary_data_base64": f"{number:0>32}{image}"})
                message = {
                    "message_id": number,
                    "platform": PLATFORM,
                    "message_info": {"user_info": {"user_id": f"user{user}", "user_nickname": "User"}},
                    "raw_message": segments,
                }
                self._replies[number] = reply = asyncio.get_running_loop().create_future()
                began = time.perf_counter()
                if not await self.ctx.gateway.route_message("wire", message):
                    raise RuntimeError("The message was refused.")
                await reply
                samples.append(time.perf_counter() - began)

        await asyncio.gather(*map(converse, range(users)))
        return samples


class Answerer(Plugin):
    @Command("ping", pattern=r"^/ping (?P<number>\d+)")
    async def ping(self, stream_id, matched_groups, **_):
        return bool(await self.ctx.send.text(matched_groups["number"], stream_id)), "", True

    @API("mirror", public=True)
    async def mirror(self, data=None):
        return data

    @LLMProvider("bench")
    async def model(self, operation, request):
        return {"content": "Hello."}


class Hook(Plugin):
    @HookHandler("chat.receive.before_process", name="look")
    async def look(self, message, **_):
        """Hands the whole message back, as most hooks do."""
        return {"action": "continue", "modified_kwargs": {"message": message}}


def create_plugin():
    return {"driver": Driver, "answerer": Answerer}.get(Path(__file__).parent.name, Hook)()
