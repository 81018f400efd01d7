"""A plugin's config file as the runtime uses it."""

import asyncio
from pathlib import Path
from typing import Any

from plugbay_host.plugins.config_file import ConfigFile, enabled_in
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.services import Services
from plugbay_sdk.errors import CallFailed

# None stands for a missing file.
ConfigData = dict[str, Any] | None


class Configuration:
    def __init__(self, folder: Path) -> None:
        self.file = ConfigFile(folder)
        # What is wrong with the file, while the plugin runs on its last good config.
        self.error: str | None = None
        self.last_read: bytes | None = None
        self._last_write: tuple[bytes | None, bytes | None] | None = None

    async def read(self) -> ConfigData:
        return await asyncio.to_thread(self._read)

    async def differs_from_last_read(self) -> bool:
        return await asyncio.to_thread(self._identity) != self.last_read

    async def update(self, generation: Generation, services: Services) -> bool:
        """Put the file's content in force and tell the plugin. Return whether it is still enabled."""
        data = await self.read()
        if data != generation.config_on_disk:
            if data and not enabled_in(data):
                return False
            limits = services.settings.runtime
            accepted = await lifecycle.configure(generation, data, limits.load_timeout)
            if not accepted.enabled:
                return False
            generation.config_on_disk = data
            for warning in accepted.warnings:
                generation.warn(warning)
            if data is None:  # Rewriting a file that is open in the operator's editor would only annoy.
                await self.complete(generation, accepted)
            if accepted.config != generation.config:
                generation.config = accepted.config
                generation.log("info", "The new config is in force.")
                # Not awaited, because the callback may ask for a reload, which comes after this job.
                services.background.spawn(_announce(generation, limits.call_timeout))
        self.error = None
        return True

    async def complete(self, generation: Generation, accepted: lifecycle.AcceptedConfig) -> None:
        """Write into the file the defaults that it lacks."""
        if accepted.write is not None:
            try:
                await asyncio.to_thread(self._write, generation, accepted.write, accepted.comments)
            except lifecycle.FAILURES as error:
                generation.warn(f"New defaults apply in memory only: {error}")

    def keep(self) -> None:
        self._last_write = None

    async def take_back(self) -> None:
        """Undo what was written for a version that then failed, unless somebody has edited the file since."""
        if write := self._last_write:
            self._last_write = None
            await asyncio.to_thread(self._restore, *write)

    def _read(self) -> ConfigData:
        self.last_read = self._identity()
        return self.file.read() if self.file.exists() else None

    def _identity(self) -> bytes | None:
        try:
            return self.file.raw()
        except lifecycle.FAILURES:
            return b""

    def _write(self, generation: Generation, values: dict[str, Any], comments: dict[str, str]) -> None:
        if self._read() == generation.config_on_disk:  # If not, the newer edit gets its own turn.
            before = self.file.raw()
            self.file.write(values, comments)
            self._last_write = before, self.file.raw()
            generation.config_on_disk = self._read()

    def _restore(self, before: bytes | None, after: bytes | None) -> None:
        # A new file stays: the operator may have to fill it in before that version can load.
        if before is not None and self.file.raw() == after:
            self.file.restore(before)
            self.last_read = before


async def _announce(generation: Generation, timeout: float) -> None:
    try:
        await generation.request(
            "config_updated", ["self", generation.config, ""], timeout, "on_config_update"
        )
    except CallFailed as error:
        generation.log("error", f"on_config_update failed: {error.details.get('traceback') or error.message}")
