"""What a confined process may do."""

from collections.abc import Sequence
from typing import NamedTuple


class Policy(NamedTuple):
    """Plain data that survives JSON. A path covers all beneath it, and is ignored if it has a link in it."""

    read: Sequence[str] = ()
    write: Sequence[str] = ()
    # Folders in which only the names can be seen.
    browse: Sequence[str] = ()
    # Folders shared with others, in which a file can be used only by knowing its name.
    unlisted: Sequence[str] = ()
    devices: Sequence[str] = ()
    network: bool = True
    # Added to the process's environment.
    variables: Sequence[tuple[str, str]] = ()
    directory: str = "/"


def is_within(path: str, trees: Sequence[str]) -> bool:
    return any(path == tree or path.startswith(f"{tree.rstrip('/')}/") for tree in trees)
