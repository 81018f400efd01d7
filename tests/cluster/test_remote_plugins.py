import asyncio
import json
import os
from collections import Counter

import pytest

from command_line import plugbay, running
from kit import eventually, is_alive, log_text
from machines import run, write_probe
from plugbay_host import Host
from plugbay_host.errors import ReloadFailed
from plugbay_host.home import Home
from plugbay_host.plugins.whereabouts import Register
from plugbay_sdk.errors import CallFailed
from wheels import write_wheel

GPU = 'worker = "gpu"'


async def keep_calling(host, plugin_id, answers, stop):
    while not stop.is_set():
        answers.append(await host.call_tool(plugin_id, "where"))


async def test_a_swap_and_a_rollback_on_a_worker_fail_no_call(shared, plugins, start):
    shared.configure(plugins, {"swap": GPU})
    write_probe(plugins, "swap", 1)
    host, answers, stop = await start(), [], asyncio.Event()
    callers = asyncio.gather(*(keep_calling(host, "swap", answers, stop) for _ in range(4)))

    write_probe(plugins, "swap", 2, swap="handover")
    status = await host.reload("swap")
    assert (status.workers, status.pid) == (["a"], None)
    write_probe(plugins, "swap", 3, "async def on_load(self): raise ValueError('broken')", swap="handover")
    with pytest.raises(ReloadFailed, match="broken"):
        await host.reload("swap")
    assert (await host.call_tool("swap", "where"))[:2] == [2, "a"]
    await host.rollback("swap")
    assert (await host.call_tool("swap", "where"))[:2] == [1, "a"]

    stop.set()
    await callers
    assert {version for version, _, _ in answers} == {1, 2}
    await host.disable("swap")
    await eventually(lambda: not any(is_alive(pid) for pid in {pid for _, _, pid in answers}))


async def test_messages_of_18_mib_pass_both_ways_beside_small_ones(shared, plugins, start):
    shared.configure(plugins, {"large": GPU})
    write_probe(plugins, "large")
    host, data = await start(), os.urandom(18 << 20)
    values = [data, 1, data[::-1], 2]
    assert await asyncio.gather(*(run(host, "large", "return value", each) for each in values)) == values


async def test_files_config_and_packages_follow_the_plugin(shared, plugins, start):
    shared.configure(plugins, {"files": GPU})
    files = {"资料/a b.txt": "one", "score.txt": "0", "old.txt": "", "config.toml": "n = 1\n"}
    folder = write_probe(plugins, "files", files=files | {"requirements.txt": "faraway"})
    write_wheel(folder / "wheels", "faraway", "1.0")
    (folder / "link").symlink_to(plugins.home / "plugbay.toml")
    host, there = await start(), shared.root / "a" / "plugins" / "files"
    assert (await run(host, "files", "import faraway\nreturn faraway.__file__")).startswith(str(shared.root))
    assert not list((plugins.home / ".plugbay").glob("environments/*"))
    await run(host, "files", "Path(__file__).with_name('score.txt').write_text('9')")
    untouched = (there / "requirements.txt").stat().st_ino

    plugins.put("files", "资料/a b.txt", "two")
    (folder / "old.txt").unlink()
    await host.reload("files")
    assert await run(host, "files", "return (Path(__file__).parent / '资料/a b.txt').read_text()") == "two"
    assert (there / "score.txt").read_text() == "9"
    assert (there / "requirements.txt").stat().st_ino == untouched
    assert not (there / "old.txt").exists() and not os.path.lexists(there / "link")

    plugins.put("files", "config.toml", "n = 2\n")
    host.fleet["files"].config_changed()
    await eventually(lambda: host.fleet["files"].current.config == {"n": 2})
    assert (there / "config.toml").read_text() == "n = 2\n"


async def test_what_a_plugin_writes_to_its_config_reaches_the_host(shared, plugins, start):
    shared.configure(plugins, {"writer": GPU})
    on_unload = "async def on_unload(self): Path(__file__).with_name('config.toml').write_text('n = 3')"
    here = write_probe(plugins, "writer", files={"config.toml": "n = 1"}) / "config.toml"
    host, there = await start(), shared.root / "a/plugins/writer/config.toml"
    write = "Path(__file__).with_name('config.toml').write_text(value)"

    await run(host, "writer", write, "n = 2")
    await eventually(lambda: here.read_text() == "n = 2")
    write_probe(plugins, "writer", 2, on_unload)
    await host.reload("writer")
    assert there.read_text() == "n = 2"
    write_probe(plugins, "writer", 3)
    await host.reload("writer")
    await eventually(lambda: here.read_text() == "n = 3")

    here.write_text("n = 3  # The plugin is not told of a comment.")
    await eventually(lambda: there.read_text() == here.read_text())

    here.write_text("n = 'operator'")
    there.write_text("n = 'plugin'")
    await eventually(lambda: host.status()["writer"].warnings)
    await eventually(lambda: there.read_text() == "n = 'operator'")
    assert here.with_name("config.toml.from-worker").read_text() == "n = 'plugin'"
    assert "config.toml.from-worker" in host.status()["writer"].warnings[-1]


async def test_an_operator_can_undo_what_a_plugin_wrote_as_it_unloaded(shared, plugins):
    shared.configure(plugins, {"undone": GPU})
    on_unload = "async def on_unload(self): Path(__file__).with_name('config.toml').write_text('n = 2')"
    here = write_probe(plugins, "undone", body=on_unload, files={"config.toml": "n = 1"}) / "config.toml"
    for _ in range(2):
        async with Host(plugins.home, watch=False):
            assert (shared.root / "a/plugins/undone/config.toml").read_text() == "n = 1"
        assert here.read_text() == "n = 2"
        here.write_text("n = 1")


async def test_a_worker_that_beats_but_starts_nothing_fails_the_plugin(shared, plugins, start):
    shared.configure(plugins, {"stuck": GPU})
    with (plugins.home / "plugbay.toml").open("a") as settings:
        settings.write("[packages]\ninstall_timeout = 0.5")
    write_probe(plugins, "stuck")
    # The worker waits for ever to read this, as it would on a mount that hangs.
    (record := shared.root / "a/.plugbay/shipped/stuck.json").parent.mkdir(exist_ok=True)
    os.mkfifo(record)
    host = await start()
    assert "the worker a did not start it within 0.5 s" in host.status()["stuck"].error
    record.write_text("{}")


async def test_supervision_reaches_a_worker(shared, plugins, start):
    limits = "limits = { memory_mb = 120, blocked_warning = 0.2, blocked_timeout = 3 }"
    shared.configure(plugins, {"wild": f"{GPU}\n{limits}"})
    write_probe(plugins, "wild")
    host = await start()
    await eventually(lambda: host.status()["wild"].memory_bytes)

    with pytest.raises(CallFailed, match=r"(?s)exited with code 7.*last words"):
        await run(host, "wild", "print('last words', file=sys.stderr, flush=True)\nos._exit(7)")
    with pytest.raises(CallFailed, match="over its limit of 120 MiB"):
        await run(host, "wild", "kept = os.urandom(1 << 20) * 150\nawait asyncio.sleep(60)")
    await run(host, "wild", "asyncio.get_running_loop().call_later(0.01, lambda: time.sleep(60))")
    await eventually(lambda: "in <lambda>" in log_text(host, "wild"))
    host.fleet["wild"].current.kill("was stopped by the test")
    await eventually(lambda: host.status()["wild"].restarts == 3)


async def test_replicas_share_calls_and_roll_while_jobs_and_services_run_once(shared, plugins, start):
    once = """
@Job("tick", every=3600)
async def tick(self, **_):
    print("ticked")
    return os.getpid()

@Service("daemon")
async def daemon(self):
    print(f"service {VERSION}")
    await asyncio.Event().wait()
"""
    shared.configure(plugins, {"many": 'worker = "pool"\nreplicas = 2'})
    write_probe(plugins, "many", 1, once, stateless=True)
    host, answers, stop = await start(), [], asyncio.Event()
    await eventually(lambda: sorted(host.status()["many"].workers) == ["a", "b"])
    assert Counter([(await host.call_tool("many", "where"))[1] for _ in range(10)]) == {"a": 5, "b": 5}
    assert len({await host.run_job("many", "tick") for _ in range(4)}) == 1

    callers = asyncio.gather(*(keep_calling(host, "many", answers, stop) for _ in range(4)))
    write_probe(plugins, "many", 2, once, stateless=True)
    await host.reload("many")
    assert {(await host.call_tool("many", "where"))[0] for _ in range(4)} == {2}
    await eventually(lambda: {name for version, name, _ in answers if version == 2} == {"a", "b"})
    stop.set()
    await callers

    await host.disable("many")
    await eventually(lambda: not any(is_alive(pid) for pid in {pid for _, _, pid in answers}))
    lines = Counter(log_text(host, "many").splitlines())
    assert (lines["ticked"], lines["service 1"], lines["service 2"]) == (4, 1, 1)


async def test_a_plugin_stays_where_its_files_are(shared, plugins):
    for name in ("settled", "native"):
        write_probe(plugins, name)
    shared.configure(plugins, {"settled": 'worker = "b"'})
    async with Host(plugins.home, watch=False) as host:
        for name in ("settled", "native"):
            await run(host, name, "Path('kept').write_text('yes')")

    assert not Register(Home(plugins.home)).get("settled").holders  # So the next host need not wait.

    shared.configure(plugins, {"settled": GPU, "native": GPU})
    async with Host(plugins.home, watch=False) as host:
        for name, machine in (("settled", "b"), ("native", "the host")):
            assert await run(host, name, "return Path('kept').read_text()") == "yes"
            assert f"It stays on {machine}, where its files are" in host.status()[name].warnings[0]

    plugins.settings("")
    async with Host(plugins.home, watch=False) as host:
        assert "Its files are on the worker 'b', and the host has no broker" in host.status()["settled"].error
        plugbay(plugins.home, "cluster", "moved", "settled", "host")
        await host.reload("settled")
        assert (await host.call_tool("settled", "where"))[1] == "home"


async def test_no_plugin_can_read_the_credentials(shared, plugins, start):
    shared.configure(plugins, {"far": GPU})
    for name in ("far", "near"):
        write_probe(plugins, name)
    host = await start()
    seen = shared.log("a") + shared.log("broker") + " ".join(map(str, shared.processes["a"].args))
    for name, home in (("far", shared.root / "a"), ("near", plugins.home)):
        for path in (home / ".plugbay" / "nats.json", shared.setup / "nats.conf"):
            with pytest.raises(CallFailed, match="Permission denied"):
                await run(host, name, "return Path(value).read_text()", str(path))
        seen += await run(host, name, "return repr([os.environ, sys.orig_argv])") + log_text(host, name)
    for login in ("a", "host"):
        assert json.loads((shared.setup / f"{login}.json").read_text())["password"] not in seen


def test_the_commands_show_a_remote_plugin_like_any_other(shared, plugins):
    shared.give_login("host", plugins.home)
    plugins.settings(f"[plugins.shown]\n{GPU}\n[cluster]\nlease = 20")
    write_probe(plugins, "shown", body="async def on_load(self): self.ctx.logger.warning('你好')")
    with running(plugins.home, "--nats", shared.url) as daemon:
        assert "on a" in daemon("status").stdout
        assert "你好" in daemon("logs", "shown").stdout
        assert "is still running" in plugbay(plugins.home, "cluster", "moved", "shown", "b", status=1).stderr
