"""An IRC gateway. Every gateway has these four jobs:

1. Keep a connection in a service.
2. Tell the host when it is ready, and when it no longer is.
3. Turn the platform's messages into the host's.
4. Deliver the host's messages, or say why not.
"""

import re
import uuid
from typing import Any

from plugbay_sdk import MessageGateway, Plugin, Service
from plugbay_sdk.errors import CallFailed
from plugbay_sdk.shapes import DeliveryResult, Message, Segment

from .connection import Connection, connect
from .protocol import Line, plain
from .settings import IrcConfig

GATEWAY = "irc"


class IrcGateway(Plugin):
    config_model = IrcConfig

    connection: Connection | None = None

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        if self.connection:
            await self.connection.quit()  # The service then connects with the new settings.

    @Service()
    async def stay_connected(self) -> None:
        """Plugbay starts this again when it ends, and never in two generations at once."""
        settings = self.config.irc
        try:
            async with connect(settings) as connection:
                self.ctx.logger.info("Connected to %s as %s", settings.server, connection.nick)
                await self.listen(connection)
        except OSError as error:
            self.ctx.logger.warning("No connection to %s:%d (%r).", settings.server, settings.port, error)

    async def listen(self, connection: Connection) -> None:
        self.connection = connection
        try:
            # Chat ids derive from the account, so it is the configured nick even when that one was taken.
            await self.ctx.gateway.update_state(
                GATEWAY, ready=True, account_id=self.config.irc.nick, scope=self.config.irc.server
            )
            while True:
                match await connection.receive():
                    case Line(sender, "PRIVMSG", [target, text]) if not text.startswith("\x01"):
                        await self.route(self.to_message(sender, target, plain(text), connection.nick))
                    case Line(_, code, [_, *details]) if code.startswith("4"):
                        self.ctx.logger.warning("The server says: %s", " ".join(details))
                    case _:
                        pass
        finally:
            self.connection = None
            await self.ctx.gateway.update_state(GATEWAY, ready=False)

    async def route(self, message: dict[str, Any]) -> None:
        try:
            await self.ctx.gateway.route_message(GATEWAY, message)
        except CallFailed as error:
            self.ctx.logger.warning("The host refused a message: %s", error)

    def to_message(self, sender: str, target: str, text: str, own_nick: str) -> dict[str, Any]:
        text, addressed = re.subn(rf"^{re.escape(own_nick)}[:,]\s*", "", text, flags=re.IGNORECASE)
        text = re.sub(rf"^{re.escape(self.config.irc.command_prefix)}(?=\w)", "/", text)
        in_channel = target.startswith(("#", "&"))
        return {
            "message_id": uuid.uuid4().hex,  # IRC has no ids of its own.
            "platform": "irc",
            "message_info": {
                "user_info": {"user_id": fold_case(sender), "user_nickname": sender},
                "group_info": {"group_id": fold_case(target), "group_name": target} if in_channel else None,
            },
            "raw_message": [{"type": "text", "data": text}],
            "is_mentioned": bool(addressed),
        }

    @MessageGateway("duplex", name=GATEWAY, platform="irc", protocol="irc")
    async def deliver(self, message: Message) -> DeliveryResult:
        if self.connection is None:
            return {"success": False, "error": "Not connected to the IRC server."}
        info = message["message_info"]
        group = info["group_info"]
        target = group["group_id"] if group else info["additional_config"]["platform_io_target_user_id"]
        await self.connection.say(target, "".join(map(as_text, message["raw_message"])))
        return {"success": True}


def fold_case(name: str) -> str:
    """Servers ignore the case of ASCII letters only."""
    return name.encode().lower().decode()


def as_text(segment: Segment) -> str:
    match segment["type"]:
        case "text":
            return segment["data"]
        case "at":
            return f"{segment['data']['target_user_id']}: "
        case "reply":
            return ""
        case other:
            return f"[{other}]"


def create_plugin() -> IrcGateway:
    return IrcGateway()
