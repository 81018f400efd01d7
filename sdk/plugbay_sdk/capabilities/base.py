"""A capability is declared once, as a class with typed fields.

The plugin's proxy method, the host's validation, the permission name and the shape of the answer
all follow from that class. Declaring one only records its fields; the validator is built on first use.
"""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    TypedDict,
    cast,
    dataclass_transform,
)

from pydantic import AliasChoices, ConfigDict, Field, TypeAdapter, with_config

from plugbay_sdk.errors import CallFailed, ErrorCode

type Json = dict[str, Any]

REQUIRED: Any = inspect.Parameter.empty
_NO_FALLBACK: Any = object()

CAPABILITIES: dict[str, type[Capability[Any]]] = {}
"""Every declared capability, by the dotted name that a manifest requests."""


class Failure(TypedDict):
    """What most calls return in place of their result when the host could not do the work."""

    success: Literal[False]
    error: str


@dataclass(frozen=True, slots=True)
class Argument:
    """One field of a capability."""

    name: str = ""
    annotation: Any = Any
    default: Any = REQUIRED
    keyword_only: bool = False
    # The proxy's name for it, where that differs from the name on the wire.
    alias: str | None = None
    # Other names accepted on the wire.
    also: tuple[str, ...] = ()

    @property
    def parameter(self) -> str:
        return self.alias or self.name


def arg(*, default: Any = REQUIRED, alias: str | None = None, also: tuple[str, ...] = ()) -> Any:
    """Give a field a proxy parameter name (`alias`) or further raw names (`also`)."""
    return Argument(default=default, alias=alias, also=also)


class Binder:
    """Turns Python call arguments into raw ones. Unknown keywords pass through; defaults are the host's."""

    __slots__ = ("label", "positional", "renamed", "required")

    def __init__(self, label: str, arguments: dict[str, Argument]) -> None:
        self.label = label
        self.positional = [each.name for each in arguments.values() if not each.keyword_only]
        self.renamed = [(each.alias, each.name) for each in arguments.values() if each.alias]
        self.required = {each.name: each for each in arguments.values() if each.default is REQUIRED}

    def bind(self, args: tuple[Any, ...], raw: Json) -> Json:
        """Fill in and return `raw`, the call's own keyword dict."""
        if len(args) > len(self.positional):
            raise TypeError(
                f"{self.label} takes {len(self.positional)} positional arguments, not {len(args)}"
            )
        for alias, name in self.renamed:
            if alias in raw:
                raw[name] = raw.pop(alias)
        for index, value in enumerate(args):
            name = self.positional[index]
            if name in raw:
                raise TypeError(f"{self.label} got multiple values for argument {name!r}")
            raw[name] = value
        for name in self.required:
            if name not in raw and raw.keys().isdisjoint(self.required[name].also):
                raise TypeError(f"{self.label} is missing the argument {self.required[name].parameter!r}")
        return raw


@dataclass_transform(field_specifiers=(arg,))
class _Declaration:
    """Collects annotated fields in dataclass order, without the cost of generating code."""

    arguments: ClassVar[dict[str, Argument]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.arguments = dict(cls.arguments)
        keyword_only = False
        for name, annotation in inspect.get_annotations(cls).items():
            if annotation is KW_ONLY:
                keyword_only = True
            elif getattr(annotation, "__origin__", None) is not ClassVar:
                value = vars(cls).get(name, REQUIRED)
                field = value if isinstance(value, Argument) else Argument(default=value)
                cls.arguments[name] = replace(
                    field, name=name, annotation=annotation, keyword_only=keyword_only
                )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = Binder(type(self).__name__, self.arguments).bind(args, kwargs)
        vars(self).update({name: given.get(name, each.default) for name, each in self.arguments.items()})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class Capability[R](_Declaration):
    """One validated call from a plugin to the host. `R` is what the host's handler returns.

    Class keywords: `name` is the dotted name; `key` is where the answer carries the result;
    `fallback` is a value that stands in for a failure; `raises` makes a failure an exception.
    """

    capability_name: ClassVar[str]
    needs_declaration: ClassVar[bool]
    answer_key: ClassVar[str]
    failure_code: ClassVar[ErrorCode | None]
    failure_value: ClassVar[Any]

    _: KW_ONLY
    # The caller's deadline. It travels beside the arguments, so the host always sees None here.
    timeout_ms: int | None = None

    def __init_subclass__(
        cls,
        *,
        name: str = "",
        key: str = "",
        needs_declaration: bool = True,
        raises: ErrorCode | None = None,
        fallback: Any = _NO_FALLBACK,
    ) -> None:
        super().__init_subclass__()
        if name:
            cls.capability_name = name
            cls.needs_declaration = needs_declaration
            cls.answer_key = key
            cls.failure_code = raises
            cls.failure_value = fallback
            CAPABILITIES[name] = cls

    @classmethod
    def parse(cls, args: Json) -> Self:
        """Validate raw arguments, or raise `ValidationError`. None counts as absent."""
        call = object.__new__(cls)
        if None in args.values():
            args = {name: value for name, value in args.items() if value is not None}
        call.__dict__ = _validator(cls.capability_name)(args)
        return call

    @classmethod
    def answer(cls, result: R) -> Any:
        """The raw answer that carries a handler's result."""
        return result

    @classmethod
    def failure(cls, reason: str) -> Any:
        """The raw answer for a call that failed, unless this capability's failures raise."""
        if cls.failure_code:
            raise CallFailed(cls.failure_code, reason)
        if cls.failure_value is _NO_FALLBACK:
            return Failure(success=False, error=reason)
        if cls.answer_key:
            return {"success": False, "error": reason, cls.answer_key: cls.failure_value}
        return cls.failure_value

    @classmethod
    def prepare(cls, args: Json) -> None:
        """Adjust the proxy's raw arguments in place, in the plugin's process."""

    @classmethod
    def unwrap(cls, answer: Any, args: Json) -> Any:
        """What the plugin gets for a raw answer. Its return type is the proxy method's."""
        return answer


class Getter[R](Capability[R]):
    """Gives the plugin the value itself, or a `Failure`."""

    @classmethod
    def answer(cls, result: R) -> Any:
        return {"success": True, cls.answer_key: result}

    @classmethod
    def unwrap(cls, answer: Any, args: Json) -> R | Failure:
        keyed = isinstance(answer, dict) and "success" in answer and cls.answer_key in answer
        value: R | Failure = answer[cls.answer_key] if keyed else answer
        return value


class Operation[Extras: Json | None](Capability[Extras]):
    """Gives the plugin a dict: `success`, and the handler's keys or `error`."""

    @classmethod
    def answer(cls, result: Extras) -> Any:
        extras: Json | None = result
        return {"success": True, **(extras or {})}

    @classmethod
    def unwrap(cls, answer: Json, args: Json) -> Json:
        return answer


class Report[R](Capability[R]):
    """An operation whose result has a declared shape. Test `success` to tell it from a `Failure`."""

    @classmethod
    def answer(cls, result: Any) -> Any:
        return Operation.answer(result)

    @classmethod
    def unwrap(cls, answer: R | Failure, args: Json) -> R | Failure:
        return answer


def flag(answer: Any, key: str = "success") -> bool:
    """One flag of a raw answer."""
    return bool(answer.get(key) if isinstance(answer, dict) else answer)


@cache
def _validator(capability_name: str) -> Callable[[Json], Json]:
    capability = CAPABILITIES[capability_name]
    fields = {
        name: Annotated[
            each.annotation,
            Field(
                ... if each.default is REQUIRED else each.default,
                validation_alias=AliasChoices(name, *each.also) if each.also else None,
            ),
        ]
        for name, each in capability.arguments.items()
    }
    # A dict is validated in a third of a model's time.
    shape: Any = cast(Any, TypedDict)(capability.__name__, fields)
    # Plugins pass QQ numbers as ints wherever an id is due.
    with_config(ConfigDict(coerce_numbers_to_str=True))(shape)
    return TypeAdapter(shape).validator.validate_python
