"""No source may hold a link, so each one in a plugin's folder is the operator's or the plugin's."""

import errno
import json
import os
import shutil

import pytest

from plugbay_host.home import Home
from plugbay_host.plugins.install.exchange import Exchange
from plugbay_host.plugins.install.receipts import Receipt
from plugbay_host.plugins.install.tree import Tree

ID = "acme.notes"
KINDS = {
    "python": {"plugin.py": ""},
    "command": {"_manifest.json": json.dumps({"id": ID, "command": ["./run"]}), "run": ""},
}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Receipt(id=ID, folder=ID, files={name: Tree(folder).digest(name) for name in files})


@pytest.fixture(params=["file", "folder", "missing"])
def target(request, tmp_path):
    put(outside := tmp_path / "outside", {"file": "mine", "folder/inner.py": "mine"})
    yield outside / request.param
    assert sorted(Tree(outside).names()) == ["file", "folder/inner.py"]
    assert {(outside / name).read_text() for name in Tree(outside).names()} == {"mine"}


@pytest.fixture
def begin(plugins, tmp_path):
    def begin_upgrade(previous, files):
        change = Exchange.to(Home(plugins.home), put(tmp_path / "new", files), previous)
        change.begin(tmp_path / "new" if files else None)
        return change

    return begin_upgrade


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("recorded", [True, False], ids=["installed", "by hand"])
@pytest.mark.parametrize("uninstall", [False, True], ids=["upgrade", "uninstall"])
def test_a_link_stays_where_it_is(plugins, begin, target, kind, recorded, uninstall):
    folder, links = plugins.folder(ID), ("mine.py", "lib/mine.py", "notes.db", "dropped.py")
    previous = put(folder, KINDS[kind] | {"lib/old.py": "", "dropped.py": ""})
    (folder / "dropped.py").unlink()
    for name in links:
        (folder / name).symlink_to(target)

    begin(previous if recorded else None, {} if uninstall else KINDS[kind]).commit()

    assert {(folder / name).readlink() for name in links} == {target}
    assert not (folder / "lib/old.py").exists()


@pytest.mark.parametrize("ending", ["commit", "commit across file systems", "undo"])
def test_a_link_in_the_place_of_new_code_is_set_aside(plugins, begin, target, ending, monkeypatch):
    folder, links = plugins.folder(ID), ("both.py", "added.py", "was_a_folder.py/link")
    previous = put(folder, KINDS["python"] | {"both.py": "1"})
    (folder / "both.py").unlink()
    (folder / "was_a_folder.py").mkdir()
    for name in links:
        (folder / name).symlink_to(target)
    new = dict.fromkeys(("plugin.py", "both.py", "added.py", "was_a_folder.py"), "2")
    change = begin(previous, new)

    def cannot_rename(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    if ending == "undo":
        change.undo()
        place = folder
    else:
        if ending != "commit":
            monkeypatch.setattr(shutil.os, "rename", cannot_rename)
        place = change.commit()
        assert {(folder / name).read_text() for name in new} == {"2"}
    assert {(place / name).readlink() for name in links} == {target}


def test_an_uninstall_leaves_no_link_that_makes_the_folder_a_plugin(plugins, begin):
    put(folder := plugins.folder(ID), {"main.py": ""})
    (folder / "plugin.py").symlink_to("main.py")
    saved = begin(None, {}).commit()
    assert not folder.exists() and str((saved / "plugin.py").readlink()) == "main.py"
