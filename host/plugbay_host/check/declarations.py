"""Faults in what a loaded plugin declares."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from plugbay_host.check.code import Code
from plugbay_host.check.report import Problem, Severity
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.manifest import CLAIMED_VERSIONS
from plugbay_host.routing.patterns import THREAD_SECONDS, BadPattern, Pattern
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.shapes import CommandArguments
from plugbay_sdk.wording import suggest

# Comparing commands takes time in the square of their number.
_MAX_COMPARED = 300
# The host's warnings that are reported with their line elsewhere, or that are no fault of the plugin.
_NOT_FOR_AUTHORS = ("It imports ", "Its route ", "on_config_update is never called for ")
_QUOTED = re.compile(r"'([^']+)'")
# What lets the text after a match undo it.
_LOOKS_AHEAD = re.compile(r"\$|\\[Zz]|\(\?[=!]")
_LOOKS_AT_NEXT = re.compile(r"\\[bB]")


def manifest_problems(code: Code) -> Iterator[Problem]:
    for warning in code.snapshot.manifest.warnings:
        message = warning.removeprefix(f"{code.snapshot.folder / code.snapshot.manifest.file}: ")
        key = message.partition(":")[0]
        # A range of MaiBot versions says nothing about how the plugin fares here.
        if key not in CLAIMED_VERSIONS:
            quoted = _QUOTED.search(message)
            yield Problem("warning", "manifest", message, *code.in_manifest(quoted[1] if quoted else key))


def declaration_problems(code: Code, generation: Generation) -> Iterator[Problem]:
    components = list(generation.components.values())
    for warning in generation.warnings:
        if warning not in generation.manifest.warnings and not warning.startswith(_NOT_FOR_AUTHORS):
            yield _placed(warning, code, components)
    commands = [each for each in components if each.type == "COMMAND" and each.enabled]
    for command, fault in _unreachable(commands[:_MAX_COMPARED]):
        yield Problem("warning", "pattern", f"Command {command.name!r} {fault}.", *code.declaration(command))
    yield from _never_given(code, {command.handler for command in commands})


def _never_given(code: Code, handlers: set[str]) -> Iterator[Problem]:
    """A handler with a second decorator is left alone: that may supply the argument."""
    given = CommandArguments.__annotations__
    for file, node in code.nodes():
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() if node.name in handlers:
                if [ast.unparse(each).partition("(")[0] for each in node.decorator_list] != ["Command"]:
                    continue
                takes = node.args
                required = takes.args[1 : len(takes.args) - len(takes.defaults)]
                required += [a for a, has in zip(takes.kwonlyargs, takes.kw_defaults, strict=True) if not has]
                for name in (each.arg for each in required if each.arg not in given):
                    fix = suggest(name, given, "Its groups are in `matched_groups`.")
                    message = f"{node.name} needs {name!r}, which no command is given. {fix}"
                    yield Problem("warning", "call", message, file, node.lineno)


def _placed(warning: str, code: Code, components: list[Component]) -> Problem:
    """The host words its warnings for operators. An author also wants the line."""
    config = f"{Path(code.snapshot.folder, CONFIG_NAME)}: "
    if warning.startswith(config):
        return Problem("warning", "config", warning.removeprefix(config), CONFIG_NAME)
    named = _QUOTED.findall(warning)[:1]
    for component in (each for each in components if [each.name] == named):
        if component.type == "COMMAND" and warning.startswith("Command "):
            severity: Severity = "error" if "cannot be used" in warning else "warning"
            return Problem(severity, "pattern", warning, *code.declaration(component))
        if component.type in ("TOOL", "REPLY_EXTENSION") and "parameters" in warning:
            return Problem("error", "schema", warning, *code.declaration(component))
        if component.type in ("HOOK_HANDLER", "EVENT_HANDLER"):
            return Problem("warning", "hook", warning, *code.declaration(component))
    return Problem("warning", "load", warning)


def _unreachable(commands: list[Component]) -> Iterator[tuple[Component, str]]:
    earlier: list[tuple[Component, Pattern | None, tuple[str, ...]]] = []
    for command in commands:
        source, listed = command.metadata.get("command_pattern"), command.metadata.get("aliases")
        pattern = Pattern(source) if source and isinstance(source, str) else None
        aliases = tuple(
            a for a in (listed if isinstance(listed, list) else [listed]) if a and isinstance(a, str)
        )
        if not (pattern or aliases):
            yield command, "has no pattern and no alias, so it never runs. Give it one"
        for rival, its_pattern, its_aliases in earlier:
            hidden = [f"alias {a!r}" for a in aliases if _takes_all(its_pattern, its_aliases, a)]
            if pattern and _hides(its_pattern, its_aliases, pattern):
                hidden.insert(0, "pattern")
            if hidden:
                fix = "Narrow that one, or declare this one first"
                yield command, f"never runs by its {hidden[0]}: {rival.name!r} matches first. {fix}"
                break
        if not command.scoped:
            earlier.append((command, pattern, aliases))


def _hides(first: Pattern | None, aliases: tuple[str, ...], later: Pattern) -> bool:
    if first and first.source == later.source:
        return True
    if first and later.source.replace("\\", "") == f"^{later.prefix}$" and _match_end(first, later.prefix):
        return True
    return bool(later.prefix) and _takes_all(first, aliases, later.prefix)


def _takes_all(pattern: Pattern | None, aliases: tuple[str, ...], start: str) -> bool:
    """Whether a command certainly matches every text that begins with `start`."""
    if start.startswith(aliases):
        return True
    if pattern is None or _LOOKS_AHEAD.search(pattern.source):
        return False
    end = _match_end(pattern, start)
    return end is not None and (end < len(start) or not _LOOKS_AT_NEXT.search(pattern.source))


def _match_end(pattern: Pattern, text: str) -> int | None:
    with suppress(BadPattern, TimeoutError):
        if found := pattern.compiled.search(text, timeout=THREAD_SECONDS / 25):
            return found.end()
    return None
