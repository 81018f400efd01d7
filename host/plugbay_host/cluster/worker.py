"""A worker: it joins the host, and runs what it is given for as long as the host renews its lease."""

import asyncio
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any, Final

import anyio
import msgpack

from plugbay_host.cluster import deadman
from plugbay_host.cluster.broker import DOWN, RETRY_SECONDS, UP, Broker, Connection
from plugbay_host.cluster.hosted_runner import Facilities, HostedRunner
from plugbay_host.cluster.link import FAREWELL, MALFORMED, Kind, Link, envelope
from plugbay_host.cluster.messages import Join
from plugbay_host.cluster.roster import BEATS_PER_LEASE, RELEASE
from plugbay_host.errors import PlugbayError
from plugbay_host.files import write_atomically
from plugbay_host.home import Home
from plugbay_host.logs import get_logger
from plugbay_host.plugins.environments import Environments
from plugbay_host.plugins.permissions import Permissions
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.footprint import Census
from plugbay_host.runtime.launchers import open_launcher
from plugbay_host.settings import load_settings
from plugbay_host.store.database import Database
from plugbay_host.store.grants import GrantRecords

_JOIN_SECONDS: Final = 5.0
_SAMPLE_SECONDS: Final = 0.5
_LEAVE_SECONDS: Final = 30.0
# In leases: more than a beat, so that a sound worker acts first, and well within the host's margin.
_DEADMAN_LAG: Final = 0.1
# In leases: the last part, which is kept for `on_unload`. The host has given up on the worker by then.
_UNLOADING_SHARE: Final = 1 / 3

log = get_logger(__name__)


async def work(home: Home, broker: Broker, name: str, labels: Sequence[str]) -> None:
    """Until a signal. The first lets the host unload the plugins, and a second does not wait for that."""
    async with AsyncExitStack() as stack:
        signals = stack.enter_context(anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM))
        stack.enter_context(home.lock())
        settings, disk = load_settings(home), _disk_of(home)
        launcher = await stack.enter_async_context(open_launcher(lambda: settings.runtime.launcher))
        grants = GrantRecords(await stack.enter_async_context(Database(home.database)))
        background = await stack.enter_async_context(Background())
        facilities = Facilities(
            home, launcher, Environments(home, settings), Permissions(home, grants), background
        )
        worker = _Worker(name, labels, disk, facilities)
        connection = await broker.try_to_connect()
        log.info(f"Ready, as the worker {name}", labels=list(labels))
        background.spawn(broker.stay_connected(connection, worker.attend))
        await anext(signals)
        log.info("Stopping")
        if session := worker.session:
            waits: list[asyncio.Future[Any]] = [
                background.spawn(session.leave()),
                asyncio.ensure_future(anext(signals)),
            ]
            await asyncio.wait(waits, timeout=_LEAVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            waits[1].cancel()


def _disk_of(home: Home) -> str:
    """The id lies with the data. If that is wiped or not mounted, the host starts no plugin without it."""
    mark, path = home.state / "worker", home.root / "data" / ".worker-id"
    if home.database.exists() and not mark.exists():
        raise PlugbayError(f"{home.root}: is a host's home. Give the worker an empty folder with --home.")
    mark.touch()
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, secrets.token_hex(8).encode())
    return path.read_text("utf-8")


class _Worker:
    def __init__(self, name: str, labels: Sequence[str], disk: str, facilities: Facilities) -> None:
        self.session: _Session | None = None
        self._name = name
        self._facilities = facilities
        self._said = ""
        self._join = Join(
            version=RELEASE,
            process=secrets.token_hex(8),
            disk=disk,
            attempt=0,
            labels=list(labels),
            stamp=0,
        )

    async def attend(self, connection: Connection) -> None:
        await connection.listen(f"{DOWN}.{self._name}", self._receive)
        while not connection.closed.is_set():
            self._join.attempt += 1
            self.session = session = _Session(connection, self._name, self._join, self._facilities)
            why = await session.run()
            if session.lease or why != self._said:
                log.warning(f"{'Left the host' if session.lease else 'Cannot join'}: {why}")
            self._said = why
            if session.has_expired and session.lease:
                return  # The connection may be dead without knowing it.
            await asyncio.sleep(RETRY_SECONDS)

    def _receive(self, subject: str, data: bytes) -> None:
        if self.session:
            self.session.receive(data)


class _Session:
    def __init__(self, connection: Connection, name: str, join: Join, facilities: Facilities) -> None:
        # In seconds, once the host has said.
        self.lease = 0.0
        self.has_expired = False
        self._connection = connection
        self._subject = f"{UP}.{name}"
        self._join = join
        self._facilities = facilities
        self._link = Link(connection, self._subject, f"{join.process}-{join.attempt}", self._on_frame)
        self._runners: dict[HostedRunner, asyncio.Task[None]] = {}
        self._give_up_at = self._lease_ends = deadman.now() + _JOIN_SECONDS
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._tasks = Background()
        self._deadman: subprocess.Popen[bytes] | None = None
        self._deadlines = self._lifeline = -1

    async def run(self) -> str:
        """Return why it ended, once its runners are gone."""
        async with self._tasks:
            self._tasks.spawn(self._beat())
            self._tasks.spawn(self._sample())
            self._tasks.spawn(self._connection.closed.wait()).add_done_callback(
                lambda _: self._end("the connection to the broker ended")
            )
            try:
                why = await asyncio.shield(self._ended)
                if self._runners:
                    await asyncio.wait(self._runners.values(), timeout=self._lease_ends - deadman.now())
                return why
            finally:
                self._end("the worker is stopping")
                await self._clear()

    async def leave(self) -> None:
        self._link.post(0, Kind.LEAVING)
        while self._runners:
            await asyncio.wait(self._runners.values())

    def receive(self, data: bytes) -> None:
        try:
            session, number, body = msgpack.unpackb(data)
            if session != self._link.session or self._ended.done():
                return
            if number == FAREWELL:
                self._end(str(body))
            else:
                self._link.receive(number, body)
        except MALFORMED as error:
            self._end(str(error))

    def _on_frame(self, key: int, kind: int, value: Any) -> None:
        if kind == Kind.WELCOME:
            stamp, self.lease = value
            self._deadlines, self._lifeline, self._deadman = _start_deadman()
            self._renew(stamp)
            log.info("Joined the host")
        elif kind == Kind.BEAT:
            self._renew(value)
        elif kind == Kind.OPEN:
            runner = HostedRunner(self._link, key, self._facilities, self._lifeline)
            self._runners[runner] = task = self._tasks.spawn(runner.run())
            task.add_done_callback(lambda _: self._runners.pop(runner))

    def _renew(self, stamp: float) -> None:
        if not self._expire():
            self._lease_ends = stamp + self.lease
            self._give_up_at = self._lease_ends - self.lease * _UNLOADING_SHARE
            try:
                os.write(self._deadlines, deadman.DEADLINE.pack(self._lease_ends + self.lease * _DEADMAN_LAG))
            except OSError:
                self._end("its lease could not be renewed")

    def _expire(self) -> bool:
        if deadman.now() >= self._give_up_at:
            self.has_expired = True
            self._end("the host stopped answering" if self.lease else "no host answers")
        return self.has_expired

    def _end(self, why: str) -> None:
        if not self._ended.done():
            self._ended.set_result(why)
            self._link.close()  # The host must not take the runners' deaths for crashes.
            for runner in self._runners:
                runner.unload()

    async def _clear(self) -> None:
        for runner in self._runners:
            runner.kill()
        while self._runners:
            await asyncio.wait(self._runners.values())
        if self._deadman:
            os.close(self._deadlines)
            os.close(self._lifeline)
            await asyncio.to_thread(self._deadman.wait)
            self._connection.publish(self._subject, envelope(self._link.session, FAREWELL, ""))

    async def _beat(self) -> None:
        asked = 0.0
        while not (self._expire() or self._ended.done()):
            if self.lease:
                self._link.post(0, Kind.BEAT, deadman.now())
            elif deadman.now() - asked >= RETRY_SECONDS:
                self._join.stamp = asked = deadman.now()
                for label in self._join.labels:
                    self._connection.publish(f"{self._subject}.{label}", b"")
                join = envelope(self._link.session, 0, self._join.model_dump())
                self._connection.publish(self._subject, join)
            await asyncio.sleep((self.lease or RETRY_SECONDS * 2) / BEATS_PER_LEASE)

    async def _sample(self) -> None:
        """The host holds each runner to its memory limit by these figures."""
        census = Census()

        def measure(runners: dict[int, HostedRunner]) -> None:
            for pid, family in census.families(runners).items():
                runners[pid].footprint.measure(family, runners[pid].memory_limit)

        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            if living := {
                each.process.pid: each for each in self._runners if each.process and each.process.pid
            }:
                await asyncio.to_thread(measure, living)
                for runner in living.values():
                    runner.report()


def _start_deadman() -> tuple[int, int, subprocess.Popen[bytes]]:
    """Where to write deadlines, the lifeline for runners, and the process between the two."""
    (theirs, deadlines), (lifeline, held) = os.pipe(), os.pipe()
    os.set_blocking(deadlines, False)
    command = [sys.executable, "-I", "-S", deadman.__file__]
    try:
        return (
            deadlines,
            lifeline,
            subprocess.Popen(command, stdin=theirs, stdout=held, start_new_session=True),
        )
    finally:
        os.close(theirs)
        os.close(held)
