"""The tables, as the steps that build them."""

import sqlite3
from pathlib import Path

from plugbay_host.errors import PlugbayError

# A step is a numbered folder of SQL files, and `user_version` counts the steps applied.
# To change a table that has been released, add a step; never edit one.
MIGRATIONS = [
    "\n".join(script.read_text("utf-8") for script in sorted(step.glob("*.sql")))
    for step in sorted(Path(__file__).with_name("migrations").glob("[0-9]*"), key=lambda step: int(step.name))
]


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Apply the steps that the file lacks, each wholly or not at all."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise PlugbayError(
            f"{path} was written by a newer Plugbay: its schema is version {version}, and this one knows "
            f"up to {len(MIGRATIONS)}. Upgrade Plugbay, or move the file away to start with no history."
        )
    for number, step in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(f"BEGIN IMMEDIATE; {step}; PRAGMA user_version = {number}; COMMIT;")
