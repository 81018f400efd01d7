"""The `bot` fixture. pytest imports this in every project, so it imports nothing until a test asks for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from plugbay_host.testing import Bot
    from plugbay_host.testing.stage import Stage


@pytest.fixture(scope="session")
def _plugbay_stage(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stage]:
    from plugbay_host.testing.stage import open_stage

    with open_stage(tmp_path_factory.mktemp("plugbay")) as stage:
        yield stage


@pytest.fixture
def bot(request: pytest.FixtureRequest, _plugbay_stage: Stage) -> Iterator[Bot]:
    """A new bot that runs the Plugbay plugin whose folder this test is in."""
    from plugbay_host.testing import Bot

    with Bot(_plugbay_stage) as bot:
        for folder in request.path.parents:
            if (folder / "plugin.py").is_file() or (folder / "_manifest.json").is_file():
                bot.add(folder)
                break
        yield bot
