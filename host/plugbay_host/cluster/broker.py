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
    from nats.errors import Error as NatsError
    from nats.errors import SecureConnWantedError
    from nats.protocol.command import pub_cmd
except ModuleNotFoundError:
    raise PlugbayError(
        "Workers need the NATS client. Run `pip install '.[cluster]'` in Plugbay's clone."
    ) from None

# The broker lets only its owner publish under a worker's name, so the subject says who speaks.
UP: Final = "plugbay.up"
DOWN: Final = "plugbay.down"
MAX_MESSAGE_BYTES: Final = 256 << 10
RETRY_SECONDS: Final = 0.25
_LONGEST_RETRY: Final = 2.0
_FAILURES: Final = (NatsError, OSError, TimeoutError)

# Takes a subject and a payload.
Receiver = Callable[[str, bytes], None]

log = get_logger(__name__)
# The client starts TLS on an open stream, and asyncio then warns of nothing each time that one ends.
logging.getLogger("asyncio").addFilter(lambda record: "from eof_received()" not in str(record.msg))


class Unreachable(PlugbayError):
    """The broker may answer later."""


class _Client(Client):
    """Without the two queues, and their loop turns, that nats-py puts in each message's way.

    Tunnels have flow control of their own. This uses the library's insides, so its version is pinned.
    """

    def __init__(self) -> None:
        super().__init__()
        self.receivers: dict[int, Receiver] = {}
        self.ended = asyncio.Event()

    async def receive_from(self, subject: str, receive: Receiver) -> None:
        self.receivers[(await self.subscribe(subject))._id] = receive
        await self.flush()  # Or `send` could overtake the subscription.

    def send(self, subject: str, data: bytes) -> None:
        if self.is_connected and self._transport:
            self._transport.write(pub_cmd(subject, "", data))

    def drop_unsent(self) -> None:
        """A closing socket stays open, to send the rest, for as long as the broker does not read."""
        writer = getattr(self._transport, "_bare_io_writer", None)
        if writer and writer.transport.get_write_buffer_size():
            writer.transport.abort()

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        if do_cbs:  # The library's own callback waits until all is sent.
            self.ended.set()
        await super()._close(status, do_cbs)

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        # Nothing is ever sent to `reply`, which the sender chooses freely.
        try:
            self.receivers[sid](subject.decode(errors="replace"), data)
        except Exception:  # It would end the reading, and leave the connection open.
            log.exception("A message from the broker could not be handled")


class Connection:
    """It ends at its first fault. The client's own reconnection would send stale messages."""

    def __init__(self) -> None:
        self.client = _Client()
        self.closed = self.client.ended

    async def listen(self, subject: str, receive: Receiver) -> None:
        try:
            await self.client.receive_from(subject, receive)
        except _FAILURES:
            self.closed.set()

    def publish(self, subject: str, data: bytes) -> None:
        try:
            self.client.send(subject, data)
        except OSError, RuntimeError:  # The latter is uvloop's, for a socket that has just closed.
            self.closed.set()

    async def close(self) -> None:
        self.closed.set()
        with anyio.move_on_after(1, shield=True), suppress(*_FAILURES):
            await self.client.close()
        self.client.drop_unsent()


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
