"""The plugins under test, their environments, and scratch homes made from them."""

import json
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import tomlkit

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.environments import Environments
from plugbay_host.plugins.snapshot import take_snapshot
from plugbay_host.settings import load_settings

Config = Mapping[str, Any]

_PROBE = Path(__file__).with_name("probe.py")


@dataclass
class Entry:
    folder: str
    needs: list[str] = field(default_factory=list)
    environment: str | None = None
    # Why it cannot be run at all.
    error: str | None = None


class Shelf(dict[str, Entry]):
    """By plugin id."""

    @classmethod
    async def stock(cls, corpus: Path, cache: Home) -> Self:
        """Install what the plugins need. This is the one step that uses the network. It runs no plugin."""
        shelf, environments = cls(), Environments(cache, load_settings(cache))
        held, built = ExitStack(), []
        for folder in sorted(path.parent for path in corpus.glob("*/plugin.py")):
            name, entry = folder.name, Entry(str(folder))
            try:
                snapshot = take_snapshot(folder)
                name, entry.needs = snapshot.manifest.id, list(snapshot.manifest.plugin_dependencies)
                if environment := await environments.provide(snapshot, print):
                    # Compiling ends by removing the environments that are not held.
                    held.enter_context(environments.holding(environment))
                    built.append(environment)
                    entry.environment = str(environment.path.parent)
            except PlugbayError as error:
                entry.error = str(error)
            shelf[name] = entry
        with held:
            for environment in built:
                await environments.compile(environment)
        return shelf

    def dumps(self) -> str:
        return json.dumps({name: asdict(entry) for name, entry in self.items()})

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls({name: Entry(**fields) for name, fields in json.loads(text).items()})

    def copy_to(self, home: Home, plugin_id: str) -> Path:
        """Put a plugin in a home, with the probe, its environment and the plugins that it needs."""
        entry, folder = self[plugin_id], home.plugins / plugin_id
        if folder.exists():
            return folder
        shutil.copytree(entry.folder, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        with (folder / "plugin.py").open("ab") as source:
            source.write(b"\n\n" + _PROBE.read_bytes())
        if entry.environment:
            link = home.state / "environments" / Path(entry.environment).name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(entry.environment)
        for needed in self.keys() & entry.needs:
            configure(self.copy_to(home, needed))
        return folder


def configure(folder: Path, changes: Config | None = None) -> None:
    """Enable a plugin and set dotted keys, over the config that it ships."""
    file = folder / "config.toml"
    config = tomlkit.parse(file.read_text(encoding="utf-8-sig") if file.exists() else "").unwrap()
    for dotted, value in {"plugin.enabled": True, **(changes or {})}.items():
        *tables, key = dotted.split(".")
        table = config
        for name in tables:
            table = table.setdefault(name, {})
        table[key] = value
    file.write_text(tomlkit.dumps(config), encoding="utf-8")
