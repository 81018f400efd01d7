"""A plugin's README, from its folder or its repository."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file
from plugbay_host.public_http import Networks, fetch_public

MAX_README_BYTES = 2 << 20
_NAMES = ("README.md", "readme.md", "Readme.md", "README.MD")


class Readme(NamedTuple):
    content: bytes
    source: str
    source_type: str


async def local_readme(folder: Path) -> Readme | None:
    for name in _NAMES:
        with suppress(FileNotFoundError):
            return Readme(
                await anyio.to_thread.run_sync(read_file, folder / name, MAX_README_BYTES), name, "local"
            )
    return None


async def remote_readme(repository: str, branch: str, also_allow: Networks) -> Readme:
    """A stranger wrote the repository's URL into the market, so it must be a public one."""
    for url in readme_urls(repository, branch):
        answer = await fetch_public(url, max_bytes=MAX_README_BYTES, timeout=10, also_allow=also_allow)
        if answer.status == 200:
            return Readme(answer.body, url, "remote")
        if answer.status != 404:
            raise PlugbayError(f"{url} answered with status {answer.status}. Try again later.")
    raise PlugbayError(f"{repository} has no README.md.")


def readme_urls(repository: str, branch: str) -> list[str]:
    """GitHub, GitLab, Gitee and Gitea all serve /raw/. A repository without `main` has its HEAD."""
    base = repository.rstrip("/").removesuffix(".git")
    parts = urlsplit(base)
    base = (
        f"https://raw.githubusercontent.com{parts.path}" if parts.hostname == "github.com" else f"{base}/raw"
    )
    branches = ("main", "HEAD") if branch == "main" else (quote(branch, safe=""),)
    return [f"{base}/{each}/{name}" for name in _NAMES[:2] for each in branches]
