"""What all the tests of a run share, so that each starts quickly."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from anyio.from_thread import BlockingPortal, start_blocking_portal

from plugbay_host.home import Home
from plugbay_host.runtime.launchers import Launcher, open_launcher


@dataclass(frozen=True)
class Stage:
    folder: Path
    # Hosts run on an event loop in another thread, so tests need no `async`.
    portal: BlockingPortal
    launcher: Launcher

    def new_home(self) -> Home:
        return Home(Path(mkdtemp(prefix="home-", dir=self.folder)))

    def lend_environments(self, home: Home, plugin_ids: list[str]) -> None:
        """A host removes what its plugins do not need, so only homes with the same plugins share."""
        shared = self.folder / "environments" / "/".join(sorted(plugin_ids)) / ".shared"
        shared.mkdir(parents=True, exist_ok=True)
        home.state.mkdir()
        (home.state / "environments").symlink_to(shared)


@contextmanager
def open_stage(folder: Path) -> Iterator[Stage]:
    with (
        start_blocking_portal(backend_options={"use_uvloop": True}) as portal,
        portal.wrap_async_context_manager(open_launcher(lambda: "fork")) as launcher,
    ):
        yield Stage(folder, portal, launcher)
