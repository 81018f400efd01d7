import dataclasses
import enum
from collections import OrderedDict
from datetime import UTC, date, datetime, time
from uuid import UUID

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from plugbay_runner.wire import MAX_MESSAGE_BYTES, Decoder, Encoder, ProtocolError
from plugbay_sdk.errors import CallFailed, ErrorCode

scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
    | st.dates()
    | st.datetimes()
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text() | st.integers(0, 9), inner, max_size=4)
    ),
    max_leaves=8,
)
ids = st.integers(0, 2**32 - 1)
messages = st.one_of(
    st.tuples(st.just(0), ids, st.text(), st.lists(values, max_size=3)),
    st.tuples(st.just(1), ids, values, values),
    st.tuples(st.just(2), st.text(), st.lists(values, max_size=3)),
).map(list)
cuts = st.lists(st.integers(0, 400))
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def pieces(data, at):
    edges = [0, *sorted(at), max([len(data), *at])]
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def round_trip(value):
    [[_, _, _, result]] = Decoder().feed(Encoder().encode([1, 0, None, value]))
    return result


@quick
@given(st.lists(messages, max_size=4), cuts)
def test_any_chunking_gives_the_same_messages(sent, at):
    encoder, decoder = Encoder(), Decoder()
    stream = b"".join(map(encoder.encode, sent))
    assert [message for piece in pieces(stream, at) for message in decoder.feed(piece)] == sent


@quick
@given(messages, st.binary(max_size=60), cuts)
def test_junk_is_a_protocol_error_and_spares_what_came_before(good, junk, at):
    decoder, received = Decoder(), []
    try:
        for piece in pieces(Encoder().encode(good) + junk, at):
            for message in decoder.feed(piece):
                received.append(message)
    except ProtocolError:
        pass
    assert received[0] == good
    assert all(message[0] in (0, 1, 2) for message in received)


@pytest.mark.parametrize(
    "junk",
    [
        b"\xc1",
        b"hello",
        msgpack.packb([0, "id", "m", []]),
        b"\x91" * 5000,
        b"\xdd\xff\xff\xff\xff",
        b"\xd4\x09\x00",
    ],
)
def test_known_junk_is_refused(junk):
    with pytest.raises(ProtocolError):
        list(Decoder().feed(junk))


def test_the_bytes_are_standard_messagepack_rpc():
    assert Encoder().encode([0, 7, "call", ["a"]]) == msgpack.packb([0, 7, "call", ["a"]])


def test_python_values_arrive_in_their_plain_form():
    class Colour(enum.StrEnum):
        RED = "red"

    class Model(BaseModel):
        when: date

    @dataclasses.dataclass
    class Point:
        x: int

    now = datetime.now(UTC)
    sent = [(1, 2), Colour.RED, Model(when=now.date()), Point(1), OrderedDict(a=now), "\ud83d"]
    assert round_trip(sent) == [[1, 2], "red", {"when": now.date()}, {"x": 1}, {"a": now}, "?"]


def test_keys_that_are_not_strings_keep_their_types_and_change_nothing_else():
    class Colour(enum.StrEnum):
        RED = "red"

    @dataclasses.dataclass
    class Point:
        _x: int

    now = datetime.now(UTC)
    keys = {1: 1, None: 2, 0.5: 3, b"k": 4, now: 5, now.date(): 6, Colour.RED: 7}
    others = [(1, 2), Colour.RED, Point(1), OrderedDict(a=now), now.date(), bytearray(b"x")]
    plain = [[1, 2], "red", {"_x": 1}, {"a": now}, now.date(), b"x"]
    assert (round_trip(others), round_trip([keys, *others])) == (plain, [keys, *plain])


@pytest.mark.parametrize("change", [list.clear, list.pop, lambda cache: cache.extend(["more"] * 1000)])
@pytest.mark.parametrize("kind", [date, enum.Enum])
def test_a_value_that_changes_while_it_is_encoded_is_refused(change, kind):
    """A conversion runs Python code, during which another thread can do what `change` does."""

    class Day(date):
        def isoformat(self):
            change(cache)
            return "2027-01-01"

    class Choice(enum.Enum):
        ONLY = 1

        @property
        def value(self):
            change(cache)
            return [1]

    cache = [Day(2027, 1, 1) if kind is date else Choice.ONLY, *({"n": str(n)} for n in range(100))]
    with pytest.raises(CallFailed, match="cannot be sent"):
        round_trip(cache)


def test_a_value_may_nest_hundreds_deep():
    value = []
    for _ in range(400):
        value = [value]
    assert round_trip(value) == value


@pytest.mark.parametrize("value", [{(1, 2): 3}, object(), 2**64, {1}, UUID(int=1), time(), {time(): 1}])
def test_what_the_other_end_could_not_decode_is_refused_by_the_sender(value):
    encoder = Encoder()
    with pytest.raises(CallFailed, match="cannot be sent"):
        encoder.encode([1, 0, None, value])
    assert encoder.encode([2, "next", []]) == msgpack.packb([2, "next", []])


def test_both_ends_enforce_the_size_limit():
    with pytest.raises(CallFailed) as refused:
        Encoder().encode([1, 0, None, bytes(MAX_MESSAGE_BYTES)])
    assert refused.value.code is ErrorCode.E_TOO_LARGE
    assert refused.value.details == {"size": MAX_MESSAGE_BYTES + 9, "limit": MAX_MESSAGE_BYTES}
    with pytest.raises(ProtocolError, match="over the limit"):
        list(Decoder().feed(b"\x94\x01\x00\xc0\xc6\x7f\xff\xff\xff" + bytes(MAX_MESSAGE_BYTES)))


@quick
@given(values, values)
def test_large_bytes_after_a_large_message_are_not_copied(before, after):
    encoder, blob = Encoder(), bytes(1 << 20)
    message = [0, 1, "invoke", [before, {"data": blob, "more": after}]]
    whole = encoder.encode(message)
    parts = encoder.encode_without_copy(message)
    assert b"".join(parts) == whole
    assert parts[1] is blob


@pytest.mark.parametrize("size", [1, 200_000])
def test_half_of_a_surrogate_pair_is_replaced(size):
    assert round_trip(["麦" * size, {"k\udc80": "\ud800!"}]) == ["麦" * size, {"k?": "?!"}]
