"""Fetching one file over HTTP, within limits of size and time."""

import re
from collections.abc import Callable

import anyio

from plugbay_host.errors import PlugbayError

_CREDENTIALS = re.compile(r"(https?://)[^/\s]*@", re.IGNORECASE)


class DownloadFailed(PlugbayError):
    """`missing` means that the server answered, and has no such file."""

    def __init__(self, url: str, cause: str, *, missing: bool = False) -> None:
        super().__init__(f"{without_credentials(url)}: {cause}")
        self.missing = missing


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub(r"\1", text)


async def download(url: str, write: Callable[[bytes], object], *, limit: int, timeout: float) -> None:
    import httpx2

    size = 0
    try:
        with anyio.fail_after(timeout):
            # Making a client reads every root certificate.
            client = await anyio.to_thread.run_sync(lambda: httpx2.AsyncClient(timeout=timeout))
            async with client, client.stream("GET", url, follow_redirects=True) as response:
                if (status := response.status_code) != 200:
                    cause = f"the server answered {status} {response.reason_phrase}. Check the address."
                    raise DownloadFailed(url, cause, missing=status == 404)
                async for chunk in response.aiter_bytes():
                    if (size := size + len(chunk)) > limit:
                        raise DownloadFailed(url, f"is larger than the limit of {limit >> 20} MiB.")
                    write(chunk)
    except TimeoutError, httpx2.TimeoutException:
        raise DownloadFailed(url, f"took over {timeout:g} s. Check the network and the proxy.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise DownloadFailed(url, f"{cause}. Check the address, the network and the proxy.") from None
