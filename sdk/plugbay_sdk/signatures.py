"""What a handler's signature and docstring say: the keywords it takes, and a tool's schema."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Annotated, Any, Final, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from plugbay_sdk.aliases import unaliased
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.wording import field_problems

# The host fills these in from the chat. A model is never asked for them.
TOOL_CONTEXT: Final = frozenset(
    ("stream_id", "chat_id", "group_id", "user_id", "platform", "is_local_operator")
)

_MAX_PROBLEMS: Final = 5
_EMPTY: Final = inspect.Parameter.empty
_PASSES_ALL_ON: Final = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises|参数|返回)[:：]\s*$|:(?:param|return))", re.M
)
_ARGUMENTS = re.compile(r"^(?:Args|Arguments|Parameters|参数)[:：]\s*\n((?:[ \t].*\n?|\n)+)", re.M)
_GOOGLE_ENTRY = re.compile(r"^( +)(?P<name>\w+) *(?:\(.*?\))?[:：](?P<text>.*(?:\n\1 .*)*)", re.M)
_SPHINX_ENTRY = re.compile(r"^:param (?:[^:\n]* )?(?P<name>\w+):(?P<text>.*(?:\n .*)*)", re.M)


class Keywords(NamedTuple):
    named: dict[str, inspect.Parameter]
    takes_any: bool


def keywords(handler: Callable[..., Any]) -> Keywords:
    """What a bound handler can be called with."""
    try:
        # An annotation may name what exists only for type checkers.
        parameters = inspect.signature(
            _innermost(handler), follow_wrapped=False, annotation_format=Format.FORWARDREF
        ).parameters.values()
    except TypeError, ValueError:
        return Keywords({}, takes_any=True)
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return Keywords(named, takes_any=any(p.kind is p.VAR_KEYWORD for p in parameters))


def summary(handler: Callable[..., Any]) -> str:
    """The docstring, up to its sections on arguments and results."""
    return _SECTION.split(inspect.getdoc(handler) or "", maxsplit=1)[0].strip()


class ToolArguments:
    """A tool's arguments as its signature declares them."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        named = keywords(handler).named
        self._context = {name: p.default is _EMPTY for name, p in named.items() if name in TOOL_CONTEXT}
        # Numbered fields, because `json`, `schema` and `copy` are fine names for a parameter only.
        self._names = {f"f{n}": name for n, name in enumerate(named) if name not in TOOL_CONTEXT}
        documented = _argument_texts(inspect.getdoc(handler) or "")
        scope = getattr(inspect.unwrap(handler), "__globals__", {})
        fields: dict[str, Any] = {
            field: _field(named[name], documented.get(name), scope) for field, name in self._names.items()
        }
        config = ConfigDict(alias_generator=lambda field: self._names.get(field, field))
        self._model: type[BaseModel] = create_model("arguments", __config__=config, **fields)

    def schema(self) -> dict[str, Any]:
        schema = self._model.model_json_schema(schema_generator=_ForModels)
        definitions = schema.pop("$defs", {})
        try:
            schema = _inline(schema, definitions, ())
        except RecursionError:
            schema["$defs"] = definitions
        return schema | {"additionalProperties": False}

    def validate(self, tool: str, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords for the handler, converted to its types. The error is for a model to read."""
        try:
            values = self._model.__pydantic_validator__.validate_python(given).__dict__
        except ValidationError as error:
            found = field_problems(error, _MAX_PROBLEMS)
            raise CallFailed(
                ErrorCode.E_BAD_PAYLOAD, f"Bad arguments for {tool}. {found}. Correct them and call it again."
            ) from None
        arguments = {name: values[field] for field, name in self._names.items()}
        for name, required in self._context.items():
            if name in given:
                arguments[name] = given[name]
            elif required:
                raise CallFailed(
                    ErrorCode.E_BAD_PAYLOAD, f"{tool} needs a {name}, and this call comes with none."
                )
        return arguments


@lru_cache(maxsize=1024)
def tool_arguments(handler: Callable[..., Any]) -> ToolArguments:
    return ToolArguments(handler)


def _innermost(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Look through decorators that pass everything on. Any other wrapper may use the keywords itself."""

    def has_own_signature(function: Any) -> bool:
        code = getattr(function, "__code__", None)
        return code is not None and code.co_flags & _PASSES_ALL_ON != _PASSES_ALL_ON

    inner: Callable[..., Any] = inspect.unwrap(getattr(handler, "__func__", handler), stop=has_own_signature)
    return type(handler)(inner, handler.__self__) if inspect.ismethod(handler) else inner


def _field(parameter: inspect.Parameter, text: str | None, scope: dict[str, Any]) -> tuple[Any, Any]:
    annotation: Any = Any
    if parameter.annotation is not _EMPTY:
        # One at a time: the other annotations may name things that exist only for type checkers.
        holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
        annotation = unaliased(get_type_hints(holder, scope, include_extras=True)["it"])
    base, *extras = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    text = next((extra for extra in extras if isinstance(extra, str)), text)
    if text:
        annotation = Annotated[base, Field(description=text), *extras]
    return annotation, ... if parameter.default is _EMPTY else parameter.default


def _argument_texts(docstring: str) -> dict[str, str]:
    section = _ARGUMENTS.search(docstring)
    entries = _GOOGLE_ENTRY.finditer(section[1]) if section else _SPHINX_ENTRY.finditer(docstring)
    return {entry["name"]: " ".join(entry["text"].split()) for entry in entries}


class _ForModels(GenerateJsonSchema):
    """Without titles, which cost tokens and repeat the names."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> JsonSchemaValue:
        generated = super().generate(schema, mode)
        for each in (generated, *generated.get("$defs", {}).values()):
            each.pop("title", None)
        return generated


def _inline(node: Any, definitions: Mapping[str, Any], within: tuple[str, ...]) -> Any:
    """Several model providers refuse `$ref`. Raises RecursionError for a type that contains itself."""
    if isinstance(node, list):
        return [_inline(each, definitions, within) for each in node]
    if not isinstance(node, dict):
        return node
    # A discriminator only maps tags to references.
    dropped = ("$ref", "discriminator") if "oneOf" in node else ("$ref",)
    inlined = {key: _inline(each, definitions, within) for key, each in node.items() if key not in dropped}
    if reference := node.get("$ref"):
        if reference in within:
            raise RecursionError(reference)
        target = definitions[reference.rpartition("/")[2]]
        return _inline(target, definitions, (*within, reference)) | inlined
    return inlined
