"""Events with fields, through `logging`: silent in a library, readable or JSON in the daemon."""

import logging
import os
import sys
from collections.abc import Mapping, MutableMapping
from datetime import datetime
from typing import Any, TextIO

lazy import structlog
lazy from structlog.typing import EventDict, Processor, WrappedLogger

from plugbay_host.terminal import printable

_ROOT = "plugbay_host"
_DIM, _CYAN = "2", "36"
_LEVEL_COLOURS = {"info": "32", "warning": "33", "error": "1;31", "critical": "1;31"}

logging.getLogger(_ROOT).addHandler(logging.NullHandler())


class _Event(dict[str, Any]):
    """An event that also reads well in an embedding program's plain `logging` handlers."""

    def __str__(self) -> str:
        return describe(self)


class Log(logging.LoggerAdapter[logging.Logger]):
    """Its methods take an event's fields as keywords. structlog only renders, as it is slow to import."""

    def process(self, msg: str, kwargs: MutableMapping[str, Any]) -> tuple[_Event, dict[str, Any]]:
        exc_info = kwargs.pop("exc_info", None)
        return _Event(kwargs, event=msg), {"exc_info": exc_info}


def get_logger(name: str = _ROOT) -> Log:
    return Log(logging.getLogger(name))


def configure_logging(json: bool = False, level: int | str = "info") -> None:
    """Send every log of this process to stderr. For the command line; a library leaves this to its user."""
    colour = wants_colour(sys.stderr)

    def readable(_logger: WrappedLogger, _method: str, event: EventDict) -> str:
        return render_line(event, colour=colour)

    processors: list[Processor] = [
        _add_fields,
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer() if json else readable,
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger(_ROOT).setLevel(level.upper() if isinstance(level, str) else level)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def timestamp() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def render_line(event: Mapping[str, Any], *, colour: bool) -> str:
    fields = dict(event)
    moment, level = fields.pop("time")[:19].replace("T", " "), fields.pop("level")
    return " ".join(
        (
            _paint(moment, _DIM, colour),
            _paint(f"{level:<7}", _LEVEL_COLOURS.get(level, _DIM), colour),
            describe(fields, colour=colour),
        )
    )


def describe(event: Mapping[str, Any], *, colour: bool = False) -> str:
    """`plugin#generation/source what happened key=value`, with further lines behind a gutter."""
    fields = dict(event)
    first, *more = str(fields.pop("event", "")).rstrip().split("\n")
    more += str(fields.pop("exception", "")).splitlines()
    parts = [printable(first.removesuffix("\r"))]
    if plugin := fields.pop("plugin", None):
        generation = fields.pop("generation", None)
        tag = f"{plugin}#{generation}" if generation else str(plugin)
        if (source := fields.pop("source", None)) and source != f"plugin.{plugin}":
            tag += f"/{source}"
        parts.insert(0, _paint(printable(tag, newline="\\n"), _CYAN, colour))
    if fields:
        pairs = " ".join(f"{key}={value}" for key, value in fields.items())
        parts.append(_paint(printable(pairs, newline="\\n"), _DIM, colour))
    gutter = "\n" + _paint("    | ", _DIM, colour)
    return gutter.join([" ".join(parts), *(printable(line.removesuffix("\r")) for line in more)])


def _paint(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if colour else text


def _add_fields(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    record = event["_record"]
    own = record.msg if isinstance(record.msg, _Event) else {}
    return {**event, **own, "level": record.levelname.lower(), "time": timestamp()}
