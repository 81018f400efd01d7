"""Installing packages into a folder with uv."""

import json
import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio
lazy from uv import find_uv_bin

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.environments.index_settings import IndexSettings
from plugbay_host.plugins.system_paths import passed_variables
from plugbay_host.settings.packages import PackageSettings
from plugbay_runner import system
from plugbay_runner.sandbox import Policy

# Takes one line for people about the step under way.
Progress = Callable[[str], object]

_STEP = re.compile(r"(Resolved|Downloading|Downloaded|Building|Built|Prepared|Installed) ")
_NOISE = re.compile(r"Using (CPython|Python)|warning: ")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_BRING_THE_WHEEL = "put the missing wheel in the plugin's wheels/ folder, then reload."
# What uv says, and the fix. Several of these come with "No solution found", so that is last.
_FIXES = {
    "initialize cache|failed to create directory": (
        "Let the host write there. If that is uv's cache, UV_CACHE_DIR moves it."
    ),
    "uv.toml": "Correct that file, then reload.",
    "--require-hashes": "Switch off uv's require-hashes for the host, then restart.",
    "401 Unauthorized|403 Forbidden": "Correct the index's address or its credentials, then reload.",
    "network was disabled|connectivity is disabled": f"uv is set to be offline: {_BRING_THE_WHEEL}",
    "provided package locations": f"pip's no-index is on, or uv's: {_BRING_THE_WHEEL}",
    "No solution found": "Correct the plugin's requirements, then reload.",
}
_KEPT_LINES = 30
_MAX_LINE = 2000


class InstallFailed(PlugbayError):
    """A plugin's packages could not be installed. Nothing of the attempt is left."""


async def run_tool(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    writes_to: Path,
    progress: Progress,
    policy: Policy | None = None,
) -> str | None:
    """Every program that handles packages runs here. Returns its complaint, or None if it succeeded.

    Apart from uv's cache, it has to write only under `writes_to`. One that may run a package's own code
    needs a `policy`.
    """
    if policy:
        command = [sys.executable, "-P", "-m", "plugbay_runner.sandbox", json.dumps(policy), *command]
    output: deque[str] = deque(maxlen=_KEPT_LINES)
    process = await anyio.open_process(
        command,
        stdin=subprocess.PIPE if policy else subprocess.DEVNULL,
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
        if process.returncode is None and not policy:  # A warden ends its programs when its input closes.
            system.kill_group(process.pid)
        with anyio.CancelScope(shield=True):
            await process.aclose()
    return (" ".join(output) or f"it exited with code {code}") if code else None


class Uv:
    """It never builds a package: `builds` does that."""

    def __init__(self, wheels: list[Path], settings: PackageSettings, progress: Progress) -> None:
        """Reads the operator's settings files: call it in a thread."""
        self.progress = progress
        self._program = find_uv_bin()
        self._index = index = IndexSettings(settings)
        self._folders = [*wheels, *index.folders]
        self._options = ["--offline"] * settings.offline + ["--no-index"] * index.no_index
        links = [] if settings.offline else index.remote_links
        self._online = index.variables | ({"UV_FIND_LINKS": ",".join(links)} if links else {})

    async def install(self, requirements: Path, target: Path, *more_wheels: Path) -> str | None:
        """Returns uv's complaint. Local wheels are tried first, so that no request is made if they do."""
        command = [*self._command(requirements, target, more_wheels), "--no-build"]
        if self._folders:
            local = [*command, "--no-index", "--offline"]
            if await run_tool(local, self._index.variables, target.parent, self.progress) is None:
                return None
        return await run_tool([*command, *self._options], self._online, target.parent, self.progress)

    async def fetch_sources(self, requirements: Path, folder: Path, wheels: Path, policy: Policy) -> None:
        """Unpack source packages in `folder`/cache, up to the first that must run to tell its needs."""
        command = self._command(requirements, folder / "target", [wheels])
        command += [*self._options, "--dry-run", "--cache-dir", folder / "cache"]
        needed: list[str | Path] = [self._program, requirements, *self._folders, *self._index.files]
        policy = policy._replace(
            read=[*policy.read, *map(os.path.realpath, needed)],
            # With this, no Python starts but the isolated one that uv questions, and so no build does.
            variables=[("PYTHONHOME", os.devnull)],
        )
        variables = passed_variables() | self._online | {"UV_NO_CACHE": "false"}
        await run_tool(command, variables, folder, self.progress, policy)

    def _command(self, requirements: Path, target: Path, more_wheels: Sequence[Path]) -> list[str | Path]:
        # As URLs, because uv splits a path at spaces.
        links = (folder.as_uri().replace(",", "%2C") for folder in (*self._folders, *more_wheels))
        return [
            *(self._program, "pip", "install", "--python", sys.executable, "--no-python-downloads"),
            *("--target", target, "--color", "never", "--requirements", requirements),
            *(f"--find-links={link}" for link in links),
        ]


def lacks_a_wheel(complaint: str) -> bool:
    return "--no-build" in complaint or "no usable wheels" in complaint


def advice(complaint: str, settings: PackageSettings) -> str:
    if lacks_a_wheel(complaint):
        why = "It could not be built here" if settings.allow_builds else "packages.allow_builds is off"
        return f"{why}. Put a wheel of it in the plugin's wheels/ folder, then reload."
    if settings.offline:
        return f"packages.offline is on: {_BRING_THE_WHEEL}"
    return next(
        (fix for sign, fix in _FIXES.items() if re.search(sign, complaint)),
        "Check the network, or set a mirror as packages.index_url in plugbay.toml, then reload.",
    )
