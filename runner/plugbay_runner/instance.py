"""The object that `create_plugin()` returns, and how its methods are found and called."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

from plugbay_runner.holdings import Pool, does_nothing
from plugbay_sdk import MaiBotPlugin
from plugbay_sdk.errors import CallFailed, ErrorCode

_LIFECYCLE = {"on_load": "", "on_unload": "", "on_config_update": ", scope, config_data, version"}
_NO_FALLBACK = ("EVENT_HANDLER", "HOOK_HANDLER")

_is_async = lru_cache(maxsize=4096)(inspect.iscoroutinefunction)


class Refused(Exception):
    """The plugin lacks something that every plugin needs."""


class Instance:
    """Any object will do: each method of the base class is used if the object has it."""

    def __init__(self, module: ModuleType) -> None:
        factory = getattr(module, "create_plugin", None)
        if not callable(factory):
            raise Refused(
                "plugin.py has no create_plugin(). Add `def create_plugin(): return YourPlugin()`. "
                "Plugins written for MaiBot before SDK 2.0 have none, and need porting."
            )
        self.plugin: Any = factory()
        self.pool = Pool(32)
        if self.plugin is None:
            raise Refused("create_plugin() returned None. Return an instance of the plugin's class.")
        for name, parameters in _LIFECYCLE.items():
            if getattr(type(self.plugin), name, None) is getattr(MaiBotPlugin, name):
                raise Refused(
                    f"{type(self.plugin).__name__} does not define {name}. "
                    f"Add `async def {name}(self{parameters}): pass`."
                )

    def ask(self, method: str, *args: Any, default: Any = None, **kwargs: Any) -> Any:
        found = getattr(self.plugin, method, None)
        return found(*args, **kwargs) if found else default

    async def lifecycle(self, method: str, *args: Any) -> None:
        if found := getattr(self.plugin, method, None):
            await self.call(partial(found, *args), {})

    def unloads_nothing(self) -> bool:
        return not hasattr(self.plugin, "on_unload") or does_nothing(self.plugin.on_unload)

    def handler(self, kind: str, name: str, handler_name: str) -> Callable[..., Any]:
        plugin = self.plugin
        found: object = getattr(plugin, handler_name, None)
        if not callable(found):
            found = getattr(plugin, f"handle_{name}", None) or getattr(plugin, name, None)
        if callable(found):
            return found
        if kind not in _NO_FALLBACK and hasattr(plugin, "invoke_component"):
            return partial(plugin.invoke_component, name)
        raise CallFailed(
            ErrorCode.E_METHOD_NOT_ALLOWED,
            f"The plugin declares {name!r} but has no method {handler_name or name!r}. Add the method.",
        )

    def call(self, function: Callable[..., Any], kwargs: dict[str, Any]) -> Awaitable[Any]:
        method = getattr(function, "__func__", None)
        if _is_async(method) if method else inspect.iscoroutinefunction(function):
            return function(**kwargs)  # type: ignore[no-any-return]
        return self._call_in_thread(partial(function, **kwargs))

    async def _call_in_thread(self, function: Callable[[], Any]) -> Any:
        context = contextvars.copy_context()
        result = await asyncio.get_running_loop().run_in_executor(self.pool, context.run, function)
        return await result if inspect.isawaitable(result) else result
