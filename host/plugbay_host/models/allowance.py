"""Holds each plugin to the operator's limits. After a restart it goes on from the recorded usage."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from plugbay_host.errors import PlugbayError
from plugbay_host.settings.models import LlmSettings
from plugbay_host.store.usage import Usage

PLUGIN_PREFIX: Final = "plugin."
_MINUTE: Final = 60.0


class LimitReached(PlugbayError):
    """A plugin has used what the operator allows it."""


@dataclass(slots=True)
class Spent:
    requests: int = 0
    tokens: int = 0
    cost: float = 0.0


class Allowance:
    def __init__(self, settings: LlmSettings, usage: Usage, clock: Callable[[], float] = time.time) -> None:
        self._settings = settings
        self._clock = clock
        self._day = _midnight(clock())
        self._today: dict[str, Spent] = defaultdict(Spent)
        self._recent: dict[str, deque[float]] = defaultdict(deque)
        for payer, requests, tokens, cost in usage.totals_at_start(self._day):
            self._today[payer] = Spent(requests, tokens, cost)
        for payer, when in usage.requests_at_start(clock() - _MINUTE):
            self._recent[payer].append(when)

    @contextmanager
    def request(self, payer: str) -> Iterator[None]:
        """Raises LimitReached. A request counts while it runs, so a burst cannot slip through."""
        spent = self._spent_today(payer)
        if payer.startswith(PLUGIN_PREFIX):
            self._admit(payer.removeprefix(PLUGIN_PREFIX), spent, self._recent[payer], self._clock())
        spent.requests += 1
        try:
            yield
        finally:
            spent.requests -= 1

    def spend(self, payer: str, tokens: int, cost: float) -> None:
        """Count one answer."""
        spent = self._spent_today(payer)
        spent.requests += 1
        spent.tokens += tokens
        spent.cost += cost

    def _spent_today(self, payer: str) -> Spent:
        if (day := _midnight(self._clock())) != self._day:
            self._day, self._today = day, defaultdict(Spent)
        return self._today[payer]

    def _admit(self, plugin_id: str, spent: Spent, recent: deque[float], now: float) -> None:
        limits = self._settings.limits_for(plugin_id)
        while recent and abs(now - recent[0]) >= _MINUTE:
            recent.popleft()
        wait = math.ceil(recent[0] + _MINUTE - now if recent else _MINUTE)
        for setting, used, renewal in (
            ("requests_per_day", spent.requests, "after midnight"),
            ("tokens_per_day", spent.tokens, "after midnight"),
            ("cost_per_day", spent.cost, "after midnight"),
            ("requests_per_minute", len(recent), f"in {wait} s"),
        ):
            if (limit := getattr(limits, setting)) is not None and used >= limit:
                raise LimitReached(
                    f"{plugin_id} has reached its limit of {setting} = {limit}. Try again {renewal}, "
                    f'or raise it under [llm.plugin_limits."{plugin_id}"] in plugbay.toml.'
                )
        recent.append(now)


def _midnight(now: float) -> float:
    return datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0, fold=0).timestamp()
