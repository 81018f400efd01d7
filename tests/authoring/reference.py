"""Writes docs/reference.md from the SDK's declarations. Run it after changing one."""

import inspect
import re
from pathlib import Path
from typing import TypeAliasType, get_args, is_typeddict

import plugbay_sdk
from plugbay_sdk import Plugin, PluginContext, components, payloads, shapes
from plugbay_sdk.capabilities import CAPABILITIES
from plugbay_sdk.capabilities.base import Getter, Operation, Report
from plugbay_sdk.capabilities.proxy import Proxy

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
HEAD = """\
# SDK reference

Generated from the declarations by `python tests/authoring/reference.py`. See [Writing plugins](sdk.md).
"""
CAPABILITY_NOTE = """\
Every method is a coroutine, and also takes `timeout_ms=`. "Manifest" is the entry that `capabilities` needs.
A `Failure` is `{"success": False, "error": "..."}`. `Json` is a dict with string keys."""


def type_name(annotation):
    if isinstance(annotation, TypeAliasType):
        return type_name(annotation.__value__)
    if get_args(annotation) and hasattr(annotation, "__metadata__"):
        return type_name(annotation.__origin__)
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    text = re.sub(r"\b(?:[a-z_]+\.)+(?=\w)", "", text).replace("NoneType", "None")
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", text).replace("dict[str, Any]", "Json")


def signature(function):
    parts, starred = [], False
    for each in inspect.signature(function).parameters.values():
        if each.name in ("self", "kwargs") or (each.name == "timeout_ms" and each.default is None):
            continue
        if each.kind is each.KEYWORD_ONLY and not starred:
            parts, starred = [*parts, "*"], True
        default = getattr(each.default, "value", each.default)
        text = f"{each.name}: {type_name(each.annotation)}"
        text = text if default is each.empty else f"{text} = {default!r}"
        parts.append(f"**{each.name}" if each.kind is each.VAR_KEYWORD else text)
    return f"({', '.join(parts)})"


def result_of(capability):
    declared = inspect.signature(capability.unwrap).return_annotation
    if issubclass(capability, Operation):
        return "Json"
    if not re.search(r"\bR\b", str(declared)):
        return type_name(declared)
    bases = (base for cls in capability.__mro__ for base in vars(cls).get("__orig_bases__", ()))
    result = type_name(get_args(next(bases))[0])
    may_fail = issubclass(capability, Getter | Report) and not capability.failure_code
    return f"{result} | Failure" if may_fail else result


def code(text):
    return f"`{text}`"


def prose(thing):
    return " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())


def table(head, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (head, *rows)]
    return "\n".join(f"| {line} |" for line in (lines[0], " | ".join(["---"] * len(head)), *lines[1:]))


def decorators():
    for name in sorted(plugbay_sdk.__all__):
        function = getattr(plugbay_sdk, name)
        if inspect.isfunction(function) and function.__annotations__["return"] is components.Decorator:
            yield code(f"@{name}{signature(function)}"), prose(function)


def lifecycle():
    for name, method in vars(Plugin).items():
        if name.startswith("on_"):
            yield code(name + signature(method)), prose(method)


def proxies(owner, path):
    for name, member in sorted(vars(owner).items()):
        if isinstance(member, Proxy):
            yield f"{path}.{name}", member
        if type(member).__name__.endswith("Proxy"):
            yield from proxies(member, f"{path}.{name}")


def proxy_methods(proxy):
    for name, method in vars(type(proxy)).items():
        if name.startswith("_"):
            continue
        capability = CAPABILITIES.get(method.__name__)
        if capability is None:  # Written by hand, around a declared one.
            result, entry = (
                type_name(inspect.signature(method).return_annotation),
                code("api.call") if name == "call" else "none",
            )
        else:
            result = result_of(capability)
            entry = code(capability.capability_name) if capability.needs_declaration else "none"
        yield code(name + signature(method)), code(result), entry, prose(method)


def keys_of(shape):
    keys = (f"{key}: {type_name(kind)}" for key, kind in shape.__annotations__.items() if key != "hook_name")
    return ", ".join(map(code, keys))


def render():
    blocks = [HEAD.strip(), "## Decorators", table(("Decorator", "Declares"), decorators())]
    blocks += ["## Lifecycle methods", table(("Method", "Use"), lifecycle())]
    blocks += ["## Capabilities", CAPABILITY_NOTE]
    for name, proxy in proxies(PluginContext("reference"), "ctx"):
        blocks += [f"### {name}", table(("Method", "Gives", "Manifest", "Does"), proxy_methods(proxy))]
    hooks = [(code(hook), code(each.__name__), keys_of(each)) for hook, each in payloads.PAYLOADS.items()]
    blocks += ["## Hook payloads", "In `plugbay_sdk.payloads`. Each also has `hook_name`."]
    blocks += [table(("Hook", "Type", "Keys"), hooks), "## Shapes"]
    blocks += [f"In `plugbay_sdk.shapes`. A `Segment` is {code(type_name(shapes.Segment))}."]
    typed = [(code(name), keys_of(each)) for name, each in vars(shapes).items() if is_typeddict(each)]
    return "\n\n".join([*blocks, table(("Type", "Keys"), typed)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
