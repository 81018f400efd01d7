"""One commit of a repository, as a zip. Nothing is checked out, so no hook, filter or submodule runs."""

import asyncio
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import anyio

from plugbay_host.plugins.download import without_credentials
from plugbay_host.plugins.install.tree import InstallError
from plugbay_host.plugins.install.unpack import MAX_ARCHIVE_BYTES

_REMOTE = re.compile(r"(?:(?:https?|ssh|git)://(?:[^-/\s][^/\s]*@)?|\w[\w.-]*@(?=[\w.-]+:))[\w\[][^\0-\x20]*")
_REF = re.compile(r"(?!.*\.\.)\w[\w./+@-]{0,254}")
_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,39}")
_SETTINGS = (f"core.hooksPath={os.devnull}", "gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# How the operator reaches a server. Other GIT_ variables would point git at another repository.
_PASSED_ON = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG", "GIT_PROXY", "GIT_EXEC_PATH")
# These outrank the repository's own attributes, so files come out exactly as they were committed.
_ATTRIBUTES = "* -export-ignore -export-subst -filter -text -ident -working-tree-encoding\n"


def is_remote(url: str) -> bool:
    return _REMOTE.fullmatch(url) is not None


async def export(url: str, ref: str | None, archive: Path, timeout: float) -> str:
    """Returns the commit. `url` is remote or `file://`; `archive`'s folder takes the scratch files."""
    label = without_credentials(url)
    if not is_remote(url) and not url.startswith("file:///"):
        raise InstallError(f"{label!r} is not a git URL. Use https://, ssh://, git@host: or file:///.")
    if ref is not None and not _REF.fullmatch(ref):
        raise InstallError(f"{ref!r} is not a git ref. Name a branch, a tag or a commit.")
    if shutil.which("git") is None:
        raise InstallError("git is not installed. Install it, or install the plugin from a zip.")
    git = _Git(archive.with_name("git"), label, archive)
    try:
        with anyio.fail_after(timeout):
            await git("init", "--quiet", "--bare", "--template=")
            (git.directory / "info").mkdir(exist_ok=True)
            (git.directory / "info" / "attributes").write_text(_ATTRIBUTES)
            commit = await git("rev-parse", "--verify", f"{await _fetch(git, url, ref)}^{{commit}}")
            await git("archive", "--format=zip", "-1", f"--output={archive}", commit)
    except TimeoutError:
        raise InstallError(
            f"{label}: git took over {timeout:g} s. Check the network, or raise install.download_timeout."
        ) from None
    return commit


async def _fetch(git: _Git, url: str, ref: str | None) -> str:
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    try:
        await git(*fetch, "--depth=1", "--", url, ref or "HEAD")
    except InstallError:
        # A server knows a commit only by its full name.
        if ref is None or not _SHORT_COMMIT.fullmatch(ref):
            raise
        await git(
            *fetch, "--update-shallow", "--", url, "+refs/heads/*:refs/all/*", "+refs/tags/*:refs/tags/*"
        )
        return ref
    return "FETCH_HEAD"


class _Git:
    def __init__(self, directory: Path, label: str, archive: Path) -> None:
        self.directory, self._label, self._archive = directory, label, archive

    async def __call__(self, *arguments: str) -> str:
        environment = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith(_PASSED_ON)}
        environment |= _NO_PROMPTS | {"GIT_DIR": str(self.directory)}
        environment["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
        command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        said = self._archive.with_name("git.log")
        # A session of its own has no terminal to ask on, and can be ended with all its helpers.
        with said.open("wb") as errors:
            process = await anyio.open_process(
                command,
                stdin=asyncio.subprocess.DEVNULL,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        try:
            while process.returncode is None:
                with anyio.move_on_after(0.1):
                    await process.wait()
                self._check_size(said)
            if process.returncode:
                cause = without_credentials(said.read_bytes()[-1000:].decode(errors="replace").strip())
                raise InstallError(
                    f"{self._label}: git failed. Check the URL, the ref and your access.\n{cause}"
                )
            assert process.stdout is not None
            return b"".join([chunk async for chunk in process.stdout]).decode().strip()
        finally:
            with anyio.CancelScope(shield=True):
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                await process.aclose()

    def _check_size(self, log: Path) -> None:
        for path in (self._archive, log, *self.directory.glob("objects/pack/*")):
            with suppress(FileNotFoundError):
                if path.stat().st_size > MAX_ARCHIVE_BYTES:
                    limit = MAX_ARCHIVE_BYTES >> 20
                    raise InstallError(f"{self._label}: is larger than the limit of {limit} MiB.")
