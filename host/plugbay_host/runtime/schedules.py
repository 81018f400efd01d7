"""When something is due: at an interval, or by a cron expression in a time zone."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import Final
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy from cronsim import CronSim, CronSimError

from plugbay_host.errors import PlugbayError

SHORTEST: Final = 0.01
LONGEST: Final = 3660 * 86400.0
MAX_CRON: Final = 500

_UNITS: Final = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART: Final = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smhdw]) ?"
_ZONE_ERRORS: Final = (ZoneInfoNotFoundError, ValueError, OSError)


class BadSchedule(PlugbayError):
    pass


@dataclass(frozen=True, slots=True)
class Schedule:
    """Make one with `parse`. Times are Unix seconds."""

    every: float | None
    cron: str | None
    timezone: str | None
    # Whether a due time that was missed by over a minute still runs.
    catch_up: bool = True

    @classmethod
    def parse(
        cls, *, every: object = None, cron: object = None, timezone: object = None, catch_up: bool = True
    ) -> Schedule:
        if (every is None) == (cron is None):
            raise BadSchedule('Give either `every` or `cron`, as in every="15m" or cron="0 8 * * *"')
        if every is not None and timezone is not None:
            raise BadSchedule("`timezone` has no effect on `every`. Remove it, or use `cron`")
        schedule = cls(
            None if every is None else _seconds(every),
            None if cron is None else str(cron),
            None if timezone is None else str(timezone),
            catch_up,
        )
        if schedule.next_due(after=datetime.now().timestamp()) == math.inf:
            raise BadSchedule(f"cron={cron!r} matches no date. Check its day and month")
        return schedule

    def __str__(self) -> str:
        return f"every {self.every:.12g} s" if self.every else f"{self.cron} {self.timezone or ''}".strip()

    def as_datetime(self, moment: float) -> datetime:
        try:
            zone = _local_zone() if self.timezone is None else ZoneInfo(self.timezone)
        except _ZONE_ERRORS:
            raise BadSchedule(
                f"timezone={str(self.timezone)[:80]!r} is unknown. Use an IANA name, such as 'Asia/Shanghai'"
            ) from None
        return datetime.fromtimestamp(moment, zone)

    def next_due(self, after: float, previous: float | None = None) -> float:
        """The first due time later than `after`. An interval keeps step with `previous`."""
        if self.every:
            start = after if previous is None else previous
            return start + (max(after - start, 0) // self.every + 1) * self.every
        expression = self.cron or ""
        try:
            if len(expression) > MAX_CRON:
                raise CronSimError(f"Longer than {MAX_CRON} characters")
            times = CronSim(expression, self.as_datetime(after))
        except (CronSimError, ValueError) as error:
            raise BadSchedule(
                f"cron={expression[:80]!r}: {error}. "
                'Write minute, hour, day of month, month and day of week, as in "0 8 * * MON-FRI"'
            ) from None
        # In an hour that repeats, cronsim offers a fixed time's first occurrence, which may be past.
        return next((due for each in times if (due := each.timestamp()) > after), math.inf)


def _seconds(every: object) -> float:
    if isinstance(every, str) and re.fullmatch(f"(?:{_PART}){{1,6}}", every):
        every = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, every))
    if isinstance(every, int | float) and not isinstance(every, bool) and SHORTEST <= every <= LONGEST:
        return float(every)
    raise BadSchedule(
        f"every={repr(every)[:80]} is no interval from {SHORTEST} s to ten years. "
        'Give seconds, or text such as "90s", "1h30m" or "7d"'
    )


@cache
def _local_zone() -> tzinfo | None:
    """With its daylight-saving rules where the system has them; `astimezone` knows only today's offset."""
    with suppress(*_ZONE_ERRORS):
        if name := os.environ.get("TZ"):
            return ZoneInfo(name.removeprefix(":"))
        with Path("/etc/localtime").open("rb") as rules:
            return ZoneInfo.from_file(rules)
    return datetime.now().astimezone().tzinfo
