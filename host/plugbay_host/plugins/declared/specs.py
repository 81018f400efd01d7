"""The declarations, with their limits."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from plugbay_host.plugins.declared.fields import Brief, Id, Prose, Spec, Words, unique
from plugbay_host.plugins.declared.graph import VALUES, Graph, names_read
from plugbay_host.plugins.json_object import models_in, unknown_keys
from plugbay_sdk.wording import suggest

Channel = Literal["alert", "content", "context"]


class Prompt(Spec):
    id: Id
    trigger: Words
    system_prompt: Prose = Field(alias="systemPrompt")
    description: Brief = ""


class Persona(Spec):
    id: Id
    name: Annotated[str, Field(max_length=50)] = ""
    persona: Prose
    greeting: Annotated[str, Field(max_length=500)] = ""
    description: Brief = ""


class Workflow(Spec):
    id: Id
    name: str = ""
    description: str = ""
    template: Graph


class Source(Spec):
    id: Id
    channels: Annotated[list[Channel], Field(min_length=1, max_length=3)]
    fetch_tool: str
    ack_tool: str = ""
    ack_argument: str = "ids"
    every: float | str = "1m"
    # The dotted name of a setting that switches it on and off.
    enabled_by: str = ""
    description: Brief = ""


def _inside(root: str) -> str:
    parts = root.removeprefix("./").rstrip("/").split("/")
    if any(not part or part.startswith(".") or "\\" in part or not part.isprintable() for part in parts):
        raise ValueError('should be a folder inside the plugin, written with "/", such as "skills"')
    return "/".join(parts)


Workflows = Annotated[list[Workflow], Field(max_length=10), AfterValidator(unique)]


class Declared(Spec, extra="ignore"):
    prompts: Annotated[list[Prompt], Field(max_length=20), AfterValidator(unique)] = Field(
        default_factory=list
    )
    personas: Annotated[list[Persona], Field(max_length=20), AfterValidator(unique)] = Field(
        default_factory=list
    )
    workflows: Workflows = Field(default_factory=list)
    skills: Annotated[list[Annotated[str, AfterValidator(_inside)]], Field(max_length=10)] = Field(
        default_factory=list
    )
    sources: Annotated[list[Source], Field(max_length=20), AfterValidator(unique)] = Field(
        default_factory=list
    )

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if shared := {each.id for each in self.workflows} & {each.id for each in self.sources}:
            raise ValueError(f"a workflow and a source both have the id {min(shared)!r}")
        return self

    def needs(self) -> Iterator[tuple[str, str]]:
        """Each capability that the host will use in the plugin's name, after the field that calls for it."""
        for position, workflow in enumerate(self.workflows):
            yield from ((f"workflows.{position}", name) for name in sorted(workflow.template.capabilities))
        for position, source in enumerate(self.sources):
            for channel, name in (("alert", "send.text"), ("content", "maisaka.proactive.trigger")):
                if channel in source.channels:
                    yield f"sources.{position}", name


def doubts(declared: BaseModel) -> Iterator[str]:
    """Keys and placeholders that are probably misspelt."""
    yield from unknown_keys(declared)
    for place, model in models_in(declared):
        for step in model.steps if isinstance(model, Graph) else ():
            for name in names_read(step):
                if name.partition(".")[0] not in VALUES:
                    yield f"{place}: {step.id!r} has no value for {{{{{name}}}}}. {suggest(name, VALUES)}"
