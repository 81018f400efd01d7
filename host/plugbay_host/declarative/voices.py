"""Prompts and personas: what plugins put into the agent's system prompt."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from plugbay_host.agent.prompts import Prompts, Scene
from plugbay_host.chat.access import Access
from plugbay_host.chat.service import Chat
from plugbay_host.declarative.acting import ask, component
from plugbay_host.plugins.declared.ambrace import as_configured
from plugbay_host.plugins.declared.specs import Persona, Prompt
from plugbay_host.plugins.declared.templates import fill, usual_values
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.choices import Choices


class Voices:
    def __init__(self, catalog: Catalog, chat: Chat, choices: Choices, prompts: Prompts) -> None:
        self._catalog = catalog
        self._chat = chat
        self._choices = choices
        self._access = Access(chat.settings)
        self._own_persona = prompts.sections["persona"]
        prompts.sections |= {"persona": self._persona, "prompts": self._prompts}

    def components(
        self, generation: Generation, prompts: list[Prompt], personas: list[Persona]
    ) -> Iterator[Component]:
        for prompt in prompts:
            injected = partial(_injected, generation, prompt)
            yield component(generation, "PROMPT", prompt.id, injected, description=prompt.description)
        for persona in personas:
            described = partial(_described, generation, persona)
            yield component(generation, "PERSONA", persona.id, described, description=persona.description)
            # Each answers for all to `/persona` and `/persona off`. Any other word is left to other plugins.
            words = "|".join(map(re.escape, dict.fromkeys(filter(None, (persona.id, persona.name)))))
            yield component(
                generation,
                "COMMAND",
                f"persona_{persona.id}",
                partial(self._command, generation, persona),
                command_pattern=rf"^/persona(?:\s+(?P<choice>off|{words}))?\s*$",
                description=f"Talk to {persona.name or persona.id}: /persona {persona.id}",
            )

    async def _prompts(self, scene: Scene) -> str:
        declared = self._catalog.of_type("PROMPT")
        heard = "\n".join(scene.heard).casefold() if declared else ""
        return "\n\n".join(filter(None, [await ask(each, heard=heard) for each in declared]))

    async def _persona(self, scene: Scene) -> str:
        if chosen := self._chosen(scene.chat.id):
            return f"{await ask(chosen)}\n{self._chat.settings.agent.instructions}".strip()
        return await self._own_persona(scene)

    def _chosen(self, chat_id: str) -> Component | None:
        """The choice stays on record while its plugin is away."""
        key = self._choices.persona(chat_id)
        return next((c for c in self._catalog.of_type("PERSONA") if (c.plugin_id, c.name) == key), None)

    async def _command(self, generation: Generation, persona: Persona, asked: dict[str, Any]) -> Any:
        reply = await self._answer(generation, persona, asked)
        sent = await self._chat.outbound.send(asked["stream_id"], [{"type": "text", "data": reply}])
        if self._chat.agent:
            await self._chat.agent.note_sent(sent.message)
        return [True, None, True]

    async def _answer(self, generation: Generation, persona: Persona, asked: dict[str, Any]) -> str:
        chat, choice = self._chat.chats.get(asked["stream_id"]), asked["matched_groups"].get("choice")
        assert chat is not None
        if choice is None:
            return self._listing(chat.id)
        if chat.group_id and not self._access.is_operator(chat, asked["user_id"]):
            return "Only an operator may change a group's persona."
        if choice == "off":
            await self._choices.choose_persona(chat.id, None)
            return f"This is {self._chat.settings.bot.nickname} again."
        await self._choices.choose_persona(chat.id, (generation.plugin_id, persona.id))
        persona = as_configured(generation.manifest, generation.config, persona)
        greeting = fill(persona.greeting, usual_values(generation.config))
        return greeting or f"You are now talking to {persona.name or persona.id}."

    def _listing(self, chat_id: str) -> str:
        chosen = self._chosen(chat_id)
        lines = (
            " - ".join(filter(None, (f"/persona {each.name}", each.metadata["description"])))
            + " (in use)" * (each is chosen)
            for each in self._catalog.of_type("PERSONA")
        )
        return "\n".join((*lines, f"/persona off - {self._chat.settings.bot.nickname}"))


async def _injected(generation: Generation, prompt: Prompt, given: dict[str, Any]) -> str:
    prompt = as_configured(generation.manifest, generation.config, prompt)
    if any(word.casefold() in given["heard"] for word in prompt.trigger):
        return fill(prompt.system_prompt, usual_values(generation.config))
    return ""


async def _described(generation: Generation, persona: Persona, _: dict[str, Any]) -> str:
    persona = as_configured(generation.manifest, generation.config, persona)
    text = fill(persona.persona, usual_values(generation.config))
    return f"You are {persona.name}.\n{text}" if persona.name else text
