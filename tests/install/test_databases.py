"""SQLite replays whatever log lies beside a database, so the two may only move together."""

import shutil
import sqlite3
from contextlib import closing

from plugbay_host.home import Home
from plugbay_host.plugins.install.exchange import Exchange
from plugbay_host.plugins.install.receipts import Origin, Receipt, read_receipt
from plugbay_host.plugins.install.tree import Tree

ID = "acme.notes"


def note(path, text):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("INSERT INTO notes VALUES (?)", [text])


def notes(path):
    with closing(sqlite3.connect(path)) as database:
        return [text for (text,) in database.execute("SELECT text FROM notes")]


def used_copy(folder):
    """As a bot that was killed leaves it: the one note is only in the log."""
    running = folder.with_name("running")
    running.mkdir()
    (running / "plugin.py").touch()
    with closing(sqlite3.connect(running / "notes.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (text)")
        database.execute("INSERT INTO notes VALUES ('brought')")
        return shutil.copytree(running, folder)


def put(home, source):
    files = Tree(shutil.copytree(source, source.with_name("staged")))
    digests = {name: files.digest(name) for name in sorted(files.names())}
    receipt = Receipt(id=ID, folder=ID, origin=Origin(kind="zip", source="notes.zip"), files=digests)
    change = Exchange.to(home, receipt, read_receipt(home, ID))
    change.begin(files.root)
    change.commit()
    return home.plugins / ID / "notes.db"


def test_an_upgrade_lays_no_log_beside_the_plugins_own_database(tmp_path):
    home, source = Home(tmp_path / "home"), used_copy(tmp_path / "source")
    note(put(home, source), "written since")
    assert notes(put(home, source)) == ["brought", "written since"]


def test_an_upgrade_takes_no_log_from_a_database_that_stays(tmp_path):
    home, source = Home(tmp_path / "home"), used_copy(tmp_path / "source")
    put(home, source)
    for path in source.glob("notes.db*"):
        path.unlink()
    assert notes(put(home, source)) == ["brought"]
