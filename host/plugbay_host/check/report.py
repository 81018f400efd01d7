"""What a check finds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning"]
Kind = Literal["load", "config", "manifest", "capability", "call", "import", "hook", "pattern", "schema"]


class Place(NamedTuple):
    # Relative to the plugin's folder.
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Severity
    kind: Kind
    message: str
    file: str | None = None
    line: int | None = None

    def describe(self, folder: Path) -> str:
        """With its place first, in the form that editors and terminals make a link of."""
        if self.file is None:
            return self.message
        return f"{folder / self.file}{f':{self.line}' if self.line else ''}: {self.message}"


@dataclass(slots=True)
class Report:
    plugin_id: str | None = None
    components: list[dict[str, str]] = field(default_factory=list)
    llm_providers: list[str] = field(default_factory=list)
    default_config: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
