import pytest

from plugbay_host.cluster.cargo import Berth
from plugbay_host.cluster.config_copy import ConfigCopy, ConfigOriginal
from plugbay_host.home import Home


class Pair:
    """The two files. A test delivers the messages between them, or loses them."""

    def __init__(self, root):
        self.berth = Berth(Home(root / "worker"), "acme")
        for folder in (self.berth.folder, self.berth.record.parent):
            folder.mkdir(parents=True)
        self.here, self.there = root / "config.toml", self.berth.folder / "config.toml"
        self.here.write_text("first")
        self.start_runner()

    def start_runner(self):
        self.up, self.down = [], []
        self.copy = ConfigCopy(self.berth, lambda *edit: self.up.append(edit))
        self.original = ConfigOriginal(self.here.parent, self.down.append)
        self.original.send()
        self.copy.adopt(self.down.pop())

    def plugin_writes(self, text):
        self.there.write_text(text)
        self.copy.check(at_end=True)

    async def settle(self):
        self.copy.check(at_end=True)
        while self.up or self.down:
            await self.original.take(*self.up.pop(0)) if self.up else self.copy.adopt(self.down.pop(0))
        assert self.copy.answered.is_set() and self.here.read_text() == self.there.read_text()
        return self.here.read_text(), self.original.outvoted.exists() and self.original.outvoted.read_text()


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


@pytest.mark.parametrize("last", ["third", "first"])
async def test_an_edit_made_before_the_last_was_answered_is_no_conflict(pair, last):
    pair.plugin_writes("second")
    pair.plugin_writes(last)
    assert await pair.settle() == (last, False)


@pytest.mark.parametrize("arrived", [False, True])
async def test_edits_outlive_a_lost_link(pair, arrived):
    pair.plugin_writes("second")
    if arrived:
        await pair.original.take(*pair.up.pop())
    pair.plugin_writes("from on_unload")
    pair.start_runner()
    assert await pair.settle() == ("from on_unload", False)


async def test_both_edits_are_kept_if_both_sides_wrote_while_apart(pair):
    pair.plugin_writes("plugin")
    pair.here.write_text("operator")
    pair.start_runner()
    assert await pair.settle() == ("operator", "plugin")


async def test_a_plugin_may_repeat_an_edit_that_the_operator_undid(pair):
    for _ in range(2):
        pair.plugin_writes("second")
        assert await pair.settle() == ("second", False)
        pair.here.write_text("first")
        pair.original.send()
        pair.copy.adopt(pair.down.pop())
        assert pair.there.read_text() == "first"
