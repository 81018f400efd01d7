"""Files of one JSON value to a line, which are only added to."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any


def open_to_add(path: Path) -> FileIO:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600))
    # A full disk can leave half a line, which must not swallow the next one.
    with suppress(OSError):  # That next write says so, if it is still full.
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")
    return file


def line_of(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def read_backwards(*paths: Path) -> Iterator[Any]:
    """Leaves out a file that is missing, and a line that was cut short."""
    for path in paths:
        with suppress(FileNotFoundError):
            for line in reversed(path.read_bytes().splitlines()):
                with suppress(ValueError):
                    yield json.loads(line)
