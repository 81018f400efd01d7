"""The object that `create_plugin()` returns, and how its methods are found and called."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from types import ModuleType
from typing import Any

from plugbay_runner.handlers import Handler
from plugbay_runner.holdings import Pool, does_nothing
from plugbay_sdk import MaiBotPlugin
from plugbay_sdk.errors import CallFailed, ErrorCode

_LIFECYCLE = {"on_load": "", "on_unload": "", "on_config_update": ", scope, config_data, version"}
_NO_FALLBACK = ("EVENT_HANDLER", "HOOK_HANDLER")


class Refused(Exception):
    """The plugin lacks something that every plugin needs."""

    def __init__(self, reason: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.details = details


class Instance:
    """Any object will do: each method of the base class is used if the object has it."""

    def __init__(self, module: ModuleType, *, for_maibot: bool) -> None:
        factory = getattr(module, "create_plugin", None)
        if not callable(factory):
            raise Refused(
                "plugin.py has no create_plugin(). Add `def create_plugin(): return YourPlugin()`. "
                "Plugins written for MaiBot before SDK 2.0 have none, and need porting."
            )
        self.plugin: Any = factory()
        self.pool = Pool(32)
        self._handlers: dict[tuple[str, str], Handler] = {}
        if self.plugin is None:
            raise Refused("create_plugin() returned None. Return an instance of the plugin's class.")
        # MaiBot insists on these, so a plugin for it that lacks one is unfinished or misspells it.
        for name, parameters in _LIFECYCLE.items() if for_maibot else ():
            if getattr(type(self.plugin), name, None) is getattr(MaiBotPlugin, name):
                raise Refused(
                    f"{type(self.plugin).__name__} does not define {name}. "
                    f"Add `async def {name}(self{parameters}): pass`."
                )

    def ask(self, method: str, *args: Any, default: Any = None, **kwargs: Any) -> Any:
        found = getattr(self.plugin, method, None)
        return found(*args, **kwargs) if found else default

    async def lifecycle(self, method: str, *args: Any) -> Any:
        found = getattr(self.plugin, method, None)
        return await self.call(Handler.plain(partial(found, *args)), {}) if found else None

    def does_nothing(self, method: str) -> bool:
        return not hasattr(self.plugin, method) or does_nothing(getattr(self.plugin, method))

    def handler(self, kind: str, name: str, handler_name: str) -> Handler:
        plugin = self.plugin
        found: object = getattr(plugin, handler_name, None)
        if not callable(found):
            found = getattr(plugin, f"handle_{name}", None) or getattr(plugin, name, None)
        if callable(found):
            known = self._handlers.get((kind, name))
            if known is None or known.function != found:  # A plugin may replace a method as it runs.
                known = self._handlers[kind, name] = Handler.of(kind, name, found)
            return known
        if kind not in _NO_FALLBACK and hasattr(plugin, "invoke_component"):
            return Handler.plain(partial(plugin.invoke_component, name))
        raise CallFailed(
            ErrorCode.E_METHOD_NOT_ALLOWED,
            f"The plugin declares {name!r} but has no method {handler_name or name!r}. Add the method.",
        )

    def call(self, handler: Handler, kwargs: dict[str, Any]) -> Awaitable[Any]:
        function = handler.function
        if handler.is_async:
            return function(**kwargs)  # type: ignore[no-any-return]
        return self._call_in_thread(partial(function, **kwargs))

    async def _call_in_thread(self, function: Callable[[], Any]) -> Any:
        context = contextvars.copy_context()
        result = await asyncio.get_running_loop().run_in_executor(self.pool, context.run, function)
        return await result if inspect.isawaitable(result) else result
