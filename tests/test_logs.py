import json
import logging
import subprocess
import sys

import pytest

from plugbay_host.audit import Audit, AuditEntry
from plugbay_host.home import Home
from plugbay_host.logs import PluginLogs
from plugbay_host.logs.plugin_logs import FOLLOW_BACKLOG, MAX_ENTRY_CHARACTERS

HOSTILE = "first\x1b[2J\r\x9b\u202e\n2027-01-01 00:00:00 error   forged"


@pytest.fixture
def logs(tmp_path):
    logs = PluginLogs(tmp_path / "logs")
    yield logs
    logs.close()


def texts(entries):
    return [entry["event"] for entry in entries]


def run_logging_program(tmp_path, setup):
    program = f"""
import pathlib, sys
from plugbay_host.logs import *
{setup}
PluginLogs(pathlib.Path(sys.argv[1])).write("acme.echo", 3, "error", "stderr", {HOSTILE!a})
"""
    return subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, check=True)


def test_a_later_reader_gets_one_plugins_entries_with_their_generation(logs, tmp_path):
    logs.write("a", 1, "INFO", "stdout", "你好 100%s \udc80")
    logs.write("b", 1, "info", "stdout", "other")
    logs.write("a", 2, "Level 25", "plugin.a", "two\nlines")

    entries = PluginLogs(tmp_path / "logs").tail("a", 10)

    assert [(e["generation"], e["level"], e["source"], e["event"]) for e in entries] == [
        (1, "info", "stdout", "你好 100%s \udc80"),
        (2, "info", "plugin.a", "two\nlines"),
    ]


def test_rotation_bounds_the_disk_and_tail_reads_across_it(tmp_path):
    logs = PluginLogs(tmp_path)
    logs.limit("a", 4000)
    for number in range(500):
        logs.write("a", 1, "info", "stdout", str(number))
    logs.close()

    assert texts(logs.tail("a", 15)) == [str(number) for number in range(485, 500)]
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 4500


def test_a_huge_entry_is_cut_and_says_so(logs):
    logs.write("a", 1, "info", "stdout", "x" * (MAX_ENTRY_CHARACTERS + 7))
    assert texts(logs.tail("a", 1))[0].endswith("x [7 more characters cut]")


def test_an_id_cannot_leave_the_log_folder(logs, tmp_path):
    logs.write("../插件", 1, "info", "stdout", "here")
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]
    assert texts(logs.tail("../插件", 1)) == ["here"]


def test_an_unwritable_log_warns_once_and_recovers(logs, tmp_path, caplog):
    (tmp_path / "logs").write_text("in the way")
    logs.write("a", 1, "info", "stdout", "lost")
    logs.write("a", 1, "info", "stdout", "lost too")
    (tmp_path / "logs").unlink()
    logs.write("a", 1, "info", "stdout", "kept")

    assert caplog.text.count("not being saved") == 1
    assert texts(logs.tail("a", 5)) == ["kept"]


def test_half_a_line_costs_only_itself(logs, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.jsonl").write_text('{"time": "20')
    logs.write("a", 1, "info", "stdout", "whole")
    assert texts(logs.tail("a", 5)) == ["whole"]


def test_half_a_line_of_the_audit_log_costs_only_itself(tmp_path):
    home = Home(tmp_path)
    home.state.mkdir()
    (home.state / "audit.jsonl").write_text('{"via": "c')
    Audit(home).record(AuditEntry("cli", "someone", "reload"))
    assert [entry.action for entry in Audit(home).latest(5)] == ["reload"]


async def test_a_follower_gets_later_entries_up_to_its_backlog(logs):
    logs.write("a", 1, "info", "stdout", "before")
    async with logs.follow("a") as entries:
        logs.write("b", 1, "info", "stdout", "other")
        for number in range(FOLLOW_BACKLOG + 5):
            logs.write("a", 1, "info", "stdout", str(number))
        logs.close()
        assert texts([entry async for entry in entries]) == [str(number) for number in range(FOLLOW_BACKLOG)]


def test_the_library_is_silent_until_logging_is_configured(tmp_path):
    done = run_logging_program(tmp_path, "")
    assert (done.stdout, done.stderr) == (b"", b"")


def test_a_failure_is_logged_with_its_fields_and_traceback(tmp_path):
    fails = "try: 1 / 0\nexcept Exception: get_logger().exception('It failed', where='here')"
    printed = run_logging_program(tmp_path, f"configure_logging(json=True)\n{fails}").stderr
    event = json.loads(printed.splitlines()[0])
    assert (event["event"], event["where"], event["level"]) == ("It failed", "here", "error")
    assert event["exception"].endswith("ZeroDivisionError: division by zero")


def test_plain_logging_handlers_get_a_readable_message(logs, caplog):
    with caplog.at_level(logging.INFO):
        logs.write("a", 2, "info", "plugin.a", "ready 100%s")
    assert caplog.messages == ["a#2 ready 100%s"]


def test_plugin_text_cannot_forge_a_line_or_drive_the_terminal(tmp_path):
    first, second = run_logging_program(tmp_path, "configure_logging()").stderr.decode().splitlines()
    assert first.endswith(r"error   acme.echo#3/stderr first\x1b[2J\r\x9b\u202e")
    assert second.startswith("    | 2027")


def test_json_logs_have_the_shape_of_saved_entries(tmp_path):
    printed = json.loads(run_logging_program(tmp_path, "configure_logging(json=True)").stderr)
    [saved] = PluginLogs(tmp_path).tail("acme.echo", 1)
    assert printed | {"time": saved["time"]} == saved
    assert saved["event"] == HOSTILE
