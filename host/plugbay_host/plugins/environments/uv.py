"""Installing packages into a folder with uv."""

import asyncio
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.environments.index_settings import IndexSettings
from plugbay_host.settings.packages import PackageSettings
from plugbay_runner import system

# Takes one line for people about the step under way.
Progress = Callable[[str], object]

_STEP = re.compile(r"(Resolved|Downloading|Downloaded|Building|Built|Prepared|Installed) ")
_NOISE = re.compile(r"Using (CPython|Python)|warning: ")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_KEPT_LINES = 30
_MAX_LINE = 2000


class InstallFailed(PlugbayError):
    """A plugin's packages could not be installed. Nothing of the attempt is left."""


async def run_tool(
    command: Sequence[str | Path], variables: Mapping[str, str], writes_to: Path, progress: Progress
) -> str | None:
    """Every program that handles packages runs here. Returns its complaint, or None if it succeeded.

    Apart from uv's cache, it has to write only under `writes_to`.
    """
    output: deque[str] = deque(maxlen=_KEPT_LINES)
    process = await anyio.open_process(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        env={**variables, "TMPDIR": str(writes_to)},
        # uv takes settings from a project in or above its working directory, and a plugin may be one.
        cwd="/",
        start_new_session=True,
    )
    try:
        assert process.stdout is not None
        rest = b""
        async for chunk in process.stdout:
            *lines, rest = (rest[:_MAX_LINE] + chunk).split(b"\n")
            for raw in lines:
                line = _CREDENTIALS.sub("", raw[:_MAX_LINE].decode(errors="replace")).strip()
                if _STEP.match(line):
                    progress(line)
                elif line and not _NOISE.match(line):
                    output.append(line.lstrip("×╰─▶├│ ").removeprefix("error: "))
        code = await process.wait()
    finally:
        if process.returncode is None:
            system.kill_group(process.pid)
        with anyio.CancelScope(shield=True):
            await process.aclose()
    return (" ".join(output) or f"it exited with code {code}") if code else None


async def install(
    requirements: Path, target: Path, wheels: list[Path], settings: PackageSettings, progress: Progress
) -> None:
    """Local wheels alone are tried first, so that no request is made when they are enough."""
    from uv import find_uv_bin

    index = await asyncio.to_thread(IndexSettings, settings)
    folders = [*wheels, *index.folders]
    # As URLs, because uv splits a path at spaces.
    command: list[str | Path] = [
        *(find_uv_bin(), "pip", "install", "--python", sys.executable, "--no-python-downloads"),
        *("--target", target, "--color", "never", "--requirements", requirements),
        *(f"--find-links={folder.as_uri().replace(',', '%2C')}" for folder in folders),
        *(() if settings.allow_builds else ("--no-build",)),
    ]

    async def attempt(*options: str, links: Sequence[str] = ()) -> str | None:
        variables = index.variables | ({"UV_FIND_LINKS": ",".join(links)} if links else {})
        return await run_tool([*command, *options], variables, target.parent, progress)

    if folders and await attempt("--no-index", "--offline") is None:
        return
    options = ["--offline"] * settings.offline + ["--no-index"] * index.no_index
    if complaint := await attempt(*options, links=() if settings.offline else index.remote_links):
        raise InstallFailed(
            f"its packages could not be installed: {complaint}\n{_advice(complaint, settings)}"
        )


def _advice(complaint: str, settings: PackageSettings) -> str:
    if not settings.allow_builds and ("--no-build" in complaint or "no usable wheels" in complaint):
        return (
            "Building a package runs its code. Put a wheel of it in the plugin's wheels/ folder, "
            "or set packages.allow_builds = true in plugbay.toml."
        )
    if settings.offline:
        return "packages.offline is on: put the missing wheel in the plugin's wheels/ folder, then reload."
    if "No solution found" in complaint:
        return "Correct the plugin's requirements, then reload."
    return "Check the network, or set a mirror as packages.index_url in plugbay.toml, then reload."
