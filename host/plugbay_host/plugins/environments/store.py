"""A home's environments: built whole or not at all, shared by equal needs, and removed when unused.

`<key>/` is finished, and `<key>.draft/` is being built by whoever holds `<key>.lock`.
"""

import asyncio
import fcntl
import json
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.environments.needs import Needs
from plugbay_host.plugins.environments.recipe import Recipe, replaced_libraries
from plugbay_host.plugins.environments.uv import InstallFailed, Progress, Uv, advice, lacks_a_wheel, run_tool
from plugbay_host.plugins.snapshot import Snapshot, SnapshotStore, take_snapshot
from plugbay_host.plugins.system_paths import system_policy
from plugbay_host.settings import Settings
lazy from plugbay_host.plugins.environments.builds import Builder, can_build

_PACKAGES = "packages"
_INVENTORY = "inventory.json"
_COMPILED = "compiled"
_LOCK_POLL = 0.02
_MAX_RECIPES = 1000
_COMPILE = (
    "import compileall, os, sys; os.nice(19); compileall.compile_dir(sys.argv[1], quiet=2); "
    "open(sys.argv[2], 'w')"
)


@dataclass(frozen=True)
class Environment:
    key: str
    # The folder to import from.
    path: Path
    # The runner's libraries of which it has another version, so that its runner cannot be forked.
    replaces: tuple[str, ...]


class Environments:
    """Needs no running host. Several processes may use one home's environments at once."""

    def __init__(self, home: Home, settings: Settings) -> None:
        self.root = home.state / "environments"
        self._home = home
        self._settings = settings.packages
        self._debugged = {plugin_id for plugin_id, rules in settings.plugins.items() if rules.debug_port}
        self._recipes: dict[str, Recipe] = {}
        self._held: Counter[str] = Counter()
        self._compiling = asyncio.Lock()
        self._collecting = asyncio.Lock()
        self._collection_due = False

    async def needs(self, snapshot: Snapshot) -> Needs:
        return (await self._recipe(snapshot)).needs

    async def provide(self, snapshot: Snapshot, progress: Progress = lambda _: None) -> Environment | None:
        """None if the plugin needs no packages. `progress` is called only if there is something to install.

        Raises `InstallFailed` or `RequirementsError`.
        """
        recipe = await self._recipe(snapshot)
        if (key := recipe.key) is None:
            return None
        with self._holding(key), ExitStack() as lock:
            if found := await asyncio.to_thread(self._intact, key):
                return found
            progress(f"Installing {', '.join(recipe.needs.packages)}")
            try:
                with anyio.fail_after(self._settings.install_timeout):
                    while not self._try_lock(key, lock):
                        await asyncio.sleep(_LOCK_POLL)
                    found = await asyncio.to_thread(self._intact, key)
                    return found or await self._build(key, recipe, snapshot, progress)
            except TimeoutError:
                raise InstallFailed(
                    f"its packages were not installed within {self._settings.install_timeout:g} s. "
                    "Set a nearer packages.index_url or a longer packages.install_timeout, then reload."
                ) from None
            except OSError as error:
                raise InstallFailed(f"its packages could not be installed in {self.root}: {error}") from None

    def holding(self, environment: Environment | None) -> AbstractContextManager[None]:
        """Keep an environment from being collected."""
        return self._holding(environment.key if environment else None)

    @contextmanager
    def _holding(self, key: str | None) -> Iterator[None]:
        held = Counter([key] if key else [])
        self._held += held
        try:
            yield
        finally:
            self._held -= held

    async def compile(self, environment: Environment) -> None:
        """Write the bytecode that makes later starts quick. It is slow, so no start waits for it."""
        done = environment.path.with_name(_COMPILED)
        async with self._compiling:
            if environment.path.exists() and not done.exists():
                command = [sys.executable, "-I", "-S", "-c", _COMPILE, str(environment.path), str(done)]
                with self.holding(environment):
                    await run_tool(command, {}, done.parent, lambda _: None)
                await self.collect()  # It may have fallen out of use meanwhile.

    async def collect(self) -> None:
        """Remove what neither a plugin's folder nor its current or previous version needs."""
        self._collection_due = True
        async with self._collecting:
            if not self._collection_due:  # One pass serves all who waited for the one before it.
                return
            self._collection_due = False
            present = {path.name.partition(".")[0] for path in self.root.glob("*")}
            if not (candidates := present - self._held.keys()):
                return
            for key in await asyncio.to_thread(self._unused, candidates):
                with ExitStack() as lock, suppress(OSError):
                    if key not in self._held and self._try_lock(key, lock):
                        (self.root / key / _INVENTORY).unlink(missing_ok=True)
                        await anyio.to_thread.run_sync(_remove, self.root / key, self.root / f"{key}.draft")

    async def _recipe(self, snapshot: Snapshot) -> Recipe:
        return self._recipes.get(snapshot.digest) or await asyncio.to_thread(self._work_out, snapshot)

    def _work_out(self, snapshot: Snapshot) -> Recipe:
        if len(self._recipes) > _MAX_RECIPES:
            self._recipes.clear()
        debugged = snapshot.manifest.id in self._debugged
        recipe = self._recipes.get(snapshot.digest) or Recipe.of(snapshot, debugged=debugged)
        self._recipes[snapshot.digest] = recipe
        return recipe

    def _intact(self, key: str) -> Environment | None:
        packages = self.root / key / _PACKAGES
        try:
            inventory: dict[str, int] = json.loads((self.root / key / _INVENTORY).read_bytes())
            if all(os.lstat(f"{packages}/{name}").st_size == size for name, size in inventory.items()):
                return self._finished(key)
        except OSError, ValueError:
            pass
        return None

    async def _build(self, key: str, recipe: Recipe, snapshot: Snapshot, progress: Progress) -> Environment:
        draft = self.root / f"{key}.draft"
        built = draft / "environment"
        requirements, wheels = draft / "requirements.txt", draft / "wheels"
        folders = [self._home.root / folder.expanduser() for folder in self._settings.wheels]
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise InstallFailed(f"{missing[0]}: is not a folder. Correct packages.wheels in plugbay.toml.")
        try:
            # anyio's threads are waited for when cancelled, so none writes on after the lock is gone.
            await anyio.to_thread.run_sync(_remove, draft)
            await anyio.to_thread.run_sync(recipe.lay_out, snapshot, requirements, built / _PACKAGES, wheels)
            sources = [wheels, *folders] if snapshot.wheels else folders
            uv = await asyncio.to_thread(Uv, sources, self._settings, progress)
            await self._install(uv, requirements, built / _PACKAGES, draft / "builds")
            await anyio.to_thread.run_sync(_publish, built, self.root / key)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(_remove, draft)
        return self._finished(key)

    def _finished(self, key: str) -> Environment:
        packages = self.root / key / _PACKAGES
        return Environment(key, packages, tuple(replaced_libraries(packages)))

    async def _install(self, uv: Uv, requirements: Path, target: Path, builds: Path) -> None:
        complaint = await uv.install(requirements, target)
        if complaint and lacks_a_wheel(complaint) and self._settings.allow_builds and can_build():
            builder = Builder(uv, await asyncio.to_thread(system_policy, self._home), builds.resolve())
            while complaint and lacks_a_wheel(complaint) and await builder.build_more(requirements):
                complaint = await uv.install(requirements, target, builder.wheels)
        if complaint:
            raise InstallFailed(
                f"its packages could not be installed: {complaint}\n{advice(complaint, self._settings)}"
            )

    def _try_lock(self, key: str, stack: ExitStack) -> bool:
        """Take the lock until `stack` closes. The kernel frees it however the process ends."""
        self._home.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(exist_ok=True)
        path = self.root / f"{key}.lock"
        with ExitStack() as attempt, suppress(BlockingIOError, FileNotFoundError):
            file = attempt.enter_context(path.open("wb"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder removes the file, perhaps just after we opened it.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                attempt.callback(path.unlink, missing_ok=True)
                stack.push(attempt.pop_all())
                return True
        return False

    def _unused(self, keys: set[str]) -> set[str]:
        unused = set(keys)
        for path in (*self._home.snapshots.glob("*/*.snapshot"), *self._home.plugins.glob("[!.]*/")):
            with suppress(PlugbayError):
                if unused and (key := self._recipe_at(path).key):
                    unused.discard(key)
        return unused

    def _recipe_at(self, path: Path) -> Recipe:
        if path.is_dir():
            return self._work_out(take_snapshot(path))
        return self._recipes.get(path.stem) or self._work_out(
            SnapshotStore(path.parent).load(path.stem, self._home.plugins / path.parent.name)
        )


def _publish(built: Path, final: Path) -> None:
    packages = built / _PACKAGES
    # Sizes show a partial copy or a power cut. Bytecode comes and goes.
    inventory = {
        str(path.relative_to(packages)): path.lstat().st_size
        for path in packages.rglob("*")
        if path.suffix != ".pyc" and not path.is_dir()
    }
    (built / _INVENTORY).write_text(json.dumps(inventory), encoding="utf-8")
    _remove(final)
    built.rename(final)


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
