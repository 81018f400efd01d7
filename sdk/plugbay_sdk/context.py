"""`self.ctx`: a plugin's identity, folders, log and way to the host."""

import asyncio
import logging
from collections.abc import Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from plugbay_sdk import capabilities
from plugbay_sdk.capabilities import CAPABILITIES
from plugbay_sdk.capabilities.proxy import RpcCallFn, take_deadline

__all__ = ["PluginContext", "PluginPaths", "RpcCallFn"]


_GATEWAY_METHODS = {
    "host.route_message": "gateway.route_message",
    "host.update_message_gateway_state": "gateway.update_state",
}


@dataclass(frozen=True)
class PluginPaths:
    """`data_dir` is for what must last; `runtime_dir` is for what may be lost."""

    data_dir: Path
    runtime_dir: Path


class PluginContext:
    def __init__(
        self, plugin_id: str, rpc_call: RpcCallFn | None = None, paths: PluginPaths | None = None
    ) -> None:
        self.plugin_id = plugin_id
        self.paths = paths or PluginPaths(Path("data/plugins", plugin_id), Path("temp/plugins", plugin_id))
        self.logger = logging.getLogger(f"plugin.{plugin_id}")
        self._rpc_call = rpc_call = rpc_call or _no_host
        # The loop holds its tasks only weakly.
        self._tasks: set[asyncio.Task[Any]] = set()

        self.api = capabilities.api.ApiProxy(rpc_call)
        self.artifacts = capabilities.artifacts.ArtifactsProxy(rpc_call)
        self.chat = capabilities.chat.ChatProxy(rpc_call)
        self.component = capabilities.component.ComponentProxy(rpc_call)
        self.config = capabilities.config.ConfigProxy(rpc_call)
        self.db = capabilities.database.DatabaseProxy(rpc_call)
        self.emoji = capabilities.emoji.EmojiProxy(rpc_call)
        self.frequency = capabilities.frequency.FrequencyProxy(rpc_call)
        self.gateway = capabilities.gateway.GatewayProxy(rpc_call)
        self.knowledge = capabilities.knowledge.KnowledgeProxy(rpc_call)
        self.llm = capabilities.llm.LlmProxy(rpc_call)
        self.maisaka = capabilities.maisaka.MaisakaProxy(rpc_call)
        self.market = capabilities.market.MarketProxy(rpc_call)
        self.message = capabilities.message.MessageProxy(rpc_call)
        self.person = capabilities.person.PersonProxy(rpc_call)
        self.render = capabilities.render.RenderProxy(rpc_call)
        self.send = capabilities.send.SendProxy(rpc_call)
        self.statistics = capabilities.statistics.StatisticsProxy(rpc_call)
        self.store = capabilities.store.StoreProxy(rpc_call)
        self.tool = capabilities.tool.ToolProxy(rpc_call)
        self.webui = capabilities.webui.WebuiProxy(rpc_call)

    def create_task[T](self, work: Coroutine[Any, Any, T], *, name: str | None = None) -> asyncio.Task[T]:
        """Run `work` in the background. It is cancelled at unload, and an exception in it is logged."""
        task = asyncio.create_task(work, name=name or getattr(work, "__qualname__", None))
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)
        return task

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.logger.error("The task %s raised:", task.get_name(), exc_info=error)

    async def call_capability(self, capability: str, timeout_ms: int | None = None, **kwargs: Any) -> Any:
        """Call a capability by its dotted name, with raw arguments. The result is as its proxy's."""
        answer = await self._rpc_call(capability, kwargs, take_deadline(kwargs, timeout_ms))
        declared = CAPABILITIES.get(capability)
        return declared.unwrap(answer, kwargs) if declared else answer

    async def call_host_method(
        self,
        method: str,
        *,
        plugin_id: str = "",
        payload: dict[str, Any] | None = None,
        timeout_ms: int | None = None,
    ) -> Any:
        """Give the host's raw answer. `plugin_id` is ignored: a plugin can only speak for itself."""
        payload = payload or {}
        if method == "cap.call":
            name, args = payload.get("capability", ""), dict(payload.get("args") or {})
        elif method in _GATEWAY_METHODS:
            name, args = _GATEWAY_METHODS[method], {"gateway_name": "", **payload}
        else:
            known = ", ".join(["cap.call", *_GATEWAY_METHODS])
            raise PermissionError(f"Plugins cannot call the host method {method!r}. Use one of: {known}.")
        return await self._rpc_call(name, args, take_deadline(args, timeout_ms))


async def _no_host(capability: str, args: dict[str, Any], timeout_ms: int | None) -> NoReturn:
    raise RuntimeError(f"Cannot call {capability}: this PluginContext was made without `rpc_call`.")
