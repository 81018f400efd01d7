"""One connection to an IRC server. Knows nothing of Plugbay."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from itertools import islice

from .protocol import Line, encode, parse, split_message
from .settings import IrcSettings

SIGN_ON_SECONDS = 60
SILENCE_SECONDS = 120
QUIT_SECONDS = 2

WELCOME = "001"
NICK_INVALID = "432"
NICK_TAKEN = {"433", "436", "437"}


class Connection:
    def __init__(
        self, settings: IrcSettings, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.nick = settings.nick
        self._settings = settings
        self._reader = reader
        self._writer = writer
        self._speaking = asyncio.Lock()
        self._next_line_at = 0.0

    async def sign_on(self) -> None:
        if self._settings.password:
            await self._send("PASS", self._settings.password)
        await self._send("NICK", self.nick)
        await self._send("USER", "plugbay", "0", "*", "Plugbay")
        while (line := await self.receive()).command != WELCOME:
            if line.command in NICK_TAKEN:
                # Nine characters fit every server.
                await self._send("NICK", f"{self._settings.nick[:6]}{random.randrange(1000)}")
            elif line.command == NICK_INVALID:
                raise ConnectionError(f"the server refuses the nick: {line.params[-1]}")
        self.nick = line.params[0]
        for channel in self._settings.channels:
            await self._send("JOIN", channel)

    async def receive(self) -> Line:
        """The next line that is not the connection's own housekeeping."""
        while True:
            match line := parse(await self._read_or_probe()):
                case Line(command="PING", params=[*_, token]):
                    await self._send("PONG", token)
                case Line(command="NICK", params=[nick]) if line.sender == self.nick:
                    self.nick = nick
                case Line(command="ERROR", params=[*_, reason]):
                    raise ConnectionError(reason)
                case _:
                    return line

    async def say(self, target: str, text: str) -> None:
        limit = self._settings.max_lines
        pieces = list(islice(split_message(target, text), limit + 1))
        if len(pieces) > limit:
            pieces[limit] = "[the rest is too long for IRC]"
        async with self._speaking:
            for piece in pieces:
                await asyncio.sleep(self._next_line_at - time.monotonic())
                await self._send("PRIVMSG", target, piece)
                self._next_line_at = time.monotonic() + self._settings.seconds_per_line

    async def quit(self) -> None:
        await self._send("QUIT", "Goodbye")

    async def close(self) -> None:
        # Waiting for the server to hang up frees the nick for the next generation.
        with suppress(OSError):
            async with asyncio.timeout(QUIT_SECONDS):
                await self.quit()
                await self._reader.read()
        self._writer.close()

    async def _read_or_probe(self) -> bytes:
        for _ in range(2):
            with suppress(TimeoutError):
                async with asyncio.timeout(SILENCE_SECONDS):
                    if raw := await self._reader.readline():
                        return raw
                    raise ConnectionError("the server hung up")
            await self._send("PING", "plugbay")
        raise ConnectionError("the server has gone silent")

    async def _send(self, *words: str) -> None:
        if self._writer.is_closing():
            raise ConnectionError("the connection is closed")
        self._writer.write(encode(*words))
        await self._writer.drain()


@asynccontextmanager
async def connect(settings: IrcSettings) -> AsyncGenerator[Connection]:
    """A connection that has signed on and asked to join its channels."""
    async with asyncio.timeout(SIGN_ON_SECONDS):
        streams = await asyncio.open_connection(settings.server, settings.port, ssl=settings.tls or None)
    connection = Connection(settings, *streams)
    try:
        async with asyncio.timeout(SIGN_ON_SECONDS):
            await connection.sign_on()
        yield connection
    finally:
        await connection.close()
