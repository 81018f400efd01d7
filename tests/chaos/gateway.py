"""A gateway whose chat platform is a tool: `ask` hands in a message and waits for its reply."""

import asyncio
import itertools
from contextlib import suppress

from plugbay_sdk import MessageGateway, Plugin, Tool
from plugbay_sdk.errors import CallFailed

PATIENCE = 15


class Gateway(Plugin):
    async def on_load(self):
        self.waiting, self.numbers = {}, itertools.count()
        await self.ctx.gateway.update_state("wire", ready=True, account_id="1")

    async def on_unload(self):
        pass

    async def on_config_update(self, scope, config_data, version):
        pass

    @Tool("tell")
    async def tell(self, text):
        message = {
            "message_id": str(next(self.numbers)),
            "platform": "chaos",
            "message_info": {"user_info": {"user_id": "2", "user_nickname": "User"}, "group_info": None},
            "raw_message": [{"type": "text", "data": text}],
        }
        # A message that the host has refused is still the platform's, which offers it again.
        while True:
            with suppress(CallFailed):
                return await self.ctx.gateway.route_message("wire", message)
            await asyncio.sleep(0.05)

    @Tool("ask")
    async def ask(self, command):
        token = str(next(self.numbers))
        self.waiting[token] = answered = asyncio.Event()
        async with asyncio.timeout(PATIENCE):
            await self.tell(f"/{command} {token}")
            await answered.wait()

    @MessageGateway("duplex", name="wire", platform="chaos")
    async def wire(self, message, **_):
        if answered := self.waiting.pop(message["processed_plain_text"], None):
            answered.set()


def create_plugin():
    return Gateway()
