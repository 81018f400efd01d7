"""What one generation prints, and what the host says about it, on the way to the plugin's log."""

import asyncio
import re
from collections import deque
from typing import Final

from plugbay_host.logs import PluginLogs
from plugbay_host.logs.plugin_logs import MAX_ENTRY_CHARACTERS
from plugbay_host.runtime.allowance import Bucket
from plugbay_host.runtime.redaction import Redaction

MAX_WARNINGS: Final = 100
_WARNING_CHARACTERS: Final = 2000
_LAST_LINES: Final = 8
_BURST_SECONDS: Final = 10
# A long entry counts as one line for each this many characters.
_LINE_CHARACTERS: Final = 1000
_LEAST_BURST: Final = 2 * MAX_ENTRY_CHARACTERS // _LINE_CHARACTERS
# In the stack dump of a dying runner, the lines that do not show the plugin's own code.
_OUR_FRAME: Final = re.compile(
    r'  File "(<frozen |.*/plugbay_runner/)|Extension modules: '
    r"|Current thread's C stack trace|  Binary file |  <truncated rest of calls>"
)


class Transcript:
    def __init__(self, logs: PluginLogs, plugin_id: str, generation: int, rate: float) -> None:
        self.warnings: list[str] = []
        self.redaction = Redaction()
        self._logs = logs
        self._author = plugin_id, generation
        self._rate = rate
        # Apart, so that a flood of prints cannot hide what the host has to say.
        burst = max(rate * _BURST_SECONDS, _LEAST_BURST)
        self._printed, self._noted = Bucket(rate, burst), Bucket(rate, burst)
        self._dropped = 0
        self._last_output: deque[str] = deque(maxlen=_LAST_LINES)

    def note(self, level: str, text: str) -> None:
        self._write(self._noted, level, "host", text)

    def warn(self, text: str) -> None:
        """Tell the operator once, in the log and in the status."""
        text = self.redaction.of(text)[:_WARNING_CHARACTERS]
        if len(self.warnings) > MAX_WARNINGS or text in self.warnings:
            return
        if len(self.warnings) == MAX_WARNINGS:
            text = f"It has more than {MAX_WARNINGS} warnings. Fix these to see the others."
        self.warnings.append(text)
        self.note("warning", text)

    def output(self, level: str, source: str, text: str) -> None:
        if (source == "stderr" or level in ("error", "critical")) and not _OUR_FRAME.match(text):
            self._last_output.append(self.redaction.of(text)[-500:])
        self._write(self._printed, level, source[:200], text)

    def make_room(self) -> None:
        """What it prints next matters, however much it has printed."""
        self._printed.fill()

    def last_words(self) -> str:
        return "".join(f"\n  {line}" for line in self._last_output)

    def report_dropped(self) -> None:
        if dropped := self._dropped:
            self._dropped = 0
            text = f"{dropped:,} lines were dropped: it logs over {self._rate:g} a second (limits.log_rate)."
            self._logs.write(*self._author, "warning", "host", text)

    def _write(self, bucket: Bucket, level: str, source: str, text: str) -> None:
        if bucket.take(1 + min(len(text), MAX_ENTRY_CHARACTERS) // _LINE_CHARACTERS):
            self._logs.write(*self._author, level, source, self.redaction.of(text))
            return
        if not self._dropped:
            asyncio.get_running_loop().call_later(1, self.report_dropped)
        self._dropped += 1
