"""Which machine a plugin may run on, and which one has its files."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.install.receipts import records_of, save
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.settings import Settings


class Whereabouts(BaseModel):
    # The worker that has its files, and the id of that worker's home, once it is known.
    keeper: str | None = None
    disk: str | None = None
    # The worker processes that had its runners at its last start, and the lease, in seconds, that they had.
    holders: set[str] = set()
    lease: float = 0.0

    def without_holders(self) -> Whereabouts:
        return Whereabouts(keeper=self.keeper, disk=self.disk)


class Register:
    """A file for each plugin that has run on a worker."""

    def __init__(self, home: Home) -> None:
        self.folder = home.state / "whereabouts"
        self._home = home

    def get(self, plugin_id: str) -> Whereabouts:
        path = self._path(plugin_id)
        try:
            return Whereabouts.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return Whereabouts()
        except ValidationError:
            raise PlugbayError(
                f"{path}: is damaged. Say where the plugin's files are with `plugbay cluster moved`."
            ) from None

    def save(self, plugin_id: str, whereabouts: Whereabouts) -> None:
        save(self._path(plugin_id), whereabouts)

    def move(self, plugin_id: str, keeper: str | None) -> None:
        """Its files have been copied. A worker that was cut off may still run it, so the holders stay."""
        try:
            known = self.get(plugin_id)
        except PlugbayError:
            known = Whereabouts()
        self.save(plugin_id, known.model_copy(update={"keeper": keeper, "disk": None}))

    def has(self, plugin_id: str) -> bool:
        return self._path(plugin_id).exists()

    def plugin_ids(self) -> list[str]:
        return [path.stem for path in self.folder.glob("*.json")]

    async def purge(self, plugin_id: str) -> None:
        self._path(plugin_id).unlink(missing_ok=True)

    def _path(self, plugin_id: str) -> Path:
        return self.folder / f"{records_of(self._home, plugin_id).name}.json"


def uses_workers(home: Home, settings: Settings) -> bool:
    placed = any(rules.worker for rules in settings.plugins.values())
    return bool(settings.cluster.nats) or placed or Register(home).folder.exists()


def is_stateless(manifest: Manifest, settings: Settings) -> bool:
    said = settings.for_plugin(manifest.id).stateless
    return manifest.stateless if said is None else said


def misplacement(manifest: Manifest, settings: Settings) -> str | None:
    """How the settings go against the manifest's `locality`, if they do."""
    table = f'[plugins."{manifest.id}"] in plugbay.toml'
    worker = settings.for_plugin(manifest.id).worker
    if manifest.locality == "local-only" and worker:
        return f"{manifest.id} is local-only, and is placed on {worker!r}. Remove `worker` from {table}."
    if manifest.locality == "remote-only" and not worker:
        return (
            f'{manifest.id} is remote-only, and is placed on no worker. Set worker = "LABEL" under {table}.'
        )
    return None
