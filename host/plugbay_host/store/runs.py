"""The latest runs of each workflow."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from time import time
from typing import Final, Literal

from plugbay_host.store.choices import Key
from plugbay_host.store.database import Database

KEPT_RUNS: Final = 100
# Also bounds the runs of workflows that have since been renamed or removed.
KEPT_PER_PLUGIN: Final = 1000
KEPT_CHARS: Final = 2000

_TRIM: Final = (
    "DELETE FROM workflow_runs WHERE rowid IN"
    " (SELECT rowid FROM workflow_runs WHERE {} ORDER BY rowid DESC LIMIT -1 OFFSET ?)"
)


@dataclass(frozen=True, slots=True)
class StepRecord:
    id: str
    success: bool
    # Its error, if it failed.
    output: str
    duration_ms: int


@dataclass(slots=True)
class Run:
    plugin: str
    workflow: str
    generation: int
    trigger: Literal["schedule", "message", "operator"]
    chat: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    started: float = field(default_factory=time)
    state: Literal["running", "succeeded", "failed", "interrupted"] = "running"
    error: str | None = None
    steps: list[StepRecord] = field(default_factory=list)


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._running: set[str] = set()

    async def begin(self, run: Run) -> None:
        self._running.add(run.id)
        key = run.plugin, run.workflow
        await self._database.write(
            "INSERT INTO workflow_runs VALUES (?, ?, ?, ?)", (run.id, *key, _text(run))
        )
        self._database.defer(_TRIM.format("plugin = ? AND name = ?"), (*key, KEPT_RUNS))
        self._database.defer(_TRIM.format("plugin = ?"), (run.plugin, KEPT_PER_PLUGIN))

    def update(self, run: Run) -> None:
        self._database.defer("UPDATE workflow_runs SET run = ? WHERE id = ?", (_text(run), run.id))
        if run.state != "running":
            self._running.discard(run.id)

    async def latest(self, workflow: Key, limit: int = KEPT_RUNS) -> list[Run]:
        """The newest first."""
        query = "SELECT run FROM workflow_runs WHERE plugin = ? AND name = ? ORDER BY rowid DESC LIMIT ?"
        running = set(self._running)
        runs: list[Run] = await self._database.read_as(_read, query, (*workflow, limit))
        for run in runs:
            if run.state == "running" and run.id not in running | self._running:
                run.state = "interrupted"  # The host was killed.
        return runs

    async def purge(self, plugin_id: str) -> None:
        await self._database.write("DELETE FROM workflow_runs WHERE plugin = ?", (plugin_id,))


def _text(run: Run) -> str:
    return json.dumps(asdict(run))


def _read(row: tuple[str]) -> Run:
    fields = json.loads(row[0])
    return Run(**fields | {"steps": [StepRecord(**step) for step in fields["steps"]]})
