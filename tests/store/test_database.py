import asyncio
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kit import eventually
from plugbay_host.errors import PlugbayError
from plugbay_host.store import database as database_module
from plugbay_host.store import history as history_module
from plugbay_host.store import schema
from plugbay_host.store.database import Database
from plugbay_host.store.history import History, Span
from plugbay_host.store.inbox import Inbox
from plugbay_host.store.media import Media
from plugbay_host.store.plugins import PluginRecord, PluginRecords
from plugbay_host.store.routes import Route, RouteHolders
from plugbay_host.store.slots import SLOT_BYTES

ADD = "INSERT INTO cardnames VALUES (?, 'group', 'name')"
COUNT = "SELECT count(*) FROM cardnames"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "状态 state" / "plugbay.db"


async def expect_a_refusal(database):
    with pytest.raises(PlugbayError, match="locked"):
        await database.write(ADD, ["refused"])


async def test_records_and_deferred_writes_outlast_a_restart(path):
    record = PluginRecord("acme.echo", "echo", True, 3, "c", "p")
    async with Database(path) as database:
        await PluginRecords(database).save(record)
        database.defer(ADD, ["a"])
    async with Database(path) as database:
        records = PluginRecords(database)
        assert (records.all(), records.get("new")) == ([record], PluginRecord("new"))
        assert await database.read(COUNT) == [(1,)]


async def test_an_older_file_is_migrated_and_a_failed_step_changes_nothing(path, monkeypatch):
    async with Database(path) as database:
        await database.write(ADD, ["a"])
    step = "ALTER TABLE cardnames ADD COLUMN since"
    known = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*known, f"{step}; SELECT nothing FROM nowhere"])
    with pytest.raises(PlugbayError):
        await Database(path).__aenter__()
    monkeypatch.setattr(schema, "MIGRATIONS", [*known, step])
    async with Database(path) as database:
        assert await database.read("SELECT person_id, since FROM cardnames") == [("a", None)]
    monkeypatch.undo()
    with pytest.raises(PlugbayError, match="written by a newer Plugbay"):
        await Database(path).__aenter__()


async def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    path = tmp_path / "plugbay.db"
    path.write_bytes(junk := b"not a database" * 100)
    with pytest.raises(PlugbayError, match=r"plugbay\.db is damaged"):
        await Database(path).__aenter__()
    assert path.read_bytes() == junk


async def test_one_failed_statement_spares_the_rest_of_its_commit(path):
    async with Database(path) as database:
        results = await asyncio.gather(*(database.write(ADD, [n]) for n in "aab"), return_exceptions=True)
        assert [type(result) for result in results] == [type(None), PlugbayError, type(None)]
        assert await database.read(COUNT) == [(2,)]


async def test_another_programs_lock_delays_writes_but_not_the_loop(path):
    async with Database(path) as database:
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            written = database.write(ADD, ["a"])
            assert await database.read(COUNT) == [(0,)]
            assert not written.done()
            other.execute("COMMIT")
            await written
        assert await database.read(COUNT) == [(1,)]


async def test_deferred_writes_outlast_a_lock_in_their_order_and_up_to_a_limit(path, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_MS", 0)
    monkeypatch.setattr(database_module, "CHECKPOINT_SECONDS", 0.01)
    async with Database(path) as database:
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            for name in ("b", "x" * (database_module.MAX_UNWRITTEN_BYTES + 1), "a"):
                database.defer(ADD, [name])
                database.commit_deferred()
                await expect_a_refusal(database)
            database.defer("UPDATE cardnames SET person_id = person_id || '!'")
            other.execute("COMMIT")
            await eventually(lambda: not database.is_behind)
        assert await database.read("SELECT person_id FROM cardnames ORDER BY 1") == [("a!",), ("b!",)]


async def test_a_read_sees_what_was_put_off_as_soon_as_the_lock_is_gone(path, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_MS", 0)
    async with Database(path) as database:
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            await expect_a_refusal(database)
            assert database.is_behind
            database.defer(ADD, ["a"])
            assert await database.read(COUNT) == [(0,)]
            await expect_a_refusal(database)
        assert await database.read(COUNT) == [(1,)]


async def test_a_write_that_was_refused_earlier_makes_no_later_read_stale(path, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_MS", 0)
    async with Database(path) as database:
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            await expect_a_refusal(database)
        database.defer(ADD, ["x" * 2 * database_module.LOOP_BATCH_BYTES])
        assert await database.read(COUNT) == [(1,)]


async def test_deferred_writes_stay_together_when_there_is_no_room_for_one(path):
    async with Database(path) as database:
        [(pages,)] = await database.read("PRAGMA page_count")
        database._writer.execute(f"PRAGMA max_page_count = {pages}")
        database.defer(ADD, ["large" * 2000])
        database.defer(ADD, ["small"])
        assert await database.read(COUNT) == [(0,)]
        database._writer.execute(f"PRAGMA max_page_count = {2 * pages}")
        assert await database.read(COUNT) == [(2,)]


async def test_it_closes_under_a_lock_that_outlasts_the_time_between_checkpoints(path, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_MS", 50)
    monkeypatch.setattr(database_module, "CHECKPOINT_SECONDS", 0.01)
    async with Database(path):
        pass
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        async with Database(path) as database:
            await database.write(ADD, ["kept"])
            other.execute("BEGIN IMMEDIATE")
            database.defer(ADD, ["lost"])
        assert other.execute("SELECT person_id FROM cardnames").fetchall() == [("kept",)]


async def test_reads_see_deferred_writes_across_checkpoints_that_keep_the_log_short(path, monkeypatch):
    monkeypatch.setattr(database_module, "CHECKPOINT_BYTES", 50 * 4096)
    async with Database(path) as database:
        for number in range(200):
            database.defer(ADD, [number])
            assert await database.read(COUNT) == [(number + 1,)]
            # Commits go on during the early copy, so a slow disk would decide the log's size.
            await eventually(lambda: not database._copying)
        assert path.with_name("plugbay.db-wal").stat().st_size < 100 * 4096


async def test_a_few_large_writes_bring_a_checkpoint_too(path, monkeypatch):
    monkeypatch.setattr(database_module, "CHECKPOINT_SECONDS", 600)
    monkeypatch.setattr(database_module, "CHECKPOINT_BYTES", 1_000_000)
    async with Database(path) as database:
        await database.write(ADD, ["x" * 1_000_000])
        await eventually(lambda: path.stat().st_size > 1_000_000)


async def test_the_log_of_a_killed_host_does_not_grow_on(path):
    async with Database(path) as database:
        await database.write(ADD, ["a" * 1_000_000])
        killed = shutil.copytree(path.parent, path.parent.with_name("killed")) / path.name
    left = (log := killed.with_name("plugbay.db-wal")).stat().st_size
    async with Database(killed) as database:
        await database.write(ADD, ["b" * 100_000])
        assert (await database.read(COUNT), log.stat().st_size) == ([(2,)], left)


async def test_a_route_is_committed_no_later_than_a_message_that_came_by_it(path):
    async with Database(path) as database:
        RouteHolders(database).set(Route("qq", "1"), "acme.gateway")
        await Inbox(database).add("key", {}, 0, begun=False)
        with closing(sqlite3.connect(path)) as other:
            assert other.execute("SELECT * FROM routes").fetchall() == [("qq", "1", "", "acme.gateway")]


@pytest.mark.parametrize("reason", ["a new route", "an earlier message", "a long wait"])
async def test_a_message_waits_for_a_busy_writer_only_with_a_reason(path, monkeypatch, reason):
    monkeypatch.setattr(database_module, "MAX_LAG_SECONDS", 600)
    async with Database(path) as database, asyncio.TaskGroup() as tasks:
        inbox = Inbox(database)

        def is_accepted_at_once(text):
            return tasks.create_task(
                inbox.add(text[:9], {"text": text}, 0, begun=True), eager_start=True
            ).done()

        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            database.defer(ADD, ["a"])
            database.commit_deferred()
            assert is_accepted_at_once("first")
            if reason == "a new route":
                RouteHolders(database).set(Route("qq", "1"), "acme.gateway")
            elif reason == "an earlier message":
                assert not is_accepted_at_once("x" * SLOT_BYTES)
            else:
                monkeypatch.setattr(database_module, "MAX_LAG_SECONDS", 0)
            assert not is_accepted_at_once("second")
        await eventually(lambda: not database.is_behind)
        assert is_accepted_at_once("third")


async def test_no_commit_on_the_loop_starts_a_new_log(path, monkeypatch):
    """That commit would sync. Each new log has a new header."""
    monkeypatch.setattr(database_module, "CHECKPOINT_BYTES", 1)
    asyncio.get_running_loop().set_default_executor(threads := ThreadPoolExecutor(1))
    log = path.with_name("plugbay.db-wal")
    async with Database(path) as database:
        database.insist(ADD, ["a"])
        threads.submit(int).result()  # The copy ends while the loop is busy.
        header = log.read_bytes()[:32]
        database.insist(ADD, ["b"])
        assert log.read_bytes()[:32] == header
        await eventually(lambda: log.read_bytes()[:32] != header)


async def test_a_query_for_too_much_history_is_refused(path, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_RESULTS", 2)
    async with Database(path) as database:
        history = History(database)
        for second in range(3):
            sender = {"user_info": {"user_id": "1"}}
            fields = {"session_id": "chat", "account_id": "bot", "is_command": False, "message_info": sender}
            history.put({"message_id": "same", "timestamp": str(second), **fields})
        assert (await history.find("same"))["timestamp"] == "2"
        assert len(await history.during(Span(), 2)) == 2
        with pytest.raises(PlugbayError, match="smaller `limit`"):
            await history.during(Span())


def test_a_media_hash_is_never_a_path(tmp_path):
    media = Media(tmp_path / "media")
    assert media.get(media.put(b"picture")) == b"picture"
    (tmp_path / "secret").write_text("secret")
    assert media.get(str(tmp_path / "secret")) is None


async def test_a_read_that_failed_halfway_leaves_later_reads_current(path):
    async with Database(path) as database:
        await asyncio.gather(*(database.write(ADD, [name]) for name in "abc"))
        with pytest.raises(ZeroDivisionError) as failure:
            await database.read_as(lambda row: 1 / 0, "SELECT * FROM cardnames")
        await database.write(ADD, ["d"])
        assert await database.read(COUNT) == [(4,)], failure
        with pytest.raises(PlugbayError, match="surrogate"):
            await database.read("SELECT ?", ["\ud800"])
