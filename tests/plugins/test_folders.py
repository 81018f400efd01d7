"""Discovery and snapshots, on real folders."""

import os

import pytest

from plugbay_host.errors import UnknownPlugin
from plugbay_host.home import Home
from plugbay_host.plugins.discovery import discover, find
from plugbay_host.plugins.snapshot import (
    MAX_SOURCE_BYTES,
    SnapshotError,
    SnapshotStore,
    is_source,
    take_snapshot,
)

ECHO = {"plugin.py": "", "_manifest.json": '{"id": "acme.echo"}'}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "我的 home")


def put(home, name, files):
    for relative, text in files.items():
        path = home.plugins / name / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return home.plugins / name


def test_every_plugin_folder_is_listed_with_its_cause(home):
    assert discover(home) == {}
    put(home, "good", ECHO)
    put(home, "bare", {"plugin.py": ""})
    put(home, "no-id", {**ECHO, "_manifest.json": "{}"})
    put(home, "comma", {**ECHO, "_manifest.json": '{"id": "acme.comma",}'})
    put(home, "no-code", {"_manifest.json": '{"id": "acme.empty"}'})
    put(home, "unzipped", {"inner/plugin.py": ""})
    put(home, "notes", {"todo.txt": ""})
    put(home, "Data", ECHO)
    put(home, ".hidden", ECHO)
    errors = {plugin_id: found.error for plugin_id, found in discover(home).items()}
    assert "id: Field required" in errors.pop("no-id")
    assert "line 1" in errors.pop("acme.comma")
    assert "no plugin.py" in errors.pop("acme.empty")
    assert "too deep" in errors.pop("unzipped")
    assert errors == {"acme.echo": None, "bare": None}


async def test_a_folder_whose_name_is_not_utf8_is_told_to_be_renamed(plugins, start):
    plugins.write(os.fsdecode("运势".encode("gbk")), id="acme.luck", name="luck")
    status = (await start()).status()["acme.luck"]
    assert "not UTF-8. Rename it" in status.error and not status.warnings


@pytest.mark.parametrize(
    ("typed", "hint"), [("echo", "Use its plugin's id"), ("acme.eco", "Did you mean"), ("zzz", "It has")]
)
def test_a_mistyped_id_leads_to_the_real_one(home, typed, hint):
    put(home, "echo", ECHO)
    with pytest.raises(UnknownPlugin, match=f"{hint}.*acme.echo"):
        find(home, typed)


def test_a_running_plugin_keeps_its_id_through_a_broken_manifest(home):
    folder = put(home, "echo", {**ECHO, "_manifest.json": ""})
    assert list(discover(home, {folder: "acme.echo"})) == ["acme.echo"]


def test_who_gets_a_shared_id(home):
    copy, original = put(home, "copy", ECHO), put(home, "original", ECHO)

    def listing(*known):
        return {key: (found.folder, found.blocked) for key, found in discover(home, *known).items()}

    assert listing() == {"acme.echo": (copy, True), "acme.echo@original": (original, True)}
    original_wins = {"acme.echo": (original, False), "acme.echo@copy": (copy, True)}
    assert listing({original: "acme.echo"}) == original_wins
    put(home, "copy", {"config.toml": "plugin.enabled = false"})
    assert listing() == original_wins


@pytest.mark.parametrize("extra", [{}, {"data/__init__.py": ""}], ids=["data", "data package"])
def test_the_digest_changes_exactly_when_a_source_does(home, extra):
    folder = put(home, "echo", {**ECHO, "env/pyvenv.cfg": "", **extra})
    code = ["plugin.py", "a/b.py", "a/data/c.py", "_manifest.json", *(["data/x.py"] if extra else [])]
    rest = ["config.toml", "env/x.py", ".git/x.py", "node_modules/x.py", "._a.py", "a/_manifest.json"]
    for name in dict.fromkeys([*code, *rest, "data/x.py"]):
        before = take_snapshot(folder).digest
        put(home, "echo", {name: '{"id": "changed"}'})
        assert (take_snapshot(folder).digest != before) == is_source(folder, folder / name) == (name in code)


def test_data_is_read_only_for_a_plugin_that_imports_from_it(home):
    folder = put(home, "echo", {**ECHO, "data/words.py": ""})
    assert list(take_snapshot(folder).sources) == ["plugin.py"]
    put(home, "echo", {"plugin.py": "from .data.words import WORDS"})
    assert "data/words.py" in take_snapshot(folder).sources


def test_links_lead_nowhere_outside_the_folder(home):
    folder, outside = put(home, "echo", ECHO), put(home, "other", {"secret.py": "1"})
    (folder / "file.py").symlink_to(outside / "secret.py")
    (folder / "folder").symlink_to(outside)
    (folder / "alias.py").symlink_to("plugin.py")
    (link := home.plugins / "link").symlink_to(folder)
    assert take_snapshot(link).sources.keys() == {"plugin.py", "alias.py"}


def test_too_much_source_is_refused(home):
    folder = put(home, "echo", {**ECHO, "a.py": "#"})
    os.truncate(folder / "plugin.py", MAX_SOURCE_BYTES)
    with pytest.raises(SnapshotError, match="32 MiB"):
        take_snapshot(folder)


def test_the_store_returns_what_was_saved_or_says_why_not(home):
    store, snapshot = SnapshotStore(home.snapshots), take_snapshot(put(home, "echo", ECHO))
    store.save(snapshot)
    store.prune({snapshot.digest})
    assert store.load(snapshot.digest, snapshot.folder) == snapshot
    os.truncate(next(home.snapshots.iterdir()), 40)
    with pytest.raises(SnapshotError, match="damaged"):
        store.load(snapshot.digest, snapshot.folder)
    store.prune(set())
    assert list(home.snapshots.iterdir()) == []
