"""Stands between the host and any runner but a lone Python one, so that all answer the whole protocol.

It supplies the answers that a runner may leave out, applies a config that the manifest describes, and
brings in the runners that serve beside the first.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any, Final

from plugbay_host.runtime.components import BadDeclaration, parse_components
from plugbay_host.runtime.host_peer import HostPeer
from plugbay_host.runtime.kinds.in_host import InHostRunner
from plugbay_host.runtime.kinds.schema_config import SchemaConfig
from plugbay_sdk.errors import CallFailed, ErrorCode

# What it means when a runner does not have the method.
_UNSAID: Final[dict[str, Any]] = {
    "start": False,
    "stop": {"leftovers": ["its process running, as it has no `stop`"]},
    "holdings": ["whatever it does not tell of"],
    "finish": None,
    "services": True,
    "config_updated": None,
}
_SHARED: Final = ("start", "stop", "holdings", "config_updated")


class Mediator:
    def __init__(self, peer: HostPeer, beside: Sequence[InHostRunner], config: SchemaConfig | None) -> None:
        """`config` is None if the runner has its own way with config."""
        self._peer = peer
        self._beside = beside
        self._config = config

    def request(self, method: str, params: list[Any], timeout: float, context: Any = None) -> Awaitable[Any]:
        """As `Peer.request`."""
        if method == "invoke":
            for runner in self._beside:
                if (params[0], params[1]) in runner.declared:
                    return self._ask(runner, method, params, timeout, context)
        elif method == "load":
            return self._load(params[0], timeout)
        elif self._config and method in SchemaConfig.METHODS:
            return self._config.answer(method, params)
        elif method in _UNSAID:
            # The runner comes last, because its call's id is taken for that of `on_load` or `on_unload`.
            beside = [self._ask(each, method, params, timeout) for each in self._beside if method in _SHARED]
            return self._join(method, self._peer.request(method, params, timeout), beside)
        return self._peer.request(method, params, timeout, context)

    def _ask(
        self, runner: InHostRunner, method: str, params: list[Any], timeout: float, context: Any = None
    ) -> asyncio.Future[Any]:
        return self._peer.request_here(partial(runner.serve, method=method, params=params), timeout, context)

    async def _join(self, method: str, asked: asyncio.Future[Any], beside: list[asyncio.Future[Any]]) -> Any:
        answer, *others = await asyncio.gather(_or_unsaid(method, asked), *beside)
        if method == "holdings" and isinstance(answer, list):
            return [*answer, *(held for each in others for held in each)]
        return answer

    async def _load(self, request: dict[str, Any], timeout: float) -> Any:
        accepted = await self._config.answer("configure", [request["config"]]) if self._config else None
        if accepted:
            request = request | {"config": accepted["config"]}
        answer = await self._peer.request("load", [request], timeout)
        if not (isinstance(answer, dict) and isinstance(answer.setdefault("components", []), list)):
            raise BadDeclaration("its answer to `load` should be a map with a list of `components`")
        if accepted:
            answer["config"] = accepted
        match answer:
            case {"config": {"config": dict(config)}}:
                request = request | {"config": config}
        for runner in self._beside:
            taken = parse_components(runner.generation.plugin_id, answer["components"])
            answer["components"] += (await self._ask(runner, "load", [request], timeout))["components"]
            for kind, name in runner.declared.intersection(taken):
                raise BadDeclaration(
                    f"its code and its manifest both bring a {kind.lower()} {name!r}. Rename one"
                )
        return answer


async def _or_unsaid(method: str, asked: asyncio.Future[Any]) -> Any:
    try:
        return await asked
    except CallFailed as error:
        if error.code is ErrorCode.E_METHOD_NOT_ALLOWED:
            return _UNSAID[method]
        raise
