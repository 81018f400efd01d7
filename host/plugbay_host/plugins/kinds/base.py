"""What a kind of plugin says about its files. Its launcher, in `runtime.kinds`, says how they run."""

from pathlib import Path
from typing import Any

from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.manifest import Manifest

_NEVER_CODE = ("data/", CONFIG_NAME, f"{CONFIG_NAME}.bak")


class Kind:
    name: str
    # "module:function", imported on first use. See `runtime.kinds.start.KindLauncher`.
    launcher: str
    # A folder is of this kind if it has one of these files or folders, or its manifest one of these keys.
    markers: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    # A manifest in a format of its own, for `parse`. It counts only where there is no `_manifest.json`.
    manifest_name: str | None = None
    # Whether a plugin of another kind may have such a file for its own use. It then is no manifest.
    common_name = False
    # Whether it can also serve beside another kind's code. Its launcher then returns an `InHostRunner`.
    beside_code = False
    # Whether `requirements.txt` and `wheels/` make a Python environment for it.
    has_environment = False
    # Whether a snapshot may be as large as a program with its libraries. An install then assumes that it
    # uses the network, since its code cannot be searched.
    bulky = False

    def parse(self, data: bytes, folder: Path) -> Manifest | None:
        """Read its own format. None if the file is not that. Reads no file; raises `ManifestError`."""
        return None

    def read(self, document: dict[str, Any]) -> Any:
        """Its `manifest.specs[name]`, from `_manifest.json`. Raises pydantic's `ValidationError`."""
        return None

    def covers(self, manifest: Manifest, name: str) -> bool:
        """Whether a file is code: kept in the snapshot, reloaded on a change, replaced by an upgrade.

        `name` is relative to the plugin's folder. Each folder on the way is asked about too, as "lib/".
        """
        return False


def is_shipped(name: str) -> bool:
    """For a kind whose code is all that the folder holds, apart from config, data and hidden files."""
    if name in _NEVER_CODE or name.startswith(f"{CONFIG_NAME}.unreadable-"):
        return False
    return "/." not in f"/{name}" and not name.endswith(("~", ".log"))
