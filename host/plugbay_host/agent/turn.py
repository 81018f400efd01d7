"""One turn: the planner calls tools until it replies, waits or runs out of steps."""

import re
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Final

from plugbay_host.agent.context import OWN_REPLY, Context, Entry
from plugbay_host.agent.extensions import ExtensionFailed, Extensions, Piece
from plugbay_host.agent.framing import plain
from plugbay_host.agent.menu import Menu, ending_steps
from plugbay_host.agent.payloads import (
    request_forms,
    response_forms,
    review_request,
    review_response,
    token_counts,
)
from plugbay_host.agent.pictures import keep_pictures, picture_parts
from plugbay_host.agent.places import Places
from plugbay_host.agent.prompts import Prompts, Scene, time_line
from plugbay_host.agent.replyer import Brief, Replyer
from plugbay_host.chat.service import Chat
from plugbay_host.models import items
from plugbay_host.models.items import Item
from plugbay_host.models.service import Models
from plugbay_host.models.tool_calls import ToolCall, new_call_id
from plugbay_host.routing.events import Events
from plugbay_host.routing.gateways import LOCAL_ROUTE
from plugbay_host.routing.hooks import Hooks, same_types
from plugbay_host.routing.tool_results import ToolResult
from plugbay_host.routing.tools import Tools
from plugbay_host.settings.agent import AgentSettings

MAX_CALLS: Final = 16

_NOT_IN_A_NAME: Final = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True, slots=True)
class Means:
    """What every turn works with."""

    settings: AgentSettings
    chat: Chat
    models: Models
    tools: Tools
    hooks: Hooks
    events: Events
    prompts: Prompts
    replyer: Replyer
    extensions: Extensions
    places: Places


@dataclass(slots=True)
class _Plan:
    """One answer of the planner, as the hooks have left it."""

    calls: list[ToolCall]
    text: str
    reasoning: str
    # The id of the `reply` call that stands for plain text, which is then its draft.
    draft_id: str


@dataclass(slots=True)
class Turn:
    means: Means
    scene: Scene
    context: Context
    found_tools: list[str]
    steps: int = 0
    replies: list[str] = field(default_factory=list)

    async def run(self) -> str:
        """The outcome: `replied`, `silent` or `step_limit`. Raises PlugbayError."""
        while self.steps < self.means.settings.max_steps:
            self.steps += 1
            offered = await self.means.tools.offered(self.scene.requester)
            menu = Menu(offered, self.found_tools, self.means.settings.max_tools)
            if await self._act(await self._plan(menu), menu):
                return "replied" if self.replies else "silent"
        return "step_limit"

    @property
    def _target_id(self) -> str:
        return str(self.scene.message["message_id"]) if self.scene.message else ""

    @property
    def _may_use_tools(self) -> bool:
        """The last step is kept for an answer, unless it is the only one."""
        return self.steps == 1 or self.steps < self.means.settings.max_steps

    async def _plan(self, menu: Menu) -> _Plan:
        means, chat = self.means, self.scene.chat
        history = await self._history()
        # Before the message to answer: a small model answers whatever comes last.
        kinds = [item["item_type"] for item in history]
        latest = max((at for at, kind in enumerate(kinds) if kind == "UserMessageItem"), default=0)
        history.insert(latest, items.message("user", time_line("planner")))
        prompt = [await means.prompts.system(self.scene, "planner"), *history]
        tools = ending_steps(await means.extensions.offered(self.scene.requester))
        if self._may_use_tools:
            tools += menu.definitions()
        about = {
            "session_id": chat.id,
            "selected_history_count": len(self.context.entries),
            "built_message_count": len(prompt),
            "selection_reason": self.scene.trigger,
        }
        if (point := "maisaka.planner.before_request") in means.hooks.subscribed():
            payload = about | request_forms(prompt) | {"tool_definitions": tools}
            edited = (await means.hooks.fire(point, payload, chat, review_request)).kwargs
            prompt, tools = edited["items"], edited["tool_definitions"]

        completion = await means.models.generate(
            prompt, task="planner", tools=tools, charged_to=self.scene.payer, session_id=chat.id
        )
        output, draft_id = completion.items, ""
        if completion.text.strip() and not completion.tool_calls:
            # Plugins that guard or steer replies look for this call.
            draft_id = new_call_id()
            call = ToolCall(draft_id, "reply", {"msg_id": self._target_id, "reply_reference": ""})
            output = items.output_items(completion.text, completion.reasoning, [call])
        payload = about | response_forms(output) | token_counts(completion.tokens)
        fired = await means.hooks.fire("maisaka.planner.after_response", payload, chat, review_response)
        output = fired.kwargs["output_items"]
        # Items have no place for arguments that could not be read. A hook may have supplied some.
        unread = {call.id: call for call in completion.tool_calls if call.error}
        calls = [call if call.arguments else unread.get(call.id, call) for call in items.calls_in(output)]
        return _Plan(calls[:MAX_CALLS], fired.kwargs["response"], items.reasoning_in(output), draft_id)

    async def _act(self, plan: _Plan, menu: Menu) -> bool:
        """Whether the turn is over. Replies come last, so that they can use this step's results."""
        calls = [call for call in plan.calls if call.name not in ("reply", "wait")]
        results = [await self._run_tool(call, plan, menu) for call in calls]
        await self._remember(plan, calls, results)
        over = not plan.calls or any(result.ends_turn for result in results)
        for call in plan.calls:
            if call.name == "reply" and (fault := call.error or await self._reply(call, plan)):
                await self._remember(plan, [call], [ToolResult(False, f"Nothing was sent. {fault}")])
            else:
                over |= call.name in ("reply", "wait")
        return over

    async def _run_tool(self, call: ToolCall, plan: _Plan, menu: Menu) -> ToolResult:
        if call.error:
            return ToolResult(False, f"{call.error} Call it again.")
        if call.name == "tool_search":
            return menu.search(call.arguments.get("query"))
        if not self._may_use_tools:
            return ToolResult(False, "This turn has no steps left for tools.")
        tool = next((each for each in menu.tools if each.name == call.name), None)
        async with self.means.places.lent() if tool and tool.policy == "ask" else nullcontext():
            result = await self.means.tools.run(
                call.name, call.arguments, self.scene.requester, call_id=call.id, reasoning=plan.text
            )
        if tool:
            self.means.models.record_tool_call(call.name, self.scene.chat.id, success=result.success)
        return result

    async def _remember(self, plan: _Plan, calls: list[ToolCall], results: list[ToolResult]) -> None:
        if not calls:
            return
        taken = {call.id for call in items.calls_in(self.context.items())}
        unique = [_for_history(call, taken) for call in calls]
        asked = items.output_items(plain(plan.text), plain(plan.reasoning), unique)
        answers, pictures = [], {}
        for call, item, result in zip(calls, asked[-len(calls) :], results, strict=True):
            payload = {
                "session_id": self.scene.chat.id,
                "tool_name": call.name,
                "call_id": call.id,
                "success": result.success,
                "content": result.text,
            }
            fired = await self.means.hooks.fire(
                "tool.result.before_store", payload, self.scene.chat, same_types
            )
            text = plain(fired.kwargs["content"]) or ("Done." if result.success else "It failed.")
            answers.append(items.call_output(item, text, success=result.success))
            pictures[call.id] = await keep_pictures(self.means.chat.attachments, result.items)
        self.context.add(Entry(asked + answers, pictures=pictures))

    async def _reply(self, call: ToolCall, plan: _Plan) -> str | None:
        """What the model should put right, if anything."""
        means, scene = self.means, self.scene
        notes = dict(call.arguments)
        target = self.context.find(str(notes.pop("msg_id", "")))
        target_id = target.message_id if target else self._target_id
        wanted, is_draft = notes.pop("extensions", None) or {}, call.id == plan.draft_id
        try:
            selection = await means.extensions.select(wanted, scene.requester, call.id, target_id)
            brief = Brief(
                await self._history(),
                target_id,
                reason="" if is_draft else plan.text,
                notes=notes,
                instructions=await selection.prepare(),
                draft=plan.text if is_draft else "",
            )
            text = await means.replyer.write(scene, brief)
            for event in ("post_llm", "after_llm"):
                if (await means.events.emit(event, scene.message, scene.chat)).blocked:
                    return None
            if text and (parts := await means.replyer.split(scene, brief, text)):
                pieces = [Piece([{"type": "text", "data": part}]) for part in parts]
                await self._send(await selection.before_send("\n\n".join(parts), pieces), target_id)
        except ExtensionFailed as failure:
            return str(failure)
        return None

    async def _send(self, pieces: list[Piece], target_id: str) -> None:
        # In a group, say what is meant when the talk has moved on.
        quotes_target = bool(self.scene.chat.group_id) and not self.context.is_latest(target_id)
        previous = target_id
        for position, piece in enumerate(pieces):
            quotes = bool(previous) and (piece.quote_previous or (quotes_target and not position))
            sent = await self.means.chat.outbound.send(
                self.scene.chat.id,
                piece.segments,
                typing=position > 0 and self.scene.chat.platform != LOCAL_ROUTE.platform,
                set_reply=quotes,
                reply_message_id=previous if quotes else None,
                agent_source=OWN_REPLY,
            )
            previous = sent.message["message_id"]
            self.context.add(Entry.of_message(sent.message))
            self.replies.append(sent.message["processed_plain_text"])

    async def _history(self) -> list[Item]:
        history = self.context.items()
        target = self.context.find(self._target_id) if self.means.settings.vision else None
        if target is None:
            return history
        pictures = await picture_parts(self.means.chat.attachments, self.context.pictures(target.message_id))
        item = target.items[0]
        return [item | {"parts": item["parts"] + pictures} if each is item else each for each in history]


def _for_history(call: ToolCall, taken_ids: set[str]) -> ToolCall:
    """A model may invent a name that its own API refuses, and would then refuse in every later request."""
    name = _NOT_IN_A_NAME.sub("_", call.name[:64])
    return replace(call, name=name, id=new_call_id() if call.id in taken_ids else call.id)
