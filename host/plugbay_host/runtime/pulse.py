"""Notices that a runner's event loop is blocked, has it say where, and in the end replaces it."""

from typing import TYPE_CHECKING, Final

from plugbay_runner.wire import PROTOCOL_VERSION, GuardedPeer

if TYPE_CHECKING:
    from plugbay_host.runtime.generation import Generation

# A runner that has no call and uses no processor time is asked only this often.
_IDLE_SECONDS: Final = 30.0


class Pulse:
    """Time passes only in `check`. So while the host is stalled or suspended, no runner is late."""

    _asked: bool
    _condemned: bool

    def __init__(self, generation: Generation, peer: GuardedPeer) -> None:
        self._generation = generation
        self._peer = peer
        self._asked_after = 0
        self._reset()

    def check(self, seconds: float, *, busy: bool) -> bool:
        """`seconds` have passed. Returns whether the runner has been doing anything."""
        peer = self._peer
        if peer.heard:
            peer.heard = False
            if self._reported:
                self._generation.log("info", f"Its event loop runs again, after about {self._blocked:g} s.")
            self._reset()
        elif self._asked:
            self._unanswered(seconds)
        else:
            self._idle += seconds
            called = bool(peer.pending) or peer.last_id != self._asked_after
            self._asked = busy or called or self._idle >= _IDLE_SECONDS
            if not self._asked:
                return False
            self._asked_after = peer.last_id
            peer.probe("hello", [PROTOCOL_VERSION])
        return True

    def _unanswered(self, seconds: float) -> None:
        generation, limits = self._generation, self._generation.limits
        if not self._blocked:
            self._last_suspect = self._peer.last_id
        self._blocked += seconds
        if self._condemned:
            generation.kill(
                f"blocked its event loop for over {limits.blocked_timeout:g} s (limits.blocked_timeout), "
                "and was stopped"
            )
        elif self._blocked >= limits.blocked_timeout and not self._within_a_timeout():
            self._condemned = True  # It has until the next check to write its stack.
            self._report()
        elif self._blocked >= limits.blocked_warning and not self._reported:
            self._report()

    def _within_a_timeout(self) -> bool:
        """Whether a call that may be the one blocking still has time. Later ones only queue behind it."""
        return any(call_id <= self._last_suspect for call_id in self._peer.pending)

    def _report(self) -> None:
        generation = self._generation
        self._reported = True
        generation.log(
            "warning",
            f"Its event loop has been blocked for {self._blocked:g} s; its stack follows. "
            "Move slow work into asyncio.to_thread().",
        )
        generation.transcript.make_room()
        generation.dump_stack()

    def _reset(self) -> None:
        self._idle = self._blocked = 0.0
        self._asked = self._reported = self._condemned = False
        self._last_suspect = 0
