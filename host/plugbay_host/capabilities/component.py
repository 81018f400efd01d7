"""`ctx.component`: any plugin may look; only a manager may act on a plugin other than itself."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from plugbay_host.audit import Actor, Audit
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.generation import Generation
from plugbay_host.settings import Settings
from plugbay_sdk.capabilities import component as declared


def provide(
    capabilities: Capabilities, catalog: Catalog, fleet: Fleet, settings: Settings, audit: Audit
) -> None:
    def running(caller: Generation) -> dict[str, Generation]:
        """A plugin sees its own generation, even before that is published."""
        published = {plugin.id: plugin.current for plugin in catalog.plugins.values() if plugin.current}
        return published | {caller.plugin_id: caller}

    def named(caller: Generation, plugin_id: str) -> Generation:
        if generation := running(caller).get(plugin_id):
            return generation
        raise PlugbayError(f"No running plugin has the id {plugin_id!r}.")

    def managing(
        caller: Generation, action: str, plugin_id: str, detail: str = ""
    ) -> AbstractContextManager[object]:
        """What a plugin does to itself needs no right, and is not audited."""
        if plugin_id == caller.plugin_id:
            return nullcontext()
        if not settings.for_plugin(caller.plugin_id).manager:
            raise PlugbayError(
                f"{caller.plugin_id} may act only on itself. To let it manage {plugin_id}, "
                f'set `manager = true` under [plugins."{caller.plugin_id}"] in plugbay.toml.'
            )
        return audit.recording(Actor("plugin", caller.plugin_id), action, plugin_id, detail)

    async def config_schema(generation: Generation) -> dict[str, Any]:
        schema = await lifecycle.config_schema(generation, settings.runtime.capability_timeout)
        return {"schema": schema, "default_config": generation.default_config}

    @capabilities.provides(declared.ComponentGetAllPlugins)
    async def get_all_plugins(call: declared.ComponentGetAllPlugins, caller: Generation) -> dict[str, Any]:
        return {
            plugin_id: _summary(generation) | {"components": list(map(_info, generation.components.values()))}
            for plugin_id, generation in running(caller).items()
        }

    @capabilities.provides(declared.ComponentGetPluginInfo)
    async def get_plugin_info(call: declared.ComponentGetPluginInfo, caller: Generation) -> dict[str, Any]:
        generation = named(caller, call.plugin_name)
        config = await config_schema(generation)
        return _summary(generation) | {"config_schema": config.pop("schema"), **config}

    @capabilities.provides(declared.ComponentGetPluginConfigSchema)
    async def get_schema(call: declared.ComponentGetPluginConfigSchema, caller: Generation) -> dict[str, Any]:
        return {"plugin_id": call.plugin_name, **await config_schema(named(caller, call.plugin_name))}

    @capabilities.provides(declared.ComponentListLoadedPlugins)
    @capabilities.provides(declared.ComponentListRegisteredPlugins)
    async def list_plugins(call: Any, caller: Generation) -> list[str]:
        return sorted(running(caller))

    @capabilities.provides(declared.ComponentEnable)
    @capabilities.provides(declared.ComponentDisable)
    async def toggle(call: declared.ComponentToggle, caller: Generation) -> None:
        if call.scope != "global" or call.stream_id:
            raise PlugbayError(
                "A component is switched for all chats at once. Leave out scope and stream_id."
            )
        found = _matching([caller], call) or _matching(list(running(caller).values()), call)
        if len(found) != 1:
            raise PlugbayError(
                f"{len(found)} components of type {call.component_type} answer to {call.name!r}. "
                "Give one full name, <plugin id>.<name>."
            )
        component, enabled = found[0], isinstance(call, declared.ComponentEnable)
        detail = f"{component.type} {component.name}: {'on' if enabled else 'off'}"
        with managing(caller, "switch_component", component.plugin_id, detail):
            component.enabled = enabled
            catalog.touch()
            if component.enabled != enabled:
                raise PlugbayError(
                    f"The operator has set {component.full_name}, and only they can change it."
                )

    @capabilities.provides(declared.ComponentReloadPlugin)
    async def reload_plugin(
        call: declared.ComponentReloadPlugin | declared.ComponentLoadPlugin, caller: Generation
    ) -> None:
        with managing(caller, "reload", call.plugin_name):
            await fleet.reload(call.plugin_name)

    @capabilities.provides(declared.ComponentLoadPlugin)
    async def load_plugin(call: declared.ComponentLoadPlugin, caller: Generation) -> dict[str, Any]:
        await reload_plugin(call, caller)
        return {"count": 1}

    @capabilities.provides(declared.ComponentUnloadPlugin)
    async def unload_plugin(call: declared.ComponentUnloadPlugin, caller: Generation) -> None:
        raise PlugbayError("Only the operator can stop a plugin, with `plugbay disable`.")


def _matching(generations: list[Generation], call: declared.ComponentToggle) -> list[Component]:
    return [
        component
        for generation in generations
        for component in generation.components.values()
        if component.type == call.component_type
        and call.name in (component.name, component.full_name)
        and (component.type != "API" or call.version in ("", component.version))
    ]


def _summary(generation: Generation) -> dict[str, Any]:
    manifest = generation.manifest
    return {
        "name": manifest.id,
        "display_name": manifest.name,
        "version": manifest.version,
        "description": manifest.description,
        "author": manifest.author_name,
        "enabled": True,
    }


def _info(component: Component) -> dict[str, Any]:
    return {
        "name": component.name,
        "full_name": component.full_name,
        "type": component.type,
        "enabled": component.enabled,
        "metadata": component.metadata,
    }
