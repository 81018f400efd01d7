"""Reads the calls that a plugin makes through `ctx`, and holds them against the SDK and the manifest."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from plugbay_host.check.code import Code
from plugbay_host.check.report import Problem
from plugbay_host.plugins.manifest import MANIFEST_NAME
from plugbay_sdk import PluginContext
from plugbay_sdk.capabilities import CAPABILITIES
from plugbay_sdk.capabilities.proxy import Proxy
from plugbay_sdk.wording import suggest


def call_problems(code: Code) -> Iterator[Problem]:
    declared = set(code.snapshot.manifest.capabilities)
    probed = _probed_names(code)
    for file, node in sorted(_calls_and_statements(code), key=lambda found: (found[0], found[1].lineno)):
        if isinstance(node, ast.Expr):
            if isinstance(node.value, ast.Call) and (name := _capability(node.value)) in CAPABILITIES:
                message = f"This call to {name} is never awaited, so it does nothing. Put `await` before it."
                yield Problem("error", "call", message, file, node.lineno)
        elif (name := _capability(node)) in CAPABILITIES:
            if CAPABILITIES[name].needs_declaration and name not in declared:
                declared.add(name)  # Once is enough.
                message = f"{name} is called but not declared. Add it to `capabilities` in {MANIFEST_NAME}."
                yield Problem("error", "capability", message, file, node.lineno)
        elif name:
            message = f"There is no capability {name!r}.{_hint(name, CAPABILITIES)}"
            yield Problem("warning", "capability", message, file, node.lineno)
        elif slip := _misspelling(node, probed):
            yield Problem("error", "capability", slip, file, node.lineno)


def _calls_and_statements(code: Code) -> Iterator[tuple[str, ast.Call | ast.Expr]]:
    return ((file, node) for file, node in code.nodes() if isinstance(node, ast.Call | ast.Expr))


def _capability(call: ast.Call) -> str:
    """The capability that a call names, or "" if it is plain to see none."""
    match call:
        case ast.Call(ast.Attribute(context, "call_capability"), [ast.Constant(str(name)), *_]):
            return name if _is_context(context) else ""
        case ast.Call(ast.Attribute(ast.Attribute(context, proxy), method)) if _is_context(context):
            found = getattr(_proxies().get(proxy), method, None)
            names = (getattr(found, "__name__", ""), f"{proxy}.{method}") if found else ()
            return next((name for name in names if name in CAPABILITIES), "")
    return ""


def _misspelling(call: ast.Call, probed: set[str]) -> str | None:
    # Other libraries call things `ctx` too, so only the plugin's own is certain enough.
    match call.func:
        case ast.Attribute(ast.Attribute(ast.Attribute(ast.Name("self"), "ctx"), proxy), method):
            pass
        case _:
            return None
    if proxy in _proxies():
        methods = [name for name in dir(_proxies()[proxy]) if not name.startswith("_")]
        if not hasattr(_proxies()[proxy], method) and method not in probed:
            return f"ctx.{proxy} has no method {method!r}.{_hint(method, methods)}"
    elif not hasattr(_context(), proxy) and proxy not in probed and (hint := _hint(proxy, _proxies())):
        return f"ctx has no {proxy!r}.{hint}"
    return None


def _is_context(node: ast.expr) -> bool:
    match node:
        case ast.Name("ctx") | ast.Attribute(attr="ctx" | "_ctx"):
            return True
    return False


def _probed_names(code: Code) -> set[str]:
    """Attributes that the plugin looks for before it uses them, to run on several versions of the SDK."""
    names = set()
    for _, node in code.nodes():
        match node:
            case ast.Call(ast.Name("hasattr" | "getattr"), [_, ast.Constant(str(name)), *_]):
                names.add(name)
    return names


def _hint(word: str, known: Iterable[str]) -> str:
    return f" {suggest(word, known, '')}".rstrip()


@cache
def _context() -> PluginContext:
    return PluginContext("check")


@cache
def _proxies() -> dict[str, Proxy]:
    return {name: member for name, member in vars(_context()).items() if isinstance(member, Proxy)}
