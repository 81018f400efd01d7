"""Who changed what. It is a file, so that commands can add to it and read it without a daemon."""

import json
import os
import pwd
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Final, Literal, NamedTuple

from plugbay_host.home import Home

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
        fields = {
            key: _IN_URL.sub("", value[: 8 * _MAX_TEXT])[:_MAX_TEXT] if isinstance(value, str) else value
            for key, value in asdict(entry).items()
        }
        try:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(json.dumps(fields) + "\n")
                if file.tell() > MAX_FILE_BYTES:
                    self._path.replace(self._older)
        except OSError as error:
            from plugbay_host.logs import get_logger

            # A full disk must not keep the operator from disabling whatever fills it.
            get_logger().error(f"{self._path}: {error.strerror}. This was not audited.", **fields)

    def latest(
        self, count: int, *, plugin: str | None = None, before: float | None = None
    ) -> list[AuditEntry]:
        """Newest first."""
        wanted = (
            entry
            for entry in self._read_backwards()
            if plugin in (None, entry.plugin) and (before is None or entry.time < before)
        )
        return list(islice(wanted, count))

    def _read_backwards(self) -> Iterator[AuditEntry]:
        for path in (self._path, self._older):
            with suppress(FileNotFoundError):
                for line in reversed(path.read_bytes().splitlines()):
                    with suppress(ValueError, TypeError):  # A line that a full disk cut short.
                        yield AuditEntry(**json.loads(line))
