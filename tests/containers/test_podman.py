"""Container plugins on a real Podman."""

import asyncio
import json
import shutil
import socket
from pathlib import Path

import httpx
import psutil
import pytest

from command_line import plugbay, running
from containers.podman import BASE, ID, containers, images, need_limits, podman, the_container, write_example
from kit import command_of, eventually, free_port, log_text
from other_kinds import edit, install
from plugbay_host import ReloadFailed
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.install.sources import parse_source
from plugbay_host.runtime.permits import Change
from plugbay_host.services.pages import NoSuchPage

pytestmark = [pytest.mark.xdist_group("podman"), pytest.mark.usefixtures("engine")]

LOOK = """
def look():
    "What it sees."
    status = dict(line.split(":\\t", 1) for line in open("/proc/self/status") if ":\\t" in line)
    seen = {"env": dict(os.environ), "files": sorted(os.listdir("/app")), "capabilities": status["CapBnd"]}
    return says(json.dumps(seen))
TOOLS["look"] = look, {}
"""
AILING = """
def sicken():
    "Fail every health check from now on."
    Handler.do_GET = lambda self: self.reply(503)
    return says("Ugh")
TOOLS["sicken"] = sicken, {}
"""
NET_ADMIN, NET_RAW = 1 << 12, 1 << 13


def relays():
    return [each for each in psutil.Process().children() if command_of(each)[-1:] == ["7801"]]


async def count(host):
    return (await host.call_tool(ID, "count", {"thing": "羊"}))["content"]


async def look(host):
    return json.loads((await host.call_tool(ID, "look"))["content"])


async def test_a_zip_installs_serves_reloads_and_is_removed(start, plugins, tmp_path):
    need_limits()
    before = images()
    write_example(tmp_path / "我的 package" / "tally", artifacts={"maxFileBytes": 20})
    host = await start()
    archive = shutil.make_archive(tmp_path / "tally", "zip", tmp_path / "我的 package")
    plan = await host.installer.staging.stage(parse_source(archive))
    assert (plan.asks.privileges, images()) == (["build"], before)
    installed = await host.installer.commit(plan.token)
    assert (installed.state, installed.error, host.status()[ID].warnings) == ("serving", None, [])

    assert await count(host) == "羊: 1"
    assert not (await host.call_tool(ID, "count"))["success"]
    assert host.fleet[ID].current.components["TOOL", "count"].timeout == 60
    assert "Listening" in log_text(host, ID) and "COPY . /app" in log_text(host, ID)
    facts = the_container()
    assert (facts["HostConfig"]["NetworkMode"], facts["HostConfig"]["PortBindings"]) == ("slirp4netns", {})
    assert len(relays()) == 1
    assert [facts["HostConfig"][key] for key in ("Memory", "PidsLimit", "NanoCpus")] == [128 << 20, 64, 10**9]

    (page,) = await host.surface.pages.all()
    assert (page.title, page.pinned, page.icon[:18]) == ("Tally", True, "data:image/svg+xml")
    content, _ = await host.surface.pages.file(host.fleet[ID].current, page.entry)
    assert content.startswith(b"<!doctype html><script") and b"<title>Tally" in content
    for path, limit in (("absent.js", 100), ("../server.py", 10_000), ("index.html", 10)):
        with pytest.raises(NoSuchPage):
            await host.surface.pages.file(host.fleet[ID].current, path, limit)

    reported = await host.call_tool(ID, "report")
    assert (reported["artifacts"], reported["content"]) == (["tally.txt"], "Written.\nArtifacts: tally.txt")
    assert await host.surface.artifacts.read(ID, "tally.txt") == "羊: 1\n".encode()
    (plugins.data(ID) / "artifacts" / "large.txt").write_bytes(b"x" * 21)
    with pytest.raises(PlugbayError, match="large"):
        await host.surface.artifacts.read(ID, "large.txt")

    # Calls go on through a reload, and each is counted once.
    edit(plugins.folder(ID) / "server.py", 'says(f"{thing}: ', 'says(f"{thing} = ')
    reloading, answers = asyncio.create_task(host.reload(ID)), []
    while not reloading.done():
        answers.append(await count(host))
        await asyncio.wait([reloading], timeout=0.05)
    await reloading
    assert await count(host) == f"羊 = {len(answers) + 2}"

    await host.rollback(ID)
    assert await count(host) == f"羊: {len(answers) + 3}"
    assert log_text(host, ID).count("Building its image") == 2
    assert len(images() - before) == 2

    await host.installer.uninstall(ID)
    assert containers() == [] and (plugins.data(ID) / "data" / "tally.json").exists()
    assert relays() == []
    await eventually(lambda: images() == before)


async def test_where_a_port_is_published_a_token_guards_it_or_the_operator_is_told(start, plugins, tmp_path):
    need_limits()
    plugins.settings('containers.engine = "docker"')
    host = await start()
    await install(host, write_example(tmp_path / "tally"))
    (published,) = the_container()["NetworkSettings"]["Ports"]["7801/tcp"]
    assert (published["HostIp"], await count(host), host.status()[ID].warnings) == ("127.0.0.1", "羊: 1", [])
    assert httpx.post(f"http://127.0.0.1:{published['HostPort']}/mcp", trust_env=False).status_code == 401

    write_example(plugins.folder(ID), code="del Handler.parse_request")
    await host.reload(ID)
    (warning,) = host.status()[ID].warnings
    assert "Any program on this machine can call" in warning


async def test_a_failed_build_or_health_check_leaves_the_old_container_serving(start, plugins, tmp_path):
    before, host = images(), await start()
    await install(host, write_example(tmp_path / "tally"))
    serving, folder = containers(), plugins.folder(ID)

    (folder / "Dockerfile").write_text(f'FROM {BASE}\nSHELL ["python3", "-c"]\nRUN exit("no " + "luck")')
    with pytest.raises(ReloadFailed, match=r"(?s)build of Dockerfile failed.*no luck.*is serving"):
        await host.reload(ID)

    write_example(folder, code="TALLY.write_text('ruined'); sys.exit('Cannot start')")
    with pytest.raises(ReloadFailed, match=r"(?s)exited with code 1 before it was healthy.*Cannot start"):
        await host.reload(ID)

    unhealthy = write_example(tmp_path / "2", healthcheck={"path": "/no"}, mcp={"startupTimeoutMs": 1000})
    with pytest.raises(PlugbayError, match=r"not healthy within 1 s \(mcp\.startupTimeoutMs\)"):
        await install(host, unhealthy, upgrading=ID)

    assert (containers(), await count(host)) == (serving, "羊: 1")
    await eventually(lambda: len(images() - before) == 2)  # The one that serves, and the last try.

    # One that passes its trial, and fails only on the real data.
    write_example(folder, code="assert not TALLY.exists(), 'Old format'")
    with pytest.raises(ReloadFailed, match="Old format"):
        await host.reload(ID)
    assert (await count(host), host.status()[ID].generation) == ("羊: 2", 1)


async def test_config_is_passed_as_variables_and_a_change_makes_a_new_container(start, plugins, tmp_path):
    config = [
        {"key": "TOKEN", "label": "Token", "type": "secret", "required": True},
        {"key": "loud", "type": "boolean", "default": "true"},
    ]
    host, secret = await start(), "--s3cret\n口令 $HOME"
    no_healthz = "Handler.do_GET = lambda self: self.reply(404)"
    folder = write_example(tmp_path / "tally", code=LOOK + no_healthz, config=config, healthcheck=None)
    installed = await install(host, folder)
    assert installed.state == "failed" and "TOKEN" in installed.error

    view = await host.operations.config.change(ID, {"TOKEN": "first"})
    assert "first" not in json.dumps(view.values) and (await look(host))["env"]["PLUGIN_TOKEN"] == "first"
    assert (plugins.folder(ID) / "config.toml").stat().st_mode & 0o777 == 0o600
    await count(host)

    await host.operations.config.change(ID, {"TOKEN": secret})
    seen = await look(host)
    assert (seen["env"]["PLUGIN_TOKEN"], seen["env"]["PLUGIN_LOUD"]) == (secret, "true")
    assert "s3cret" not in str(the_container()["Config"]["CreateCommand"]) + log_text(host, ID)
    assert seen["files"] == [".dockerignore", "server.py", "ui"]
    assert not int(seen["capabilities"], 16) & (NET_ADMIN | NET_RAW)
    assert (await count(host), log_text(host, ID).count("Building its image")) == ("羊: 2", 1)

    await host.fleet.permits.allow(ID, Change(network=False))
    assert containers() == []
    await eventually(lambda: "--network" in (host.status()[ID].error or ""))


async def test_it_gets_no_more_than_the_operator_allows(start, plugins, tmp_path, monkeypatch):
    need_limits()
    monkeypatch.setenv("ftp_proxy", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    plugins.settings("[containers]\nmemory_mb = 100\npids = 50")
    host, greedy = await start(), {"memory": "1.5G", "pidsLimit": 10**6}
    await install(host, write_example(tmp_path / "tally", code=LOOK, resources=greedy))

    limits = the_container()["HostConfig"]
    assert (limits["Memory"], limits["PidsLimit"]) == (100 << 20, 50)
    memory, pids = host.status()[ID].warnings
    assert "containers.memory_mb" in memory and "containers.pids" in pids
    variables = (await look(host))["env"]
    assert "ftp_proxy" not in variables and variables["NO_PROXY"] == "127.0.0.1"


async def test_a_container_that_dies_or_turns_unhealthy_is_restarted(start, plugins, tmp_path):
    plugins.settings(f'containers.build_args.BASE = "{BASE}"')
    host, fields = await start(), {"healthcheck": {"intervalMs": 100}, "build": {"args": {"BASE": "scratch"}}}
    await install(host, write_example(tmp_path / "tally", code=AILING, **fields))

    await asyncio.to_thread(podman, "kill", *containers())
    await eventually(lambda: host.status()[ID].restarts == 1)
    assert "lost its container" in host.status()[ID].last_crash

    await host.call_tool(ID, "sicken")
    await eventually(lambda: host.status()[ID].restarts == 2)
    assert "failed 3 health checks in a row (GET /healthz answered 503)" in host.status()[ID].last_crash
    assert (await count(host), log_text(host, ID).count("Building its image")) == ("羊: 1", 1)

    await host.disable(ID)
    assert containers() == []


async def test_a_dropped_in_folder_gets_each_privilege_only_by_name(start, plugins):
    taken = socket.create_server(("127.0.0.1", port := free_port()))
    asked = {"network": "host", "capAdd": ["NET_ADMIN"]}
    folder = write_example(plugins.folder(ID), code=LOOK, permissions=asked, mcp={"port": port})
    edit(folder / "server.py", "0.0.0.0", "127.0.0.1")
    before, host = images(), await start()
    assert f"plugbay approve {ID} --grant host-network --grant NET_ADMIN" in host.status()[ID].error
    with pytest.raises(PlugbayError, match=r"add --grant NET_ADMIN$"):
        await host.fleet.permits.approve(ID, ["host-network"])
    assert (await host.operations.config.view(ID)).error is None
    assert images() == before

    with taken, pytest.raises(ReloadFailed, match=f"{port} is in use"):
        await host.fleet.permits.approve(ID, ["host-network", "NET_ADMIN"])
    await host.reload(ID)
    assert int((await look(host))["capabilities"], 16) & (NET_ADMIN | NET_RAW) == NET_ADMIN
    assert the_container()["HostConfig"]["NetworkMode"] == "host"

    edit(folder / "plugin.json", '"privileged": false', '"privileged": true')
    with pytest.raises(ReloadFailed, match=f"approve {ID} --grant privileged`"):
        await host.reload(ID)
    assert await count(host) == "羊: 1"
    await host.fleet.permits.approve(ID, ["privileged"])
    assert the_container()["HostConfig"]["Privileged"]


async def test_a_build_is_ended_by_disabling_its_plugin(start, tmp_path):
    folder = write_example(tmp_path / "tally")
    slow = "import time; print('At' + ' work', flush=True); time.sleep(50)"
    (folder / "Dockerfile").write_text(f"FROM {BASE}\nRUN {json.dumps(['python3', '-c', slow])}")
    host = await start()
    installing = asyncio.create_task(install(host, folder))
    await eventually(lambda: ID in host.status() and "At work" in log_text(host, ID))
    assert host.status()[ID].progress == "Building its image"

    await host.disable(ID)
    await installing

    def is_running(path):
        try:
            return slow.encode() in path.read_bytes()
        except OSError:
            return False

    await eventually(lambda: not any(map(is_running, Path("/proc").glob("*/cmdline"))), timeout=10)


def test_a_killed_host_s_container_is_removed_by_the_next(plugins, tmp_path):
    folder = write_example(tmp_path / "tally", permissions={"capAdd": ["NET_RAW"]})
    another = podman("create", "--label=plugbay.home=another", BASE, "python3")[:12]
    with running(plugins.home) as daemon:
        refused = daemon("install", folder, "--yes", status=1)
        assert "runs any command" in refused.stdout and "add --grant NET_RAW" in refused.stderr
        assert "and serving" in daemon("install", folder, "--yes", "--grant", "NET_RAW").stdout
        assert daemon.json("call", ID, "count", '{"thing": "sheep"}')["content"] == "sheep: 1"
        daemon.process.kill()
    assert len(containers()) == 2

    plugbay(plugins.home, "uninstall", ID)
    assert containers() == [another]
    podman("rm", another)


async def test_a_python_version_has_stopped_before_a_container_gets_its_folders(start, plugins):
    """While it runs, it could swap one for a link, which the engine would mount."""
    folder = plugins.write(ID)
    host = await start()
    for name in ("plugin.py", "_manifest.json"):
        (folder / name).unlink()
    write_example(folder)
    with pytest.raises(PlugbayError):
        await host.reload(ID)
    await host.fleet.permits.approve(ID, [])
    assert await count(host) == "羊: 1"
    assert "by handover" in log_text(host, ID)
