"""Finds the messages that wait for a stuck plugin's commands, so that they give up their places."""

from collections import defaultdict
from typing import Final

from plugbay_host.chat.handling import Journey

# The places that a stuck plugin keeps.
_SHARE: Final = 8


class Stragglers:
    def __init__(self) -> None:
        # They go on waiting, and count against their plugin's calls in flight instead.
        self.aside: set[Journey] = set()
        self._placed: dict[Journey, None] = {}
        self._oldest: set[Journey] = set()

    def enter(self, journey: Journey) -> None:
        self._placed[journey] = None

    def leave(self, journey: Journey) -> None:
        self._placed.pop(journey, None)
        self.aside.discard(journey)
        self._oldest.discard(journey)

    def set_aside(self) -> None:
        """A plugin is stuck if its oldest message is still the one that it was the last time."""
        queues: defaultdict[str, list[Journey]] = defaultdict(list)
        for journey in self._placed:
            if journey.awaits:
                queues[journey.awaits].append(journey)
        for queue in queues.values():
            if queue[0] in self._oldest:
                for journey in queue[_SHARE:]:
                    del self._placed[journey]
                    self.aside.add(journey)
        self._oldest = {queue[0] for queue in queues.values()}
