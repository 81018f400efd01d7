from datetime import date

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugbay_runner.wire import MAX_MESSAGE_BYTES, Encoder, ProtocolError
from plugbay_runner.wire.cost import Measure, weight_of
from plugbay_runner.wire.wary import WaryDecoder

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False)
    | st.text() | st.binary() | st.dates(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(0, 999), inner),
    max_leaves=10,
)  # fmt: skip
NOTIFICATION = b"\x93\x02\xa1m\x91"


def decode(data, size):
    decoder = WaryDecoder()
    return [each for start in range(0, len(data), size) for each in decoder.feed(data[start : start + size])]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(VALUES, max_size=4), st.integers(1, 200))
def test_messages_survive_being_cut_anywhere(values, size):
    messages = [[1, 1, None, value] for value in values]
    assert list(filter(None, decode(b"".join(map(Encoder().encode, messages)), size))) == messages


@pytest.mark.parametrize("size", [1000, 1 << 24])
@pytest.mark.parametrize(
    "value",
    [
        [0.5] * 50_000,
        [0.5] * 500_000,
        dict.fromkeys(range(70_000)),
        [{"a": date.min, "b": "é" * 300, "c": bytes(300)}] * 2000,
    ],
    ids=["floats", "too large to tally", "map", "records"],
)
def test_a_large_message_is_built_in_steps(value, size):
    messages = [[2, "before", []], [0, 1, "call", [value, bytes(70_000), "x" * 70_000]], [2, "after", []]]
    decoded = decode(b"".join(map(Encoder().encode, messages)), size)
    assert list(filter(None, decoded)) == messages
    assert decoded.count(None) > 10


@settings(derandomize=True, deadline=None, max_examples=40)
@given(VALUES, st.integers(500, 50_000))
def test_msgpack_s_count_of_a_message_agrees_with_its_measure(value, size):
    message = [0, 1, "call", [[None] * 1100, [value] * 20]]
    data, decoder, measure = Encoder().encode(message), WaryDecoder(), Measure()
    pieces = [data[:1], *(data[start : start + size] for start in range(1, len(data), size))]
    assert [each for piece in pieces for each in decoder.feed(piece) if each] == [message]
    list(measure.advance(data))
    assert decoder.weight == weight_of(len(data), measure.cost)


@pytest.mark.parametrize("size", [1, 7, 5000])
def test_runs_of_floats_are_measured_like_other_values(size):
    value = [[0.5] * 1500, 0.5, 0.5, None, [0.5, 0.5], {0.5: 0.5}, 0.5]
    data, measure = msgpack.packb(value) + msgpack.packb(0.5), Measure()
    for end in range(size, len(data) + size, size):
        list(measure.advance(data[:end]))
    assert (measure.end, measure.cost) == (len(data) - 9, 1507 + 1 + 4 * 4 + 2)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\xdd\x00\x08\x00\x00" * 3, "too many values"),
        (b"\xdd\x00\x07\x00\x00" + b"\x90" * 0x70000, "too many values"),
        (b"\x99" + (b"\xdc\xff\xff" + b"\x80" * 0xFFFF) * 9, "too many values"),
        ((b"\xdc\xff\xff" + b"\x00" * 0xFFFE) * 80, "too many values"),
        (b"\xc6" + (MAX_MESSAGE_BYTES + 1).to_bytes(4), "over the limit"),
        (b"\x91" * 5000 + b"\x00", "not valid"),
        (b"\x81\x90\x00", "not valid"),
    ],
    ids=["lying headers", "balloon", "small balloons", "never full", "huge", "deep", "list as key"],
)
def test_a_hostile_message_is_refused(data, reason):
    with pytest.raises(ProtocolError, match=reason):
        decode(NOTIFICATION + data, 1 << 16)


def test_keys_chosen_to_collide_are_refused():
    # Each later key starts on, and then follows, the run of slots that the earlier ones fill.
    mask, slot, keys = (1 << 17) - 1, 0, []
    for _ in range(40_000):
        keys.append(slot)
        slot = (5 * slot + 1) & mask
    keys += [(number << 17) for number in range(1, 20_000)]
    pairs = b"".join(msgpack.packb(key) + b"\xc0" for key in keys)
    with pytest.raises(ProtocolError, match="too slow to build"):
        decode(NOTIFICATION + b"\xdf" + len(keys).to_bytes(4) + pairs, 1 << 16)


def test_messages_on_each_path_survive_one_cut_at_any_byte():
    values = ["quick", [[None] * 1030, "x" * 300], [{1: 2, "d": date.min}] * 45, "after"]
    messages = [[1, 1, None, value] for value in values]
    data = b"".join(map(Encoder().encode, messages))
    for cut in range(1, len(data)):
        decoder = WaryDecoder()
        assert [each for part in (data[:cut], data[cut:]) for each in decoder.feed(part) if each] == messages
