"""Small values by key, each owner's apart from the others', within a quota."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Final

from plugbay_host.errors import PlugbayError
from plugbay_host.store.database import Database
from plugbay_runner.wire.codec import Encoder, decode

MAX_KEYS: Final = 10_000
MAX_VALUE_BYTES: Final = 1 << 20
MAX_BYTES: Final = 16 << 20


@dataclass(slots=True)
class _Account:
    """What an owner has stored. Its operations take turns, in the order in which they came."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    opened: bool = False
    sizes: dict[str, int] = field(default_factory=dict)
    total: int = 0


class KeyValues:
    """A value is anything that crosses the wire. A change is committed when its method returns."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._encoder = Encoder()

    async def get(self, owner: str, key: str, default: Any = None) -> Any:
        async with self._open(owner) as account:
            return await self._read(owner, key) if key in account.sizes else default

    async def set(self, owner: str, key: str, value: Any) -> None:
        async with self._open(owner) as account:
            await self._write(account, owner, key, value)

    async def increment(self, owner: str, key: str, by: int = 1) -> int:
        async with self._open(owner) as account:
            count = await self._read(owner, key) if key in account.sizes else 0
            if type(count) is not int:
                raise PlugbayError(f"{key!r} holds a {type(count).__name__}. Increment only integers.")
            await self._write(account, owner, key, count + by)
            return count + by

    async def delete(self, owner: str, key: str) -> bool:
        async with self._open(owner) as account:
            if key not in account.sizes:
                return False
            await self._database.write("DELETE FROM key_values WHERE owner = ? AND key = ?", (owner, key))
            account.total -= account.sizes.pop(key)
            return True

    async def keys(self, owner: str, prefix: str = "") -> list[str]:
        async with self._open(owner) as account:
            return sorted(key for key in account.sizes if key.startswith(prefix))

    async def purge(self, owner: str) -> None:
        async with self._open(owner) as account:
            await self._database.write("DELETE FROM key_values WHERE owner = ?", (owner,))
            account.sizes, account.total = {}, 0

    @asynccontextmanager
    async def _open(self, owner: str) -> AsyncIterator[_Account]:
        account = self._accounts[owner]
        async with account.turn:
            if not account.opened:
                query = "SELECT key, length(value) FROM key_values WHERE owner = ?"
                account.sizes = dict(await self._database.read(query, (owner,), quick=True))
                account.total, account.opened = sum(account.sizes.values()), True
            try:
                yield account
            except asyncio.CancelledError:
                # A write that is queued still lands, so count again once it has.
                account.opened = False
                await self._database.write("SELECT 1")
                raise

    async def _read(self, owner: str, key: str) -> Any:
        query = "SELECT value FROM key_values WHERE owner = ? AND key = ?"
        [value] = await self._database.read_as(_unpack, query, (owner, key), quick=True)
        return value

    async def _write(self, account: _Account, owner: str, key: str, value: Any) -> None:
        packed = self._encoder.encode([value])
        total = account.total + len(packed) - account.sizes.get(key, 0)
        if len(packed) > MAX_VALUE_BYTES:
            raise PlugbayError(
                f"The value of {key!r} is {len(packed):,} bytes and the limit is {MAX_VALUE_BYTES:,}. "
                "Keep it in a file under ctx.paths.data_dir."
            )
        if total > MAX_BYTES or (key not in account.sizes and len(account.sizes) >= MAX_KEYS):
            raise PlugbayError(
                f"The store is full, so {key!r} was not set: it takes {MAX_KEYS:,} keys and "
                f"{MAX_BYTES >> 20} MiB. Delete some keys, or use ctx.db or files."
            )
        await self._database.write("REPLACE INTO key_values VALUES (?, ?, ?)", (owner, key, packed))
        account.sizes[key], account.total = len(packed), total


def _unpack(row: tuple[bytes]) -> Any:
    return decode(row[0])[0]
