"""Holds the calls to one plugin while no generation can take them."""

import asyncio
from collections import Counter

from plugbay_host.runtime.cause import current_cause
from plugbay_host.runtime.generation import ACTIVE, IN_LIFECYCLE_METHOD, Generation


class Gate:
    def __init__(self) -> None:
        self.closed = True
        # The generation whose work must finish before the gate can open.
        self._awaited: Generation | None = None
        self._held: list[asyncio.Future[None]] = []

    def close(self, awaited: Generation | None = None) -> None:
        self.closed = True
        self._awaited = awaited
        self._wake()

    def open(self) -> None:
        self.closed = False
        self._awaited = None
        self._wake()

    async def wait(self) -> Generation | None:
        """Return None once the gate is open.

        A call that the awaited generation cannot finish without is not held, since that would be a
        deadlock. It gets that generation back, and goes there.
        """
        while self.closed:
            waiting = _waiting_for_this_task()
            if self._awaited and self._awaited.phase in ACTIVE and not waiting.isdisjoint(self._blockers()):
                return self._awaited
            release = asyncio.get_running_loop().create_future()
            self._held.append(release)
            for generation in waiting:
                generation.held_at[self] += 1
            try:
                await release
            finally:
                for generation in waiting:
                    generation.held_at -= Counter({self: 1})
        return None

    def _blockers(self) -> set[Generation]:
        """The awaited generation, and those awaited at each gate where one of these is held in turn."""
        found: set[Generation] = set()
        gates = [self]
        while gates:
            generation = gates.pop()._awaited
            if generation and generation not in found:
                found.add(generation)
                gates += generation.held_at
        return found

    def _wake(self) -> None:
        held, self._held = self._held, []
        for release in held:
            if not release.done():
                release.set_result(None)


def _waiting_for_this_task() -> set[Generation]:
    cause = current_cause.get()
    return {
        generation
        for generation, running_call in (cause.waiting() if cause else ())
        # A lifecycle method may be waiting for any task of its plugin.
        if running_call is not None or generation.phase in IN_LIFECYCLE_METHOD
    }
