"""`/subscribe` and `/unsubscribe`. A manifest names no chat: the operator says where things go."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from plugbay_host.chat.outbound import Outbound
from plugbay_host.declarative.acting import component
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.choices import Choices, Key


class Subscriptions:
    def __init__(self, choices: Choices, outbound: Outbound) -> None:
        self._choices = choices
        self._outbound = outbound
        self.chats = choices.subscribers

    def commands(self, generation: Generation, name: str) -> Iterator[Component]:
        names = rf"(?:{re.escape(generation.plugin_id)}\.)?{re.escape(name)}"
        for verb, does in (("subscribe", "Get"), ("unsubscribe", "No longer get")):
            yield component(
                generation,
                "COMMAND",
                f"{verb}_{name}",
                partial(self._command, (generation.plugin_id, name), verb),
                command_pattern=rf"^/{verb}\s+{names}\s*$",
                description=f"{does} {name} in this chat: /{verb} {name}",
                permission="operator",
            )

    async def _command(self, key: Key, verb: str, asked: dict[str, Any]) -> Any:
        change = self._choices.subscribe if verb == "subscribe" else self._choices.unsubscribe
        await change(key, asked["stream_id"])
        reply = f"This chat {'now' if verb == 'subscribe' else 'no longer'} gets {'.'.join(key)}."
        await self._outbound.send(asked["stream_id"], [{"type": "text", "data": reply}])
        return [True, None, True]
