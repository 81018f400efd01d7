"""A workflow's graph. One that validates can be run: it has an order, and every step has what it reads."""

import json
from collections.abc import Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from plugbay_host.plugins.declared.fields import Id, Prose, Spec, Words, unique
from plugbay_host.plugins.declared.templates import names_in

VALUES: Final = ("input", "steps", "message", "match", "user", "history", "date", "time", "config")
HISTORY_CAPABILITY: Final = "message.build_readable"
MAX_ARGUMENTS: Final = 8000
MAX_BRACKETS: Final = 200


class TriggerConfig(Spec):
    cron: str | None = None
    every: float | str | None = None
    timezone: str | None = None
    keywords: Words | None = None
    pattern: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    permission: Literal["anyone", "operator"] = "anyone"
    consume: bool = True

    @model_validator(mode="after")
    def _has_one_way_to_match(self) -> Self:
        if self.keywords and self.pattern:
            raise ValueError('has both "keywords" and "pattern". Keep one')
        return self


class ModelConfig(Spec):
    prompt: Prose
    system: Annotated[str, Field(max_length=8000)] = ""
    model: str = ""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(gt=0, le=10**6)] | None = None


def _small(arguments: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(arguments, ensure_ascii=False)
    if len(text) > MAX_ARGUMENTS or text.count("[") + text.count('{"') > MAX_BRACKETS:
        raise ValueError(
            f"should have at most {MAX_ARGUMENTS} characters and {MAX_BRACKETS} lists or objects"
        )
    return arguments


class ToolConfig(Spec):
    tool: Annotated[str, Field(min_length=1, max_length=200)]
    arguments: Annotated[dict[str, Any], AfterValidator(_small)] = Field(default_factory=dict)


class SendConfig(Spec):
    text: Prose = "{{input}}"


class _Node(Spec):
    id: Id
    type: str = ""
    action: str = ""


class Trigger(_Node):
    config: TriggerConfig = Field(default_factory=TriggerConfig)


class ModelStep(_Node):
    config: ModelConfig

    @property
    def prompt(self) -> str:
        """A prompt that names no value is about what the step is given."""
        if any(
            name.partition(".")[0] not in ("date", "time", "config") for name in names_in(self.config.prompt)
        ):
            return self.config.prompt
        given = "{{history}}\n\n{{input}}" if self.action == "summarize" else "{{input}}"
        return f"{self.config.prompt}\n\n{given}"


class ToolStep(_Node):
    config: ToolConfig


class SendStep(_Node):
    config: SendConfig = Field(default_factory=SendConfig)


Step = ModelStep | ToolStep | SendStep
_NODES: Final[dict[str, type[Trigger | Step]]] = {
    "trigger": Trigger,
    "llm": ModelStep,
    "tool": ToolStep,
    "send": SendStep,
}
_CAPABILITIES: Final = {"llm": "llm.generate", "tool": "tool.call", "send": "send.text"}


def _read_node(raw: Any) -> Trigger | Step:
    node = _Node.model_validate(raw)
    kind = node.type or node.action
    if kind not in _NODES:
        raise ValueError(f'needs a "type" that is one of {", ".join(_NODES)}, and has {kind[:40]!r}')
    config = raw.get("config") or {}
    if kind == "tool" and node.type and node.action and isinstance(config, dict):
        config = {"tool": node.action} | config
    return _NODES[kind].model_validate(raw | {"type": kind, "config": config})


def names_read(step: Step) -> list[str]:
    match step:
        case ModelStep():
            return list(names_in([step.prompt, step.config.system]))
        case ToolStep():
            return list(names_in(step.config.arguments))
    return list(names_in(step.config.text))


class Edge(Spec):
    start: str = Field(alias="from")
    to: str


class Graph(Spec):
    nodes: Annotated[
        list[Annotated[Trigger | Step, PlainValidator(_read_node, json_schema_input_type=_Node)]],
        Field(min_length=1, max_length=50),
        AfterValidator(unique),
    ]
    edges: Annotated[list[Edge], Field(max_length=100)] = Field(default_factory=list)

    @cached_property
    def trigger(self) -> Trigger | None:
        return next((node for node in self.nodes if isinstance(node, Trigger)), None)

    @cached_property
    def inputs(self) -> dict[str, list[str]]:
        """For each node, those that lead to it."""
        return {
            node.id: list(dict.fromkeys(edge.start for edge in self.edges if edge.to == node.id))
            for node in self.nodes
        }

    @cached_property
    def steps(self) -> list[Step]:
        """In the order in which they run."""
        by_id = {node.id: node for node in self.nodes}
        ordered = (by_id[name] for name in TopologicalSorter(self.inputs).static_order())
        return [node for node in ordered if not isinstance(node, Trigger)]

    @property
    def capabilities(self) -> set[str]:
        reads_history = any("history" in names_read(step) for step in self.steps)
        return {_CAPABILITIES[step.type] for step in self.steps} | (
            {HISTORY_CAPABILITY} if reads_history else set()
        )

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if problem := next(self._problems(), None):
            raise ValueError(problem)
        return self

    def _problems(self) -> Iterator[str]:
        """Only the first is to be read: each check relies on those before it."""
        trigger = self.trigger
        for position, edge in enumerate(self.edges):
            for field, name in (("from", edge.start), ("to", edge.to)):
                if name not in self.inputs:
                    yield f"edges.{position}.{field}: no node has the id {name[:64]!r}"
            if edge.start == edge.to:
                yield f"edges.{position}: leads from {edge.to!r} to itself"
            if trigger and edge.to == trigger.id:
                yield f"edges.{position}.to: nothing may lead to the trigger {edge.to!r}"
        for position, node in enumerate(self.nodes):
            if isinstance(node, Trigger) and node is not trigger:
                yield f"nodes.{position}: is a second trigger. One can have both a schedule and keywords"
            if trigger and node is not trigger and not self.inputs[node.id]:
                yield f"nodes.{position}: no edge leads to {node.id!r}, so it would never run"
        try:
            steps = self.steps
        except CycleError as error:
            yield f"edges: they form a cycle, {' -> '.join(error.args[1])}"
            return
        earlier: dict[str, set[str]] = {}
        for step in steps:
            direct = self.inputs[step.id]
            earlier[step.id] = set(direct).union(*(earlier.get(name, ()) for name in direct))
            for name in names_read(step):
                if name.startswith("steps.") and name.removeprefix("steps.") not in earlier[step.id]:
                    place = f"nodes.{self.nodes.index(step)}.config"
                    yield f"{place}: {{{{{name}}}}} is not a node that leads to {step.id!r}"
