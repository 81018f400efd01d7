import functools
from dataclasses import dataclass
from enum import Enum
from typing import Annotated

import pytest
from pydantic import BaseModel

from plugbay_host.routing.tools import Requester
from plugbay_sdk import CallFailed, ErrorCode, Field, Plugin, Tool
from plugbay_sdk.types import tool_schema


class Unit(Enum):
    C = "C"
    F = "F"


@dataclass
class Place:
    title: str


class Tree(BaseModel):
    children: list[Tree] = []


def passes_on(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function(*args, **kwargs)

    return wrapper


def declared(method, **options):
    [component] = type("Subject", (Plugin,), {"it": Tool(**options)(method)})().get_components()
    return component["name"], component["metadata"]["description"], tool_schema(component["metadata"])


def test_a_tool_is_described_by_its_signature_and_docstring():
    @passes_on
    async def forecast(
        self,
        place: "Place",  # noqa: UP037
        stream_id: str,
        unit: Annotated[Unit, "The scale."] = Unit.C,
        schema: int = Field(default=3, ge=1),
    ) -> OnlyForTypeCheckers:  # noqa: F821
        """Give the weather.

        Args:
            place (Place): Where,
                roughly: a town.
            schema: How many days.

        Returns:
            unit: Not an argument's description.
        """

    name, description, schema = declared(forecast)
    assert (name, description) == ("forecast", "Give the weather.")
    assert (schema["required"], schema["additionalProperties"]) == (["place"], False)
    assert schema["properties"] == {
        "place": {
            "type": "object",
            "properties": {"title": {"type": "string"}},
            "required": ["title"],
            "description": "Where, roughly: a town.",
        },
        "unit": {"type": "string", "enum": ["C", "F"], "default": "C", "description": "The scale."},
        "schema": {"type": "integer", "minimum": 1, "default": 3, "description": "How many days."},
    }


def test_sphinx_docstrings_and_types_that_contain_themselves():
    def prune(self, tree: Tree):
        """Prune.

        :param Tree tree: 一棵树
        """

    _, description, schema = declared(prune)
    assert description == "Prune."
    assert schema["properties"]["tree"] == {"$ref": "#/$defs/Tree", "description": "一棵树"}
    assert "Tree" in schema["$defs"]


def test_a_tool_that_takes_kwargs_declares_only_what_its_decorator_says():
    async def old(self, rounds: int, stream_id: str = "", **kwargs):
        """A note for programmers."""

    assert declared(old, name="old") == (
        "old",
        "工具 old",
        {"type": "object", "properties": {}, "required": []},
    )


def test_a_type_without_a_schema_names_the_tool_and_the_way_out():
    def odd(self, plugin: Plugin): ...

    with pytest.raises(TypeError, match=r"tool 'odd' has no JSON Schema.*give `parameters`"):
        declared(odd)


TYPED = '''
from datetime import date
from typing import Annotated
from plugbay_sdk import API, Field, HookHandler, Plugin, Tool

class Typed(Plugin):
    @Tool()
    def later(self, day: date, days: Annotated[int, Field(le=7)] = 1, group_id: str = "none"):
        """Add days."""
        return [day.day + days, group_id]

    @Tool()
    async def here(self, stream_id: str): ...

    @HookHandler("my.hook")
    async def double(self, count):
        return {"modified_kwargs": {"count": count * 2}}

    @API("exact")
    async def exact(self, size=1):
        return size

    @Tool()
    async def call_api(self, name: str, arguments: dict):
        self.register_dynamic_api("dynamic", lambda size: size)
        await self.sync_dynamic_apis()
        return await self.ctx.api.call(name, **arguments)

def create_plugin():
    return Typed()
'''


async def test_handlers_get_validated_arguments_and_only_those_they_name(plugins, start):
    plugins.write("acme.typed")
    plugins.put("acme.typed", "plugin.py", TYPED)
    host = await start(hooks=["my.hook"])
    call = functools.partial(host.call_tool, "acme.typed")

    assert await call("later", {"day": "2030-01-05", "days": "2", "other": 1}) == [7, "none"]
    assert (await host.fire_hook("my.hook", {"count": 2, "kept": 1})).kwargs == {"count": 4, "kept": 1}
    with pytest.raises(CallFailed, match=r"day: Field required; days: Input should be less") as failed:
        await call("later", {"days": 8})
    assert failed.value.code is ErrorCode.E_BAD_PAYLOAD
    with pytest.raises(CallFailed, match="needs a stream_id"):
        await call("here")

    for arguments, explanation in [
        ({"day": "soon"}, "day: Input should be a valid date"),
        ({"day": "2030-01-05", "dayz": 2}, "'dayz' was unexpected"),
    ]:
        told = await host.tools.run("later", arguments, Requester(user_id="1"))
        assert not told.success and explanation in told.text

    assert await call("call_api", {"name": "dynamic", "arguments": {"size": 3}}) == 3
    assert "szie" in (await call("call_api", {"name": "exact", "arguments": {"szie": 3}}))["error"]
