"""What a version asks for, read from its files without running them."""

import re
from collections.abc import Iterable
from itertools import islice

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from plugbay_host.plugins.declared.contents import instructions_in
from plugbay_host.plugins.environments import Needs
from plugbay_host.plugins.install.receipts import Asks
from plugbay_host.plugins.kinds import KINDS
from plugbay_host.plugins.kinds.mcp import MCP
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.store.grants import Grants

_MAX_HOSTS = 50
_NETWORK = re.compile(
    rb"\b(?:from|import)[ \t][\w., \t]{0,200}?\b(?:aiohttp|httpx|requests|urllib3|urllib\.request|urlopen"
    rb"|http\.client|socket|websockets?|openai|grpc|curl_cffi|playwright|smtplib|ftplib|redis)\b"
    rb"|\basyncio\.(?:open_connection|start_server)\b"
)
_HOST = re.compile(rb"""["'](?:https?|wss?)://((?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z0-9]{1,63}|localhost)""")


def asks_of(snapshot: Snapshot, needs: Needs) -> Asks:
    """Raises `ManifestError`."""
    manifest = snapshot.manifest
    return Asks(
        capabilities=sorted(manifest.capabilities),
        packages=list(needs.packages),
        privileges=sorted(manifest.privileges),
        instructions=list(instructions_in(snapshot)),
        roles=_roles(manifest.is_adapter, manifest.llm_client_types),
        # A program in another language cannot be read for it.
        network=any(KINDS[kind].bulky for kind in manifest.kinds)
        or any(map(_NETWORK.search, snapshot.modules.values())),
    )


def hosts_named(snapshot: Snapshot) -> list[str]:
    urls = [f'"{server.url}'.encode() for server in snapshot.manifest.specs.get(MCP, {}).values()]
    texts = (*urls, *snapshot.sources.values())
    found = (match[1].decode().lower() for text in texts for match in _HOST.finditer(text))
    return sorted(islice(dict.fromkeys(found), _MAX_HOSTS))


def beyond(asks: Asks, agreed: Asks) -> Asks:
    """Another version of a package that was agreed to is nothing new."""
    packages = set(map(_package, agreed.packages))
    return Asks(
        capabilities=sorted(set(asks.capabilities) - set(agreed.capabilities)),
        packages=[package for package in asks.packages if _package(package) not in packages],
        network=asks.network and not agreed.network,
        privileges=sorted(set(asks.privileges) - set(agreed.privileges)),
        instructions=sorted(set(asks.instructions) - set(agreed.instructions)),
        roles=sorted(set(asks.roles) - set(agreed.roles)),
    )


def as_granted(asks: Asks, grants: Grants) -> Asks:
    """With the host's record in the place of all that it has one of."""
    granted = {
        "capabilities": grants.capabilities,
        "instructions": grants.instructions,
        "roles": _roles(grants.adapter, grants.llm_client_types),
    }
    return asks.model_copy(update=granted)


def _roles(is_adapter: bool, client_types: Iterable[str]) -> list[str]:
    return ["adapter"] * is_adapter + [f"model provider {name}" for name in sorted(client_types)]


def _package(requirement: str) -> tuple[str, frozenset[str]]:
    parsed = Requirement(requirement)
    return canonicalize_name(parsed.name), frozenset(parsed.extras)
