"""What a drive is, and the home, model and QQ stand-in that it plays on."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Final

from onebot import GROUP_ID, USER_ID, Action, OneBot, Segment
from reloads import ready_gateways
from shelf import Config, Shelf, configure
from trial import Result

from kit import eventually, log_text
from model_server import ModelServer
from plugbay_host import Host
from plugbay_host.home import Home

NAPCAT: Final = "maibot-team.napcat-adapter"
PATIENCE: Final = 30


class Stage:
    host: Host
    qq: OneBot

    def __init__(self, shelf: Shelf, home: Home, model: ModelServer) -> None:
        self.home = home
        self.model = model
        self.shelf = shelf

    def install(self, plugin_id: str, config: Config | None = None) -> None:
        configure(self.shelf.copy_to(self.home, plugin_id), config)

    @asynccontextmanager
    async def running(self, gateway: str | None = None, settings: str | None = None) -> AsyncIterator[Host]:
        """The agent answers only when it is spoken to."""
        quiet = "[agent]\ntalk_value = 0\n[chat]\ntyping_speed = 0"
        self.home.settings_file.write_text(settings or self.model.settings(quiet), encoding="utf-8")
        async with Host(self.home.root, watch=False) as self.host:
            try:
                for name, status in self.host.status().items():
                    assert status.state == "serving", f"{name}: {status.error}"
                if gateway:
                    await eventually(lambda: ready_gateways(self.host, gateway), PATIENCE)
                yield self.host
            except Exception as error:
                for name in self.host.status():
                    error.add_note(f"The log of {name} ends:\n{log_text(self.host, name)[-1200:]}")
                raise

    async def ask(self, message: str | list[Segment], *, private: bool = False, replies: int = 1) -> Action:
        """Say something on QQ, and return the last of the bot's replies."""
        count = len(self.qq.sent) + replies
        await self.qq.push_message(message, group_id=None if private else GROUP_ID)
        await self.until(lambda: len(self.qq.sent) >= count)
        return self.qq.sent[count - 1]

    async def until(self, condition: Callable[[], object]) -> None:
        async with asyncio.timeout(PATIENCE):
            await self.qq.until(condition)

    async def use_tool(self, name: str, arguments: dict[str, Any]) -> str:
        """The model calls a tool and then repeats its result, which is returned as it arrives on QQ."""
        self.model.call(name, arguments).reply(_tool_result)
        return (await self.ask("Please look it up.", private=True)).text

    def prompt(self, index: int = -1) -> str:
        return json.dumps(self.model.requests[index]["messages"], ensure_ascii=False)


Script = Callable[[Stage], Awaitable[None]]


@dataclass(frozen=True)
class Drive:
    script: Script
    plugins: list[str]

    async def run(self, shelf: Shelf, home: Home) -> Result:
        async with ModelServer() as model:
            await self.script(Stage(shelf, home, model))
        return Result({"drive": None}, [f"Driven: {self.script.__doc__}"])


DRIVES: Final[dict[str, Drive]] = {}


def drive(plugin_id: str, *others: str) -> Callable[[Script], Script]:
    """Register a script that sets its own stage. Its docstring says what it shows."""

    def register(script: Script) -> Script:
        DRIVES[plugin_id] = Drive(script, [plugin_id, *others])
        return script

    return register


def on_qq(plugin_id: str, config: Config | None = None) -> Callable[[Script], Script]:
    """Register a script that talks to the plugin through the real NapCat adapter."""

    def register(script: Script) -> Script:
        async def staged(stage: Stage) -> None:
            async with OneBot() as stage.qq:
                stage.install(plugin_id, config)
                chats = {"chat.group_list": [str(GROUP_ID)], "chat.private_list": [str(USER_ID)]}
                stage.install(NAPCAT, {"napcat_server.port": stage.qq.port, **chats})
                async with stage.running(NAPCAT):
                    await script(stage)

        staged.__doc__ = script.__doc__
        drive(plugin_id, NAPCAT)(staged)
        return script

    return register


def expect(text: str, *parts: str) -> None:
    for part in parts:
        assert part in text, f"{part!r} is not in {text[:1500]!r}"


def _tool_result(request: dict[str, Any]) -> str:
    result = next(each["content"] for each in reversed(request["messages"]) if each["role"] == "tool")
    return " ".join(result.split())
