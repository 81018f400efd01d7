import pytest

from command_line import copy_examples, plugbay

CONFIG = '[irc]\n# my server\nport = 6667\npassword = ""\n'


@pytest.fixture
def file(tmp_path):
    file = copy_examples(tmp_path, "irc") / "plugins" / "irc" / "config.toml"
    file.write_text(CONFIG)
    return file


def config(file, *args, status=0):
    return plugbay(file.parents[2], "config", "examples.irc", *args, status=status)


def test_digits_stay_text_for_a_text_setting_and_comments_stay(file):
    config(file, "irc.password", "1234")
    assert config(file).stdout == CONFIG.replace('""', '"1234"')
    assert config(file, "irc.port").stdout == "6667\n"


@pytest.mark.parametrize(("key", "value"), [("irc.port", "-1"), ("irc.prot", "6697")])
def test_a_change_that_the_plugin_refuses_is_undone(file, key, value):
    assert key in config(file, key, value, status=1).stderr
    assert file.read_text() == CONFIG


def test_a_broken_file_can_be_mended_one_key_at_a_time(file):
    file.write_text("[irc]\nport = 0\nmax_lines = 0\n")
    assert "max_lines" in config(file, "irc.port", "6667").stderr
    assert file.read_text() == "[irc]\nport = 6667\nmax_lines = 0\n"
