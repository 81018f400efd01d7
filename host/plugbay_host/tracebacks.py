"""Errors as a plugin's author wants to read them."""

import re
from collections.abc import Mapping
from pathlib import Path

# A frame is its "File" line and the source lines indented below it. Exception groups add a gutter.
_OUR_FRAME = re.compile(
    r'^([ |]*)  File "(?:<frozen |[^"\n]*/plugbay_(?:sdk|runner)/)[^\n]*\n(?:\1    [^\n]*\n)*', re.MULTILINE
)


def authors_view(text: str, folders: Mapping[Path, Path]) -> str:
    """Without Plugbay's frames. `folders` gives the author's own folder for each one in a scratch home."""
    for scratch in sorted(folders, key=lambda folder: -len(str(folder))):
        text = text.replace(str(scratch), str(folders[scratch]))
    return _OUR_FRAME.sub("", text)
