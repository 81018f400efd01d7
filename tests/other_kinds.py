"""The examples of other kinds of plugin, and the libraries that `make test` fetches for them."""

import shutil
import sys
from pathlib import Path

from command_line import EXAMPLES
from kit import lacking
from plugbay_host.plugins.install.sources import parse_source

LIBRARIES = Path(sys.prefix, "test-libraries")


def fetched(path, how="Run `make test`"):
    if not path.exists():
        lacking(f"{path} is missing. {how}")
    return path


def copy_example(name, to):
    return shutil.copytree(
        EXAMPLES / "kinds" / name, to / name, ignore=shutil.ignore_patterns("node_modules")
    )


async def install(host, folder, **options):
    plan = await host.installer.staging.stage(parse_source(str(folder)), **options)
    return await host.installer.commit(plan.token)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
