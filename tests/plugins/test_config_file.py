import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugbay_host.plugins.config_file import ConfigError, ConfigFile, enabled_in

COMMENTED = """\
# 我的配置
top.dotted = 1

[chat]
retries = 0  # not too many
wake = 07:30:00
limits = { day = 1, more = { night = 2 } }

# About the rules
[[rules]]
word = 'a'

[other.deep]
x = 1

[chat.late]
y = 2
"""


@pytest.fixture
def file(tmp_path):
    file = ConfigFile(tmp_path)
    file.path.write_bytes(COMMENTED.encode())
    return file


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_setting_a_key_twenty_times_changes_only_that_value(file, encoding, newline):
    original = COMMENTED.replace("\n", newline).encode(encoding)
    file.path.write_bytes(original)
    for retries in range(1, 21):
        file.set("chat.retries", retries)
    assert file.raw() == original.replace(b"retries = 0", b"retries = 20")
    assert file.backup.read_bytes() == original.replace(b"retries = 0", b"retries = 19")


def test_a_table_of_lists_goes_inside_an_inline_table(file):
    value = {"a": [1, 2], "b": [{"c": ["d"]}]}
    file.set("chat.limits.more.lists", value)
    assert file.read()["chat"]["limits"] == {"day": 1, "more": {"night": 2, "lists": value}}


def test_new_keys_get_comments_and_leave_the_rest_alone(file):
    file.path.write_text("[a]\nx = 1\n\n# About b\n[b]\ny = 2")
    file.write({"top": 0, "a": {"new": 2, "none": None}, "b": {"z": 3}}, {"a.new": "One\ntwo", "top": "Top"})
    assert file.path.read_text() == (
        "# Top\ntop = 0\n\n[a]\nx = 1\n# One\n# two\nnew = 2\n\n# About b\n[b]\ny = 2\nz = 3\n"
    )
    assert not file.backup.exists()


def test_a_new_root_key_stays_out_of_the_tables(file):
    file.write({"debug": True}, {})
    assert file.read()["debug"] is True
    assert file.path.read_text("utf-8").startswith("# 我的配置\n")


def test_a_quoted_part_may_hold_dots(file):
    file.set('hosts."a.b"', 1)
    assert file.read()["hosts"] == {"a.b": 1}


def test_times_cross_the_wire(file):
    assert msgpack.unpackb(msgpack.packb(file.read()))["chat"]["wake"] == "07:30:00"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[a]\nb = oops\n", "line 2, column 5"),
        ("a = 1\nb = '你好'".encode("gbk"), "line 2 is not UTF-8"),
        (b"a = " + b"9" * 30, "a: the number is too large"),
        (b"a = " + b"[" * 5000, "nested"),
        (b"a." * 50 + b"a = 1", "nested"),
        (b"'a'." * 500_000 + b"a = 1", "nested"),
    ],
    ids=["syntax", "gbk", "number", "arrays", "tables", "endless key"],
)
def test_a_bad_file_is_explained_and_never_overwritten(file, content, cause):
    file.path.write_bytes(content)
    with pytest.raises(ConfigError, match=f"config.toml: .*{cause}"):
        file.set("plugin.enabled", False)
    assert file.raw() == content


def test_restore_undoes_a_creation_and_an_edit(tmp_path):
    file = ConfigFile(tmp_path)
    file.set("plugin.enabled", "OFF")
    disabled = file.raw()
    file.set("plugin.enabled", True)
    file.restore(disabled)
    assert not enabled_in(file.read())
    assert file.path.stat().st_mode & 0o777 == 0o600
    file.restore(None)
    assert enabled_in(file.read()) and not file.exists()


VALUES = st.recursive(
    st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=5,
)
PLACES = ["new", "top", "top.new", "top.dotted", "chat", "chat.new", "chat.retries", "chat.limits.day"]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(key=st.sampled_from([*PLACES, "chat.late.z", "rules", "other.new", "other.deep"]), value=VALUES)
def test_any_value_set_anywhere_reads_back(tmp_path_factory, key, value):
    file = ConfigFile(tmp_path_factory.mktemp("plugin"))
    file.path.write_bytes(COMMENTED.encode())
    expected = table = file.read()
    *parents, last = key.split(".")
    for parent in parents:
        table = table[parent]
    table[last] = value
    file.set(key, value)
    assert file.read() == expected
