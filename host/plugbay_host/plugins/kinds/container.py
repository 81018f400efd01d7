"""An MCP server that is built from a Dockerfile, and runs in a container."""

import re
import shutil
from itertools import islice
from pathlib import Path
from typing import Final

from pydantic import ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.json_object import unknown_keys
from plugbay_host.plugins.kinds.base import Kind
from plugbay_host.plugins.manifest import Manifest, ManifestError, parse_json
from plugbay_host.settings.containers import ContainerSettings
from plugbay_sdk.wording import MAX_REPORTED, field_problems
lazy from plugbay_host.plugins.container_spec import ContainerSpec

CONTAINER: Final = "container"
_FILE_NAME: Final = "plugin.json"
_ENGINES: Final = ("podman", "docker")
# Other systems have a plugin.json too. This also recognises one of ours that is not valid JSON.
_OURS: Final = re.compile(rb'"(?:schema|build|mcp|locality)"\s*:')
# The config holds secrets, so neither it nor a draft or backup of it may reach an image.
_NEVER_BUILT: Final = re.compile(rf"^\.?{re.escape(CONFIG_NAME)}|(^|/)(\.git/|\.DS_Store$)|(~|\.sw[px])$")


class Container(Kind):
    name = CONTAINER
    launcher = "plugbay_host.runtime.kinds.container:launch"
    manifest_name = _FILE_NAME
    bulky = True

    def parse(self, data: bytes, folder: Path) -> Manifest | None:
        if not _OURS.search(data):
            return None
        path = folder / _FILE_NAME
        document = parse_json(data, path)
        try:
            spec = ContainerSpec.model_validate(document)
        except ValidationError as error:
            has_id = all(problem["loc"] != ("id",) for problem in error.errors())
            problem = f"{path}: {field_problems(error)}. Correct the manifest."
            raise ManifestError(problem, str(document["id"]) if has_id else None) from None
        return Manifest(
            spec.id,
            spec.version,
            spec.name,
            spec.description,
            spec.author,
            warnings=[f"{path}: {text}" for text in islice(unknown_keys(spec), MAX_REPORTED)],
            config_schema=spec.config_schema,
            privileges=spec.permissions.privileges,
            # An old version of another kind could put a link in place of a folder that is being mounted.
            swap="handover",
            document=document,
            specs={CONTAINER: spec},
        )

    def covers(self, manifest: Manifest, name: str) -> bool:
        build = manifest.specs[CONTAINER].build
        context = "" if build.context == "." else f"{build.context}/"
        leads_there = name.endswith("/") and (context.startswith(name) or build.dockerfile.startswith(name))
        is_recipe = name in (build.dockerfile, f"{build.dockerfile}.dockerignore")
        return (name.startswith(context) or leads_there or is_recipe) and not _NEVER_BUILT.search(name)


def spec_of(manifest: Manifest | None) -> ContainerSpec | None:
    return manifest.specs.get(CONTAINER) if manifest else None


def require_runnable(manifest: Manifest, sources: dict[str, bytes], settings: ContainerSettings) -> None:
    """Refuse a container plugin that cannot run here. Any other kind passes."""
    if (spec := spec_of(manifest)) is None:
        return
    if problem := missing_file(spec, sources):
        raise PlugbayError(f"{_FILE_NAME}: {problem}")
    if spec.locality not in ("any", f"{settings.location}-only"):
        raise PlugbayError(
            f"{spec.id} is {spec.locality}, and this host is {settings.location}. Install it elsewhere, "
            "or correct containers.location in plugbay.toml."
        )
    find_engine(settings)


def missing_file(spec: ContainerSpec, sources: dict[str, bytes]) -> str | None:
    """A snapshot has no links and nothing from outside the folder, so what it has is safe to build."""
    dockerfile, context = spec.build.dockerfile, spec.build.context
    fix = "or links out of the plugin's folder. Put it there."
    if dockerfile not in sources:
        return f"build.dockerfile: {dockerfile} is missing, {fix}"
    if context != "." and not any(name.startswith(f"{context}/") for name in sources):
        return f"build.context: {context} is missing, empty, {fix}"
    return None


def find_engine(settings: ContainerSettings) -> str:
    wanted = [settings.engine] if settings.engine else _ENGINES
    if program := next(filter(None, map(shutil.which, wanted)), None):
        return program
    raise PlugbayError(
        f"A container plugin needs {' or '.join(wanted)}, which is not installed. "
        "Install Podman or Docker, or name the program as containers.engine in plugbay.toml."
    )
