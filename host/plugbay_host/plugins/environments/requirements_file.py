"""A plugin's `requirements.txt`. It may name packages and versions, and decide nothing else."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from plugbay_host.documents import decode
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.manifest import parse_package

_COMMENT = re.compile(r"(^|\s)#.*")
_HASH_OPTION = re.compile(r"\s--hash[= ]\S+")


class RequirementsError(PlugbayError):
    """What a plugin asks for cannot be understood, or is not allowed."""


def parse_requirements(data: bytes, path: Path) -> tuple[list[Requirement], list[str]]:
    """The requirements, and a warning for each line that is ignored."""
    requirements, warnings = [], []
    for number, line in _logical_lines(decode(data, path, RequirementsError)):
        if line.startswith("-"):
            # Without the option's value, which may hold a password.
            option = re.split(r"[\s=]", line)[0][:30] if line.startswith("--") else line[:2]
            warnings.append(f"{path}: line {number}: {option} is ignored. A plugin can only name packages.")
        elif requirement := parse_package(_HASH_OPTION.sub("", line)):
            requirements.append(requirement)
        else:
            raise RequirementsError(
                f"{path}: line {number} should be a package with an optional range, such as httpx>=0.27. "
                "URLs and paths are not followed: put the wheel in the plugin's wheels/ folder and name it."
            )
    return requirements, warnings


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, physical in enumerate([*text.splitlines(), ""], 1):
        line = _COMMENT.sub("", physical).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts = []
