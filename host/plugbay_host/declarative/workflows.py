"""Runs workflows. A schedule is a job and a message trigger is a command, so the usual rules hold."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import monotonic, time
from typing import Any, Final, Literal

from plugbay_host.chat.local import operator_message
from plugbay_host.chat.messages import chat_of, sender_of
from plugbay_host.declarative.acting import Acting, ask, component
from plugbay_host.declarative.subscriptions import Subscriptions
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.graph import (
    HISTORY_CAPABILITY,
    ModelStep,
    Step,
    ToolStep,
    TriggerConfig,
    names_read,
)
from plugbay_host.plugins.declared.specs import Workflow
from plugbay_host.plugins.declared.templates import fill, fill_all, usual_values
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import BadDeclaration, Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.schedules import BadSchedule, Schedule
from plugbay_host.store.chats import Chats
from plugbay_host.store.choices import Key
from plugbay_host.store.runs import KEPT_CHARS, Run, Runs, StepRecord

TIME_LIMIT: Final = 300.0
MAX_AT_ONCE: Final = 16
MAX_VALUE: Final = 20_000
HISTORY_SECONDS: Final = 86400
HISTORY_MESSAGES: Final = 200


class UnknownWorkflow(PlugbayError):
    pass


@dataclass(frozen=True, slots=True)
class Listed:
    plugin: str
    workflow: str
    description: str
    trigger: str
    subscribers: list[str]
    last_run: Run | None


class Workflows:
    def __init__(
        self, catalog: Catalog, chats: Chats, acting: Acting, subscriptions: Subscriptions, runs: Runs
    ) -> None:
        self.runs = runs
        self._catalog = catalog
        self._chats = chats
        self._acting = acting
        self._subscriptions = subscriptions
        self._running: Counter[Key] = Counter()

    def components(self, generation: Generation, workflow: Workflow) -> Iterator[Component]:
        when = trigger.config if (trigger := workflow.template.trigger) else TriggerConfig()
        make = partial(component, generation, description=workflow.description or workflow.name)
        schedule, pattern = _schedule(workflow, when), _pattern(when)
        described = filter(None, (str(schedule or ""), when.pattern, *(when.keywords or ())))
        by_hand = partial(self._by_hand, generation, workflow)
        yield make("WORKFLOW", workflow.id, by_hand, trigger=", ".join(described) or "by hand")
        if schedule:
            yield make(
                "JOB", workflow.id, partial(self._when_due, generation, workflow, schedule), schedule=schedule
            )
            yield from self._subscriptions.commands(generation, workflow.id)
        if pattern:
            on_message = partial(self._on_message, generation, workflow, when.consume)
            yield make(
                "COMMAND", workflow.id, on_message, command_pattern=pattern, permission=when.permission
            )

    async def listing(self) -> list[Listed]:
        listed = []
        for each in self._catalog.of_type("WORKFLOW"):
            key, about = (each.plugin_id, each.name), each.metadata
            last = next(iter(await self.runs.latest(key, 1)), None)
            listed.append(
                Listed(*key, about["description"], about["trigger"], self._subscriptions.chats(key), last)
            )
        return listed

    async def history(self, plugin_id: str, name: str) -> list[Run]:
        """The newest first. It can be read while the plugin is disabled."""
        if not (runs := await self.runs.latest((plugin_id, name))):
            self._find(plugin_id, name)
        return runs

    async def run(self, plugin_id: str, name: str, message: str = "", chat_id: str | None = None) -> Run:
        """Run it now, in the operator's own chat unless another is named. A failure is in the result."""
        workflow = self._find(plugin_id, name)
        if chat_id:
            self._chats.require(chat_id)
        run: Run = await ask(workflow, message=message, chat_id=chat_id or self._local_chat())
        return run

    def _find(self, plugin_id: str, name: str) -> Component:
        offered = {
            each.name: each for each in self._catalog.of_type("WORKFLOW") if each.plugin_id == plugin_id
        }
        if name not in offered:
            raise UnknownWorkflow(
                f"{plugin_id} has no enabled workflow {name!r}. It has: {', '.join(offered) or 'none'}."
            )
        return offered[name]

    def _local_chat(self) -> str:
        return self._chats.see(chat_of(operator_message("")), time()).id

    def _is_on(self, generation: Generation, workflow: Workflow) -> bool:
        return generation.components["WORKFLOW", workflow.id].enabled

    async def _by_hand(self, generation: Generation, workflow: Workflow, given: dict[str, Any]) -> Run:
        return await self._run(
            generation, workflow, "operator", given["chat_id"], {"message": given["message"]}
        )

    async def _when_due(
        self, generation: Generation, workflow: Workflow, schedule: Schedule, _: dict[str, Any]
    ) -> None:
        if not self._is_on(generation, workflow):
            return
        values = usual_values(generation.config, schedule.as_datetime(time()))
        chats = self._subscriptions.chats((generation.plugin_id, workflow.id)) or [self._local_chat()]
        runs = [await self._run(generation, workflow, "schedule", chat, values) for chat in chats]
        if error := next((run.error for run in runs if run.error), None):
            raise PlugbayError(error)

    async def _on_message(
        self, generation: Generation, workflow: Workflow, consume: bool, asked: dict[str, Any]
    ) -> Any:
        if not self._is_on(generation, workflow):
            return [False, None, False]
        user = sender_of(asked["message"])["user_nickname"]
        values = {"message": asked["text"], "match": asked["matched_groups"], "user": user}
        if error := (await self._run(generation, workflow, "message", asked["stream_id"], values)).error:
            if consume:
                raise PlugbayError(error)
            generation.log("error", f"The workflow {workflow.id} failed: {error}")
        return [not error, error, consume]

    async def _run(
        self,
        generation: Generation,
        workflow: Workflow,
        trigger: Literal["schedule", "message", "operator"],
        chat_id: str,
        given: dict[str, Any],
    ) -> Run:
        key = generation.plugin_id, workflow.id
        run = Run(*key, generation.number, trigger, chat_id)
        values = {"message": "", "user": "", "match": {}} | usual_values(generation.config) | given
        self._running[key] += 1
        try:
            await self.runs.begin(run)
            if self._running[key] > MAX_AT_ONCE:
                raise PlugbayError(f"{MAX_AT_ONCE} runs of it are unfinished. Try again later.")
            async with asyncio.timeout(TIME_LIMIT):
                await self._walk(generation, workflow, run, values)
            run.state = "succeeded"
        except PlugbayError as error:
            run.state, run.error = "failed", str(error)[:KEPT_CHARS]
        except TimeoutError:
            run.state, run.error = "failed", f"It did not finish within {TIME_LIMIT:g} s."
        finally:
            self._running[key] -= 1
            if run.state == "running":
                run.state = "interrupted"
            self.runs.update(run)
        return run

    async def _walk(
        self, generation: Generation, workflow: Workflow, run: Run, values: dict[str, Any]
    ) -> None:
        graph = workflow.template
        outputs = values["steps"] = {graph.trigger.id: values["message"]} if graph.trigger else {}
        for step in graph.steps:
            inputs = [outputs[name] for name in graph.inputs[step.id]] or [values["message"]]
            values["input"] = "\n\n".join(filter(None, inputs))
            began = monotonic()
            try:
                output, success = await self._take(generation, step, run.chat, values), True
            except PlugbayError as error:
                output, success = str(error), False
            shown = generation.transcript.redaction.of(output)[:KEPT_CHARS]
            run.steps.append(StepRecord(step.id, success, shown, round((monotonic() - began) * 1000)))
            if not success:
                raise PlugbayError(f"Step {step.id}: {shown}")
            outputs[step.id] = output[:MAX_VALUE]
            self.runs.update(run)

    async def _take(self, generation: Generation, step: Step, chat_id: str, values: dict[str, Any]) -> str:
        call = partial(self._acting.call, generation)
        if "history" in names_read(step) and "history" not in values:
            span = {"start_time": time() - HISTORY_SECONDS, "end_time": time(), "limit": HISTORY_MESSAGES}
            values["history"] = (await call(HISTORY_CAPABILITY, chat_id=chat_id, **span))["text"][-MAX_VALUE:]
        if isinstance(step, ModelStep):
            texts = {"system": fill(step.config.system, values), "user": fill(step.prompt, values).strip()}
            prompt = [{"role": role, "content": text} for role, text in texts.items() if text]
            options = step.config.model_dump(include={"model", "temperature", "max_tokens"})
            return str((await call("llm.generate", prompt=prompt, **options))["response"]).strip()
        if isinstance(step, ToolStep):
            arguments = fill_all(step.config.arguments, values)
            answer = await call("tool.call", name=step.config.tool, args=arguments, stream_id=chat_id)
            return str(answer["content"])
        if text := fill(step.config.text, values).strip():
            await self._acting.send(generation, text, chat_id)
        return text


def _schedule(workflow: Workflow, when: TriggerConfig) -> Schedule | None:
    if when.cron is None and when.every is None:
        return None
    try:
        return Schedule.parse(every=when.every, cron=when.cron, timezone=when.timezone)
    except BadSchedule as error:
        raise BadDeclaration(f"the trigger of the workflow {workflow.id!r}: {error}") from None


def _pattern(when: TriggerConfig) -> str | None:
    return f"(?i){'|'.join(map(re.escape, when.keywords))}" if when.keywords else when.pattern
