"""Loads a plugin folder up to, and not including, `on_load`, and reports what it declares."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from plugbay_host.home import Home
from plugbay_host.host import Host
from plugbay_host.plugins.config_file import ConfigError
from plugbay_host.plugins.environments import Environments
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.configuration import ConfigData, Configuration
from plugbay_host.runtime.generation import Generation
from plugbay_host.settings import load_settings


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Literal["error", "warning"]
    message: str


@dataclass(slots=True)
class Report:
    plugin_id: str | None = None
    components: list[dict[str, str]] = field(default_factory=list)
    llm_providers: list[str] = field(default_factory=list)
    default_config: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


async def check_plugin(folder: Path, *, config: ConfigData = None, home: Home | None = None) -> Report:
    """The plugin is imported in a runner of a scratch home. Its config file is read, never written.

    `config` stands in for that file's content. `home`, if it is in use as one, lends its package
    settings and its environments.
    """
    report = Report()
    with TemporaryDirectory(prefix="plugbay-check-") as scratch:
        async with Host(scratch, watch=False) as host:
            try:
                snapshot = await asyncio.to_thread(take_snapshot, Path(folder).resolve())
                report.plugin_id = snapshot.manifest.id
                if config is None:
                    config = await _config(snapshot, report)
                lender = home if home and (home.state.exists() or home.settings_file.exists()) else host.home
                environment = await Environments(lender, load_settings(lender)).provide(snapshot)
                _describe(await host.fleet.inspect(snapshot, config, environment), report)
            except lifecycle.FAILURES as error:
                report.problems.append(Problem("error", lifecycle.describe(error)))
    return report


async def _config(snapshot: Snapshot, report: Report) -> ConfigData:
    try:
        return await Configuration(snapshot.folder).read()
    except ConfigError as error:
        report.problems.append(Problem("error", str(error)))
        return None


def _describe(generation: Generation, report: Report) -> None:
    report.components = [{"type": each.type, "name": each.name} for each in generation.components.values()]
    report.llm_providers = [provider["client_type"] for provider in generation.llm_providers]
    report.default_config = generation.default_config
    report.problems += [Problem("warning", warning) for warning in generation.warnings]
