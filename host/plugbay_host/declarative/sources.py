"""Polls proactive sources. Each poll is a job, so two of one source never overlap, even across a swap.

An item is delivered, then recorded, then acknowledged. The plugin offers it until it is acknowledged, so
a failure loses nothing; and what is on record is not delivered again.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, Final

from plugbay_host.agent.conversation import Intent
from plugbay_host.agent.framing import frame
from plugbay_host.agent.prompts import Scene
from plugbay_host.agent.service import Agent
from plugbay_host.declarative.acting import Acting, ask, component
from plugbay_host.declarative.feed import Item, read_feed
from plugbay_host.declarative.subscriptions import Subscriptions
from plugbay_host.dotted import look_up
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.contents import declared_in
from plugbay_host.plugins.declared.specs import Source
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.tool_results import read_result
from plugbay_host.runtime.components import BadDeclaration, Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.schedules import BadSchedule, Schedule
from plugbay_host.store.choices import Key
from plugbay_host.store.deliveries import Deliveries
from plugbay_sdk.errors import CallFailed
from plugbay_sdk.wording import suggest

# For one chat in one poll. The rest wait for the next.
MAX_ALERTS: Final = 20
MAX_CONTENT: Final = 5
MAX_TEXT: Final = 4000

# An item's id, and a chat's.
type _Delivery = tuple[str, str]

_INTENT: Final = "Share what would interest this chat, in your own words. If nothing would, wait."


class Sources:
    def __init__(
        self,
        catalog: Catalog,
        agent: Agent,
        acting: Acting,
        subscriptions: Subscriptions,
        deliveries: Deliveries,
    ) -> None:
        self._catalog = catalog
        self._agent = agent
        self._acting = acting
        self._subscriptions = subscriptions
        self._deliveries = deliveries
        self._context: dict[Key, str] = {}
        # How often each delivery of an item that is still offered has failed.
        self._failures: dict[Key, Counter[_Delivery]] = {}
        agent.prompts.sections["sources"] = self._section
        catalog.overrides.append(self._hide_tools)

    def components(self, generation: Generation, source: Source) -> Iterator[Component]:
        tools = {each.name for each in generation.components.values() if each.type == "TOOL"}
        for field, name in (("fetch_tool", source.fetch_tool), ("ack_tool", source.ack_tool)):
            if name not in tools and (name or field == "fetch_tool"):
                raise BadDeclaration(
                    f"the source {source.id!r}: {field}: the plugin has no tool {name!r}. "
                    f"{suggest(name, tools)}"
                )
        if source.enabled_by and look_up(generation.config, source.enabled_by) is None:
            raise BadDeclaration(
                f"the source {source.id!r}: enabled_by: the plugin has no setting {source.enabled_by!r}. "
                'Name one with its table, as in "proactive.enabled"'
            )
        try:
            schedule = Schedule.parse(every=source.every)
        except BadSchedule as error:
            raise BadDeclaration(f"the source {source.id!r}: {error}") from None
        make = partial(component, generation, description=source.description)
        yield make(
            "SOURCE",
            source.id,
            partial(self._known, generation, source),
            channels=source.channels,
            tools=[source.fetch_tool, source.ack_tool],
        )
        yield make("JOB", source.id, partial(self._poll, generation, source), schedule=schedule)
        yield from self._subscriptions.commands(generation, source.id)

    def _hide_tools(self) -> None:
        """A model that could call them would show items to any chat, or lose them."""
        for plugin in self._catalog.plugins.values():
            if (current := plugin.current) and declared_in(current.manifest):
                sources = (each for each in current.components.values() if each.type == "SOURCE")
                for name in (name for source in sources for name in source.metadata["tools"]):
                    if tool := current.components.get(("TOOL", name)):
                        tool.metadata["visibility"] = "hidden"

    async def _section(self, scene: Scene) -> str:
        notes = [await ask(each, chat_id=scene.chat.id) for each in self._catalog.of_type("SOURCE")]
        return "\n".join(filter(None, notes))

    async def _known(self, generation: Generation, source: Source, given: dict[str, Any]) -> str:
        key = generation.plugin_id, source.id
        if (text := self._context.get(key)) and given["chat_id"] in self._chats(generation, source):
            return f"{frame('context', text, source='.'.join(key))}\n</context>"
        return ""

    def _chats(self, generation: Generation, source: Source) -> list[str]:
        is_on = not source.enabled_by or look_up(generation.config, source.enabled_by)
        if is_on and generation.components["SOURCE", source.id].enabled:
            return self._subscriptions.chats((generation.plugin_id, source.id))
        return []

    async def _poll(self, generation: Generation, source: Source, _: dict[str, Any]) -> None:
        key, chats = (generation.plugin_id, source.id), self._chats(generation, source)
        try:
            fetched = await self._call(generation, source.fetch_tool, {}) if chats else []
            offered, faults = read_feed(source, fetched)
        except PlugbayError:
            self._context.pop(key, None)  # Old facts must not pass for current ones.
            raise
        self._context[key] = "\n".join(item.text for item in offered if item.channel == "context")[:MAX_TEXT]
        items = [item for item in offered if item.channel != "context"]
        done = await self._deliveries.among(key, [item.id for item in items]) if items else set()
        faults += await self._deliver(generation, source, items, chats, done)
        everywhere = [item.given_id for item in items if all((item.id, chat) in done for chat in chats)]
        if everywhere and source.ack_tool:
            answer = await self._call(generation, source.ack_tool, {source.ack_argument: everywhere})
            if not (result := read_result(answer)).success:
                faults.append(f"{source.ack_tool} failed: {result.text[:500]}")
        if faults:
            raise PlugbayError(f"Some items stay unacknowledged. {'; '.join(faults[:3])}")

    async def _deliver(
        self,
        generation: Generation,
        source: Source,
        items: list[Item],
        chats: list[str],
        done: set[_Delivery],
    ) -> list[str]:
        """Adds to `done`, and gives what went wrong."""
        key, faults = (generation.plugin_id, source.id), []
        ids, earlier = {item.id for item in items}, self._failures.get(key, Counter())
        failures = self._failures[key] = Counter({at: n for at, n in earlier.items() if at[0] in ids})
        # Every chat has its alerts before any waits for a model.
        for channel, deliver in (("alert", self._alert), ("content", self._offer)):
            for chat in chats:
                due = [item for item in items if item.channel == channel and (item.id, chat) not in done]
                # One failure keeps the order. An item that goes on failing must not hold up the others.
                due.sort(key=lambda item: failures[item.id, chat] // 2)
                try:
                    async for item in deliver(generation, source, due, chat):
                        await self._deliveries.add(key, item.id, chat)
                        done.add((item.id, chat))
                except PlugbayError as error:
                    failures[next((item.id, chat) for item in due if (item.id, chat) not in done)] += 1
                    faults.append(f"chat {chat}: {error}")
        return faults

    async def _alert(
        self, generation: Generation, source: Source, due: list[Item], chat: str
    ) -> AsyncIterator[Item]:
        for item in due[:MAX_ALERTS]:
            await self._acting.send(generation, item.text[:MAX_TEXT], chat)
            yield item

    async def _offer(
        self, generation: Generation, source: Source, due: list[Item], chat: str
    ) -> AsyncIterator[Item]:
        """The agent judges whether they are of interest. Its choosing silence settles them too."""
        if not (batch := due[:MAX_CONTENT]):
            return
        self._acting.require_running(generation)
        found = "\n\n".join(item.text[: MAX_TEXT // len(batch)] for item in batch)
        intent = Intent(generation.plugin_id, f"{_INTENT}\n\n{found}", source.description or source.id)
        demand = self._agent.propose(chat, intent)
        await demand.done.wait()
        if not demand.settled:
            raise PlugbayError(demand.error or "The agent's turn was cut short.")
        for item in batch:
            yield item

    async def _call(self, generation: Generation, tool: str, arguments: dict[str, Any]) -> Any:
        """On whichever generation serves by now."""
        self._acting.require_running(generation)
        plugin = self._catalog.plugins[generation.plugin_id]
        timeout = self._agent.chat.settings.runtime.call_timeout
        try:
            return await plugin.invoke("TOOL", tool, arguments, timeout)
        except CallFailed as error:
            raise PlugbayError(f"{tool} failed: {error.message}") from None
