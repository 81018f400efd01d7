"""Imports that would fail, or that work only by luck."""

import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder

from packaging.requirements import Requirement

from plugbay_host.check.code import Code
from plugbay_host.check.report import Problem
from plugbay_host.plugins.environments import Environment, Needs
from plugbay_host.plugins.environments.known_imports import ALWAYS, KNOWN_IMPORTS
from plugbay_host.plugins.environments.needs import is_maibot
from plugbay_host.plugins.manifest import MANIFEST_NAME
from plugbay_host.plugins.snapshot import REQUIREMENTS_NAME
from plugbay_runner.packages import RUNNER_LIBRARIES

_ALWAYS_THERE = {"plugbay_sdk", "maibot_sdk", "__main__", *RUNNER_LIBRARIES, *sys.stdlib_module_names}


def import_problems(code: Code, needs: Needs, environment: Environment | None) -> Iterator[Problem]:
    """`environment` is what was installed for `needs`."""
    snapshot = code.snapshot
    for_maibot = any(each.module.startswith("maibot_sdk") for each in code.imports)
    declare = "under `dependencies` in " + MANIFEST_NAME
    if snapshot.requirements_data is not None:
        declare = f"in {REQUIREMENTS_NAME}"
    # A package may be declared under its module's name, as `bs4` is.
    reported = {Requirement(each).name for each in needs.declared} & KNOWN_IMPORTS.keys()
    for module, file, line, guarded in sorted(code.imports, key=lambda each: (each.file, each.line)):
        top = module.partition(".")[0]
        if guarded or top in reported or (top in _ALWAYS_THERE and not is_maibot(module)):
            continue
        reported.add(top)
        if is_maibot(module):
            message = f"{module} is part of MaiBot itself, not of the SDK. Use `self.ctx` instead."
            yield Problem("warning", "import", message, file, line)
        elif KNOWN_IMPORTS.get(top) in needs.supplied:
            # A plugin for MaiBot may count on the packages that MaiBot has.
            if not (for_maibot and top in ALWAYS):
                message = f"{top} is imported but not declared. List {KNOWN_IMPORTS[top]!r} {declare}."
                yield Problem("warning", "import", message, file, line)
        elif not (environment and PathFinder.find_spec(top, [str(environment.path)])):
            own = not {f"{top}.py", f"{top}/__init__.py"}.isdisjoint(snapshot.sources)
            fix = f"Write `from . import {top}`." if own else f"List its package {declare}."
            yield Problem("error", "import", f"{top} cannot be imported. {fix}", file, line)
