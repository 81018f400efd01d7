"""What a test holds: a bot to talk to, whose every method returns once its work is done."""

import os
import re
import tomllib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Final, Self, cast

import tomlkit

from plugbay_host.chat.local import operator_message
from plugbay_host.chat.messages import chat_id_of
from plugbay_host.chat.segments import read_segment
from plugbay_host.errors import PlugbayError, ReloadFailed
from plugbay_host.host import Host
from plugbay_host.models.items import from_prompt
from plugbay_host.pack import gather
from plugbay_host.plugins.config_file import ConfigFile
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.routing.hooks import Fired
from plugbay_host.runtime.status import State
from plugbay_host.testing.model import ScriptedModel
from plugbay_host.testing.run import Run
from plugbay_host.testing.stage import Stage
from plugbay_host.tracebacks import authors_view
from plugbay_sdk.errors import CallFailed
from plugbay_sdk.shapes import Message

# pytest then shows the author's test, and not this file.
__tracebackhide__ = True


# It turns a hang into a failure, and never sets the pace.
_TIMEOUT: Final = 10.0
_UNCAUGHT: Final = re.compile(r"The (task|service) .* (raised|failed)")
# Older versions of asyncio log this when a server's connection is cancelled at unload.
_CANCELLED: Final = re.compile(r"(?s)\AException in callback [^\n]*StreamReaderProtocol.*CancelledError\s*\Z")


class PluginFailed(AssertionError):
    """The plugin did not load, or let an exception escape. The text has its traceback."""


class Bot:
    """It starts at its first use, so `add`, `configure` and `model` can prepare it."""

    def __init__(self, stage: Stage) -> None:
        self.model = ScriptedModel()
        self._stage = stage
        self._home = stage.new_home()
        self._manifests: list[Manifest] = []
        # The author's folder for each copy.
        self._originals: dict[Path, Path] = {}
        self._run: Run | None = None
        self._stack = ExitStack()
        self._log_checked = self._log_awaited = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    # Setting up

    def add(self, folder: str | os.PathLike[str]) -> None:
        """Run a copy of this plugin too: the files that `plugbay pack` takes. The first is the subject."""
        if self._run:
            raise PlugbayError("The bot has started. Add plugins before anything else.")
        contents = gather(Path(folder))
        original, manifest = contents.snapshot.folder, contents.snapshot.manifest
        if original in self._originals.values():
            return
        copy = self._home.plugins / original.name
        copy = copy.with_name(manifest.id) if copy.exists() else copy
        for name, (data, is_program) in contents.files.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(data)
            (copy / name).chmod(0o755 if is_program else 0o644)
        self._manifests.append(manifest)
        self._originals[copy] = original

    def start(self, *, settings: str = "", agent: bool = False) -> None:
        """`settings` is the text of a plugbay.toml. With `agent`, the model answers what no command takes."""
        if self._run:
            raise PlugbayError("The bot has started. Call `start` once, before talking to it.")
        self._home.settings_file.write_text(tomlkit.dumps(self._settings(settings)), encoding="utf-8")
        ids = [manifest.id for manifest in self._manifests]
        self._stage.lend_environments(self._home, ids)
        portal = self._stage.portal
        run = self._run = portal.call(partial(Run, self._home, self._stage.launcher, self.model, agent=agent))
        self._stack.enter_context(portal.wrap_async_context_manager(run.running(ids)))
        self._do(_nothing)
        for plugin_id, status in portal.call(run.host.status).items():
            if status.state is not State.SERVING:
                fix = f"{plugin_id} is {status.state}. Call bot.configure({{'plugin.enabled': True}}) first."
                raise PluginFailed(self._for_author(status.error or fix))

    def stop(self) -> None:
        """Unload the plugins. The fixture does this after the test."""
        self._stack.close()
        self._raise_failures()

    def configure(self, values: Mapping[str, Any]) -> None:
        """Set the subject's config by dotted keys. If it is running, `on_config_update` has run on return."""
        file = ConfigFile(self.folder)
        for key, value in values.items():
            file.set(key, value)
        if self._run:
            self._do(self._apply_config)

    def reload(self) -> None:
        """Swap in a new generation, from `folder`, with whatever it now declares. Raises ReloadFailed."""

        async def swap() -> None:
            permits = self.host.fleet.permits
            try:
                await self.host.reload(self.plugin_id)
            except ReloadFailed:
                if not (await permits.show(self.plugin_id)).waiting:
                    raise
                await self._running().settle()
                self._log_checked = len(self._running().log)
                await permits.approve(self.plugin_id)

        self._do(swap)

    # Acting

    def say(self, text: str, *, user: str | None = None, group: str | None = None) -> list[str]:
        """The bot's replies. Without `user` the operator speaks, and without `group` in private."""
        run = self._running()
        before = len(run.sent)
        journey = self._do(lambda: run.say(text, user, group))
        if journey.error:
            raise PluginFailed(self._for_author(journey.error))
        return self._read_since(before)

    def call_tool(self, name: str, /, **arguments: Any) -> Any:
        """The handler's own value. Raises CallFailed for a bad argument."""
        return self._do(lambda: self.host.call_tool(self.plugin_id, name, arguments))

    def fire_hook(self, name: str, /, **payload: Any) -> Fired:
        """Gives `.kwargs` and `.aborted`. A name that is not one of the host's is defined first."""

        async def fire() -> Fired:
            subscribed = self.host.fleet[self.plugin_id].current
            hooks = {c.metadata.get("hook") for c in subscribed.components.values()} if subscribed else set()
            if name in hooks and all(point["name"] != name for point in self.host.hook_points()):
                self.host.define_hook(name)
            return await self.host.fire_hook(name, payload)

        return self._do(fire)

    def run_job(self, name: str) -> list[str]:
        """Run a job now, as if it were due. Gives what the bot said meanwhile."""
        before = len(self._running().sent)
        self._do(lambda: self.host.run_job(self.plugin_id, name))
        return self._read_since(before)

    def ask_model(self, prompt: str) -> str:
        """For a provider: its answer, through the host."""
        asked = from_prompt(prompt)
        return self._do(lambda: self.host.models.generate(asked, task="utils", charged_to="test")).text

    def send(self, text: str, chat_id: str) -> None:
        """For a gateway: have the bot say something in a chat that it has heard from."""
        segment = read_segment({"type": "text", "data": text}, "text")
        self._do(lambda: self.host.chat.outbound.send(chat_id, [segment]))

    # Waiting for background work

    def wait_for_message(self, *, timeout: float = _TIMEOUT) -> str:
        """The next thing that the bot says, which no other method has returned."""
        unread = self._running().unread
        return _text(
            self._wait(lambda: unread.popleft() if unread else None, "The bot said nothing", timeout)
        )

    def wait_for_inbound(self, *, timeout: float = _TIMEOUT) -> Message:
        """For a gateway: the next message that it hands in, and no command takes."""
        inbound = self._running().inbound
        found = self._wait(lambda: inbound.popleft() if inbound else None, "No message came in", timeout)
        return cast(Message, found)

    def wait_for_log(self, pattern: str, *, timeout: float = _TIMEOUT) -> re.Match[str]:
        """The first match of a regular expression in the log, after the entry that was last waited for."""
        find = partial(self._running().logged, pattern, self._log_awaited)
        index, match = self._wait(find, f"Nothing like {pattern!r} was logged", timeout)
        self._log_awaited = index + 1
        return match

    # Looking

    @property
    def sent(self) -> list[Message]:
        """Every message that the bot has sent to the test, with its segments."""
        return cast(list[Message], list(self._running().sent))

    @property
    def log(self) -> list[str]:
        return [entry["event"] for entry in self._running().log]

    @property
    def plugin_id(self) -> str:
        return self._subject().id

    @property
    def chat_id(self) -> str:
        """The operator's private chat. It exists after the first `say`."""
        return chat_id_of(operator_message(""))

    @property
    def folder(self) -> Path:
        """The copy of the subject that runs. Edit it and `reload` to test an upgrade."""
        self._subject()
        return next(iter(self._originals))

    @property
    def data_dir(self) -> Path:
        (folder := self._home.data_dir(self.plugin_id)).mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def host(self) -> Host:
        """The host underneath. It runs in another thread."""
        return self._running().host

    def _subject(self) -> Manifest:
        if not self._manifests:
            raise PlugbayError("This test is in no plugin's folder. Name one with bot.add(FOLDER).")
        return self._manifests[0]

    def _settings(self, text: str) -> dict[str, Any]:
        subject, given = self._subject(), tomllib.loads(text)
        served_by = {"base_url": "http://127.0.0.1"}  # Never reached: the scripted model stands in.
        if subject.llm_client_types:
            served_by = {"client_type": min(subject.llm_client_types), "plugin": subject.id}
        defaults = {"llm": {"model": "test", **served_by}, "chat": {"typing_speed": 0}}
        return given | {name: table | given.get(name, {}) for name, table in defaults.items()}

    def _running(self) -> Run:
        if self._run is None:
            self.start()
        assert self._run is not None
        return self._run

    def _do[T](self, action: Callable[[], Awaitable[T]]) -> T:
        run = self._running()

        async def act() -> T | Exception:
            try:
                return await action()
            except (CallFailed, PlugbayError) as error:
                return error
            finally:
                await run.settle()

        outcome = self._stage.portal.call(act)
        if isinstance(outcome, PlugbayError):
            self._log_checked = len(run.log)  # It says what the log says.
            raise type(outcome)(self._for_author(str(outcome)))
        self._raise_failures()
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        return outcome

    def _wait[T](self, find: Callable[[], T | None], otherwise: str, timeout: float) -> T:
        run = self._running()

        def found_or_failed() -> tuple[T | None] | None:
            found = find()
            return (found,) if found is not None or self._failures() else None

        (found,) = self._do(lambda: run.until(found_or_failed, timeout)) or (None,)
        if found is None:
            raise PluginFailed(
                "\n".join([f"{otherwise} within {timeout:g} s. The log ends:", *self.log[-10:]])
            )
        return found

    async def _apply_config(self) -> None:
        plugin = self.host.fleet[self.plugin_id]
        plugin.config_changed()
        await plugin.queue.catch_up()

    def _read_since(self, before: int) -> list[str]:
        run = self._running()

        def take() -> list[str]:
            for message in (fresh := run.sent[before:]):
                if message in run.unread:
                    run.unread.remove(message)
            return list(map(_text, fresh))

        return self._stage.portal.call(take)

    def _failures(self) -> list[str]:
        """What escaped a plugin's code. An error that it logs on purpose is its own business."""
        entries = self._run.log[self._log_checked :] if self._run else []
        errors = (e for e in entries if e["level"] == "error" and not _CANCELLED.search(e["event"]))
        return [
            e["event"] for e in errors if e["source"] in ("host", "asyncio") or _UNCAUGHT.match(e["event"])
        ]

    def _raise_failures(self) -> None:
        failures = self._failures()
        self._log_checked = len(self._run.log) if self._run else 0
        while self.model.unscripted:
            asked = self.model.unscripted.pop(0)[-200:]
            failures.append(f"The model was asked {asked!r}. Script an answer with bot.model.reply(...).")
        if failures:
            raise PluginFailed(self._for_author("\n".join(failures)))

    def _for_author(self, text: str) -> str:
        return authors_view(text, self._originals)


def _text(message: Mapping[str, Any]) -> str:
    return str(message.get("processed_plain_text", ""))


async def _nothing() -> None:
    pass
