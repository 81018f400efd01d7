import runpy
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from command_line import EXAMPLES

irc = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "plugins" / "irc" / "protocol.py")))


@pytest.mark.parametrize(
    ("raw", "line"),
    [
        (b":ann!a@host PRIVMSG #room :see :this\r\n", ("ann", "PRIVMSG", ["#room", "see :this"])),
        (b"PING token\n", ("", "PING", ["token"])),
        (b":ann PRIVMSG bot :\xff\r\n", ("ann", "PRIVMSG", ["bot", "\ufffd"])),
        (b"\r\n", ("", "", [])),
    ],
)
def test_parse(raw, line):
    assert irc.parse(raw) == irc.Line(*line)


@pytest.mark.parametrize(
    "words", [("#a\r\nQUIT", "x"), ("#a b", "x"), (":a", "x"), ("", "x"), ("#a", "x\nQUIT")]
)
def test_no_word_can_add_a_command_or_parameter(words):
    with pytest.raises(ValueError):
        irc.encode("PRIVMSG", *words)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.text("a 好😀:\r\n\0\x01", max_size=6), st.integers(1, 300)), max_size=4))
def test_pieces_fit_a_line_and_lose_nothing_visible(runs):
    text = "".join(run * times for run, times in runs)
    pieces = list(irc.split_message("#room", text))

    assert all(pieces)
    assert all(len(irc.encode("PRIVMSG", "#room", piece)) <= 400 for piece in pieces)
    assert "".join(pieces).replace(" ", "") == "".join(char for char in text if char > " ")
