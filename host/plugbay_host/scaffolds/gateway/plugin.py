"""A chat platform in miniature: each TCP connection is one user, and each line one message."""

import asyncio
from contextlib import closing, suppress
from uuid import uuid4

from plugbay_sdk import Field, MessageGateway, Plugin, PluginConfigBase, Service
from plugbay_sdk.shapes import DeliveryResult, Message


class Server(PluginConfigBase):
    """Where it listens. A change takes a reload."""

    port: int = Field(default=7600, ge=0, le=65535, description="On 127.0.0.1; 0 picks a free one")


class Settings(PluginConfigBase):
    server: Server = Server()


class Lines(Plugin):
    config_model = Settings

    def __init__(self) -> None:
        super().__init__()
        self.users: dict[str, asyncio.StreamWriter] = {}

    @Service()
    async def listen(self) -> None:
        """Accept connections for as long as this version serves."""
        with closing(await asyncio.start_server(self.accept, "127.0.0.1", self.config.server.port)) as server:
            await self.ctx.gateway.update_state("lines", ready=True, account_id="bot")
            self.ctx.logger.info("Listening on port %d", server.sockets[0].getsockname()[1])
            await asyncio.Event().wait()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.ctx.create_task(self.talk(reader, writer))

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        user = uuid4().hex[:8]
        self.users[user] = writer
        try:
            with suppress(ConnectionError):
                async for line in reader:
                    await self.receive(user, line.decode(errors="replace").strip())
        finally:
            self.users.pop(user).close()

    async def receive(self, user: str, text: str) -> None:
        message = {
            "message_id": uuid4().hex,
            "platform": "lines",
            "message_info": {"user_info": {"user_id": user, "user_nickname": user}},
            "raw_message": [{"type": "text", "data": text}],
        }
        await self.ctx.gateway.route_message("lines", message)

    @MessageGateway("duplex", name="lines", platform="lines")
    async def deliver(self, message: Message) -> DeliveryResult:
        user = message["message_info"]["additional_config"].get("platform_io_target_user_id")
        if user not in self.users:
            return {"success": False, "error": "that user has left"}
        self.users[user].write(f"{message.get('processed_plain_text', '')}\n".encode())
        await self.users[user].drain()
        return {"success": True}


def create_plugin() -> Lines:
    return Lines()
