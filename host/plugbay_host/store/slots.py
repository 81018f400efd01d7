"""A few small records that outlast a killed process, at the cost of a copy in memory.

The file is mapped, so what is written is the kernel's at once. Nothing is synced.
"""

import mmap
from pathlib import Path
from struct import Struct
from typing import Final
from zlib import adler32

from plugbay_host.errors import PlugbayError

# These three are the file's format.
SLOTS: Final = 256
SLOT_BYTES: Final = 8192
# A record's length and checksum. A kill or a power cut may leave half a record.
_HEADER: Final = Struct("<II")

_FILE_BYTES: Final = SLOTS * SLOT_BYTES


class Slots:
    def __init__(self, path: Path) -> None:
        try:
            path.touch(mode=0o600)
            with path.open("r+b") as file:
                content = file.read(_FILE_BYTES)
                # Not a hole: on a full disk, a write to a mapped one would end the process.
                file.write(padding := bytes(_FILE_BYTES - len(content)))
                file.flush()
                self._map = mmap.mmap(file.fileno(), _FILE_BYTES)
        except OSError as error:
            raise PlugbayError(
                f"{path} cannot be used: {error.strerror}. Check its permissions and the free disk space."
            ) from error
        content += padding
        starts = range(0, _FILE_BYTES, SLOT_BYTES)
        # The records of an earlier run, by slot. They stay until they are freed.
        self.found = {slot: record for slot in starts if (record := _record_at(content, slot))}
        for slot in starts:  # Half a record is private words too.
            end = slot + (_HEADER.size + len(self.found[slot]) if slot in self.found else 0)
            if content[end : slot + SLOT_BYTES] != (zeros := bytes(slot + SLOT_BYTES - end)):
                self._map[end : slot + SLOT_BYTES] = zeros
        # The last freed is used first, so that a quiet host keeps to one page.
        self._free = [slot for slot in reversed(starts) if slot not in self.found]

    def put(self, record: bytes) -> int | None:
        """Returns the record's slot, or None if it is too large or none is free."""
        end = _HEADER.size + len(record)
        if end > SLOT_BYTES or not self._free:
            return None
        slot = self._free.pop()
        self._map[slot : slot + end] = _HEADER.pack(len(record), adler32(record)) + record
        return slot

    def free(self, slot: int) -> None:
        """Erase the record: it may be someone's private words."""
        end = _HEADER.size + _HEADER.unpack_from(self._map, slot)[0]
        self._map[slot : slot + end] = bytes(end)
        self._free.append(slot)

    def close(self) -> None:
        self._free.clear()
        self._map.close()


def _record_at(content: bytes, slot: int) -> bytes | None:
    length, checksum = _HEADER.unpack_from(content, slot)
    record = content[slot + _HEADER.size : slot + SLOT_BYTES][:length]
    return record if len(record) == length and adler32(record) == checksum else None
