"""What a plugin can import: the standard library, its environment, and the libraries the runner is made of.

Standard library only, because a fresh runner uses this before it imports any of those libraries.
"""

import os
import site
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, DistributionFinder, MetadataPathFinder
from pathlib import Path
from types import ModuleType

# Each is the name of both a module and its distribution.
RUNNER_LIBRARIES = (
    "annotated_types",
    "msgpack",
    "ormsgpack",
    "pydantic",
    "pydantic_core",
    "typing_extensions",
    "typing_inspection",
    "uvloop",
)
# The versions that a plugin may choose instead of the host's: those with a build for Python 3.15.
RUNNER_REQUIREMENTS = ("msgpack>=1.2.2,<2", "ormsgpack>=1.13,<2", "pydantic>=2.14,<3", "uvloop>=0.23")

_STANDARD_LIBRARY = Path(os.__file__).parent


def use_environment(packages: str | None) -> None:
    """Replace the host's packages with those in the folder `packages`."""
    host_path = [entry for entry in sys.path if entry != packages]
    sys.path[:] = filter(_is_standard, host_path)
    # Editable installs reach their packages through finders of their own.
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder.__module__.startswith("_frozen_")]
    sys.meta_path.append(_RunnerLibraries(host_path))
    if packages:
        site.addsitedir(packages)
        # For the programs that the plugin starts, such as `python -m playwright`.
        os.environ["PYTHONPATH"] = packages
        os.environ["PATH"] = os.pathsep.join((f"{packages}/bin", os.environ.get("PATH", os.defpath)))


def _is_standard(entry: str) -> bool:
    path = Path(entry)
    return path == _STANDARD_LIBRARY or path.name == "lib-dynload"


class _RunnerLibraries:
    """Comes last, so the environment's own copy of a library wins."""

    def __init__(self, host_path: list[str]) -> None:
        self._host_path = host_path

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(fullname, self._host_path) if fullname in RUNNER_LIBRARIES else None

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        if context.name and context.name.lower().replace("-", "_") in RUNNER_LIBRARIES:
            on_host = DistributionFinder.Context(name=context.name, path=self._host_path)
            yield from MetadataPathFinder.find_distributions(on_host)
