"""Which plugin may serve a `client_type`."""

from contextlib import suppress

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.config_file import ConfigError, ConfigFile, enabled_in
from plugbay_host.plugins.manifest import MANIFEST_NAME
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.runtime.status import State
from plugbay_host.settings.models import RESERVED_CLIENTS


class Claims:
    """A running plugin keeps its types. Of two that both want to start with one, neither does."""

    def __init__(self, catalog: Catalog) -> None:
        self._plugins = catalog.plugins
        # Candidates count too: two of them can be between the check and their publication at once.
        self._accepted: dict[str, Generation] = {}
        self._blocked: set[str] = set()

    def check(self, candidate: Generation) -> None:
        self._blocked.discard(candidate.plugin_id)
        claimed = sorted(provider["client_type"] for provider in candidate.llm_providers)
        listed = sorted(candidate.manifest.llm_client_types)
        if claimed != listed:
            raise PlugbayError(
                f"its @LLMProvider handlers declare {claimed}, but `llm_providers` in {MANIFEST_NAME} "
                f"lists {listed}. Name each client_type once in both"
            )
        for client_type in RESERVED_CLIENTS.intersection(claimed):
            raise PlugbayError(f"the client_type {client_type!r} is the host's. Give the provider another")
        if not claimed or not enabled_in(candidate.config):
            return
        for client_type in claimed:
            if conflict := self._conflict(candidate.plugin_id, client_type):
                self._blocked.add(candidate.plugin_id)
                raise PlugbayError(conflict)
        self._accepted.update(dict.fromkeys(claimed, candidate))

    def _conflict(self, plugin_id: str, client_type: str) -> str | None:
        holder = self._holder(client_type)
        if holder == plugin_id:
            return None
        if holder:
            return (
                f"{holder} already serves the client_type {client_type!r}. Disable it, then reload this one"
            )
        for rival in self._plugins.values():
            if rival.id != plugin_id and self._wants(rival, client_type):
                return (
                    f"{rival.id} also claims the client_type {client_type!r}, so both are blocked. "
                    "Disable one, then reload the other"
                )
        return None

    def _holder(self, client_type: str) -> str | None:
        for plugin in self._plugins.values():
            if plugin.current and client_type in plugin.current.manifest.llm_client_types:
                return plugin.id
        accepted = self._accepted.get(client_type)
        return accepted.plugin_id if accepted and accepted.phase is not Phase.ENDED else None

    def _wants(self, rival: Plugin, client_type: str) -> bool:
        manifest = rival.found.manifest
        if rival.current or not manifest or client_type not in manifest.llm_client_types:
            return False
        if rival.state is State.FAILED:
            return rival.id in self._blocked
        if rival.state is State.STARTING and not (rival.found.error or rival.history.record.disabled):
            # It may not have read its own config yet.
            with suppress(ConfigError):
                return enabled_in(ConfigFile(rival.found.folder).read())
        return False
