"""The host's figures in Prometheus's text format. Imported at the first scrape."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from plugbay_host.host import Host
from plugbay_host.runtime.status import PluginStatus, State
from plugbay_host.web.overview import GatewayRow, gateways_of

CONTENT_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"

# Each with the field of the status that it shows.
_PER_PLUGIN: Final = (
    (GaugeMetricFamily, "generation", "generation", "The generation that serves."),
    (GaugeMetricFamily, "memory_bytes", "memory_bytes", "Memory of its runners and their children."),
    (CounterMetricFamily, "cpu_seconds", "cpu_seconds", "CPU time of its runners and their children."),
    (CounterMetricFamily, "call_errors", "errors", "Calls into it that failed."),
    (CounterMetricFamily, "restarts", "restarts", "Restarts after a crash."),
)


@dataclass(frozen=True, slots=True)
class Figures(Collector):
    statuses: dict[str, PluginStatus]
    # By plugin: the cumulative buckets, and the sum of seconds.
    latencies: dict[str, tuple[list[tuple[float, int]], float]]
    gateways: list[GatewayRow]
    messages: int
    confirmations: int

    def collect(self) -> Iterator[Metric]:
        yield from self._plugins()
        ready = GaugeMetricFamily("plugbay_gateway_ready", "1 if it is ready.", labels=["plugin", "gateway"])
        for gateway in self.gateways:
            ready.add_metric([gateway.plugin, gateway.name], gateway.ready)
        yield ready
        yield CounterMetricFamily("plugbay_messages", "Inbound messages begun.", self.messages)
        yield GaugeMetricFamily("plugbay_confirmations_waiting", "Tool calls that wait.", self.confirmations)
        yield from PROCESS_COLLECTOR.collect()

    def _plugins(self) -> Iterator[Metric]:
        states = GaugeMetricFamily(
            "plugbay_plugin_state", "1 for the state it is in.", labels=["plugin", "state"]
        )
        trouble = GaugeMetricFamily(
            "plugbay_plugin_error", "1 if its status has an error.", labels=["plugin"]
        )
        calls = HistogramMetricFamily("plugbay_plugin_call_seconds", "Calls into it.", labels=["plugin"])
        each = [
            kind(f"plugbay_plugin_{name}", about, labels=["plugin"]) for kind, name, _, about in _PER_PLUGIN
        ]
        for plugin_id, status in self.statuses.items():
            label = plugin_id.encode(errors="backslashreplace").decode()  # A folder's name may be any bytes.
            for state in State:
                states.add_metric([label, state.value], status.state is state)
            trouble.add_metric([label], status.error is not None)
            buckets, seconds = self.latencies[plugin_id]
            calls.add_metric([label], [(floatToGoString(bound), n) for bound, n in buckets], seconds)  # type: ignore[no-untyped-call]
            for family, (_, _, field, _) in zip(each, _PER_PLUGIN, strict=True):
                if (value := getattr(status, field)) is not None:
                    family.add_metric([label], value)
        yield from (states, trouble, calls, *each)


def read(host: Host) -> Figures:
    meters = {plugin_id: plugin.meter for plugin_id, plugin in host.fleet.plugins.items()}
    traces = host.chat.handling.traces.recent
    return Figures(
        host.status(),
        {plugin_id: (meter.histogram(), meter.seconds) for plugin_id, meter in meters.items()},
        gateways_of(host),
        traces[-1].id if traces else 0,
        len(host.tools.confirmations.waiting()),
    )


def render(figures: Figures) -> bytes:
    return generate_latest(figures)
