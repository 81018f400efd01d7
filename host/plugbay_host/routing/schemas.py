"""JSON Schemas that others wrote, applied so that none can stall the host or make it fetch anything.

Everything here takes a bounded time, but enough of it to belong in a thread.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any, Final

lazy from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
lazy from jsonschema.exceptions import best_match
lazy from referencing import Registry

from plugbay_host.routing.patterns import THREAD_SECONDS, BadPattern, Pattern

MAX_SCHEMA_CHARS: Final = 100_000
MAX_PROBLEMS: Final = 5
CHECK_SECONDS: Final = 1.0

_PYTHON_TYPES: Final = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_NAMED_SCHEMAS: Final = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA: Final = ("default", "const", "enum", "examples")

_deadline: ContextVar[float] = ContextVar("deadline")


class BadSchema(ValueError):
    """The argument says what is wrong with it."""


def usable_schema(schema: dict[str, Any], *, allow_refs: bool = True) -> dict[str, Any]:
    """A copy with common slips mended, which is valid JSON Schema 2020-12. Raises `BadSchema`."""
    try:
        text = json.dumps(schema, ensure_ascii=False, allow_nan=False)
        if len(text) > MAX_SCHEMA_CHARS:
            raise ValueError(f"it is longer than {MAX_SCHEMA_CHARS:,} characters")
        # An inner `$schema` would switch to a validator without our limits.
        mended: dict[str, Any] = _mend(json.loads(text, object_hook=_without_dialect), allow_refs)
        # With its formats on, the check would compile patterns without our limits.
        Draft202012Validator.check_schema(mended, format_checker=FormatChecker(()))
    except SchemaError as error:
        raise BadSchema(f"{error.json_path}: {error.message[:200]}") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise BadSchema(str(error)) from None
    if mended.get("type") != "object":
        raise BadSchema('its `type` must be "object"')
    return mended


def problems(schema: dict[str, Any], value: Any, supplied: Collection[str] = ()) -> list[str]:
    """How `value` breaks a usable schema. The `supplied` properties are not required of it."""
    if supplied:
        schema = schema | {"required": [key for key in schema.get("required", ()) if key not in supplied]}
    _deadline.set(time.monotonic() + CHECK_SECONDS)
    try:
        errors = _validator()(schema, registry=Registry()).iter_errors(value)
        found = [best_match([error]) for error in islice(errors, MAX_PROBLEMS)]
    except TimeoutError, RecursionError:
        return ["checking them against the schema takes too long"]
    except Exception as error:  # A dangling reference or a bad pattern shows only when it is reached.
        return [f"the schema cannot be applied ({str(error)[:200]})"]
    return [f"{'.'.join(map(str, e.absolute_path)) or 'arguments'}: {e.message[:300]}" for e in found]


def defaults(schema: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties", {}).items()
    return {key: each["default"] for key, each in properties if isinstance(each, dict) and "default" in each}


def _without_dialect(node: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in node.items() if k not in ("$schema", "$id") or not isinstance(v, str)}


def _mend(node: Any, allow_refs: bool) -> Any:
    if isinstance(node, list):
        return [_mend(each, allow_refs) for each in node]
    if not isinstance(node, dict):
        return node
    mended: dict[str, Any] = {}
    for key, value in node.items():
        if key in ("$ref", "$dynamicRef") and not (allow_refs and str(value).startswith("#")):
            raise ValueError(f"{key} may only point inside the schema" if allow_refs else f"it uses {key}")
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            mended[key] = {name: _mend(each, allow_refs) for name, each in value.items()}
        elif key == "type" and isinstance(value, str):
            mended[key] = _PYTHON_TYPES.get(value.lower(), value.lower())
        elif key in _DATA:
            mended[key] = value
        elif value is not None and not (key == "required" and isinstance(value, bool)):
            mended[key] = _mend(value, allow_refs)
    if mended.get("type") == "array":
        mended.setdefault("items", {})
    return mended


def _matches(pattern: str, text: str) -> bool:
    _check_deadline()
    try:
        return bool(Pattern(pattern).compiled.search(text, concurrent=True, timeout=THREAD_SECONDS))
    except BadPattern as error:
        raise BadSchema(f"the pattern {pattern[:80]!r}: {error}") from None


def _check_deadline() -> None:
    if time.monotonic() > _deadline.get():
        raise TimeoutError


@cache
def _validator() -> Any:
    """The 2020-12 validator, with a deadline, and with every use of `re` replaced."""
    stock: dict[str, Any] = dict(Draft202012Validator.VALIDATORS)

    def pattern(validator: Any, source: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _matches(source, value):
            yield ValidationError(f"{value[:80]!r} does not match {source!r}")

    def pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
        for key in value if isinstance(value, dict) else ():
            for source in patterns:
                if _matches(source, key):
                    yield from validator.descend(value[key], patterns[source], path=key)

    def additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", ())
            value = {k: v for k, v in value.items() if not any(_matches(source, k) for source in patterns)}
        named = {"properties": schema.get("properties", {})}
        return stock["additionalProperties"](validator, rule, value, named)

    def timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def apply(*args: Any) -> Any:
            _check_deadline()
            return keyword(*args)

        return apply

    keywords = stock | {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
        "unevaluatedProperties": lambda *_: (),
    }
    extend: Callable[..., Any] = validators.extend
    return extend(Draft202012Validator, {name: timed(keyword) for name, keyword in keywords.items()})
