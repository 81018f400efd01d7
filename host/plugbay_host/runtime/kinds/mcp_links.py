"""The ways to reach an MCP server, as transports for the official client."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from types import MappingProxyType
from typing import Any, Final

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.kinds.mcp_limits import MAX_MESSAGE_BYTES, TOO_LARGE, excess, weigh
from plugbay_host.runtime.kinds.programs import Running

_CONNECT_SECONDS: Final = 10.0
_GOODBYE_SECONDS: Final = 1.0
_PORT_POLL: Final = 0.02

# Makes the client's transport for one session.
Connect = Callable[[], AbstractAsyncContextManager[Any]]
# It raises, in its task, if the server goes away.
Link = AbstractAsyncContextManager[Connect]
Program = AbstractAsyncContextManager[Running]


@asynccontextmanager
async def http_link(
    url: str, headers: Mapping[str, str] = MappingProxyType({}), unix_socket: str | None = None
) -> AsyncIterator[Connect]:
    if not re.match(r"https?://[^/?#]", url):
        raise PlugbayError(
            'has no "url" that begins with http:// or https://. Check the setting that it names'
        )
    is_local = httpx2.URL(url).host in ("127.0.0.1", "localhost", "::1")
    # Loading the certificates takes long enough to be felt on the loop.
    http = await asyncio.to_thread(
        httpx2.AsyncClient,
        headers=_sendable(headers) | {"accept-encoding": "identity"},
        event_hooks={"request": [_limit_goodbye], "response": [_require_admitted, weigh]},
        timeout=httpx2.Timeout(_CONNECT_SECONDS, read=None),
        trust_env=not is_local,
        transport=httpx2.AsyncHTTPTransport(uds=unix_socket, verify=False) if unix_socket else None,
    )
    async with http:
        yield partial(streamable_http_client, url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)


@asynccontextmanager
async def served_link(program: Program, port: int, http: Link) -> AsyncIterator[Connect]:
    """To a program that is about to listen on a port."""
    async with program as running:
        while not await is_listening(port):
            await asyncio.sleep(_PORT_POLL)
        async with http as connect:
            yield connect
        running.terminate()


@asynccontextmanager
async def stdio_link(program: Program, on_print: Callable[[str], None]) -> AsyncIterator[Connect]:
    """`on_print` takes the lines that are no message, which many servers write."""
    arrived, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with suppress(ConnectionError, anyio.BrokenResourceError):
            while line := await _read_line(reader):
                try:
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    on_print(line.decode(errors="replace").rstrip())
                    await asyncio.sleep(0)
                else:
                    await arrived.send(SessionMessage(message))

    async def write() -> None:
        with suppress(ConnectionError):
            async for each in to_send:
                writer.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await writer.drain()

    with arrived, incoming, outgoing, to_send:
        async with program as running, anyio.create_task_group() as pumps:
            reader, writer = await asyncio.open_unix_connection(
                sock=running.wire.dup(), limit=MAX_MESSAGE_BYTES
            )
            try:
                pumps.start_soon(read)
                pumps.start_soon(write)
                yield partial(nullcontext, (incoming, outgoing))
                pumps.cancel_scope.cancel()
            finally:
                writer.transport.abort()


async def _read_line(reader: asyncio.StreamReader) -> bytes:
    try:
        line = await reader.readline()
    except ValueError:
        raise PlugbayError(f"sent {TOO_LARGE}") from None
    if problem := excess(line):
        raise PlugbayError(f"sent {problem}")
    return line


def _sendable(headers: Mapping[str, str]) -> dict[str, str]:
    """The HTTP library's own complaint would quote the value, which is usually a secret."""
    sent = {name.lower(): value.strip() for name, value in headers.items()}
    for name, value in sent.items():
        if not (value.isascii() and value.isprintable()):
            raise PlugbayError(f"cannot be sent the header {name!r}. Keep its value to one line of ASCII")
    return sent


async def _limit_goodbye(request: httpx2.Request) -> None:
    """The official client waits for the answer that ends a session, which a hung server never gives."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_GOODBYE_SECONDS).as_dict()


async def _require_admitted(response: httpx2.Response) -> None:
    if response.status_code == httpx2.codes.UNAUTHORIZED and response.request.method == "POST":
        raise PlugbayError('answered 401 Unauthorized. Check the key in its "headers"')


async def is_listening(port: int) -> bool:
    with suppress(OSError):
        await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
        return True
    return False
