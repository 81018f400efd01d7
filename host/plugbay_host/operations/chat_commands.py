"""The answers to `/help` and `/plugin`."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from anyio.to_thread import run_sync

from plugbay_host.audit import Actor, Audit, AuditEntry
from plugbay_host.chat.access import Access
from plugbay_host.chat.handling import REFUSAL_NOTICE
from plugbay_host.chat.reserved import RESERVED, Asked
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.install.sources import parse_source
from plugbay_host.plugins.install.staging import Plan
from plugbay_host.plugins.privileges import described
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.patterns import Pattern
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.installer import Installer
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.settings import Settings
from plugbay_host.terminal import printable

MAX_LINES: Final = 40
_MAX_LINE: Final = 160
_CHECKED_AT_LOAD: Final = 200
USAGE: Final = """\
/plugin list [WORD] - every plugin and its state
/plugin status [ID] - what is wrong, or one plugin's figures
/plugin info ID - what it is and offers
/plugin reload|enable|disable ID
/plugin install SOURCE - show the plan; /plugin confirm then installs it"""


class ChatCommands:
    def __init__(
        self, settings: Settings, catalog: Catalog, fleet: Fleet, installer: Installer, audit: Audit
    ) -> None:
        self._settings = settings
        self._access = Access(settings)
        self._catalog = catalog
        self._fleet = fleet
        self._installer = installer
        self._audit = audit
        self._plans: dict[Actor, Plan] = {}
        catalog.checks.append(_warn_of_reserved)

    async def answer(self, asked: Asked) -> str:
        is_operator = asked.is_local or self._access.is_operator(asked.chat, asked.user_id)
        if asked.command == "help":
            lines = list(self._help(asked, is_operator))
            return _listing(lines, asked.rest, "/help", "There is no command for you here.")
        if not is_operator:
            return REFUSAL_NOTICE if self._settings.chat.refusal_notice else ""
        actor = Actor("chat", f"{asked.chat.platform}:{asked.user_id}")
        match asked.rest.split(maxsplit=1):
            case ["list", *word]:
                lines = [_summary(plugin) for _, plugin in sorted(self._fleet.plugins.items())]
                return _listing(lines, "".join(word), "/plugin list", "There is no such plugin.")
            case ["status"]:
                return self._trouble()
            case ["status", plugin_id]:
                return _figures(self._fleet[plugin_id])
            case ["info", plugin_id]:
                return _info(self._fleet[plugin_id])
            case ["reload" | "enable" | "disable" as action, plugin_id]:
                with self._audit.recording(actor, action, plugin_id):
                    await getattr(self._fleet[plugin_id], action)()
                return _summary(self._fleet[plugin_id])
            case ["install", source]:
                with self._audit.recording(actor, "stage", detail=source) as entry:
                    return await self._stage(actor, source, asked.is_local, entry)
            case ["confirm"]:
                return await self._install(actor)
        return USAGE

    def _help(self, asked: Asked, is_operator: bool) -> Iterator[str]:
        chat = asked.chat
        if is_operator:
            yield "/plugin - manage the plugins"
        for command in self._catalog.of_type("COMMAND"):
            is_open = asked.is_local or self._access.may_run(command, chat, asked.user_id)
            if (
                is_open
                and self._access.is_enabled(command)
                and command.allows(chat.id, chat.platform, chat.group_id)
            ):
                starts = [start for start in _starts(command) if len(start) > 1] or [command.name]
                if starts[0].strip() not in RESERVED:
                    about = str(command.metadata.get("description") or "").strip().partition("\n")[0]
                    yield " - ".join(filter(None, (", ".join(starts), about)))

    def _trouble(self) -> str:
        statuses = {plugin_id: plugin.status() for plugin_id, plugin in sorted(self._fleet.plugins.items())}
        counts = Counter(status.state for status in statuses.values())
        lines = [", ".join(f"{count} {state}" for state, count in counts.most_common())]
        lines += [f"{plugin_id}: {status.error}" for plugin_id, status in statuses.items() if status.error]
        return _listing(lines if statuses else [], "", "/plugin list", "There are no plugins yet.")

    async def _stage(self, actor: Actor, text: str, is_local: bool, entry: AuditEntry) -> str:
        source = await run_sync(parse_source, text)
        # A gateway plugin can speak as any user, and could so install what it has written itself.
        if not is_local and (not source.is_remote or source.location.startswith("file:")):
            raise PlugbayError(
                "In chat, give a market id or a URL. `plugbay install` takes files and folders."
            )
        plan = await self._installer.staging.stage(source)
        entry.plugin = plan.id
        if earlier := self._plans.get(actor):
            await run_sync(self._installer.staging.discard, earlier.token)
        self._plans[actor] = plan
        if_any = {"Instructions for the agent": plan.asks.instructions, "Roles": plan.asks.roles}
        lines = (
            f"{plan.id} {plan.version}" + (f", in place of {plan.replaces}" if plan.replaces else ""),
            f"From: {plan.origin.source}",
            f"Capabilities: {', '.join(plan.asks.capabilities) or 'none'}",
            f"Packages: {', '.join(plan.asks.packages) or 'none'}",
            f"Network use: {(', '.join(plan.hosts) or 'yes') if plan.asks.network else 'none seen'}",
            *(f"{title}: {', '.join(names)}" for title, names in if_any.items() if names),
            *(f"It asks {privilege}." for privilege in described(plan.asks.privileges)),
            *(f"Warning: {warning}" for warning in plan.warnings),
            "Send /plugin confirm within the hour to install it.",
        )
        return "\n".join(printable(line, newline=" ") for line in lines)

    async def _install(self, actor: Actor) -> str:
        if (plan := self._plans.pop(actor, None)) is None:
            raise PlugbayError("Nothing waits for you. Send /plugin install SOURCE first.")
        with self._audit.recording(actor, "install", plan.id, plan.version):
            done = await self._installer.commit(plan.token)
        notes = (
            f"Installed {done.id} {done.version}: {done.state}.",
            done.error,
            f"Kept as data, in place of the shipped ones: {', '.join(done.kept)}." if done.kept else None,
            done.saved and f"The files that were taken out are saved in {done.saved}.",
        )
        return " ".join(filter(None, notes))


def _starts(command: Component) -> list[str]:
    """What to type for it, as far as its pattern and aliases show."""
    source, aliases = command.metadata.get("command_pattern"), command.metadata.get("aliases")
    prefix = Pattern(f"^{source.removeprefix('^')}").prefix if isinstance(source, str) else ""
    starts = (prefix, *(aliases if isinstance(aliases, list) else [aliases]))
    return list(dict.fromkeys(start.strip() for start in starts if start and isinstance(start, str)))


def _warn_of_reserved(candidate: Generation) -> None:
    commands = [component for component in candidate.components.values() if component.type == "COMMAND"]
    for command in commands[:_CHECKED_AT_LOAD]:
        for word in (word for start in _starts(command) for word in start.split()[:1] if word in RESERVED):
            candidate.warn(f"Command {command.name!r} never gets {word}, which is Plugbay's own.")


def _listing(lines: list[str], word: str, command: str, if_none: str) -> str:
    wanted = [line for line in lines if word.casefold() in line.casefold()]
    shown = [printable(line[:_MAX_LINE], newline=" ") for line in wanted[:MAX_LINES]]
    if len(wanted) > MAX_LINES:
        shown.append(f"And {len(wanted) - MAX_LINES} more. {command} WORD shows those with that word.")
    return "\n".join(shown) or if_none


def _summary(plugin: Plugin) -> str:
    status = plugin.status()
    generation = f" (generation {status.generation})" if status.generation else ""
    return f"{plugin.id} {status.version or '?'}: {status.state}{generation}"


def _figures(plugin: Plugin) -> str:
    status = plugin.status()
    figures = [f"{status.calls} calls", f"{status.errors} errors", f"{status.restarts} restarts"]
    if status.memory_bytes:
        figures.append(f"{status.memory_bytes / 2**20:.0f} MiB")
    return "\n".join(filter(None, (_summary(plugin), ", ".join(figures), status.error, *status.warnings[:5])))


def _info(plugin: Plugin) -> str:
    lines, components = [_summary(plugin)], plugin.current.components if plugin.current else {}
    if manifest := plugin.manifest:
        lines += [" by ".join(filter(None, (manifest.name, manifest.author_name))), manifest.description]
    for kind in sorted({kind for kind, _ in components}):
        names = ", ".join(name for each, name in components if each == kind)
        lines.append(f"{kind.replace('_', ' ').capitalize()}: {names}")
    return _listing(list(filter(None, lines)), "", "/help", "")
