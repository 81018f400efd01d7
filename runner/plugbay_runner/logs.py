"""Sends the plugin's `logging` records to the host.

They travel on standard error, not the wire: any thread can write there, a record is out before a crash
can lose it, and a plugin that logs too fast only blocks itself.
"""

import json
import logging

from plugbay_runner.wire import LOG_RECORD_MARK

_MAX_TEXT = 16_000


class _Forwarder(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        # A stream of our own, because plugins replace and close `sys.stderr`.
        self._stream = open(2, "wb", closefd=False)  # noqa: SIM115

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
            if len(text) > _MAX_TEXT:
                text = f"{text[:_MAX_TEXT]} ... ({len(text):,} characters in all)"
            line = json.dumps([record.levelname.lower(), record.name, text])
            self._stream.write(LOG_RECORD_MARK + line.encode() + b"\n")
            self._stream.flush()
        except Exception:
            self.handleError(record)


def forward_logging() -> None:
    logging.root.addHandler(_Forwarder())
    logging.root.setLevel(logging.INFO)
    logging.captureWarnings(True)
