import json
import os
import pty
import shlex
import socket
from importlib.metadata import version

import pytest
import typer

from command_line import copy_examples, plugbay, running, start, write_plugin
from plugbay_host.cli import COMMANDS, app_for

PARROT = r"""
version = 1

@Tool("version")
async def get_version(self, **_):
    return self.version

@Tool("echo")
async def echo(self, text, **_):
    return text

@Tool("fail")
async def fail(self, **_):
    raise ValueError("no \x1b[2J good")

@Command("repeat", pattern="^/repeat (?P<text>.*)")
async def repeat(self, stream_id, matched_groups, **_):
    self.chat = stream_id
    await self.ctx.send.text(matched_groups["text"], stream_id)

@Tool("interrupt")
async def interrupt(self, **_):
    await self.ctx.send.text("by the way", self.chat)
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    home = tmp_path_factory.mktemp("cli") / "我的 home"
    for name in ("parrot", "swapped"):
        write_plugin(home, name, PARROT)
    write_plugin(home, "[bold]broken", "import no_such_module")
    with running(home) as daemon:
        yield daemon


def test_status_lists_plugins_and_explains_failures(daemon):
    table = daemon("status").stdout
    rows = [line.split()[:2] for line in table.splitlines()]
    assert ["parrot", "serving"] in rows
    assert ["[bold]broken", "failed"] in rows
    assert "no_such_module" in table


def test_the_home_is_named_before_or_after_the_command_or_is_the_current_folder(daemon, tmp_path):
    assert "parrot" in plugbay(tmp_path, "--home", daemon.home, "status").stdout
    assert "parrot" in plugbay(tmp_path, "status", "--home", daemon.home).stdout
    assert "parrot" in plugbay("", "status", cwd=daemon.home).stdout


@pytest.mark.parametrize("words", ["--home {} reload", "reload --home {}"])
def test_a_plugins_id_is_completed_from_the_home_that_is_named(daemon, tmp_path, words):
    line = f"plugbay {words.format(shlex.quote(str(daemon.home)))} par"
    asking = {"_PLUGBAY_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": "4"}
    assert plugbay(tmp_path, env=asking).stdout.split() == ["parrot"]


def test_status_imports_nothing_slow(daemon):
    imports = daemon("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in imports
    assert not {"plugbay_sdk", "fastapi", "anyio", "asyncio", "httpx", "structlog", "pydantic"} & set(imports)
    assert "plugbay_host.cli.installing" not in imports


def test_each_command_is_listed_under_its_module():
    everything = list(typer.main.get_command(app_for()).commands)
    assert sorted(everything) == sorted(name for names in COMMANDS.values() for name in names)
    for names in COMMANDS.values():
        assert set(typer.main.get_command(app_for(names[0])).commands) == set(names)


def test_a_proxy_never_sees_the_token(daemon):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        daemon("status", env={"http_proxy": url, "HTTP_PROXY": url, "ALL_PROXY": url, "no_proxy": ""})
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_replies_stay_text_even_in_the_c_locale(daemon):
    said = daemon("say", "/repeat [red]你好\x1b[2J", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert said.stdout == "[red]你好\\x1b[2J\n"


def test_call_prints_json_that_is_safe_for_a_terminal(daemon):
    printed = daemon("call", "parrot", "echo", json.dumps({"text": "你好\x9b"})).stdout
    assert printed == '"你好\\u009b"\n'


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("call", "parrot", "fail"), r"no \x1b[2J good"),
        (("call", "parrot", "echo", "{text: 1}"), "not JSON"),
        (("reload", "parot"), "'parrot'"),
        (("reload", "../parrot"), "../parrot"),
        (("reload", "[bold]broken"), "no_such_module"),
        (("logs", "parot"), "'parrot'"),
    ],
)
def test_a_failure_is_one_message_and_status_1(daemon, args, message):
    done = daemon(*args, status=1)
    assert done.stdout == ""
    assert done.stderr.startswith("error: ") and message in done.stderr
    assert "plugbay_host" not in done.stderr


def test_reload_rollback_disable_and_enable(daemon):
    write_plugin(daemon.home, "swapped", PARROT.replace("version = 1", "version = 2"))
    assert daemon("reload", "swapped").stdout.startswith("swapped: serving (generation ")
    assert daemon.json("call", "swapped", "version") == 2
    daemon("rollback", "swapped")
    assert daemon.json("call", "swapped", "version") == 1
    assert daemon("disable", "swapped").stdout == "swapped: disabled\n"
    assert "serving" in daemon("enable", "swapped").stdout


def test_chat_prints_each_reply_once_and_later_messages_too(daemon):
    with start(daemon.home, "chat") as chat:
        print("\ufeff/repeat one\r", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "one\n"
        daemon("call", "parrot", "interrupt")
        assert chat.stdout.readline() == "by the way\n"
        assert chat.communicate("/repeat two") == ("two\n", "")
    assert chat.returncode == 0


def test_chat_on_a_terminal_has_a_prompt(daemon):
    keyboard, terminal = pty.openpty()

    def read_until(text):
        screen = b""
        while text not in screen:
            screen += os.read(keyboard, 1)
        return screen

    with start(daemon.home, "chat", stdin=terminal, stdout=terminal) as chat:
        try:
            read_until(b"you> ")
            os.write(keyboard, b"/repeat hi\n")
            assert b"bot>\x1b[0m hi" in read_until(b"you> ")
            os.write(keyboard, b"\x04")
            assert chat.wait() == 0
        finally:
            chat.kill()
            os.close(keyboard)
            os.close(terminal)


def test_check_lists_components_and_fails_on_an_error(tmp_path):
    folder = copy_examples(tmp_path, "greeter") / "plugins" / "greeter"
    report = json.loads(plugbay(tmp_path, "check", folder, "--json").stdout)
    assert report["components"] == [{"type": "COMMAND", "name": "greet"}]
    assert report["default_config"]["plugin"]["greeting"] == "你好！"
    assert report["problems"] == []

    broken = write_plugin(tmp_path, "broken", "def (")
    assert "plugin.py:7" in plugbay(tmp_path, "check", broken, status=1).stdout


def test_it_says_its_version(tmp_path):
    assert plugbay(tmp_path, "--version").stdout == f"Plugbay {version('plugbay')}\n"


@pytest.mark.parametrize("command", ["", "run", "allow", "token add", "--home . install"])
def test_help_shows_no_value_for_a_flag(tmp_path, command):
    shown = plugbay(tmp_path, *command.split(), "--help").stdout
    assert "--help" in shown and "bool" not in shown.lower()
