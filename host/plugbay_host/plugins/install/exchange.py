"""Puts one version's files in place of another's, in a way that can be undone or finished after a kill.

The plugin's folder itself stays, and so does all its data: the running version holds files there open, and
its sandbox knows that very folder. Only shipped files move, each by a rename, and a journal says which.
Of those, only unedited Python code is ever deleted: any other may be data that came with a used copy.
No link is ever shipped, so one moves only to make way for code, and is then kept too.
Every step can be run again, so `recover` just repeats the undoing or the finishing.
"""

import re
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from plugbay_host.home import Home
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.discovery import is_code
from plugbay_host.plugins.install.receipts import Receipt, records_of, replaced_in, save, write_receipt
from plugbay_host.plugins.install.tree import Digests, InstallError, Tree
from plugbay_host.plugins.kinds import MARKERS
from plugbay_host.plugins.manifest import MANIFEST_NAME

# In `plugins/`, because a rename cannot leave its file system. Discovery skips dot folders.
_WORK_PREFIX = ".exchange-"
# While one of these exists, a database has changes that its own file does not show.
_SQLITE_LOGS = ("-wal", "-journal")
# SQLite trusts whichever of these lie beside a database, so they come and go only with it.
_BESIDE_SQLITE = re.compile(r"(.+)-(?:wal|shm|journal)")


class _Journal(BaseModel):
    receipt: Receipt
    # What was shipped before.
    shipped: Digests
    # Whether what was shipped before and is no longer stays where it is.
    leaves_assets: bool
    # Names the folder for what is taken out, so that no exchange overwrites another's.
    started: str
    incoming: list[str] = []
    outgoing: list[str] = []
    # Files that the old version may read until the new one serves.
    outgoing_last: list[str] = []
    is_new_folder: bool = False
    committed: bool = False


class Exchange:
    def __init__(self, home: Home, journal: _Journal) -> None:
        self._home, self._journal = home, journal
        receipt = journal.receipt
        self._records = records_of(home, receipt.id)
        self._work = home.plugins / f"{_WORK_PREFIX}{receipt.id}"
        self._live = Tree(home.plugins / receipt.folder)
        self._new, self._old = Tree(self._work / "new"), Tree(self._work / "old")
        # Shipped files that were not put in place, because the plugin's own stand there.
        self.kept: list[str] = []

    @classmethod
    def to(cls, home: Home, receipt: Receipt, previous: Receipt | None) -> Exchange:
        """A receipt without files makes it an uninstall."""
        if (unsettled := records_of(home, receipt.id) / "journal.json").exists():
            raise InstallError(
                f"{unsettled}: an earlier install was cut short. Restart Plugbay to settle it."
            )
        # A folder may have been a bot's working copy, and nothing tells its data from its assets.
        was_folder = bool(previous and previous.origin and previous.origin.kind == "folder")
        journal = _Journal(
            receipt=receipt,
            shipped=previous.files if previous else {},
            leaves_assets=was_folder and bool(receipt.files),
            started=f"{datetime.now():%Y%m%d-%H%M%S.%f}",
        )
        return cls(home, journal)

    @property
    def moves_assets(self) -> bool:
        return not all(map(self._is_code, self._journal.outgoing))

    def begin(self, files: Path | None, being_written: Collection[str] = ()) -> None:
        """Bring in the tree `files`. Afterwards call `commit` or `undo`, even if this raises."""
        journal = self._journal
        shutil.rmtree(self._work, ignore_errors=True)
        self._work.mkdir(parents=True)
        if files:
            shutil.move(files, self._new.root)
        journal.is_new_folder = files is not None and not self._live.root.exists()
        if journal.is_new_folder:
            self._save()
            self._new.root.rename(self._live.root)
            return
        self._choose(being_written)
        self._save()
        incoming, outgoing = set(journal.incoming), set(journal.outgoing)
        for name in sorted(outgoing - incoming):
            self._take_out(name)
            self._live.prune(name)
        for name in journal.incoming:
            if name in outgoing:
                self._take_out(name)
            if not self._live.has(name):
                self._new.move(name, self._live)

    def commit(self) -> Path | None:
        """Returns the folder that keeps what was taken out, if that was more than unedited code."""
        journal = self._journal
        journal.committed = True
        self._save()
        for name in journal.outgoing_last:
            if self._is_as_shipped(self._live, name):
                self._take_out(name)
                self._live.prune(name)
        for name in list(self._old.names()):
            if self._old.digest(name) != journal.shipped.get(name, "") and not self._is_code(name):
                self._give_back(name)
        saved = self._set_aside(
            [name for name in self._old.names(with_folders=True) if not self._is_disposable(name)]
        )
        write_receipt(self._home, journal.receipt)
        if not journal.receipt.files:
            _remove_if_empty(self._live.root)
        self._end()
        return saved

    def undo(self) -> None:
        journal = self._journal
        if journal.is_new_folder and self._live.root.exists():
            # The one rename has happened, so the new version is whole.
            self.commit()
            return
        for name in journal.incoming:
            placed = not self._new.has(name) and self._live.has(name)
            if placed and (self._is_code(name) or self._live.digest(name) == journal.receipt.files[name]):
                self._live.move(name, self._new)
                self._live.prune(name)
        for name in journal.outgoing:
            if self._old.has(name) and not self._live.has(name) and not self._live.obstacle(name):
                self._old.move(name, self._live)
        self._set_aside(list(self._old.names(with_folders=True)))
        self._end()

    def _choose(self, being_written: Collection[str]) -> None:
        journal, live, wanted = self._journal, self._live, self._journal.receipt.files

        def may_go(name: str) -> bool:
            if database := self._database_of(name):
                return may_go(database)
            return self._is_code(name) or (name not in being_written and self._is_as_shipped(live, name))

        # With no record of what was shipped, all code is taken to be the old version's.
        before = journal.shipped or filter(self._is_code, live.names())
        needed = {str(parent) for name in wanted for parent in Path(name).parents}
        for name in before:
            # A marker that stayed would decide what kind of plugin the folder is.
            if live.is_link(name) and name not in MARKERS:
                continue
            if name not in wanted and live.has(name) and may_go(name):
                in_the_way = name in needed or any(str(parent) in wanted for parent in Path(name).parents)
                if self._is_code(name) or in_the_way:
                    journal.outgoing.append(name)
                elif not journal.leaves_assets:
                    journal.outgoing_last.append(name)
        leaving = set(journal.outgoing)
        for name, digest in wanted.items():
            if (obstacle := live.obstacle(name)) and obstacle not in leaving:
                if self._is_code(name):
                    raise InstallError(
                        f"{live.root / obstacle}: is a link or a file, and the new version needs a folder "
                        "there. Move it away, then try again."
                    )
                self.kept.append(name)
            elif not live.has(name):
                database = self._database_of(name)
                if not database or database in journal.incoming:
                    journal.incoming.append(name)
            elif live.digest(name) != digest:
                if may_go(name):
                    journal.outgoing.append(name)
                    journal.incoming.append(name)
                elif any(gone.startswith(f"{name}/") for gone in leaving):
                    journal.incoming.append(name)
                elif name != CONFIG_NAME and digest != journal.shipped.get(name):
                    self.kept.append(name)

    def _is_code(self, name: str) -> bool:
        return is_code(self._live.root, name)

    def _database_of(self, name: str) -> str | None:
        """The file in the plugin's folder that `name` is a log of."""
        found = _BESIDE_SQLITE.fullmatch(name)
        return found[1] if found and stat.S_ISREG(self._live.mode(found[1]) or 0) else None

    def _is_as_shipped(self, tree: Tree, name: str) -> bool:
        return (
            name != CONFIG_NAME
            and tree.digest(name) == self._journal.shipped.get(name, "")
            and not any(tree.has(name + suffix) for suffix in _SQLITE_LOGS)
        )

    def _is_disposable(self, name: str) -> bool:
        # Not `_is_code`: in a plugin of another kind, that is true of whatever it wrote beside its program.
        return (name.endswith(".py") or name == MANIFEST_NAME) and self._is_as_shipped(self._old, name)

    def _take_out(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._live.move(name, self._old)

    def _give_back(self, name: str) -> None:
        """The old version wrote to the file as it was being moved, which makes it data after all."""
        is_free = not self._live.has(name) and not self._live.obstacle(name)
        if is_free or self._live.digest(name) == self._journal.receipt.files.get(name, ""):
            self._old.move(name, self._live)

    def _set_aside(self, names: list[str]) -> Path | None:
        aside = replaced_in(self._home, self._journal.receipt.id) / self._journal.started
        for name in names:
            if stat.S_IFMT(self._old.mode(name) or 0) in (stat.S_IFREG, stat.S_IFLNK):
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
                # A move that was cut short may have left the link there, and `move` would follow it.
                (aside / name).unlink(missing_ok=True)
                shutil.move(self._old.root / name, aside / name)
        return aside if aside.exists() else None

    def _save(self) -> None:
        save(self._records / "journal.json", self._journal)

    def _end(self) -> None:
        (self._records / "journal.json").unlink(missing_ok=True)
        shutil.rmtree(self._work, ignore_errors=True)


def interrupted(home: Home) -> list[Path]:
    return sorted(home.state.glob("installs/*/journal.json"))


def recover(home: Home) -> list[str]:
    """Settle what a killed process left half done, and return what cannot be. Hold the home's lock."""
    problems = []
    for path in interrupted(home):
        try:
            journal = _Journal.model_validate_json(path.read_bytes())
            exchange = Exchange(home, journal)
            if journal.committed:
                exchange.commit()
            else:
                exchange.undo()
        except (OSError, ValidationError) as error:
            cause = error if isinstance(error, OSError) else "it is damaged"
            problems.append(
                f"{path}: an interrupted install cannot be settled: {cause}. Mend that, or delete this "
                f"file and run: plugbay upgrade {path.parent.name}"
            )
    for work in () if problems else home.plugins.glob(f"{_WORK_PREFIX}*"):
        shutil.rmtree(work, ignore_errors=True)
    return problems


def purge(home: Home, plugin_id: str, folder: Path | None) -> list[str]:
    """Delete all that is the plugin's. Returns what could not be deleted, each with its reason."""
    left: list[str] = []

    def delete(path: Path) -> None:
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
                if path.exists():
                    shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            left.append(f"{path}: {error.strerror}")

    for path in filter(None, (folder, home.data_dir(plugin_id), home.temp_dir(plugin_id))):
        delete(path)
    delete(home.snapshots / plugin_id)
    delete(home.tables_dir(plugin_id))
    if not left:  # Otherwise the receipt lets the operator purge again.
        delete(records_of(home, plugin_id))
    return left


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
