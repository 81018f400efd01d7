"""One plugin from close by: what it is, its components and tool rules, and its past."""

from dataclasses import dataclass
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Body, HTTPException

from plugbay_host.host import Host
from plugbay_host.plugins.install.receipts import Origin, origin_of
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.runtime.components import Component
from plugbay_host.services.readmes import local_readme
from plugbay_host.settings.agent import Policy, ToolRule
from plugbay_host.store.timeline import Milestone
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(prefix="/plugins/{plugin}", tags=["plugins"])


@dataclass(frozen=True, slots=True)
class About:
    """From the manifest of the version that serves, or else the one on disk."""

    id: str
    name: str
    description: str
    author: str
    capabilities: list[str]
    packages: list[str]
    needs_plugins: list[str]
    # None for a folder that was put there by hand, which has no source to upgrade from.
    origin: Origin | None
    can_roll_back: bool
    # Those of the version that serves.
    workflows: list[str]


@dataclass(frozen=True, slots=True)
class ComponentRow:
    type: str
    # With `type`, names it in the route that switches it.
    key: str
    name: str
    description: str
    # Its route, pattern, hook, event or platform.
    trigger: str | None
    enabled: bool
    set_by_operator: bool
    # A command that plugbay.toml turns off, whatever its switch says.
    off_in_settings: bool


@dataclass(frozen=True, slots=True)
class ToolRow:
    name: str
    # What models and MCP clients call it.
    offered_as: str
    description: str
    parameters: dict[str, object]
    policy: Policy
    operator_only: bool
    visibility: str


@dataclass(frozen=True, slots=True)
class ToolPolicy:
    default_policy: Policy
    # As in plugbay.toml, by tool or `*`.
    rules: dict[str, ToolRule]
    # The enabled tools, with what the rules come to.
    tools: list[ToolRow]


@dataclass(frozen=True, slots=True)
class ReadmeText:
    markdown: str | None


@router.get("/about", response_model=About)
async def about(host: RunningHost, plugin: KnownPlugin) -> Json:
    subject = host.fleet[plugin]
    manifest = subject.manifest or Manifest(plugin)
    components = subject.current.components if subject.current else {}
    return Json(
        About(
            plugin,
            manifest.name or plugin,
            manifest.description,
            manifest.author_name,
            sorted(manifest.capabilities),
            manifest.packages,
            sorted(manifest.plugin_dependencies),
            await run_sync(origin_of, host.home, plugin),
            subject.history.record.previous is not None,
            [name for kind, name in components if kind == "WORKFLOW"],
        )
    )


@router.get("/readme", response_model=ReadmeText)
async def readme(host: RunningHost, plugin: KnownPlugin) -> Json:
    """The plugin's own text, which may hold any HTML."""
    found = await local_readme(host.fleet[plugin].found.folder)
    return Json(ReadmeText(found.content.decode("utf-8-sig", errors="replace") if found else None))


@router.get("/timeline", response_model=list[Milestone])
async def timeline(host: RunningHost, plugin: KnownPlugin) -> Json:
    """What became of its generations, newest first."""
    return Json(await host.operations.timeline.of(plugin))


@router.get("/components", response_model=list[ComponentRow])
async def components(host: RunningHost, plugin: KnownPlugin) -> Json:
    """Those of the generation that serves, if one does."""
    current = host.fleet[plugin].current
    return Json([_row(host, component) for component in current.components.values()] if current else [])


@router.put("/components/{kind}/{key:path}", response_model=ComponentRow)
async def switch_component(
    host: RunningHost,
    entry: Audited,
    plugin: KnownPlugin,
    kind: str,
    key: str,
    enabled: Annotated[bool, Body(embed=True, strict=True)],
) -> Json:
    """The switch outlasts reloads and restarts."""
    current = host.fleet[plugin].current
    if current is None or (component := current.components.get((kind, key))) is None:
        raise HTTPException(404, f"{plugin} serves no component {key!r} of type {kind!r}.")
    entry.detail = f"{kind} {key}: {'on' if enabled else 'off'}"
    await host.operations.switches.set(component, enabled)
    return Json(_row(host, component))


@router.get("/tool-policy", response_model=ToolPolicy)
async def tool_policy(host: RunningHost, plugin: KnownPlugin) -> Json:
    tools = [
        ToolRow(t.declared_name, t.name, t.description, t.schema, t.policy, t.operator_only, t.visibility)
        for t in (await host.tools.all()).values()
        if t.plugin_id == plugin
    ]
    return Json(ToolPolicy(host.settings.tools.policy, host.settings.for_plugin(plugin).tools, tools))


@router.put("/tool-policy/{tool:path}", response_model=ToolPolicy)
async def set_tool_rule(
    host: RunningHost, entry: Audited, plugin: KnownPlugin, tool: str, rule: ToolRule
) -> Json:
    """Replace the rule for a tool, or for `*`, in plugbay.toml and at once. `{}` removes it."""
    current = host.fleet[plugin].current
    is_served = current is not None and ("TOOL", tool) in current.components
    if not (is_served or tool == "*" or tool in host.settings.for_plugin(plugin).tools):
        raise HTTPException(404, f"{plugin} serves no tool {tool!r}.")
    entry.detail = f"{tool}: {rule.model_dump_json(exclude_none=True)}"
    await host.operations.tool_rules.set(plugin, tool, rule)
    return await tool_policy(host, plugin)


def _row(host: Host, component: Component) -> ComponentRow:
    metadata, (kind, key) = component.metadata, component.key
    triggers = map(metadata.get, ("route", "command_pattern", "hook", "event_type", "platform"))
    rules = host.settings.for_plugin(component.plugin_id).commands.get(component.name)
    return ComponentRow(
        kind,
        key,
        component.name,
        str(metadata.get("brief_description") or metadata.get("description") or ""),
        next((str(trigger) for trigger in triggers if trigger), None),
        component.enabled,
        host.operations.switches.is_set(component),
        kind == "COMMAND" and rules is not None and not rules.enabled,
    )
