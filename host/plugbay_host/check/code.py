"""A plugin's parsed code, and where in it things are."""

import ast
import json
import warnings
from collections.abc import Iterator
from contextlib import suppress

from plugbay_host.check.report import Place
from plugbay_host.plugins.environments.imports import trace_imports
from plugbay_host.plugins.snapshot import ENTRY_POINT, Snapshot
from plugbay_host.runtime.components import Component
from plugbay_runner.loader import naming_the_encoding

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Code:
    """Only the files that `plugin.py` can reach: tests and scripts may do as they like."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.trees: dict[str, ast.Module] = {}
        self.unparsed: dict[str, SyntaxError] = {}
        with warnings.catch_warnings(action="ignore"):
            modules = snapshot.modules
            files, self.imports = trace_imports(modules, snapshot.folder.name) if modules else (set(), [])
            for file in sorted(files, key=lambda file: (file != ENTRY_POINT, file)):
                try:
                    with (
                        suppress(ValueError, RecursionError, MemoryError),
                        naming_the_encoding(modules[file], file),
                    ):
                        self.trees[file] = ast.parse(modules[file])
                except SyntaxError as error:
                    self.unparsed[file] = error
        self._definitions: dict[str, Place] = {}
        definitions = [(file, node) for file, node in self.nodes() if isinstance(node, _DEFINITIONS)]
        # A handler has a decorator, and a helper of the same name has none.
        for file, node in sorted(definitions, key=lambda found: not found[1].decorator_list):
            self._definitions.setdefault(node.name, Place(file, (*node.decorator_list, node)[0].lineno))

    def nodes(self) -> Iterator[tuple[str, ast.AST]]:
        return ((file, node) for file, tree in self.trees.items() for node in ast.walk(tree))

    def definition(self, name: str) -> Place:
        return self._definitions.get(name) or (
            Place(ENTRY_POINT) if ENTRY_POINT in self.snapshot.modules else self.in_manifest(name)
        )

    def declaration(self, component: Component) -> Place:
        return self.definition(component.handler or component.name)

    def in_manifest(self, text: str) -> Place:
        """The first line that has `text` as a key or a value."""
        before, found, _ = (self.snapshot.manifest_data or b"").partition(json.dumps(text).encode())
        return Place(self.snapshot.manifest.file, before.count(b"\n") + 1 if found else None)
