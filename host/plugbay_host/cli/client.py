"""The daemon's HTTP API as commands use it.

`http.client` starts in a fifth of the time of httpx. It also knows no proxies and follows no redirects,
so the token goes to loopback and nowhere else.
"""

import json
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from plugbay_host.audit import Actor, Audit, AuditEntry, local_user
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home


class NoDaemon(PlugbayError):
    def __init__(self, home: Home) -> None:
        option = "" if home.root == Path.cwd() else f" --home {shlex.quote(str(home.root))}"
        super().__init__(f"Plugbay is not running in {home.root}. Start it with: plugbay run{option}")


class DaemonGone(PlugbayError):
    def __init__(self) -> None:
        super().__init__("Plugbay has stopped.")


class Client:
    def __init__(self, root: Path) -> None:
        self.home = Home(root)
        try:
            daemon = json.loads(self.home.daemon_file.read_bytes())
            self._port, self._token = urlsplit(daemon["url"]).port, daemon["token"]
        except PermissionError as error:
            raise PlugbayError(f"{error.filename}: {error.strerror}. Run this as Plugbay's user.") from None
        except OSError, ValueError, LookupError, TypeError:
            raise NoDaemon(self.home) from None

    def get(self, *path: str) -> Any:
        return _read(self._request("GET", path))

    def post(self, *path: str, body: object = None, query: str = "") -> Any:
        return _read(self._request("POST", path, query, json.dumps(body)))

    def delete(self, *path: str, query: str = "") -> Any:
        return _read(self._request("DELETE", path, query))

    def stream(self, *path: str, query: str = "") -> Iterator[Any]:
        """Subscribes at once. The iterator raises `DaemonGone` when the daemon stops."""
        return _read_lines(self._request("GET", path, query))

    def _request(
        self, method: str, path: tuple[str, ...], query: str = "", body: str | None = None
    ) -> HTTPResponse:
        url = "/".join(("/api/v1", *(quote(part, safe="", errors="replace") for part in path)))
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "Connection": "close",
            "User-Agent": "plugbay",
        }
        connection = HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request(method, f"{url}?{query}", body, headers)
            response = connection.getresponse()
        except ConnectionRefusedError:
            raise NoDaemon(self.home) from None
        except OSError, HTTPException:
            raise DaemonGone from None
        # A killed daemon leaves daemon.json behind, and by now its port may be another program's.
        if response.status == 401 or "json" not in response.getheader("Content-Type", ""):
            raise NoDaemon(self.home)
        if response.status != 200:
            raise PlugbayError(_explain(_read(response)["error"]))
        return response


def audited(
    home: Home, action: str, plugin: str | None = None, detail: str = ""
) -> AbstractContextManager[AuditEntry]:
    """For a change that a command makes by itself. The daemon records those that go through it."""
    return Audit(home).recording(Actor("cli", local_user()), action, plugin, detail)


def _read(response: HTTPResponse) -> Any:
    try:
        with response:
            return json.load(response)
    except OSError, HTTPException:
        raise DaemonGone from None


def _read_lines(response: HTTPResponse) -> Iterator[Any]:
    try:
        with response:
            yield from map(json.loads, response)
    except OSError, HTTPException, ValueError:
        pass
    raise DaemonGone


def _explain(error: dict[str, Any]) -> str:
    return f"{error['message']}\n{error['details'].get('traceback', '')}".rstrip()
