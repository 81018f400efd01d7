"""What every plugin goes through: its declarations, a start, a good reload and a failed one."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

from onebot import DEFAULT_PORT, OneBot
from reloads import failed_reload, good_reload, signs_of_life
from shelf import Shelf, configure
from tomlkit.exceptions import ParseError

from plugbay_host import Host
from plugbay_host.check import inspect_plugin
from plugbay_host.home import Home
from plugbay_host.runtime.permits import Change

CHECKS: Final = ("declarations", "providers", "defaults", "serving", "reload", "rollback")


@dataclass
class Result:
    # What is wrong, by check; None for one that passed. Those that did not run are left out.
    checks: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The plugin's own refusal to load without a program. That neither passes nor fails.
    lacks: str | None = None


async def try_plugin(shelf: Shelf, plugin_id: str, expected: dict[str, Any] | None, home: Home) -> Result:
    if error := shelf[plugin_id].error:
        return Result({"serving": error})
    result, folder = Result(), shelf.copy_to(home, plugin_id)
    if expected:
        result.checks |= await _compare(folder, expected, home)
    try:
        configure(folder)
    except ParseError:
        async with Host(home.root, watch=False) as host:
            result.notes.append(f"Run on its defaults. As shipped: {host.status()[plugin_id].error}")
        (folder / "config.toml").unlink()
        configure(folder)
    async with OneBot(DEFAULT_PORT), Host(home.root, watch=False) as host:
        await _grant_reading(host, plugin_id, result)
        if _lacks_program(host, plugin_id, Path(shelf[plugin_id].folder)):
            result.lacks = host.status()[plugin_id].error
        else:
            await _run(host, plugin_id, result)
    return result


async def _compare(folder: Path, expected: dict[str, Any], home: Home) -> dict[str, str | None]:
    report = await inspect_plugin(folder, config={}, home=home)
    if errors := [problem.message for problem in report.problems if problem.severity == "error"]:
        return {"declarations": errors[0]}
    defaults = json.dumps(report.default_config, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    digest = hashlib.sha256(defaults.replace(str(folder), "<PLUGIN_DIR>").encode()).hexdigest()
    components = sorted([each["type"], each["name"]] for each in report.components)
    pairs = {
        "declarations": (components, expected["components"]),
        "providers": (sorted(report.llm_providers), expected["llm_providers"]),
        "defaults": (digest, expected["default_config_sha256"]),
    }
    return {name: None if got == due else f"{got}, not {due}" for name, (got, due) in pairs.items()}


async def _grant_reading(host: Host, plugin_id: str, result: Result) -> None:
    """Follow the advice of a plugin's error, as its operator would, if that stays within the scratch home."""
    advised = re.search(r"plugbay allow \S+ --read (\S+)\.$", host.status()[plugin_id].error or "")
    if advised and (path := Path(advised[1]).resolve()).is_relative_to(host.home.root):
        await host.fleet.permits.allow(plugin_id, Change(read=[str(path)]))
        await host.fleet[plugin_id].settled()
        result.notes.append(f"Starts only after `plugbay allow --read {path.relative_to(host.home.root)}`.")


def _lacks_program(host: Host, plugin_id: str, original: Path) -> bool:
    """Whether it fails for want of its own `bin` folder. Plugbay cannot have hidden one that is absent."""
    status = host.status()[plugin_id]
    said = ("FileNotFoundError", str(host.home.plugins / plugin_id / "bin"))
    refused = status.state == "failed" and all(words in (status.error or "") for words in said)
    return refused and not (original / "bin").exists()


async def _run(host: Host, plugin_id: str, result: Result) -> None:
    status = host.status()[plugin_id]
    result.checks["serving"] = None if status.state == "serving" else f"{status.state}: {status.error}"
    if result.checks["serving"]:
        return
    life = await signs_of_life(host, plugin_id)
    held = {"port": life.ports, "ready gateway": life.gateways, "background task": life.work}
    if counts := [f"{len(found)} {what}{'s' * (len(found) > 1)}" for what, found in held.items() if found]:
        result.notes.append(f"Has {', '.join(counts)}.")
    if complaint := _complaint(host, plugin_id):
        result.notes.append(f"Says: {complaint}")
    result.checks["reload"] = await good_reload(host, plugin_id, life)
    if host.status()[plugin_id].state == "serving":
        life, pid = await signs_of_life(host, plugin_id), host.status()[plugin_id].pid
        result.checks["rollback"] = await failed_reload(host, plugin_id, life)
        if host.status()[plugin_id].pid != pid:
            result.notes.append(f"Rolled back in a new runner: {_why_replaced(host, plugin_id)}")


def _complaint(host: Host, plugin_id: str) -> str | None:
    """A plugin that lacks an account or a service serves all the same, and says so in its log."""
    entries = [each for each in host.logs.tail(plugin_id, 1000) if each["source"] != "host"]
    errors, warnings = (
        [e["event"] for e in entries if e["level"] == level] for level in ("error", "warning")
    )
    return next(iter(errors + warnings[::-1]), None)


def _why_replaced(host: Host, plugin_id: str) -> str:
    said = [each["event"] for each in host.logs.tail(plugin_id, 1000) if each["source"] == "host"]
    return next((text for text in reversed(said) if text.startswith("on_")), "")
