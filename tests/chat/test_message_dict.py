import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.mock_gateway import message
from plugbay_host.chat import ids
from plugbay_host.chat.fields import BadMessage
from plugbay_host.chat.messages import read_message
from plugbay_host.chat.plain_text import outbound_text
from plugbay_host.chat.readable import readable
from plugbay_host.chat.segments import read_segments

PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"


def test_ids_are_the_ones_that_plugins_compute():
    assert ids.chat_id("qq", "10001", None, "123456", "42") == "9c3f06ab7d08c324892c8de2c149f6c3"
    assert ids.chat_id("qq", "10001", "primary", "123456", "42") == "0a2a621c094a366555cbdaaa25a77abe"
    assert ids.chat_id("qq", "10001", None, None, "42") == "903ba617617f8235570091dd9f4ae59f"
    assert ids.chat_id("qq", None, None, "123456", None) == "180bb5b597902c53e35c9e8b1c2fd6f1"
    assert ids.person_id("qq", "42") == ids.person_id("x-qq", "42") == "e834c123691a14f6375242f24b05dc70"


def test_a_message_is_brought_into_one_shape():
    read = read_message(message("hi", platform="QQ", timestamp=1760000000, is_at=1, display_message="x"))
    assert (read["platform"], read["timestamp"], read["is_at"]) == ("qq", "1760000000.0", False)
    assert read.keys().isdisjoint({"display_message", "reply_to", "processed_plain_text"})


def nested(wrap, depth):
    value = "x"
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"message_id": 7}, "`message.message_id` must be a non-empty string, but it is 7"),
        ({"raw_message": "hi"}, "`message.raw_message` must be a list"),
        ({"message_info": {"user_info": {"user_id": "1"}}}, "user_info.user_nickname` must be"),
        ({"raw_message": [{"type": "dict", "data": nested(lambda v: {"a": v}, 500)}]}, "raw_message[0].data"),
        (
            {"raw_message": [nested(lambda v: {"type": "forward", "data": [{"content": [v]}]}, 100)]},
            "nests forwards more than 16",
        ),
    ],
)
def test_errors_name_the_field(fields, named):
    with pytest.raises(BadMessage, match=re.escape(named)):
        read_message(message(**fields))


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ({"type": "face", "data": {"id": 1}}, {"type": "dict", "data": {"type": "face", "data": {"id": 1}}}),
        (
            {"type": "image", "data": f"base64://{PICTURE}"},
            {"type": "image", "data": "", "hash": "", "binary_data_base64": PICTURE},
        ),
        ({"type": "image", "data": "a cat"}, {"type": "image", "data": "a cat", "hash": ""}),
        (
            {"type": "dict", "data": {"type": "file", "data": {"name": "a", "file": "/x/a", "file_size": 3}}},
            {"type": "file", "data": {"name": "a", "size": "3", "path": "/x/a"}},
        ),
    ],
)
def test_segments_keep_what_they_carry(segment, expected):
    assert read_segments([segment], "segments") == [expected]


WORDS = st.sampled_from(
    ["type", "data", "content", "hash", "text", "image", "at", "reply", "file", "forward", "dict", "name", ""]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.binary(max_size=2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.fixed_dictionaries({"type": WORDS | VALUES, "data": VALUES}), max_size=3))
def test_any_segments_are_refused_or_read_to_a_fixed_point(junk):
    try:
        segments = read_segments(junk, "segments")
    except BadMessage:
        return
    again = read_segments(segments, "segments")
    assert read_segments(again, "segments") == again
    assert isinstance(outbound_text(segments), str)


def test_readable_history():
    ages = [5, 30, 600, 7200, 90_000]
    messages = [read_message(message("麦麦好", timestamp=1e9 - age)) for age in ages]
    text = readable(messages, now=1e9, bot_nickname="麦麦", timestamp_mode="relative", truncate=False)
    times = ["刚刚", "30秒前", "10分钟前", "2小时前", "1天前"]
    assert text.splitlines() == [f"[{when}] User 42说：你好" for when in times]
