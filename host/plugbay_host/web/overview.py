"""The whole host at a glance, and the audit log."""

from dataclasses import dataclass
from typing import Annotated, Any

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request

from plugbay_host.audit import AuditEntry
from plugbay_host.host import Host
from plugbay_host.operations.series import STEP_SECONDS, Charts, Series
from plugbay_host.routing.gateways import GATEWAY
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.status import PluginStatus
from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(tags=["overview"])


@dataclass(frozen=True, slots=True)
class PluginRow:
    id: str
    name: str
    status: PluginStatus
    series: Series
    # What its new version asks for, if that waits for approval.
    waiting: list[str]


@dataclass(frozen=True, slots=True)
class GatewayRow:
    plugin: str
    name: str
    route_type: str
    enabled: bool
    ready: bool
    platform: str | None
    account_id: str | None
    scope: str | None


@dataclass(frozen=True, slots=True)
class Overview:
    version: str
    home: str
    started_at: float
    # Between two points of a series.
    step_seconds: float
    plugins: list[PluginRow]
    gateways: list[GatewayRow]
    # How many tool calls wait for an operator.
    confirmations: int
    # Changes whenever the components that serve do, or a page's pin.
    revision: int


@dataclass(frozen=True, slots=True)
class HomeCard:
    plugin: str
    name: str
    title: str
    description: str
    # As the plugin declares it: text, or a block or a list of blocks.
    content: Any
    # Empty unless it is an http(s) URL or a path in the console.
    link_url: str
    link_label: str
    icon: str
    width: str
    order: int


@router.get("/overview", response_model=Overview)
async def overview(host: RunningHost, request: Request, series: bool = True) -> Json:
    """It only reads memory, so it can be asked for every second or two."""
    state, rows = request.app.state, []
    charts: Charts = state.charts
    for plugin_id, plugin in sorted(host.fleet.plugins.items()):
        manifest = plugin.manifest
        name = (manifest and manifest.name) or plugin_id
        status = plugin.status()
        asked = host.fleet.permits.waiting(plugin.found) if status.error else []
        rows.append(PluginRow(plugin_id, name, status, charts.of(plugin) if series else Series(), asked))
    waiting = len(host.tools.confirmations.waiting())
    about = state.version, str(host.home.root), state.started_at, STEP_SECONDS
    return Json(Overview(*about, rows, gateways_of(host), waiting, host.operations.catalog.revision))


@router.get("/cards", response_model=list[HomeCard])
async def home_cards(host: RunningHost) -> Json:
    """The enabled home cards, in their order. All of it is plugins' text."""
    cards = map(_card, host.operations.catalog.of_type("HOME_CARD"))
    return Json(sorted(cards, key=lambda card: card.order))


@router.get("/audit", response_model=list[AuditEntry])
async def audit_log(
    host: RunningHost,
    count: Annotated[int, Query(ge=0, le=1000)] = 100,
    plugin: str | None = None,
    before: Annotated[float | None, Query(description="The `time` of the last entry seen")] = None,
) -> Json:
    """Who changed what, newest first."""
    return Json(await run_sync(lambda: host.operations.audit.latest(count, plugin=plugin, before=before)))


def gateways_of(host: Host) -> list[GatewayRow]:
    rows = []
    for plugin_id, plugin in sorted(host.fleet.plugins.items()):
        if (generation := plugin.current) is None:
            continue
        for gateway in (each for each in generation.components.values() if each.type == GATEWAY):
            route = host.chat.gateways.ready_on(generation, gateway.name)
            platform, account_id, scope = route or (_text(gateway, "platform") or None, None, None)
            about = plugin_id, gateway.name, _text(gateway, "route_type"), gateway.enabled
            rows.append(
                GatewayRow(*about, gateway.enabled and route is not None, platform, account_id, scope)
            )
    return rows


def _card(card: Component) -> HomeCard:
    order = card.metadata.get("order")
    return HomeCard(
        plugin=card.plugin_id,
        name=card.name,
        title=_text(card, "title") or card.name,
        description=_text(card, "description"),
        content=card.metadata.get("content"),
        link_url=_safe_link(_text(card, "link_url")),
        link_label=_text(card, "link_label"),
        icon=_text(card, "icon"),
        width=_text(card, "width") or "medium",
        order=order if type(order) is int else 1000,
    )


def _safe_link(url: str) -> str:
    is_path = url.startswith("/") and not url.startswith(("//", "/\\"))
    return url if url.isprintable() and (is_path or url.lower().startswith(("http://", "https://"))) else ""


def _text(component: Component, key: str) -> str:
    return str(component.metadata.get(key) or "")
