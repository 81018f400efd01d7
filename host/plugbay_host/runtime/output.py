"""Reads a runner's standard output and standard error for as long as it lives."""

import asyncio
import json
import os
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Final

from plugbay_runner.wire import LOG_RECORD_MARK

# How long one pipe may keep the loop, and how long it then rests. A runner that prints faster blocks.
_TURN_SECONDS: Final = 0.001
_REST_SECONDS: Final = 0.004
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
        self._unfinished = b""
        self._lines: deque[bytes] = deque()
        self._loop = asyncio.get_running_loop()
        self._rest: asyncio.TimerHandle | None = None
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._loop.add_reader(self._reader, self._take_turn)

    async def drain(self) -> None:
        """Take what the runner wrote last, which often says why it ended."""
        self._stop_reading()
        self._read()
        while not self._emit_some():
            await asyncio.sleep(0)

    def close(self) -> None:
        self._stop_reading()
        self._read()
        os.close(self._reader)
        for line in (*self._lines, self._unfinished):
            self._emit(line)

    def _stop_reading(self) -> None:
        self._loop.remove_reader(self._reader)
        if self._rest:
            self._rest.cancel()

    def _take_turn(self) -> None:
        if not self._lines and not self._read():
            self._stop_reading()
        elif not self._emit_some():
            self._stop_reading()
            self._rest = self._loop.call_later(_REST_SECONDS, self._resume)

    def _resume(self) -> None:
        self._loop.add_reader(self._reader, self._take_turn)
        self._take_turn()

    def _read(self) -> bool:
        """Returns whether the pipe is still open."""
        try:
            data = os.read(self._reader, _PIPE_CAPACITY)
        except BlockingIOError:
            return True
        *complete, self._unfinished = (self._unfinished + data).split(b"\n")
        self._lines += complete
        if len(self._unfinished) > _MAX_LINE_BYTES:
            self._lines.append(self._unfinished)
            self._unfinished = b""
        return bool(data)

    def _emit_some(self) -> bool:
        """Returns whether a turn was enough for all the lines that have been read."""
        deadline = monotonic() + _TURN_SECONDS
        while self._lines:
            self._emit(self._lines.popleft())
            if monotonic() > deadline:
                return False
        return True

    def _emit(self, line: bytes) -> None:
        text, mark, record = line.partition(LOG_RECORD_MARK)
        parsed = _parse_record(record) if mark else None
        if plain := (text if parsed else line).decode(errors="replace").rstrip():
            self._sink(self._level, self._source, plain)
        if parsed:
            self._sink(*parsed)


def _parse_record(record: bytes) -> tuple[str, str, str] | None:
    try:
        match json.loads(record):
            case [str(level), str(logger), str(text)]:
                # Only the host writes under its own name.
                return level, "logging" if logger == "host" else logger, text
    except ValueError, RecursionError:
        pass
    return None
