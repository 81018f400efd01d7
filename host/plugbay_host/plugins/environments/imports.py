"""What a plugin's code imports from outside itself, found without running it."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from plugbay_host.plugins.snapshot import ENTRY_POINT

_LOADS_BY_NAME = re.compile(rb"import_module|__import__|spec_from_file_location")
_NOT_PLUGIN_CODE = re.compile(
    r"(^|/)((tests?|scripts?|examples?|docs?|benchmarks?)/|(test_[^/]*|[^/]*_test|conftest|setup)\.py$)"
)
_RUNS_ALONE = re.compile(rb"^if __name__ == .__main__.", re.MULTILINE)
_CATCHES_IMPORT_ERROR = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class _Import(NamedTuple):
    level: int
    module: str
    names: list[str]
    guarded: bool
    line: int


class OutsideImport(NamedTuple):
    module: str
    file: str
    line: int
    # Whether the code is prepared for it to fail.
    guarded: bool


def outside_imports(sources: Mapping[str, bytes], folder_name: str) -> dict[str, bool]:
    """Each dotted module name, and whether every import of it is prepared to fail."""
    found: dict[str, bool] = {}
    for each in trace_imports(sources, folder_name)[1]:
        found[each.module] = found.get(each.module, True) and each.guarded
    return found


def trace_imports(sources: Mapping[str, bytes], folder_name: str) -> tuple[set[str], list[OutsideImport]]:
    """The files that make up the plugin, and what they import from elsewhere.

    Only code that `plugin.py` can reach counts, which leaves out tests and stand-alone scripts.
    """
    found: list[OutsideImport] = []
    files = _Files(sources, folder_name)
    waiting, seen = [ENTRY_POINT], {ENTRY_POINT}
    loadable = [
        name
        for name, text in sources.items()
        if not (_NOT_PLUGIN_CODE.search(name) or _RUNS_ALONE.search(text))
    ]
    while waiting:
        file = waiting.pop()
        reached: set[str] = set()
        if loadable and _LOADS_BY_NAME.search(sources[file]):
            reached, loadable = set(loadable), []
        for each in _imports(sources[file]):
            if (own := files.reached_by(each, file)) is None:
                found.append(OutsideImport(each.module, file, each.line, each.guarded))
            else:
                reached |= own
        waiting += reached - seen
        seen |= reached
    return seen, found


class _Files:
    def __init__(self, sources: Mapping[str, bytes], folder_name: str) -> None:
        self._sources = sources
        self._folder_name = folder_name
        # Where each top-level name is. A plugin's folder is searched only if it edits `sys.path` itself.
        self._on_path: dict[str, tuple[str, ...]] = {}
        if any(b"sys.path" in text for text in sources.values()):
            for *parents, name in (PurePosixPath(file).parts for file in sources):
                self._on_path[parents[0] if parents else name.removesuffix(".py")] = ()
                if name == "__init__.py" and parents[-2:-1] in (["lib"], ["libs"], ["vendor"], ["_vendor"]):
                    self._on_path[parents[-1]] = tuple(parents[:-1])

    def reached_by(self, statement: _Import, file: str) -> set[str] | None:
        """The plugin's own files that an import runs, or None if it names something else."""
        parts = statement.module.split(".") if statement.module else []
        if statement.level:
            parts = [*PurePosixPath(file).parts[: -statement.level], *parts]
        elif parts[0] in self._on_path:
            parts = [*self._on_path[parts[0]], *parts]
        elif parts[0] == self._folder_name:
            parts = parts[1:]
        else:
            return None
        stems = ["/".join(parts[:depth]) for depth in range(1, min(len(parts), 64) + 1)]
        stems += ["/".join([*parts[:64], name]) for name in statement.names]
        candidates = (f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py"))
        return {name for name in candidates if name in self._sources}


def _imports(source: bytes) -> Iterator[_Import]:
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return  # The runner reports it, with the line.
    blocks: list[tuple[list[ast.AST], bool]] = [([tree], False)]
    while blocks:
        nodes, guarded = blocks.pop()
        for node in nodes:
            match node:
                case ast.Import(names):
                    yield from (_Import(0, alias.name, [], guarded, node.lineno) for alias in names)
                case ast.ImportFrom(module, names, level):
                    imported = [alias.name for alias in names]
                    yield _Import(level, module or "", imported, guarded, node.lineno)
                case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), _, otherwise):
                    blocks.append(([*otherwise], guarded))
                case ast.Try(body, handlers, otherwise, final) if any(map(_forgives, handlers)):
                    blocks += [([*body, *handlers], True), ([*otherwise, *final], guarded)]
                case _:
                    inner = [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr)]
                    blocks.append((inner, guarded))


def _forgives(handler: ast.ExceptHandler) -> bool:
    if isinstance(handler.body[-1], ast.Raise):
        return False
    return handler.type is None or any(
        isinstance(node, ast.Name) and node.id in _CATCHES_IMPORT_ERROR for node in ast.walk(handler.type)
    )
