"""The connection to NATS, and the subjects that are used on it."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

import anyio

from plugbay_host.cluster.credentials import FILE_NAME, Credentials
from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger

try:
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.errors import Error as NatsError
    from nats.errors import SecureConnWantedError
except ModuleNotFoundError:
    raise PlugbayError("Workers need the NATS client. Run `pip install nats-py`.") from None

# The broker lets only its owner publish under a worker's name, so the subject says who speaks.
UP: Final = "plugbay.up"
DOWN: Final = "plugbay.down"
MAX_MESSAGE_BYTES: Final = 256 << 10
RETRY_SECONDS: Final = 0.25
_LONGEST_RETRY: Final = 2.0
_FAILURES: Final = (NatsError, OSError, TimeoutError)

log = get_logger(__name__)
# The client starts TLS on an open stream, and asyncio then warns of nothing each time that one ends.
logging.getLogger("asyncio").addFilter(lambda record: "from eof_received()" not in str(record.msg))


class Unreachable(PlugbayError):
    """The broker may answer later."""


class Connection:
    """It ends at its first fault. The client's own reconnection would send stale messages."""

    def __init__(self) -> None:
        self.client = Client()
        self.closed = asyncio.Event()

    async def listen(self, subject: str, receive: Callable[[str, bytes], None]) -> None:
        async def deliver(message: Msg) -> None:
            # Nothing is ever sent to `message.reply`, which the sender chooses freely.
            receive(message.subject, message.data)

        try:
            await self.client.subscribe(subject, cb=deliver)
        except _FAILURES:
            self.closed.set()

    async def publish(self, subject: str, data: bytes) -> None:
        try:
            await self.client.publish(subject, data)
        except _FAILURES:
            self.closed.set()

    async def close(self) -> None:
        self.closed.set()
        with anyio.move_on_after(1, shield=True), suppress(*_FAILURES):
            await self.client.close()


@dataclass(frozen=True)
class Broker:
    url: str
    credentials: Credentials | None
    insecure: bool

    async def connect(self) -> Connection:
        """Raises `Unreachable`, or a `PlugbayError` if trying again would not help."""
        if not self.insecure and (anonymous := await self._open(None)):
            await anonymous.close()
            raise PlugbayError(
                f"{self.url}: lets anyone in, so any plugin could pose as the host. Set it up with "
                "`plugbay cluster init`, or insist with --insecure."
            )
        connection = await self._open(self.credentials)
        if connection is None:
            raise PlugbayError(
                f"{self.url}: refused this machine. Copy its file from `plugbay cluster init` to "
                f".plugbay/{FILE_NAME} in its home."
            )
        if connection.client.max_payload < MAX_MESSAGE_BYTES:
            await connection.close()
            raise PlugbayError(f"{self.url}: its max_payload is under {MAX_MESSAGE_BYTES >> 10}KB. Raise it.")
        return connection

    async def try_to_connect(self) -> Connection | None:
        try:
            return await self.connect()
        except Unreachable as error:
            log.warning(f"{error} Trying again.")
            return None

    async def stay_connected(
        self, connection: Connection | None, use: Callable[[Connection], Awaitable[None]]
    ) -> None:
        """`use` returns when its connection is no good any more."""
        while True:
            connection = connection or await self._reconnect()
            try:
                await use(connection)
            finally:
                await connection.close()
            connection = None

    async def _reconnect(self) -> Connection:
        delay, said = RETRY_SECONDS, ""
        while True:
            await asyncio.sleep(delay)
            try:
                return await self.connect()
            except PlugbayError as error:
                if said != str(error):
                    log.warning(said := str(error))
                delay = min(delay * 1.5, _LONGEST_RETRY)

    async def _open(self, login: Credentials | None) -> Connection | None:
        """None if the broker refuses the login."""
        connection = Connection()

        async def on_closed() -> None:
            connection.closed.set()

        async def on_error(error: Exception) -> None:
            log.debug(f"The connection to the broker reports: {error}")

        plain = self.url.startswith("nats:") and not (self.credentials and self.credentials.certificate)
        trust = self.credentials.trust() if self.credentials else ssl.create_default_context()
        if plain and login and not self.insecure:
            raise PlugbayError(f"{self.url}: is not encrypted. Use tls://, or insist with --insecure.")
        try:
            await connection.client.connect(
                self.url,
                user=login.user if login else None,
                password=login.password if login else None,
                tls=None if plain else trust,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=5,
                closed_cb=on_closed,
                error_cb=on_error,
            )
        except BaseException as error:
            await connection.close()
            if isinstance(error, ssl.SSLCertVerificationError | SecureConnWantedError):
                raise PlugbayError(
                    f"{self.url}: is not the broker that .plugbay/{FILE_NAME} trusts ({error}). Check that "
                    "file, and use an address that was given to `plugbay cluster init`."
                ) from None
            if not isinstance(error, _FAILURES):
                raise
            if "authorization" in str(error).lower():
                return None
            raise Unreachable(f"{self.url}: cannot be reached ({str(error) or 'no answer'}).") from None
        return connection
