import json
import signal
import socket
import stat

import pytest

from command_line import plugbay, running, start, write_plugin

FAREWELL = """
async def on_unload(self):
    (self.ctx.paths.data_dir / "unloaded").touch()
"""

NOISY = """
async def on_load(self):
    for number in range(100):
        self.ctx.logger.info("%s logs %d", self.ctx.plugin_id, number)
    print(self.ctx.plugin_id, "prints")
    print(self.ctx.plugin_id, "complains", file=__import__("sys").stderr)
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unloads_plugins_ends_streams_and_removes_daemon_json(tmp_path, stop):
    write_plugin(tmp_path, "polite", FAREWELL + "async def on_load(self): print('up')")
    daemon_file = tmp_path / ".plugbay" / "daemon.json"
    with running(tmp_path) as daemon, start(tmp_path, "logs", "-f", "polite") as follower:
        assert stat.S_IMODE(daemon_file.stat().st_mode) == 0o600
        assert "polite#1" in follower.stdout.readline()

        daemon.process.send_signal(stop)
        assert daemon.process.wait() == 0
        assert follower.communicate()[1] == "error: Plugbay has stopped.\n"
        assert '"level": "error"' not in daemon.process.stderr.read()
    assert not daemon_file.exists()
    assert (tmp_path / "data" / "plugins" / "polite" / "unloaded").exists()


def test_a_signal_ends_a_start_that_hangs(tmp_path):
    write_plugin(tmp_path, "stuck", "async def on_load(self): print('stuck'); __import__('time').sleep(600)")
    with running(tmp_path, ready="stuck") as daemon:
        daemon.process.terminate()
        assert daemon.process.wait(timeout=20) == 0


def test_a_signal_ends_the_chat_too(tmp_path):
    with running(tmp_path, "--chat", "--log-level", "info") as daemon:
        daemon.process.terminate()
        assert daemon.process.stdout.read() == ""
        assert daemon.process.wait() == 0


def test_a_second_daemon_is_refused_and_a_killed_one_is_seen_to_be_gone(tmp_path):
    assert "Start it with: plugbay run --home" in plugbay(tmp_path, "status", status=1).stderr
    with running(tmp_path) as daemon:
        assert daemon("run", "--port", "0", status=1).stderr.startswith("error: Another host")
        assert "No plugins yet" in daemon("status").stdout
        daemon.process.kill()
        daemon.process.wait()
        assert "Start it with: plugbay run --home" in daemon("status", status=1).stderr


def test_a_chat_in_the_wrong_folder_says_that_it_has_no_plugins(tmp_path):
    chat = plugbay(tmp_path, "run", "--port", "0", "--chat", stdin="\n")
    assert f"No plugins yet in {tmp_path / 'plugins'}" in chat.stderr


@pytest.mark.parametrize("level", ["warning", "info"])
def test_a_chat_says_once_why_the_agent_has_no_answer(tmp_path, level):
    chat = plugbay(tmp_path, "run", "--port", "0", "--chat", "--log-level", level, stdin="hello\n")
    assert chat.stderr.count("No model is configured") == 1


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = plugbay(tmp_path, "run", "--port", str(port), status=1)
    assert done.stderr.startswith(f"error: Cannot listen on 127.0.0.1:{port}: Address already in use.")


def test_one_plugins_log_survives_a_restart_tagged_by_generation(tmp_path):
    for name in ("left", "right"):
        write_plugin(tmp_path, name, NOISY)
    with running(tmp_path) as daemon:
        daemon("reload", "left")
    with running(tmp_path):
        pass

    printed = plugbay(tmp_path, "logs", "left", "-n", "1000", "--json").stdout
    entries = [entry for entry in map(json.loads, printed.splitlines()) if entry["source"] != "host"]
    assert "right" not in printed
    assert [e["event"] for e in entries if "logs" in e["event"]] == [f"left logs {n}" for n in range(100)] * 3
    assert [e["generation"] for e in entries if e["source"] == "stdout"] == [1, 2, 3]
    assert [e["event"] for e in entries if e["source"] == "stderr"] == ["left complains"] * 3
