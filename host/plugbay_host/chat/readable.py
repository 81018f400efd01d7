"""History as lines for a model or a person to read."""

import time

from plugbay_host.chat.messages import display_name, sender_of
from plugbay_host.chat.plain_text import outbound_text
from plugbay_host.store.history import Message

MAX_LINE = 200

_FULL_DATE = "%Y-%m-%d %H:%M:%S"
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400


def readable(
    messages: list[Message], *, now: float, bot_nickname: str | None, timestamp_mode: str, truncate: bool
) -> str:
    """One line per message. In their texts, `bot_nickname` becomes 你."""
    lines = []
    for message in messages:
        text = message.get("processed_plain_text") or outbound_text(message["raw_message"])
        if bot_nickname:
            text = text.replace(bot_nickname, "你")
        line = f"{display_name(sender_of(message))}说：{text}"
        if timestamp_mode:
            line = f"[{_when(float(message['timestamp']), now, timestamp_mode)}] {line}"
        if truncate and len(line) > MAX_LINE:
            line = f"{line[:MAX_LINE]}……（内容太长了）"
        lines.append(line)
    return "\n".join(lines)


def _when(timestamp: float, now: float, mode: str) -> str:
    age = int(now - timestamp)
    if mode != "relative" or age >= 2 * _DAY:
        layout = _FULL_DATE if mode in ("relative", "normal") else "%H:%M:%S"
        return time.strftime(layout, time.localtime(timestamp))
    if age < 20:
        return "刚刚"
    for seconds, unit in ((_DAY, "天"), (_HOUR, "小时"), (_MINUTE, "分钟")):
        if age >= seconds:
            return f"{age // seconds}{unit}前"
    return f"{age}秒前"
