import asyncio
import json
import os
import shutil
import signal
from pathlib import Path

import msgpack
import pytest

from kit import eventually, is_alive, need
from other_kinds import LIBRARIES, copy_example, edit, fetched, install
from plugbay_host import CallFailed, ReloadFailed
from plugbay_host.check import check_plugin
from plugbay_host.plugins.kinds import manifest_of
from plugbay_host.plugins.manifest import ManifestError
from plugbay_host.plugins.snapshot import is_source, take_snapshot
from plugbay_host.runtime import lifecycle

# All that a runner must answer.
LEAST = """
import os, socket, sys
sys.path.append({libraries!r})
import msgpack
wire, incoming = socket.socket(fileno=0), msgpack.Unpacker()

def invoke(kind, name, handler, kwargs, timeout):
    try:
        with open(kwargs["path"], kwargs.get("mode", "r")) as file:
            return file.read()
    except PermissionError:
        return "denied"

declared = dict(components=[dict(type="TOOL", name="read")])
methods = dict(hello=lambda _: 1, load=lambda _: declared, invoke=invoke)
while data := wire.recv(65536):
    incoming.feed(data)
    for message in incoming:
        if message[0] == 2:
            sys.exit()
        _, number, method, params = message
        error = None if method in methods else dict(code="E_METHOD_NOT_ALLOWED", message=method)
        wire.sendall(msgpack.packb([1, number, error, None if error else methods[method](*params)]))
""".format(libraries=str(Path(msgpack.__file__).parents[1]))  # noqa: UP032


def write_least(plugins, **fields):
    plugins.put("a", "_manifest.json", json.dumps({"id": "a", "command": ["python", "run.py"], **fields}))
    plugins.put("a", "run.py", LEAST)
    plugins.put("a", "texts/说明.txt", "one")
    return plugins.folder("a")


def read(host, path="texts/说明.txt", **more):
    return host.call_tool("a", "read", {"path": str(path), **more})


@pytest.fixture(params=["js", "java"])
def example(request, tmp_path):
    """The folder, the id and the main file."""
    folder = copy_example(f"shout_{request.param}", tmp_path / "发布 files")
    if request.param == "js":
        need("node")
        shutil.copytree(fetched(LIBRARIES / "node_modules"), folder / "node_modules")
    else:
        need("javac")
        fetched(Path("/usr/share/java/msgpack-core.jar"), "Install libmsgpack-java")
    return folder, f"example.shout_{request.param}", "main.js" if request.param == "js" else "Main.java"


async def test_an_example_installs_serves_reloads_and_survives_a_broken_edit(example, plugins, start):
    source, plugin_id, main = example
    host = await start()
    folder = Path((await install(host, source)).folder)

    def shout():
        return host.call_tool(plugin_id, "shout", {"text": "hi 你好"})

    assert await shout() == "HI 你好!"
    assert (await host.fire_hook("tool.call.before", {"tool_name": "whisper"})).aborted
    assert not (await host.fire_hook("tool.call.before", {"tool_name": "shout"})).aborted
    with pytest.raises(CallFailed, match=r"Error|Exception"):
        await host.call_tool(plugin_id, "shout", {})

    edit(folder / "config.toml", '"!"', '"?"')
    host.fleet[plugin_id].config_changed()
    await eventually(lambda: host.fleet[plugin_id].current.config == {"ending": "?"})
    async with asyncio.timeout(30):
        while await shout() != "HI 你好?":
            pass

    edit(folder / main, "toUpperCase", "toLowerCase")
    await host.reload(plugin_id)
    assert await shout() == "hi 你好?"
    edit(folder / main, "toLowerCase", "to Lower Case")
    with pytest.raises(ReloadFailed, match="exited with code 1"):
        await host.reload(plugin_id)
    assert await shout() == "hi 你好?"


def test_an_example_has_a_command(example, bot):
    bot.add(example[0])
    assert bot.say("/shout hello") == ["HELLO!"]


async def test_three_methods_are_enough_and_a_rollback_brings_the_old_files_back(plugins, start):
    write_least(plugins)
    host = await start(watch=True)
    first = host.status()["a"]
    assert (await read(host), first.state) == ("one", "serving")

    plugins.put("a", "texts/说明.txt", "two")
    await eventually(lambda: host.status()["a"].generation not in (None, first.generation))
    assert await read(host) == "two"
    assert not is_alive(first.pid)

    await host.fleet["a"].rollback()
    assert await read(host) == "one"
    crashed = host.status()["a"].pid
    os.kill(crashed, signal.SIGKILL)
    await eventually(lambda: host.status()["a"].pid not in (None, crashed))
    await host.fleet["a"].disable()
    assert list((host.home.state / "trees").iterdir()) == []


async def test_a_program_is_confined_and_cannot_change_its_snapshot(plugins, start):
    write_least(plugins)
    plugins.settings("")
    host = await start()
    assert await read(host, plugins.home / "plugbay.toml") == "denied"
    assert await read(host, "new.txt", mode="w+") == "denied"
    assert await read(host, plugins.data("a") / "new.txt", mode="w+") == ""


async def test_an_upgrade_replaces_its_files_and_a_failed_one_puts_them_back(plugins, start, tmp_path):
    release = write_least(type(plugins)(tmp_path / "release"))
    host = await start()
    folder = Path((await install(host, release)).folder)
    (release / "texts/说明.txt").write_text("two")
    await install(host, release)
    assert await read(host) == "two"

    (release / "texts/说明.txt").write_text("three")
    (release / "run.py").write_text("raise SystemExit(3)")
    with pytest.raises(Exception, match="code 3"):
        await install(host, release)
    assert (await read(host), (folder / "texts/说明.txt").read_text()) == ("two", "two")


async def test_a_schema_gives_defaults_a_form_and_refusals(plugins, start):
    token = {"type": "string", "default": "", "writeOnly": True, "pattern": "^(sk-.*)?$"}
    size = {"type": "integer", "default": 3, "minimum": 1, "description": "How many"}
    folder = write_least(
        plugins, config_schema={"properties": {"size": size, "api": {"properties": {"token": token}}}}
    )
    host = await start()
    generation = host.fleet["a"].current
    assert generation.config == {"size": 3, "api": {"token": ""}}
    assert "How many" in (folder / "config.toml").read_text()
    sections = (await lifecycle.config_schema(generation, 5))["sections"]
    assert sections["general"]["fields"]["size"]["min"] == 1
    assert sections["api"]["fields"]["token"]["ui_type"] == "password"

    with pytest.raises(CallFailed, match=r"config.toml: size: 0 is less than .*api.token") as refused:
        await lifecycle.configure(generation, {"size": 0, "api": {"token": "hunter22"}}, 5)
    assert "hunter22" not in str(refused.value)
    assert [fault["path"] for fault in refused.value.details["fields"]] == [["size"], ["api", "token"]]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"command": ["no-such-program"]}, "'no-such-program' cannot be run: No such file"),
        ({"config_schema": {"properties": {"a": {"type": "text"}}}}, "_manifest.json: config_schema: "),
        ({"config_schema": {"required": ["key"]}}, "'key' is a required property"),
        ({}, None),
    ],
)
async def test_check_says_what_is_wrong(plugins, fields, said):
    report = await check_plugin(write_least(plugins, **fields))
    errors = [problem.message for problem in report.problems if problem.severity == "error"]
    assert [said in error for error in errors] == [True] * bool(said)
    assert report.components == ([] if said else [{"type": "TOOL", "name": "read"}])


@pytest.mark.parametrize("command", ["node main.js", [], [""], ["node", 1], ["a\0"]])
def test_a_bad_command_names_its_field(plugins, command):
    with pytest.raises(ManifestError, match=r"_manifest.json: command"):
        manifest_of(write_least(plugins, command=command))


def test_its_code_is_all_but_config_data_and_hidden_files(plugins):
    folder = write_least(plugins)
    code = {"main.js", "node_modules/a/index.js", "lib/data/a.jar", "requirements.txt"}
    for name in (*code, "config.toml", "data/a.js", ".git/HEAD", "lib/.a.swp", "out.log"):
        before = take_snapshot(folder).digest
        plugins.put("a", name, "")
        assert (take_snapshot(folder).digest != before) == is_source(folder, folder / name) == (name in code)
