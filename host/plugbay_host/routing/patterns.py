"""Regular expressions that others wrote, run so that none can stall the host."""

import re
from functools import cached_property
from math import prod
from time import monotonic
from typing import Final

import anyio
import regex

LOOP_SECONDS: Final = 0.002
THREAD_SECONDS: Final = 0.05
SHUN_SECONDS: Final = 60.0
MAX_LENGTH: Final = 10_000
# The compiler unrolls counted repeats, with no timeout.
MAX_UNROLLED: Final = 50_000

_LITERAL_START = re.compile(r"\^((?:(?:[\w/!#:,@%&=~ -]|\\[^\w\s])(?![*?{]))*)")
_STRUCTURE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d+|[()|]", re.DOTALL)
# Inline flags, comments and POSIX classes change how the rest reads.
_UNUSUAL = re.compile(r"\(\?(?![:=!<]|P[<=])|\[:")


class BadPattern(ValueError):
    """It does not compile, or compiling it would take too long."""


class Pattern:
    """Compiled on first use: with thousands of commands, most never are."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._slow: anyio.CapacityLimiter | None = None
        # The shortest text that it has timed out on lately, and until when that counts.
        self._too_long = 0
        self._shunned_until = 0.0

    @cached_property
    def prefix(self) -> str:
        """Text with which every match starts. Empty when that is not plain to see."""
        literal = _LITERAL_START.match(self.source)
        if not literal or len(self.source) > MAX_LENGTH or _UNUSUAL.search(self.source):
            return ""
        depth = 0
        for token in _STRUCTURE.findall(self.source):
            depth += (token == "(") - (token == ")")
            if token == "|" and depth <= 0:
                return ""
        return re.sub(r"\\(.)", r"\1", literal[1])

    @cached_property
    def compiled(self) -> regex.Pattern[str]:
        if len(self.source) > MAX_LENGTH or _unrolled(self.source) > MAX_UNROLLED:
            raise BadPattern("it is too long, or its {counts} are too large")
        try:
            return regex.compile(self.source, cache_pattern=False)
        except (regex.error, RecursionError, ValueError) as error:
            raise BadPattern(str(error)) from None

    async def search(self, text: str) -> regex.Match[str] | None:
        """Raises `BadPattern`, or `TimeoutError` after `THREAD_SECONDS`.

        A pattern that has once been slow runs in a thread from then on, one text at a time. After a timeout,
        texts as long as that one time out untried for `SHUN_SECONDS`, so that messages do not queue for it.
        """
        compiled = self.compiled
        if self._slow is None:
            try:
                return compiled.search(text, concurrent=False, timeout=LOOP_SECONDS)
            except TimeoutError:
                self._slow = anyio.CapacityLimiter(1)
        self._refuse_if_shunned(text)
        return await anyio.to_thread.run_sync(self._search_slowly, text, limiter=self._slow)

    def _search_slowly(self, text: str) -> regex.Match[str] | None:
        self._refuse_if_shunned(text)
        try:
            return self.compiled.search(text, concurrent=True, timeout=THREAD_SECONDS)
        except TimeoutError:
            self._too_long, self._shunned_until = len(text), monotonic() + SHUN_SECONDS
            raise

    def _refuse_if_shunned(self, text: str) -> None:
        if len(text) >= self._too_long and monotonic() < self._shunned_until:
            raise TimeoutError


def _unrolled(source: str) -> int:
    """An upper bound on the copies that counted repeats make, nested ones multiplying."""
    groups: list[list[int]] = [[]]
    closed = 1
    for token in _STRUCTURE.findall(source):
        if token == "(":
            groups.append([])
        elif token.startswith("{"):
            groups[-1].append(closed * int(token[1:10]))
        closed = 1
        if token == ")" and len(groups) > 1:
            closed = sum(groups.pop()) or 1
            groups[-1].append(closed)
    return prod(sum(counts) or 1 for counts in groups)
