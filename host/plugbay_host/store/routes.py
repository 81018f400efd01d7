"""Which plugin serves which bot account. It outlasts a restart, when no gateway has connected yet."""

from typing import NamedTuple

from plugbay_host.store.database import Database

# Equal to the `Route` of the same values, and much quicker to make.
RouteKey = tuple[str, str | None, str | None]


class Route(NamedTuple):
    """A platform, the bot's account there, and the connection. In a gateway's route None means any."""

    platform: str
    account_id: str | None = None
    scope: str | None = None

    def __str__(self) -> str:
        return ":".join(filter(None, self))

    def as_dict(self) -> dict[str, str | None]:
        """As `_asdict`, which is too slow for twice in every message."""
        return {"platform": self.platform, "account_id": self.account_id, "scope": self.scope}

    def fallbacks(self) -> tuple[RouteKey, ...]:
        """The gateway routes that serve this one, most specific first."""
        platform, account_id, scope = self
        return self, (platform, account_id, None), (platform, None, scope), (platform, None, None)


class RouteHolders:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._holders: dict[RouteKey, str] = {
            (platform, account_id or None, scope or None): plugin_id
            for platform, account_id, scope, plugin_id in database.read_at_start("SELECT * FROM routes")
        }

    def get(self, route: RouteKey) -> str | None:
        return self._holders.get(route)

    def items(self) -> list[tuple[Route, str]]:
        return [(Route(*route), plugin_id) for route, plugin_id in self._holders.items()]

    def purge(self, plugin_id: str) -> None:
        self._holders = {route: holder for route, holder in self._holders.items() if holder != plugin_id}
        self._database.defer("DELETE FROM routes WHERE plugin_id = ?", (plugin_id,))

    def set(self, route: Route, plugin_id: str) -> None:
        self._holders[route] = plugin_id
        row = (route.platform, route.account_id or "", route.scope or "", plugin_id)
        # A message that survives a killed host needs its route, or its reply would not wait for the gateway.
        self._database.insist("REPLACE INTO routes VALUES (?, ?, ?, ?)", row)
