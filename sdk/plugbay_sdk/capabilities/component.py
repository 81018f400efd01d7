"""`ctx.component`: plugins and their components."""

from typing import Annotated

from pydantic import BeforeValidator

from plugbay_sdk.capabilities.base import Getter, Json, Operation
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.enums import ComponentType
from plugbay_sdk.shapes import PluginInfo, PluginListing


def _kind(component_type: object) -> str:
    kind = ComponentType.from_value(component_type)
    return "TOOL" if kind is ComponentType.ACTION else kind.value


class ComponentGetAllPlugins(
    Getter[dict[str, PluginListing]], name="component.get_all_plugins", key="plugins"
):
    """Describe every plugin and its components, by id."""


class ComponentGetPluginInfo(Getter[PluginInfo], name="component.get_plugin_info", key="plugin"):
    """Describe one plugin."""

    plugin_name: str


class ComponentGetPluginConfigSchema(Operation[Json], name="component.get_plugin_config_schema"):
    """Give a plugin's `schema` and `default_config`."""

    plugin_name: str


class ComponentListLoadedPlugins(Getter[list[str]], name="component.list_loaded_plugins", key="plugins"):
    """List the ids of running plugins."""


class ComponentListRegisteredPlugins(
    Getter[list[str]], name="component.list_registered_plugins", key="plugins"
):
    """List the ids of registered plugins."""


class ComponentToggle(Operation[None]):
    """Takes a full name, or a short one that is unique within its type. Nothing is saved."""

    name: str
    component_type: Annotated[str, BeforeValidator(_kind)]
    scope: str = "global"
    stream_id: str = ""
    version: str = ""

    @classmethod
    def prepare(cls, args: Json) -> None:
        args["component_type"] = _kind(args["component_type"])


class ComponentEnable(ComponentToggle, name="component.enable"):
    """Switch a component on."""


class ComponentDisable(ComponentToggle, name="component.disable"):
    """Switch a component off."""


class ComponentLoadPlugin(Operation[Json], name="component.load_plugin"):
    """Start a plugin."""

    plugin_name: str


class ComponentReloadPlugin(Operation[None], name="component.reload_plugin"):
    """Swap in a plugin's current source. A plugin may reload itself."""

    plugin_name: str


class ComponentUnloadPlugin(Operation[None], name="component.unload_plugin"):
    """Ask to stop a plugin. Only the operator may, so this is always refused."""

    plugin_name: str


class ComponentProxy(Proxy):
    get_all_plugins = method(ComponentGetAllPlugins)
    get_plugin_info = method(ComponentGetPluginInfo)
    get_plugin_config_schema = method(ComponentGetPluginConfigSchema)
    list_loaded_plugins = method(ComponentListLoadedPlugins)
    list_registered_plugins = method(ComponentListRegisteredPlugins)
    enable_component = method(ComponentEnable)
    disable_component = method(ComponentDisable)
    load_plugin = method(ComponentLoadPlugin)
    reload_plugin = method(ComponentReloadPlugin)
    unload_plugin = method(ComponentUnloadPlugin)
