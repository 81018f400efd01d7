"""Loads a plugin up to, and not including, `on_load`, and gathers what is found on the way."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from plugbay_host.check.calls import call_problems
from plugbay_host.check.code import Code
from plugbay_host.check.declarations import declaration_problems, manifest_problems
from plugbay_host.check.imports import import_problems
from plugbay_host.check.report import Problem, Report
from plugbay_host.home import Home
from plugbay_host.host import Host
from plugbay_host.plugins.config_file import ConfigError
from plugbay_host.plugins.environments import Environment, Environments, Needs
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.configuration import ConfigData, Configuration
from plugbay_host.runtime.generation import Generation
from plugbay_host.settings import load_settings
from plugbay_sdk.errors import CallFailed, ErrorCode

_WHERE = re.compile(r"(.+):(\d+)")
_LACKS_METHOD = re.compile(r"(\w+) does not define ")


@dataclass(slots=True)
class _Attempt:
    """How far loading came."""

    snapshot: Snapshot | None = None
    # Set once its packages are installed.
    needs: Needs | None = None
    environment: Environment | None = None
    generation: Generation | None = None
    config_failure: ConfigError | None = None
    failure: Exception | None = None

    def report(self) -> Report:
        report = Report(self.snapshot.manifest.id if self.snapshot else None)
        if generation := self.generation:
            report.components = [{"type": c.type, "name": c.name} for c in generation.components.values()]
            report.llm_providers = [provider["client_type"] for provider in generation.llm_providers]
            report.default_config = generation.default_config
        if self.config_failure:
            report.problems.append(Problem("error", "config", str(self.config_failure)))
        return report


async def check_plugin(folder: Path, *, config: ConfigData = None, home: Home | None = None) -> Report:
    """The plugin is imported in a runner of a scratch home. Its folder is read, never written.

    `config` stands in for its config file's content. `home`, if it is in use as one, lends its package
    settings and its environments.
    """
    async with _loaded(folder, config, home) as attempt:
        return await _full_report(attempt)


async def _full_report(attempt: _Attempt) -> Report:
    report = attempt.report()
    if attempt.snapshot is None:
        assert attempt.failure is not None
        report.problems.append(Problem("error", "load", lifecycle.describe(attempt.failure)))
        return report
    code = await asyncio.to_thread(Code, attempt.snapshot)
    failures = [_failure(attempt.failure, code)] if attempt.failure else []
    read = await asyncio.to_thread(list, _problems(code, attempt.needs, attempt.environment))
    report.problems += failures
    report.problems += [p for p in read if not any((p.file, p.line) == (f.file, f.line) for f in failures)]
    if attempt.generation:
        report.problems += declaration_problems(code, attempt.generation)
    return report


async def inspect_plugin(folder: Path, *, config: ConfigData = None, home: Home | None = None) -> Report:
    """Only what a host would say on loading it."""
    async with _loaded(folder, config, home) as attempt:
        report = attempt.report()
    if attempt.failure:
        report.problems.append(Problem("error", "load", lifecycle.describe(attempt.failure)))
    if attempt.generation:
        report.problems += [Problem("warning", "load", warning) for warning in attempt.generation.warnings]
    return report


def read_plugin(snapshot: Snapshot) -> list[Problem]:
    """What reading its calls finds. No code is run."""
    return list(call_problems(Code(snapshot)))


@asynccontextmanager
async def _loaded(folder: Path, config: ConfigData, home: Home | None) -> AsyncIterator[_Attempt]:
    """The environment may lie in the scratch home, which lasts as long as the block."""
    attempt = _Attempt()
    with TemporaryDirectory(prefix="plugbay-check-") as scratch:
        async with Host(scratch, watch=False) as host:
            try:
                snapshot = attempt.snapshot = await asyncio.to_thread(take_snapshot, Path(folder).resolve())
                try:
                    config = await Configuration(snapshot.folder).read() if config is None else config
                except ConfigError as error:
                    attempt.config_failure = error
                lender = home if home and (home.state.exists() or home.settings_file.exists()) else host.home
                await host.fleet.permits.borrow(lender, snapshot)
                environments = Environments(lender, load_settings(lender))
                attempt.environment = await environments.provide(snapshot)
                attempt.needs = await environments.needs(snapshot)
                attempt.generation = await host.fleet.inspect(snapshot, config, attempt.environment)
            except lifecycle.FAILURES as error:
                attempt.failure = error
        yield attempt


def _problems(code: Code, needs: Needs | None, environment: Environment | None) -> Iterator[Problem]:
    yield from manifest_problems(code)
    for file, error in code.unparsed.items():
        yield Problem("error", "load", f"SyntaxError: {error.msg}.", file, error.lineno)
    yield from call_problems(code)
    if needs:
        yield from import_problems(code, needs, environment)


def _failure(error: Exception, code: Code) -> Problem:
    message = lifecycle.describe(error)
    if isinstance(error, CallFailed):
        if error.code is ErrorCode.E_BAD_CONFIG:
            return Problem("error", "config", message)
        if where := _WHERE.fullmatch(str(error.details.get("where"))):
            return Problem("error", "load", message.removeprefix(f"{where[0]}: "), where[1], int(where[2]))
        if lacking := _LACKS_METHOD.match(message):
            return Problem("error", "load", message, *code.definition(lacking[1]))
    elif "llm_providers" in message:
        return Problem("error", "manifest", message, *code.in_manifest("llm_providers"))
    return Problem("error", "load", message)
