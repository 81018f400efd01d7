"""Imports a plugin from its snapshot while `__file__` stays its real folder.

An edit on disk therefore never reaches running code through a late import, and files kept beside the
code stay where the plugin expects them.
"""

import importlib
import importlib.util
import linecache
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import (
    BYTECODE_SUFFIXES,
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
    SourcelessFileLoader,
)
from pathlib import Path
from types import CodeType, ModuleType

import plugbay_sdk
from plugbay_runner.sharing import release_free_memory


@cache
def serve_sdk_as_maibot() -> None:
    """Make `maibot_sdk` this SDK, ahead of any installed copy."""
    sys.modules["maibot_sdk"] = plugbay_sdk
    for found in pkgutil.iter_modules(plugbay_sdk.__path__):
        sys.modules[f"maibot_sdk.{found.name}"] = importlib.import_module(f"plugbay_sdk.{found.name}")


def import_plugin(plugin_id: str, folder: Path, sources: Mapping[str, bytes]) -> ModuleType:
    """Run `plugin.py` as a package whose search path is the plugin's folder."""
    serve_sdk_as_maibot()
    snapshot = _Snapshot(folder, sources)
    sys.path_hooks.insert(0, snapshot.finder_for)
    sys.meta_path.append(snapshot)

    safe_id = re.sub(r"[^0-9A-Za-z_]", "_", plugin_id)
    name = f"_maibot_plugin_{'_' if safe_id[0].isdigit() else ''}{safe_id}"
    spec = snapshot.module_spec(name, folder / "plugin.py", package=folder)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(module)
    release_free_memory()  # Compiling needs many times what it leaves.
    return module


@contextmanager
def naming_the_encoding(source: bytes, path: str) -> Iterator[None]:
    """Around a compile. Python blames null bytes for UTF-16, and some string's first byte for GBK."""
    try:
        yield
    except SyntaxError, ValueError:
        if _is_text(source):
            raise
        raise SyntaxError("this file is not UTF-8 text. Save it as UTF-8", (path, 1, None, None)) from None


def _is_text(source: bytes) -> bool:
    try:
        return "\0" not in importlib.util.decode_source(source)
    except SyntaxError, UnicodeDecodeError:
        return False


class _Snapshot:
    def __init__(self, folder: Path, sources: Mapping[str, bytes]) -> None:
        self.folder = folder
        self.files = {folder / relative: source for relative, source in sources.items()}
        self.directories = {folder / parent for relative in sources for parent in Path(relative).parents}

    def finder_for(self, entry: str) -> _DirectoryFinder:
        directory = Path(entry).absolute()
        if directory not in self.directories:
            raise ImportError("not part of the plugin", path=entry)
        return _DirectoryFinder(self, directory)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Plugins may import themselves by their folder's name."""
        return self.package_spec(fullname, self.folder) if fullname == self.folder.name else None

    def package_spec(self, name: str, directory: Path) -> ModuleSpec:
        if directory / "__init__.py" in self.files:
            return self.module_spec(name, directory / "__init__.py", package=directory)
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = [str(directory)]
        return namespace

    def module_spec(self, name: str, file: Path, *, package: Path | None = None) -> ModuleSpec:
        spec = ModuleSpec(name, _SourceLoader(name, str(file), self.files[file]), origin=str(file))
        spec.has_location = True
        spec.submodule_search_locations = [str(package)] if package else None
        return spec


class _DirectoryFinder:
    def __init__(self, snapshot: _Snapshot, directory: Path) -> None:
        self._snapshot = snapshot
        self._directory = directory
        # For what a snapshot lacks: compiled modules, and code that the plugin downloads or generates.
        self._disk = FileFinder(
            str(directory),
            (ExtensionFileLoader, EXTENSION_SUFFIXES),
            (SourceFileLoader, SOURCE_SUFFIXES),
            (SourcelessFileLoader, BYTECODE_SUFFIXES),
        )

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        snapshot = self._snapshot
        name = fullname.rpartition(".")[2]
        package, module = self._directory / name, self._directory / f"{name}.py"
        if module in snapshot.files and package / "__init__.py" not in snapshot.files:
            return snapshot.module_spec(fullname, module)
        if package in snapshot.directories:
            return snapshot.package_spec(fullname, package)
        return self._disk.find_spec(fullname, target)

    def invalidate_caches(self) -> None:
        self._disk.invalidate_caches()

    def iter_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        """For `pkgutil`, with which plugins discover their own parts."""
        for file in sorted(self._snapshot.files):
            if file.name != "__init__.py":
                if file.parent == self._directory:
                    yield prefix + file.stem, False
            elif file.parent.parent == self._directory:
                yield prefix + file.parent.name, True


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)

    def get_code(self, fullname: str) -> CodeType:
        # Without a modification time, tracebacks keep these lines when the file on disk changes.
        lines = [line.decode("utf-8-sig", "replace") for line in self._source.splitlines(keepends=True)]
        linecache.cache[self.path] = (len(self._source), None, lines, self.path)
        with naming_the_encoding(self._source, self.path):
            return compile(self._source, self.path, "exec", dont_inherit=True)
