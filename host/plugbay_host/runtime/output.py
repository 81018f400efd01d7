"""Reads a runner's standard output and standard error for as long as it lives."""

import asyncio
import json
import os
from collections.abc import Callable
from typing import Final

from plugbay_runner.wire import LOG_RECORD_MARK

# Small, so that a plugin printing as fast as it can gets only its share of each loop turn.
_READ_BYTES: Final = 4096
# Above the longest log record. A longer line is cut into several.
_MAX_LINE_BYTES: Final = 256 << 10
_PIPE_CAPACITY: Final = 64 << 10

# Takes a level, a source and the text.
Sink = Callable[[str, str, str], None]


class OutputPipe:
    """`writer` is the end for the runner, and the caller's to close."""

    def __init__(self, source: str, level: str, sink: Sink) -> None:
        self._source = source
        self._level = level
        self._sink = sink
        self._line = bytearray()
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)

    def close(self) -> None:
        """Take what the runner wrote last, which often says why it ended."""
        for _ in range(_PIPE_CAPACITY // _READ_BYTES):
            if not self._read():
                break
        asyncio.get_running_loop().remove_reader(self._reader)
        os.close(self._reader)
        self._emit()

    def _read(self) -> bool:
        try:
            data = os.read(self._reader, _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            asyncio.get_running_loop().remove_reader(self._reader)
        *complete, rest = data.split(b"\n")
        for part in complete:
            self._line += part
            self._emit()
        self._line += rest
        if len(self._line) > _MAX_LINE_BYTES:
            self._emit()
        return bool(data)

    def _emit(self) -> None:
        text, mark, record = self._line.partition(LOG_RECORD_MARK)
        parsed = _parse_record(record) if mark else None
        plain = (text if parsed else self._line).decode(errors="replace").rstrip()
        self._line.clear()
        if plain:
            self._sink(self._level, self._source, plain)
        if parsed:
            self._sink(*parsed)


def _parse_record(record: bytearray) -> tuple[str, str, str] | None:
    try:
        match json.loads(record):
            case [str(level), str(logger), str(text)]:
                # Only the host writes under its own name.
                return level, "logging" if logger == "host" else logger, text
    except (ValueError, RecursionError):
        pass
    return None
