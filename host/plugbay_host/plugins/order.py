"""The order in which plugins load, and why some cannot."""

from collections import defaultdict
from collections.abc import Mapping

from plugbay_host.plugins.manifest import Manifest, parse_version


def load_order(manifests: Mapping[str, Manifest]) -> tuple[list[str], dict[str, str]]:
    """Plugins that can load, dependencies first and otherwise by id; and a reason for each of the rest."""
    reasons = {
        plugin_id: reason
        for plugin_id, manifest in manifests.items()
        if (reason := _unmet_dependency(manifest, manifests))
    }
    waiting = {plugin_id: set(manifests[plugin_id].plugin_dependencies) for plugin_id in sorted(manifests)}
    dependants: dict[str, list[str]] = defaultdict(list)
    for plugin_id, needs in waiting.items():
        for need in needs:
            dependants[need].append(plugin_id)

    order = [plugin_id for plugin_id, needs in waiting.items() if not needs]
    for placed in order:  # Grows as plugins are freed.
        for dependant in dependants[placed]:
            waiting[dependant].remove(placed)
            if not waiting[dependant] and dependant not in reasons:
                order.append(dependant)

    stuck = {
        plugin_id: min(needs) for plugin_id, needs in waiting.items() if needs and plugin_id not in reasons
    }
    return order, reasons | {plugin_id: _why_stuck(plugin_id, stuck) for plugin_id in stuck}


def _unmet_dependency(manifest: Manifest, manifests: Mapping[str, Manifest]) -> str | None:
    for need, wanted in manifest.plugin_dependencies.items():
        if need not in manifests:
            return f"It needs the plugin {need!r}, which is missing or not running. Install or enable that."
        version = parse_version(manifests[need].version)
        if wanted and not (version and wanted.contains(version, prereleases=True)):
            return (
                f"It needs {need!r} {wanted}, but version {manifests[need].version} is installed. "
                "Install a version in that range."
            )
    return None


def _why_stuck(plugin_id: str, waits_for: Mapping[str, str]) -> str:
    trail: dict[str, None] = {}
    current = plugin_id
    while current in waits_for and current not in trail:
        trail[current] = None
        current = waits_for[current]
    if current == plugin_id:
        return f"Its dependencies form a cycle: {' -> '.join([*trail, plugin_id])}. Remove one of them."
    return f"It needs the plugin {waits_for[plugin_id]!r}, which cannot load. Repair {current!r} first."
