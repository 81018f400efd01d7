import os

import pytest

from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file, write_atomically
from plugbay_host.home import Home
from plugbay_host.settings import Settings, load_settings


def load(tmp_path, text):
    home = Home(tmp_path)
    home.settings_file.write_text(text, "utf-8-sig", newline="\r\n")
    return load_settings(home)


def test_an_empty_folder_is_a_home(tmp_path):
    assert load_settings(Home(tmp_path)) == Settings()


def test_settings_as_notepad_saves_them(tmp_path):
    settings = load(
        tmp_path,
        '[bot]\nnickname = "小麦"\nqq_account = 123\n'
        '[plugins."acme.echo"]\ndeny_groups = [42]\ncommands.echo = {enabled = false}\n',
    )
    assert (settings.bot.nickname, settings.bot.qq_account) == ("小麦", "123")
    assert settings.for_plugin("acme.echo").deny_groups == ["42"]
    assert not settings.for_plugin("acme.echo").commands["echo"].enabled
    assert not settings.for_plugin("other").manager


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[runtime]\nload_timout = 1", "runtime: .*'load_timout'. Did you mean 'load_timeout'"),
        ("[runtime]\ncall_timeout = -1", "runtime.call_timeout: .*greater than 0"),
        ("[bot]\noperators = ['123']", "bot.operators.0: .*platform:user_id"),
        ("[chat]\nbanned_patterns = ['(']", "chat.banned_patterns.0: .*regular expression"),
        ("[plugins.acme.echo]\nmanager = true", "id with dots in quotes"),
        ("[bot]\nnickname = ", "line 2, column 12"),
    ],
)
def test_a_bad_setting_names_file_place_and_cause(tmp_path, text, message):
    with pytest.raises(PlugbayError, match=f"plugbay.toml: .*{message}"):
        load(tmp_path, text)


def test_one_host_per_home(tmp_path):
    home = Home(tmp_path)
    with home.lock(), pytest.raises(PlugbayError, match=f"pid {os.getpid()}"), Home(tmp_path).lock():
        pass
    with home.lock():
        assert home.state.stat().st_mode & 0o777 == 0o700


def test_writing_keeps_the_mode_and_follows_no_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    write_atomically(target, b"one", 0o640)
    write_atomically(target, b"two")
    link.symlink_to(target)
    write_atomically(link, b"three")
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"two", 0o640)
    assert sorted(tmp_path.iterdir()) == [link, target]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.mkdir(), "not a regular file"),
        (lambda path: path.symlink_to("elsewhere"), "is a link"),
        (lambda path: path.write_bytes(b"12345"), "limit of 4 bytes"),
    ],
)
def test_only_small_regular_files_are_read(tmp_path, make, cause):
    make(tmp_path / "file")
    with pytest.raises(PlugbayError, match=cause):
        read_file(tmp_path / "file", 4)
