"""The kinds of plugin, and which of them a folder holds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from plugbay_host.plugins.kinds.base import Kind
from plugbay_host.plugins.kinds.command import Command
from plugbay_host.plugins.kinds.container import Container
from plugbay_host.plugins.kinds.declarative import Ambrace, Declarations, LoneSkill, OpenClaw
from plugbay_host.plugins.kinds.mcp import Mcp
from plugbay_host.plugins.kinds.python import ENTRY_POINT, Python
from plugbay_host.plugins.manifest import (
    MANIFEST_NAME,
    PYTHON,
    Manifest,
    ManifestError,
    parse_manifest,
    read_manifest,
)
from plugbay_sdk.wording import field_problems

# The first that a folder has is its runner. Of the others, those that can serve beside it do.
_REGISTRY: list[Kind] = [
    Command(),
    Python(),
    Mcp(),
    Declarations(),
    Container(),
    OpenClaw(),
    Ambrace(),
    LoneSkill(),
]

KINDS = {kind.name: kind for kind in _REGISTRY}
KEYS = frozenset(key for kind in _REGISTRY for key in kind.keys)
MANIFEST_NAMES = (MANIFEST_NAME, *(kind.manifest_name for kind in _REGISTRY if kind.manifest_name))
# Adding or removing one of these may make a folder a plugin, or no longer one.
MARKERS = (*MANIFEST_NAMES, *(marker for kind in _REGISTRY for marker in kind.markers))


class Papers(NamedTuple):
    """All that a folder's manifest follows from. A snapshot keeps it."""

    file: str
    # None if there is no manifest.
    data: bytes | None
    markers: Sequence[str]


def papers_of(folder: Path) -> Papers:
    """Raises `ManifestError`."""
    markers = [name for kind in _REGISTRY for name in kind.markers if os.path.lexists(folder / name)]
    if (data := read_manifest(folder)) is None:
        for kind in _REGISTRY:
            name = None if markers and kind.common_name else kind.manifest_name
            if name and (own := read_manifest(folder, name)) is not None and kind.parse(own, folder):
                return Papers(name, own, markers)
    return Papers(MANIFEST_NAME, data, markers)


def manifest_of(folder: Path, *, placed_at: Path | None = None) -> Manifest:
    """Raises `ManifestError`."""
    return manifest_from(papers_of(folder), placed_at or folder)


def manifest_from(papers: Papers, folder: Path) -> Manifest:
    """Its `kinds` are empty if the folder has nothing to run."""
    for kind in _REGISTRY:
        if kind.manifest_name == papers.file and (own := kind.parse(papers.data or b"", folder)):
            return replace(own, kinds=(kind.name,), file=papers.file)
    manifest = parse_manifest(papers.data, folder, KEYS)
    document = manifest.document
    present = [
        kind
        for kind in _REGISTRY
        if any(document.get(key) is not None for key in kind.keys) or set(kind.markers) & set(papers.markers)
    ]
    runner = [kind for kind in present if not kind.beside_code][:1]
    kinds = runner + [kind for kind in present if kind.beside_code]
    try:
        specs = {kind.name: kind.read(document) for kind in kinds}
    except ValidationError as error:
        problem = f"{folder / MANIFEST_NAME}: {field_problems(error)}. Correct the manifest."
        raise ManifestError(problem, manifest.id) from None
    if PYTHON in specs and manifest.config_schema is not None:
        unused = f"{folder / MANIFEST_NAME}: config_schema: is ignored. Use config_model in {ENTRY_POINT}."
        manifest = replace(manifest, config_schema=None, warnings=[*manifest.warnings, unused])
    return replace(manifest, kinds=tuple(specs), specs=specs)
