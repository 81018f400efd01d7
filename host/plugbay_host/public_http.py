"""HTTP requests to addresses that a plugin chose: the public internet, and nothing on our side of it.

Each hop's name is resolved once, its addresses are checked, and the connection goes to one of those
addresses. So neither a redirect nor a second DNS answer can lead inside.
"""

import socket
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import TYPE_CHECKING

import anyio

from plugbay_host.errors import PlugbayError

if TYPE_CHECKING:
    import httpx2

Networks = Sequence[IPv4Network | IPv6Network]

MAX_REDIRECTS = 10

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Older Pythons call most of it global.
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")
# These describe one connection or one encoding of the body, so they are not passed on in either direction.
_PER_CONNECTION = frozenset(
    {"connection", "content-encoding", "content-length", "host", "keep-alive", "transfer-encoding", "upgrade"}
)


class FetchFailed(PlugbayError):
    """No answer, or one that is too slow or too large."""


class NotPublic(FetchFailed):
    """The URL is not HTTP, or leads to a private, loopback or link-local address."""


@dataclass(frozen=True, slots=True)
class Fetched:
    # Where the redirects ended.
    url: str
    status: int
    headers: dict[str, str]
    body: bytes


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_public(inner)
    return address.is_global and address in _GLOBAL_UNICAST


async def fetch_public(
    url: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    max_bytes: int = 16 << 20,
    timeout: float = 15.0,
    also_allow: Networks = (),
    https_only: bool = False,
) -> Fetched:
    """Any status is an answer. Raises FetchFailed. Proxies are not used: they resolve names themselves."""
    tls = await anyio.to_thread.run_sync(_tls)
    import httpx2

    sent = {**_end_to_end(headers or {}), "accept-encoding": "identity"}
    try:
        with anyio.fail_after(timeout):
            target = httpx2.URL(url)
            for _ in range(MAX_REDIRECTS + 1):
                if https_only and target.scheme != "https":
                    raise NotPublic(f"{str(target)[:200]} is not an https URL.")
                request = httpx2.Request(method, target, headers=sent, content=body)
                answer = await _exchange(request, tls, max_bytes, also_allow)
                if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
                    return answer
                origin, target = (target.scheme, target.netloc), target.join(answer.headers["location"])
                if _turns_into_get(method, answer.status):
                    method, body = "GET", None
                    sent = {name: value for name, value in sent.items() if not name.startswith("content-")}
                if (target.scheme, target.netloc) != origin:
                    sent = {name: sent[name] for name in sent.keys() - {"authorization", "cookie"}}
    except TimeoutError:
        raise FetchFailed(f"{url[:200]} did not answer within {timeout:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, OverflowError) as error:
        raise FetchFailed(f"{url[:200]} cannot be fetched: {str(error) or type(error).__name__}.") from None
    raise FetchFailed(f"{url[:200]} redirects more than {MAX_REDIRECTS} times.")


def _turns_into_get(method: str, status: int) -> bool:
    """As in a browser: https://fetch.spec.whatwg.org/#http-redirect-fetch."""
    return method != "HEAD" if status == 303 else method == "POST" and status in (301, 302)


@cache
def _tls() -> ssl.SSLContext:
    """Both the import and the certificates are slow to load."""
    import httpx2

    return httpx2.create_ssl_context()


async def _exchange(
    request: httpx2.Request, tls: ssl.SSLContext, max_bytes: int, also_allow: Networks
) -> Fetched:
    import httpx2

    url = request.url
    addresses = await _addresses(url, also_allow)
    # The Host header and the certificate check keep the name.
    request.extensions = {"sni_hostname": url.raw_host.decode(), "timeout": {"connect": 5.0}}
    async with httpx2.AsyncHTTPTransport(verify=tls) as transport:
        for address in addresses:
            request.url = url.copy_with(host=address)
            try:
                response = await transport.handle_async_request(request)
                break
            except httpx2.ConnectError, httpx2.ConnectTimeout:
                if address == addresses[-1]:
                    raise
        # Stacked or stronger codings could unpack one chunk into gigabytes.
        if response.headers.get("content-encoding", "").lower() not in ("", "identity", "gzip"):
            raise FetchFailed(f"{url.host} answered in a content encoding that was not asked for.")
        body = bytearray()
        async for chunk in response.aiter_bytes():
            if len(body) + len(chunk) > max_bytes:
                raise FetchFailed(f"The answer from {url.host} is over the limit of {max_bytes:,} bytes.")
            body += chunk
        return Fetched(str(url), response.status_code, _end_to_end(response.headers), bytes(body))


async def _addresses(url: httpx2.URL, also_allow: Networks) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host:
        raise NotPublic(f"{str(url)[:200]} is not an http or https URL.")
    found = await anyio.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    for address in addresses:
        if not (is_public(address) or any(address in network for network in also_allow)):
            raise NotPublic(f"{url.host} is at {address}, which is not a public address.")
    return [str(address) for address in addresses]


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _PER_CONNECTION}
