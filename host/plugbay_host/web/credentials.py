"""Who may use the API. Every credential is a bearer token, and only digests of them are kept.

There are no cookies: browsers send those to every port of a host, and plugins can listen on loopback.
"""

import secrets
import time
from dataclasses import dataclass
from typing import Final, Literal

from pydantic import TypeAdapter, ValidationError

from plugbay_host.audit import Actor, local_user
from plugbay_host.errors import PlugbayError
from plugbay_host.files import write_atomically
from plugbay_host.home import Home
from plugbay_host.web.tickets import Issued, Tickets, digest_of

LOGIN_SECONDS: Final = 600
SESSION_SECONDS: Final = 12 * 3600
MAX_OF_A_KIND: Final = 100

Scope = Literal["metrics", "mcp"]


@dataclass(frozen=True, slots=True)
class Caller:
    actor: Actor
    # None for the operator, who may do everything.
    scope: Scope | None = None


@dataclass(frozen=True, slots=True)
class NamedToken:
    name: str
    scope: Scope
    created_at: float


_SAVED: Final = TypeAdapter(dict[str, NamedToken])


class Credentials:
    """Only named tokens outlast the daemon, and each of those opens one endpoint."""

    def __init__(self, home: Home) -> None:
        self.daemon_token = secrets.token_urlsafe(32)
        self._user = local_user()
        self._codes = Tickets[bool](LOGIN_SECONDS, MAX_OF_A_KIND)
        self._sessions = Tickets[bool](SESSION_SECONDS, MAX_OF_A_KIND)
        self._path = home.state / "tokens.json"
        try:
            self._named = _SAVED.validate_json(self._path.read_bytes()) if self._path.exists() else {}
        except ValidationError:
            raise PlugbayError(f"{self._path}: is damaged. Delete it, then add the tokens again.") from None

    def identify(self, token: str, *, is_command: bool) -> Caller | None:
        digest = digest_of(token)
        if digest == digest_of(self.daemon_token):
            return Caller(Actor("cli" if is_command else "api", self._user))
        if self._sessions.get(token):
            return Caller(Actor("console", f"session {digest[:6]}"))
        if named := self._named.get(digest):
            return Caller(Actor("api", named.name), named.scope)
        return None

    def login_link(self, url: str) -> str:
        """The code is in the fragment, which browsers send to no server."""
        return f"{url}/#login={self._codes.issue(True).token}"

    def log_in(self, code: str) -> Issued | None:
        return self._sessions.issue(True) if self._codes.take(code) else None

    def log_out(self, token: str) -> None:
        self._sessions.take(token)

    def named(self) -> list[NamedToken]:
        return list(self._named.values())

    def add(self, name: str, scope: Scope) -> Issued:
        if any(each.name == name for each in self.named()):
            raise PlugbayError(f"There is a token named {name!r} already. Remove it, or choose another name.")
        if len(self._named) >= MAX_OF_A_KIND:
            raise PlugbayError(f"There are {MAX_OF_A_KIND} tokens already. Remove one.")
        token = f"plugbay_{scope}_{secrets.token_urlsafe(32)}"
        self._save(self._named | {digest_of(token): NamedToken(name, scope, time.time())})
        return Issued(token, None)

    def remove(self, name: str) -> None:
        kept = {digest: each for digest, each in self._named.items() if each.name != name}
        if kept == self._named:
            raise PlugbayError(f"No token is named {name!r}. `plugbay token list` shows them.")
        self._save(kept)

    def _save(self, named: dict[str, NamedToken]) -> None:
        write_atomically(self._path, _SAVED.dump_json(named, indent=2), 0o600)
        self._named = named
