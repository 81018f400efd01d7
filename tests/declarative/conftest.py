import shutil

import pytest

from agent.conftest import bot, gateway, model  # noqa: F401
from command_line import EXAMPLES
from plugbay_host.plugins.install.sources import parse_source


@pytest.fixture
def install(tmp_path):
    """`await install(host, name)` installs an example from a zip, and gives the plan."""

    async def install_example(host, name):
        archive = shutil.make_archive(tmp_path / name, "zip", EXAMPLES / "plugins" / name)
        plan = await host.installer.staging.stage(parse_source(archive))
        assert (await host.installer.commit(plan.token)).state == "serving"
        return plan

    return install_example
