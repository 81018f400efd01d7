import shutil
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest

from plugbay_host.errors import PlugbayError
from plugbay_host.store import database as database_module
from plugbay_host.store import inbox as inbox_module
from plugbay_host.store.database import Database
from plugbay_host.store.inbox import Inbox, Unfinished
from plugbay_host.store.slots import SLOT_BYTES, SLOTS

SECRET = {"text": "private words"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "plugbay.db"


@asynccontextmanager
async def after_a_kill(path):
    """The inbox of a host that starts on the files as they are now."""
    copy = shutil.copytree(path.parent, path.parent.with_name(f"{path.parent.name} killed")) / path.name
    async with Database(copy) as database:
        yield Inbox(database), database


async def test_messages_of_any_size_and_number_survive_a_kill_in_order(path):
    sizes = [*range(SLOT_BYTES - 50, SLOT_BYTES), *[1] * (SLOTS + 2)]
    expected = [Unfinished(row, 7.0, row % 50 > 0, {"text": "x" * size}) for row, size in enumerate(sizes, 1)]
    async with Database(path) as database:
        inbox = Inbox(database)
        for each in expected:
            await inbox.add(f"key {each.row}", each.message, each.accepted, begun=each.begun)
        async with after_a_kill(path) as (again, _):
            assert again.take_unfinished() == expected
            assert all(again.has_seen(f"key {each.row}", 8.0) for each in expected)
            assert await again.add("next", {}, 8.0, begun=True) == len(expected) + 1


async def test_a_message_stays_until_its_end_is_committed_also_through_a_second_kill(path):
    async with Database(path) as database:
        inbox = Inbox(database)
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            inbox.finish(await inbox.add("key", SECRET, 0, begun=True))
            database.commit_deferred()
            async with after_a_kill(path) as (second, reopened):
                await second.add("other", {}, 0, begun=True)
                async with after_a_kill(reopened.path) as (third, _):
                    assert [each.message for each in third.take_unfinished()] == [SECRET, {}]


async def test_a_finished_message_leaves_its_key_and_none_of_its_words(path):
    async with Database(path) as database:
        inbox = Inbox(database)
        for number in range(2 * SLOTS):
            inbox.finish(await inbox.add(str(number), SECRET, 0, begun=True))
            await database.settle()
        async with after_a_kill(path) as (again, _):
            assert (again.take_unfinished(), again.has_seen("0", 1)) == ([], True)
        assert not [file for file in path.parent.iterdir() if b"private words" in file.read_bytes()]


@pytest.mark.parametrize("later", [1, 301])
async def test_a_kill_between_the_commit_and_the_erasing_stores_nothing_twice(path, monkeypatch, later):
    monkeypatch.setattr(inbox_module, "PRUNE_EVERY", 2)
    slots = path.with_suffix(".inbox")
    async with Database(path) as database:
        inbox = Inbox(database)
        inbox.finish(await inbox.add("key", SECRET, 0, begun=True))
        unerased = slots.read_bytes()
        inbox.finish(await inbox.add("prunes in the same commit", {}, later, begun=True))
    slots.write_bytes(unerased)
    async with Database(path) as database:
        assert Inbox(database).take_unfinished() == []
    assert not any(slots.read_bytes())


async def test_a_message_whose_commit_fails_is_there_for_the_next_run(path, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_MS", 0)
    async with Database(path):
        pass
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        async with Database(path) as database:
            inbox = Inbox(database)
            other.execute("BEGIN IMMEDIATE")
            inbox.finish(await inbox.add("key", SECRET, 0, begun=True))
    async with Database(path) as database:
        assert Inbox(database).take_unfinished() == [Unfinished(1, 0, True, SECRET)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.replace(b"words", bytes(5)),
        lambda content: content[: content.index(b"words")],
        lambda content: content[:SLOT_BYTES] + b"\xff" * (SLOTS - 1) * SLOT_BYTES,
    ],
)
async def test_half_a_record_is_passed_over_and_spares_the_others(path, damage):
    async with Database(path) as database:
        inbox = Inbox(database)
        await inbox.add("whole", {"n": 1}, 0, begun=True)
        await inbox.add("torn", SECRET, 0, begun=True)
    slots = path.with_suffix(".inbox")
    slots.write_bytes(damage(slots.read_bytes()))
    async with Database(path) as database:
        inbox = Inbox(database)
        assert inbox.take_unfinished() == [Unfinished(1, 0, True, {"n": 1})]
        assert not inbox.has_seen("torn", 0)
    assert not any(slots.read_bytes()[SLOT_BYTES:])


async def test_its_file_is_private_and_named_when_it_cannot_be_used(path):
    slots = path.with_suffix(".inbox")
    async with Database(path) as database:
        slots.mkdir()
        with pytest.raises(PlugbayError, match=r"plugbay\.inbox cannot be used: Is a directory"):
            Inbox(database)
        slots.rmdir()
        Inbox(database)
    assert slots.stat().st_mode & 0o777 == 0o600


async def test_it_forgets_finished_messages_but_never_an_unfinished_one(path, monkeypatch):
    monkeypatch.setattr(inbox_module, "PRUNE_EVERY", 1)
    async with Database(path) as database:
        inbox = Inbox(database)
        await inbox.add("waiting", {"n": 1}, 0, begun=False)
        await inbox.add("begun", {"n": 2}, 0, begun=True)
        inbox.finish(await inbox.add("finished", {}, 0, begun=True))
        assert (inbox.has_seen("finished", 299), inbox.has_seen("finished", 301)) == (True, False)
        await database.settle()
        inbox.finish(await inbox.add("new", {}, 301, begun=True))
        assert await database.read("SELECT key FROM inbox") == [("waiting",), ("new",)]
        async with after_a_kill(path) as (again, _):
            assert [each.message for each in again.take_unfinished()] == [{"n": 1}, {"n": 2}]
