"""Who changed what. It is a file, so that commands can add to it and read it without a daemon."""

import os
import pwd
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, Final, Literal, NamedTuple

from plugbay_host.home import Home
from plugbay_host.json_lines import line_of, open_to_add, read_backwards
lazy from plugbay_host.logs import get_logger

MAX_FILE_BYTES: Final = 4 * 2**20
_MAX_TEXT: Final = 500
# A URL carries credentials before its host or in its query.
_IN_URL: Final = re.compile(r"(?<=://)[^/\s]+@|(?<=[\w/])\?\S+")

Via = Literal["cli", "console", "api", "mcp", "chat", "plugin"]


class Actor(NamedTuple):
    via: Via
    name: str


def local_user() -> str:
    """Whoever can read the home's state is this user, or root."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # As in many containers.
        return str(os.getuid())


@dataclass(slots=True)
class AuditEntry:
    via: Via
    actor: str
    action: str
    plugin: str | None = None
    # Names what was changed, and never holds a config value or a tool's arguments.
    detail: str = ""
    error: str | None = None
    time: float = field(default_factory=time.time)


class Audit:
    def __init__(self, home: Home) -> None:
        self._path = home.state / "audit.jsonl"
        self._older = home.state / "audit.1.jsonl"

    @contextmanager
    def recording(
        self, actor: Actor, action: str, plugin: str | None = None, detail: str = ""
    ) -> Iterator[AuditEntry]:
        """Record an action once it has ended, with its failure if it raises. The entry may be filled in."""
        entry = AuditEntry(*actor, action, plugin, detail)
        try:
            yield entry
        except BaseException as error:
            entry.error = entry.error or str(error) or type(error).__name__
            raise
        finally:
            self.record(entry)

    def record(self, entry: AuditEntry) -> None:
        fields: dict[str, Any] = {
            key: _IN_URL.sub("", value[: 8 * _MAX_TEXT])[:_MAX_TEXT] if isinstance(value, str) else value
            for key, value in asdict(entry).items()
        }
        try:
            with open_to_add(self._path) as file:
                file.write(line_of(fields))
                if file.tell() > MAX_FILE_BYTES:
                    self._path.replace(self._older)
        except OSError as error:
            # A full disk must not keep the operator from disabling whatever fills it.
            get_logger().error(f"{self._path}: {error.strerror}. This was not audited.", **fields)

    def latest(
        self, count: int, *, plugin: str | None = None, before: float | None = None
    ) -> list[AuditEntry]:
        """Newest first."""
        entries = (AuditEntry(**fields) for fields in read_backwards(self._path, self._older))
        wanted = (
            it for it in entries if plugin in (None, it.plugin) and (before is None or it.time < before)
        )
        return list(islice(wanted, count))
