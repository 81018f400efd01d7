"""The base class of every plugin."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, cast

from plugbay_sdk.capabilities.api import DEFAULT_OFFLINE_REASON
from plugbay_sdk.components import api_version, collect_components, collect_llm_providers, required_text
from plugbay_sdk.config import (
    PluginConfigBase,
    build_plugin_default_config,
    generate_plugin_config_schema,
    is_plugin_config_class,
    normalize_config,
    validate_plugin_config,
)
from plugbay_sdk.context import PluginContext
from plugbay_sdk.signatures import Keywords, keywords
from plugbay_sdk.types import normalize_config_reload_subscription


class _HasModel[Config](Protocol):
    @property
    def config_model(self) -> type[Config]: ...


class _DynamicApi(NamedTuple):
    declaration: dict[str, Any]
    handler: Callable[..., Any]
    takes: Keywords


class Plugin:
    """Subclass this, decorate handlers, and override the lifecycle methods that you need.

    There is no `__init__`, so a subclass works whether or not its own calls `super().__init__()`.
    """

    # A PluginConfigBase subclass. Not annotated, so that type checkers see the one that a plugin sets.
    config_model = cast(Any, None)
    config_reload_subscriptions: ClassVar[Iterable[str]] = ()

    # MaiBot plugins use every single-underscore name in this class, so none can be renamed.
    _ctx: PluginContext | None = None
    _plugin_config_instance: PluginConfigBase | None = None

    async def on_load(self) -> None:
        """Acquire what the plugin needs. It may run again after `on_unload`, if a swap is rolled back."""

    async def on_unload(self) -> None:
        """Release what `on_load` acquired. Capabilities still work."""

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        """React to changed settings. For the scope "self", `self.config` is already the new one."""

    async def on_self_check(self) -> bool | None:
        """Runs after `on_load`. Raise or return False to keep this version from being published."""

    async def on_handover(self) -> Any:
        """Give a value for the successor's `on_takeover`, or None. Runs before `on_unload` in a swap."""

    async def on_takeover(self, state: Any) -> None:
        """Receive the value of `on_handover`, before `on_load`. After a failed swap it comes back here."""

    # Context

    @property
    def ctx(self) -> PluginContext:
        if self._ctx is None:
            raise RuntimeError("self.ctx is not available yet. Use it from on_load() onwards.")
        return self._ctx

    def _set_context(self, ctx: PluginContext) -> None:
        self._ctx = ctx

    def _get_logger(self) -> logging.Logger:
        return self._ctx.logger if self._ctx else logging.getLogger(type(self).__module__)

    # Config

    @cached_property
    def _plugin_config_data(self) -> dict[str, Any]:
        return {}

    @property
    def config[Config](self: _HasModel[Config]) -> Config:
        """The instance of `config_model` that holds the current settings. An update replaces it."""
        plugin = cast(Plugin, self)
        if not plugin.has_config_model():
            raise RuntimeError(
                "self.config needs a model. Set `config_model` to a PluginConfigBase subclass."
            )
        if plugin._plugin_config_instance is None:
            raise RuntimeError("self.config is not available yet. Use it from on_load() onwards.")
        return cast(Config, plugin._plugin_config_instance)

    @classmethod
    def get_config_model(cls) -> type[PluginConfigBase] | None:
        return cls.config_model if is_plugin_config_class(cls.config_model) else None

    @classmethod
    def has_config_model(cls) -> bool:
        return cls.get_config_model() is not None

    @classmethod
    def build_default_config(cls) -> dict[str, Any]:
        model = cls.get_config_model()
        return build_plugin_default_config(model) if model else {}

    def get_default_config(self) -> dict[str, Any]:
        return self.build_default_config()

    @classmethod
    def build_config_schema(cls, **plugin_info: str) -> dict[str, Any]:
        """The settings form. Takes the `plugin_*` keywords of `generate_plugin_config_schema`."""
        model = cls.get_config_model()
        return generate_plugin_config_schema(model, **plugin_info) if model else {}

    def get_webui_config_schema(self, **plugin_info: str) -> dict[str, Any]:
        return self.build_config_schema(**plugin_info)

    def normalize_plugin_config(self, config_data: Mapping[str, Any] | None) -> tuple[dict[str, Any], bool]:
        """Fill in defaults and validate. The flag says whether that changed anything."""
        model = self.get_config_model()
        return normalize_config(model, config_data) if model else (dict(config_data or {}), False)

    def set_plugin_config(self, config: dict[str, Any]) -> None:
        """Replace the settings. If they are invalid, this raises and the old ones stay."""
        data, _ = self.normalize_plugin_config(config)
        model = self.get_config_model()
        self._plugin_config_instance = validate_plugin_config(model, data) if model else None
        self._plugin_config_data = data

    def get_plugin_config_data(self) -> dict[str, Any]:
        return dict(self._plugin_config_data)

    def get_config_reload_subscriptions(self) -> list[str]:
        scopes = self.config_reload_subscriptions
        if isinstance(scopes, str) or not isinstance(scopes, Iterable):
            raise TypeError(f"config_reload_subscriptions must be a list such as ['bot'], not {scopes!r}.")
        return sorted({normalize_config_reload_subscription(scope) for scope in scopes})

    # Declarations

    def get_components(self) -> list[dict[str, Any]]:
        """What the plugin offers. Override it to adjust declarations from `self.config`."""
        return collect_components(self) + self.get_dynamic_api_components()

    def get_llm_providers(self) -> list[dict[str, Any]]:
        return collect_llm_providers(self)

    # Dynamic APIs

    @cached_property
    def __apis(self) -> dict[tuple[str, str], _DynamicApi]:
        return {}

    def register_dynamic_api(
        self,
        name: str,
        handler: Callable[..., Any],
        *,
        description: str = "",
        version: str = "1",
        public: bool = False,
        handler_name: str = "",
        **metadata: Any,
    ) -> dict[str, Any]:
        """Add or replace an API in this process. `sync_dynamic_apis` publishes the change."""
        name, version = required_text(name, "A dynamic API's name"), api_version(version)
        declaration = {
            "name": name,
            "type": "API",
            "metadata": {
                "description": description,
                "version": version,
                "public": public,
                "dynamic": True,
                "handler_name": handler_name.strip() or f"dynamic_api__{name}__{version}",
                **metadata,
            },
        }
        self.__apis[name, version] = _DynamicApi(declaration, handler, keywords(handler))
        return deepcopy(declaration)

    def unregister_dynamic_api(self, name: str, *, version: str = "1") -> bool:
        return self.__apis.pop((name.strip(), api_version(version)), None) is not None

    def clear_dynamic_apis(self) -> None:
        self.__apis.clear()

    def get_dynamic_api_components(self) -> list[dict[str, Any]]:
        return [deepcopy(api.declaration) for api in self.__apis.values()]

    async def sync_dynamic_apis(self, *, offline_reason: str = DEFAULT_OFFLINE_REASON) -> bool:
        """Publish the current set. Calls to an API that has left it fail with `offline_reason`."""
        return await self.ctx.api.replace_dynamic_apis(
            self.get_dynamic_api_components(), offline_reason=offline_reason
        )

    async def invoke_component(self, component_name: str, /, **kwargs: Any) -> Any:
        """Run the dynamic API with this name or handler name. Called when no method has the name."""
        version = api_version(kwargs.get("__maibot_api_version__"))
        api = self.__apis.get((kwargs.get("__maibot_api_name__", component_name), version))
        if api is None:
            named = (
                a for a in self.__apis.values() if a.declaration["metadata"]["handler_name"] == component_name
            )
            api = next(named, None)
        if api is None:
            raise AttributeError(
                f"{type(self).__name__} has no handler for the component {component_name!r}."
            )
        if not api.takes.takes_any:
            named_keys = api.takes.named
            kwargs = {k: v for k, v in kwargs.items() if k in named_keys or not k.startswith("__maibot_api_")}
        result = api.handler(**kwargs)
        return await result if inspect.isawaitable(result) else result


MaiBotPlugin = Plugin
