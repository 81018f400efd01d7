"""The steps of one generation's life. `slot` puts those of two generations in order."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.environments.needs import is_maibot
from plugbay_host.runtime.components import BadDeclaration, parse_components
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.kinds.launching import launch_of
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Launch
from plugbay_host.runtime.provision import Provision
from plugbay_host.runtime.services import Services
from plugbay_runner.session import LoadRequest
from plugbay_runner.wire import PROTOCOL_VERSION
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.wording import field_problems

# What a step raises when the plugin, its files or the machine are at fault, and not Plugbay.
FAILURES = (CallFailed, PlugbayError, OSError)
# A runner too busy to say what it holds is taken to hold something.
_HOLDINGS_TIMEOUT = 0.5


class AcceptedConfig(BaseModel):
    """The runner's verdict on a config file."""

    config: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    enabled: bool = True
    write: dict[str, Any] | None = None
    comments: dict[str, str] = {}
    secrets: list[str] = []
    warnings: list[str] = []


class _Provider(BaseModel, extra="allow"):
    client_type: str


class _Loaded(BaseModel):
    config: AcceptedConfig = AcceptedConfig()
    components: list[Any] = []
    llm_providers: list[_Provider] = []
    subscriptions: list[str] = []


class Keeper(Protocol):
    """Whoever will publish a generation. One that is only inspected has none."""

    provision: Provision

    @property
    def is_vacant(self) -> bool: ...

    def republish(self) -> None: ...


async def prepare(
    generation: Generation, config: dict[str, Any] | None, services: Services, keeper: Keeper | None = None
) -> AcceptedConfig:
    """Start the runner and import the plugin, up to and not including `on_load`."""
    home, limits = services.home, services.settings.runtime
    generation.transcript.redaction.learn(config)
    request = LoadRequest(
        id=generation.plugin_id,
        folder=str(generation.snapshot.folder),
        data_dir=str(home.data_dir(generation.plugin_id)),
        temp_dir=str(home.temp_dir(generation.plugin_id)),
        packages=str(generation.environment.path) if generation.environment else None,
        sources=generation.snapshot.modules,
        config=config,
        capability_timeout=limits.capability_timeout,
        debug_port=services.settings.for_plugin(generation.plugin_id).debug_port,
    )
    provision = keeper.provision if keeper else Provision(services.environments, generation.log)
    try:
        launch = await provision.run("its preparation", partial(_launch_of, generation, services, keeper))
    except BaseException:
        await generation.release()
        raise
    connected = asyncio.get_running_loop().create_future()
    services.background.spawn(_run(generation, launch, services, connected))
    await connected

    version = await generation.request("hello", [PROTOCOL_VERSION], limits.load_timeout, "handshake")
    if version != PROTOCOL_VERSION:
        raise CallFailed(
            ErrorCode.E_PROTOCOL_MISMATCH,
            f"The runner speaks protocol {version!r} and the host speaks {PROTOCOL_VERSION}. "
            "If Plugbay was upgraded while it ran, restart it.",
        )
    answer = await generation.request("load", [request], limits.load_timeout, "import (runtime.load_timeout)")
    loaded = _validate(_Loaded, answer)
    if loaded.config.secrets:
        generation.transcript.redaction.learn(config, loaded.config.secrets)
    generation.enter(Phase.STANDBY)
    generation.components = parse_components(generation.plugin_id, loaded.components)
    generation.llm_providers = [provider.model_dump() for provider in loaded.llm_providers]
    generation.subscriptions = frozenset(loaded.subscriptions)
    generation.default_config = loaded.config.defaults
    generation.config_on_disk, generation.config = config, loaded.config.config
    for warning in (*generation.manifest.warnings, *loaded.config.warnings):
        generation.warn(warning)
    await services.publisher.check(generation)
    return loaded.config


async def _launch_of(
    generation: Generation, services: Services, keeper: Keeper | None, progress: Callable[[str], None]
) -> Launch:
    for warning in (await services.environments.needs(generation.snapshot)).warnings:
        generation.warn(warning)
    await services.permissions.admit(generation.snapshot)
    republish, alone = (keeper.republish, keeper.is_vacant) if keeper else (lambda: None, False)
    return await launch_of(Start(generation, services, progress, republish, alone))


async def _run(
    generation: Generation, launch: Launch, services: Services, connected: asyncio.Future[None]
) -> None:
    with services.environments.holding(generation.environment):
        await generation.run(launch, connected)


async def load(generation: Generation, timeout: float, setting: str) -> bool:
    """Run `on_load`. Return whether the plugin has looked at its stored state by then."""
    generation.enter(Phase.LOADING)
    answer = await generation.request("start", [], timeout, f"on_load (runtime.{setting})")
    generation.enter(Phase.LOADED)
    return answer is True


async def responds(generation: Generation, timeout: float) -> bool:
    try:
        await generation.request("hello", [PROTOCOL_VERSION], timeout, "handshake")
    except CallFailed:
        return False
    return True


async def finish(generation: Generation, timeout: float) -> None:
    """Wait, for a while, for handlers whose callers have timed out."""
    with suppress(CallFailed):
        await generation.request("finish", [], timeout, "last handlers")


async def configure(generation: Generation, config: dict[str, Any] | None, timeout: float) -> AcceptedConfig:
    """Put a new config in force. If the plugin refuses it, the last good one stays."""
    generation.transcript.redaction.learn(config)
    answer = await generation.request("configure", [config], timeout, "config check")
    return _validate(AcceptedConfig, answer)


async def config_schema(generation: Generation, timeout: float) -> dict[str, Any]:
    """The plugin's settings form, or an empty dict if it has none."""
    manifest = generation.manifest
    about = {
        "plugin_id": manifest.id,
        "plugin_name": manifest.name,
        "plugin_version": manifest.version,
        "plugin_description": manifest.description,
        "plugin_author": manifest.author_name,
    }
    try:
        schema = await generation.request("config_schema", [about], timeout, "config schema")
    except CallFailed as error:
        generation.log("warning", f"It has no settings form: {describe(error)}")
        return {}
    return schema if isinstance(schema, dict) else {}


async def holdings(generation: Generation) -> list[str]:
    """Why a second copy could not safely run beside this one."""
    try:
        answer = await generation.request("holdings", [], _HOLDINGS_TIMEOUT, "inspection")
    except CallFailed:
        return ["no answer"]
    return [str(held) for held in answer] if isinstance(answer, list) else ["no answer"]


async def unload(generation: Generation, timeout: float) -> None:
    """Run `on_unload`. Afterwards the generation holds nothing: it stands by, or it has ended."""
    if generation.phase is not Phase.LOADED:
        if generation.phase is not Phase.STANDBY:
            await generation.end()
        return
    generation.enter(Phase.UNLOADING)
    try:
        spared = list(generation.parked)
        answer = await generation.request("stop", [spared], timeout, "on_unload (runtime.unload_timeout)")
        generation.enter(Phase.STANDBY)
    except CallFailed as error:
        generation.log("error", error.message)
        await generation.end()
        return
    match answer:
        case {"failure": str(traceback)}:
            generation.log("error", f"on_unload raised:\n{traceback}".rstrip())
    match answer:
        case {"leftovers": [_, *_] as leftovers}:
            generation.log("info", f"on_unload left {' and '.join(map(str, leftovers))}; ending the runner.")
            generation.dismissed = True
            # A call that waits for this very swap keeps the process until it has its answer.
            if not generation.parked:
                await generation.end(gracefully=True)


def describe(error: Exception) -> str:
    """Why a step failed, and where, as a sentence."""
    text = _reason(error)
    return text if text.endswith((".", "?", "!", "。")) or "\n" in text else f"{text}."


def _reason(error: Exception) -> str:
    if isinstance(error, CallFailed):
        kind, where = error.details.get("type"), error.details.get("where")
        parts = (where, kind if kind != error.message else None, error.message)
        reason = ": ".join(str(part) for part in parts if part)
        if module := error.details.get("module"):
            return f"{reason}. {_missing_module(str(module))}"
        return reason
    return str(error)


def _missing_module(module: str) -> str:
    if is_maibot(module):
        return "That is part of MaiBot itself, not of the plugin SDK 2.x, so this plugin needs porting"
    return (
        "If that is a package, declare it in the manifest's dependencies (or in requirements.txt, if they "
        "list none); the plugin's own modules are imported with `from . import`"
    )


def _validate[Shape: BaseModel](shape: type[Shape], answer: Any) -> Shape:
    try:
        return shape.model_validate(answer)
    except ValidationError as error:
        raise BadDeclaration(f"the plugin declared {field_problems(error, 1)}") from None
