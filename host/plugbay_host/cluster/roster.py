"""The workers that the host can reach, and when one that it cannot has surely stopped its runners."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from time import monotonic
from typing import Any, Final

import msgpack

from plugbay_host.cluster.broker import DOWN, UP, Connection
from plugbay_host.cluster.link import FAREWELL, MALFORMED, VERSION, Kind, Link, envelope
from plugbay_host.cluster.messages import Join
from plugbay_host.logs import get_logger

RELEASE: Final = f"{version('plugbay')}/{VERSION}"
BEATS_PER_LEASE: Final = 12
# In leases. The margin is for the time that killing takes, and for clocks that run apart.
FENCE: Final = 1.25
_MISSED_BEATS: Final = BEATS_PER_LEASE // 2
_MAX_CLAIMS: Final = 100

log = get_logger(__name__)


class Member:
    """One session of a worker."""

    def __init__(self, name: str, join: Join, session: str, connection: Connection, roster: Roster) -> None:
        self.name = name
        self.join = join
        self.labels = {name, *join.labels}
        self.link = Link(connection, f"{DOWN}.{name}", session, self._on_frame)
        self.keys = count(1)
        self.heard_at = monotonic()
        self.missed_beats = 0
        self.leaving = False
        # Why the session is over, and then that none of its runners can be alive.
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.fenced = asyncio.Event()
        self._roster = roster

    @property
    def is_available(self) -> bool:
        return not (self.leaving or self.lost.done())

    def _on_frame(self, key: int, kind: int, value: Any) -> None:
        if kind == Kind.BEAT:
            self.link.post(0, Kind.BEAT, float(value))
        elif kind == Kind.LEAVING and not self.leaving:
            self.leaving = True
            self._roster.on_leaving(self)


class Roster:
    def __init__(
        self,
        lease: float,
        on_change: Callable[[], None],
        on_leaving: Callable[[Member], None],
    ) -> None:
        # The latest session of each worker.
        self.members: dict[str, Member] = {}
        # Every worker process that has joined this host.
        self.processes: set[str] = set()
        self.on_leaving = on_leaving
        self._lease = lease
        self._on_change = on_change
        self._claims: defaultdict[str, set[str]] = defaultdict(set)
        self._unfenced: set[Member] = set()
        self._connection: Connection

    async def attend(self, connection: Connection) -> None:
        self._connection = connection
        await connection.listen(f"{UP}.>", self._receive)
        try:
            # Beats are counted, not timed, so no worker is late while the host itself is stalled.
            while not connection.closed.is_set():
                await asyncio.sleep(self._lease / BEATS_PER_LEASE)
                for member in self.members.values():
                    member.missed_beats += 1
                    if member.missed_beats > _MISSED_BEATS:
                        self._lose(member, "it stopped answering")
        finally:
            for member in self.members.values():
                self._lose(member, "the connection to the broker ended")

    def close(self) -> None:
        for member in list(self._unfenced):
            if not member.lost.done():
                member.lost.set_result(why := "the host stopped")
                self._refuse(member.name, member.link.session, why)
            member.fenced.set()

    def _receive(self, subject: str, data: bytes) -> None:
        name, _, label = subject[len(UP) + 1 :].partition(".")
        if label:  # The broker has let the worker publish this, so it may have the label.
            if len(self._claims[name]) < _MAX_CLAIMS:
                self._claims[name].add(label)
            return
        member = self.members.get(name)
        try:
            session, number, body = msgpack.unpackb(data)
            if not (member and member.link.session == session):
                if number == 0:
                    self._admit(name, str(session)[:100], body)
                elif number != FAREWELL:
                    self._refuse(name, str(session)[:100], "the host does not know this session")
            elif number == FAREWELL:
                self._lose(member, "it left")
                self._fence(member)
            elif member.lost.done():
                self._refuse(name, session, member.lost.result())
            elif number:
                member.heard_at, member.missed_beats = monotonic(), 0
                member.link.receive(number, body)
        except MALFORMED as error:
            if member:
                self._lose(member, str(error).partition("\n")[0][:200])

    def _admit(self, name: str, session: str, body: Any) -> None:
        join, before = Join.model_validate(body), self.members.get(name)
        claims = self._claims.pop(name, set())
        if before and before.join.process == join.process:
            if join.attempt <= before.join.attempt:
                return
            self._lose(before, "it started over")
            self._fence(before)
        if why := _objection(join, claims, before):
            self._refuse(name, session, why)
            return
        self.members[name] = member = Member(name, join, session, self._connection, self)
        self._unfenced.add(member)
        self.processes.add(join.process)
        member.link.post(0, Kind.WELCOME, (join.stamp, self._lease))
        member.lost.add_done_callback(lambda _: member.link.close())
        log.info(f"The worker {name} has joined", labels=sorted(join.labels))
        self._on_change()

    def _lose(self, member: Member, why: str) -> None:
        if not member.lost.done():
            member.lost.set_result(why)
            (log.info if member.leaving else log.warning)(f"The worker {member.name} is gone: {why}")
            self._refuse(member.name, member.link.session, why)
            # Its lease ran from a beat that it sent before then.
            remaining = member.heard_at + self._lease * FENCE - monotonic()
            asyncio.get_running_loop().call_later(max(remaining, 0), self._fence, member)

    def _fence(self, member: Member) -> None:
        if not member.fenced.is_set():
            member.fenced.set()
            self._unfenced.discard(member)
            self._on_change()

    def _refuse(self, name: str, session: str, why: str) -> None:
        self._connection.publish(f"{DOWN}.{name}", envelope(session, FAREWELL, why))


def _objection(join: Join, claims: set[str], before: Member | None) -> str | None:
    if before and not before.lost.done():
        return f"another worker is connected as {before.name!r}"
    if join.version != RELEASE:
        return f"it runs Plugbay {join.version!r}, and the host {RELEASE!r}. Install the same on both"
    if unproven := set(join.labels) - claims:
        return f"nats.conf does not give it the label {min(unproven)!r}. See `plugbay cluster init`"
    return None
