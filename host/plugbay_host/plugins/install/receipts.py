"""What was installed, and from where. It is kept apart from the folder, which the plugin can edit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from plugbay_host.errors import UnknownPlugin
from plugbay_host.files import write_atomically
from plugbay_host.home import Home
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.discovery import is_code
from plugbay_host.plugins.install.tree import Digests, InstallError, Tree


class Origin(BaseModel):
    kind: Literal["folder", "zip", "upload", "url", "git", "market"]
    source: str
    ref: str | None = None
    repository: str | None = None
    commit: str | None = None
    # Of the zip; for other sources, of the list that `sha256sum` gives for the files in order.
    sha256: str = ""


class Asks(BaseModel):
    """What the operator agrees to."""

    capabilities: list[str] = []
    packages: list[str] = []
    network: bool = False
    privileges: list[str] = []
    # The prompts, personas, skills and context sources with which it would steer the agent.
    instructions: list[str] = []
    # Being an adapter, or a model provider.
    roles: list[str] = []

    @property
    def is_anything(self) -> bool:
        return self != Asks()


class Receipt(BaseModel):
    """After an uninstall it has no origin and no files, and says only where the data waits."""

    id: str
    folder: str
    version: str = ""
    origin: Origin | None = None
    asks: Asks = Asks()
    files: Digests = {}


@dataclass(frozen=True)
class Difference:
    file: str
    change: Literal["changed", "missing", "added"]
    code: bool


def records_of(home: Home, plugin_id: str) -> Path:
    if not plugin_id or plugin_id.startswith(".") or "/" in plugin_id or not plugin_id.isprintable():
        raise UnknownPlugin(f"{plugin_id!r} is not a plugin's id. `plugbay status` lists them.")
    return home.state / "installs" / plugin_id


def replaced_in(home: Home, plugin_id: str) -> Path:
    """Holds a folder for each upgrade or uninstall, with the files that it took out."""
    return records_of(home, plugin_id) / "replaced"


def read_receipt(home: Home, plugin_id: str) -> Receipt | None:
    path = records_of(home, plugin_id) / "receipt.json"
    try:
        return Receipt.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise InstallError(f"{path}: is damaged. Delete it, then install the plugin again.") from None


def origin_of(home: Home, plugin_id: str) -> Origin | None:
    """None for a plugin that was put there by hand."""
    receipt = read_receipt(home, plugin_id)
    return receipt.origin if receipt else None


def write_receipt(home: Home, receipt: Receipt) -> None:
    save(records_of(home, receipt.id) / "receipt.json", receipt)


def save(path: Path, record: BaseModel) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, record.model_dump_json().encode())


def differences(folder: Path, receipt: Receipt) -> list[Difference]:
    """Shipped files that are not as shipped, and code that was not shipped. The config is the operator's."""
    tree = Tree(folder.resolve())
    found = [
        Difference(name, "changed" if tree.has(name) else "missing", is_code(folder, name))
        for name, digest in receipt.files.items()
        if name != CONFIG_NAME and tree.digest(name) != digest
    ]
    added = (name for name in tree.names() if name not in receipt.files and is_code(folder, name))
    return sorted([*found, *(Difference(name, "added", True) for name in added)], key=lambda each: each.file)


def verify(home: Home, plugin_id: str, folder: Path) -> tuple[Receipt, list[Difference]]:
    receipt = read_receipt(home, plugin_id)
    if receipt is None or receipt.origin is None:
        raise InstallError(
            f"{plugin_id} was not put here by `plugbay install`, so there is nothing to compare it with. "
            f"`plugbay upgrade {plugin_id} SOURCE` starts a record."
        )
    return receipt, differences(folder, receipt)
