"""Writes the visible text of a reply, and cuts it into messages."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from plugbay_host.agent.framing import one_line, plain, without_calls
from plugbay_host.agent.payloads import (
    request_forms,
    response_forms,
    review_request,
    review_response,
    token_counts,
)
from plugbay_host.agent.prompts import Prompts, Scene, time_line
from plugbay_host.models import items
from plugbay_host.models.items import Item
from plugbay_host.models.requests import Completion, Tokens
from plugbay_host.models.service import Models
from plugbay_host.routing.hooks import Hooks, Payload, same_types
from plugbay_host.settings.agent import AgentSettings

MAX_RETRIES: Final = 3
MAX_PARAGRAPHS: Final = 3

_BEFORE_MODEL: Final = "maisaka.replyer.before_model_request"
_YES: Final = ("1", "true", "yes", "on", "retry")


@dataclass(frozen=True, slots=True)
class Brief:
    """What a reply is written from."""

    history: Sequence[Item] = ()
    target_id: str = ""
    reason: str = ""
    # The `reply` call's arguments, without `msg_id`.
    notes: dict[str, Any] = field(default_factory=dict)
    instructions: Sequence[str] = ()
    # Text that the planner has written already. It is the reply unless something has been added since.
    draft: str = ""
    model: str = ""


@dataclass(frozen=True, slots=True)
class Replyer:
    settings: AgentSettings
    models: Models
    hooks: Hooks
    prompts: Prompts

    async def write(self, scene: Scene, brief: Brief) -> str:
        """Empty if there is to be no reply."""
        objections: list[str] = []
        for retries in range(MAX_RETRIES + 1):
            about: Payload = {
                "session_id": scene.chat.id,
                "request_type": "plugin.replyer" if scene.trigger == "plugin" else "maisaka.replyer",
                "task_name": "replyer",
                "attempt": retries + 1,
                "retry_count": retries,
                "max_retries": MAX_RETRIES,
                "reply_message_id": brief.target_id,
                "reply_reason": brief.reason,
                "selected_expression_ids": [],
                "reply_tool_args": brief.notes,
            }
            verdict = await self._attempt(scene, brief, about, objections)
            if str(verdict["retry"]).strip().lower() not in _YES:
                break
            objections.append(
                verdict["retry_reason"] and f"An earlier try was refused: {verdict['retry_reason']}"
            )
        return str(verdict["response"])

    async def split(self, scene: Scene, brief: Brief, text: str) -> list[str]:
        payload = {
            "session_id": scene.chat.id,
            "response": text,
            "reply_message_id": brief.target_id,
            "reply_tool_args": brief.notes,
            "skip_post_process": False,
            "enable_splitter": True,
            "enable_chinese_typo": True,
        }
        fired = await self.hooks.fire("maisaka.reply.before_post_process", payload, scene.chat, same_types)
        text = fired.kwargs["response"].strip()
        paragraphs = [part.strip() for part in text.split("\n\n") if part.strip()]
        wanted = fired.kwargs["enable_splitter"] and not fired.kwargs["skip_post_process"]
        splits = wanted and self.settings.split_replies and "```" not in text
        return paragraphs if not text or (splits and len(paragraphs) <= MAX_PARAGRAPHS) else [text]

    async def _attempt(self, scene: Scene, brief: Brief, about: Payload, objections: list[str]) -> Payload:
        plan = about | {"model_name": brief.model, "extra_prompt": ""}
        edited = (
            await self.hooks.fire("maisaka.replyer.before_request", plan, scene.chat, same_types)
        ).kwargs
        about |= {"task_name": edited["task_name"] or "replyer", "reply_tool_args": edited["reply_tool_args"]}
        about["requested_model_name"] = edited["model_name"]
        untouched = edited == plan and not (objections or brief.instructions or any(brief.notes.values()))
        if brief.draft and untouched and _BEFORE_MODEL not in self.hooks.subscribed():
            output, tokens = items.output_items(brief.draft), Tokens()
        else:
            instructions = [*brief.instructions, edited["extra_prompt"], *objections]
            completion = await self._generate(scene, brief, about, instructions)
            output, tokens = completion.items, completion.tokens
        payload = about | response_forms(output) | token_counts(tokens) | {"retry": False, "retry_reason": ""}
        fired = await self.hooks.fire("maisaka.replyer.after_response", payload, scene.chat, review_response)
        return fired.kwargs

    async def _generate(
        self, scene: Scene, brief: Brief, about: Payload, instructions: list[str]
    ) -> Completion:
        async def before_attempt(prompt: Sequence[Item], model: str) -> Sequence[Item] | None:
            if _BEFORE_MODEL not in self.hooks.subscribed():
                return None
            selected = {"selected_model_name": model, "selected_model_visual": self.settings.vision}
            payload = about | selected | request_forms(prompt)
            fired = await self.hooks.fire(_BEFORE_MODEL, payload, scene.chat, review_request)
            return list(fired.kwargs["items"])

        lines = [
            time_line("replyer"),
            brief.target_id and f"Answer the message whose msg_id is {one_line(brief.target_id)}.",
            brief.reason and f"Your thoughts: {plain(brief.reason)}",
            brief.draft and f"Your draft: {plain(brief.draft)}",
            *(f"{key}: {plain(_text(note))}" for key, note in about["reply_tool_args"].items() if note),
            *instructions,
            "Write your message now.",
        ]
        request = items.message("user", "\n".join(filter(None, lines)))
        return await self.models.generate(
            [await self.prompts.system(scene, "replyer"), *without_calls(brief.history), request],
            task=about["task_name"],
            model=about["requested_model_name"],
            charged_to=scene.payer,
            session_id=scene.chat.id,
            before_attempt=before_attempt,
        )


def _text(note: Any) -> str:
    return note if isinstance(note, str) else json.dumps(note, ensure_ascii=False, default=str)
