"""What the kernel keeps a plugin from doing, and what must go on working."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from command_line import plugbay, running
from kit import eventually, is_alive, log_text
from plugbay_host import CallFailed
from plugbay_host.home import Home
from plugbay_host.plugins.system_paths import system_policy
from plugbay_host.runtime.permits import Change
from plugbay_runner.sandbox import Policy, landlock, unenforced
from plugbay_runner.sandbox.policy import is_within

on_both_launchers = pytest.mark.parametrize("launcher", ["fork", "spawn"])

STRAYS = """
import subprocess
nap = [sys.executable, "-S", "-c", "import time; time.sleep(120)"]
middle = f"import subprocess as s; print(s.Popen({nap}, start_new_session=True, stdout=s.DEVNULL).pid)"
orphan = int(subprocess.check_output([sys.executable, "-S", "-c", middle]))
return [os.getpid(), subprocess.Popen(nap).pid, subprocess.Popen(nap, start_new_session=True).pid, orphan]
"""


@pytest.fixture
def bystander():
    command = [sys.executable, "-S", "-c", "input()", "dummy-argument"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={"TOKEN": "dummy"}) as process:
        yield process
        process.kill()


@on_both_launchers
async def test_it_reads_nothing_of_the_host_or_a_neighbour(plugins, probe, outside, monkeypatch, launcher):
    monkeypatch.setenv("DUMMY_TOKEN", "dummy-secret")
    plugins.settings(f'runtime.launcher = "{launcher}"')
    other = plugins.write("test.other", files={"config.toml": 'key = "dummy-secret"'})
    host = await probe.start()
    host.home.daemon_file.write_text('{"token": "dummy-secret"}')
    (saved := plugins.data("test.other") / "saved").write_text("dummy-secret")
    neighbour = host.status()["test.other"].pid
    files = [host.home.settings_file, host.home.daemon_file, host.home.database, outside / "secret"]
    files += [other / "config.toml", saved, f"/proc/{os.getpid()}/environ"]
    files += [f"/proc/{neighbour}/{name}" for name in ("mem", "environ", "cmdline", "cwd/saved")]

    await probe.is_denied(*(f"open({str(file)!r}, 'rb')" for file in files))
    await probe.is_denied(*(f"os.listdir({str(folder)!r})" for folder in (plugins.home, other, saved.parent)))
    await probe.is_denied(f"os.link({str(saved)!r}, 'mine')", f"os.listdir('/proc/{neighbour}/root/')")
    assert "dummy-secret" not in await probe.run("return str(os.environ) + open('/proc/self/environ').read()")
    await probe.is_denied(f"await asyncio.to_thread(open, {str(saved)!r})")
    assert "Permission denied" in await probe.run(f"return subprocess.getoutput('cat {saved}')")
    child = await probe.run("return subprocess.Popen(['sleep', '60']).pid")
    status = Path(f"/proc/{child}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    held = [path.readlink() for path in Path(f"/proc/{neighbour}/fd").iterdir()]
    held = [path for path in held if path != plugins.home / "temp/plugins/test.other"]  # Its own.
    assert not [path for path in held if path.is_relative_to(plugins.home) or "seccomp" in path.name]
    assert len([path for path in held if path.name.startswith("socket:")]) <= 3  # The wire, the loop's pair.


async def test_it_changes_nothing_outside_its_folders(plugins, probe, outside):
    await probe.start()
    secret = str(outside / "secret")
    before = Path(secret).stat()
    await probe.run(f"os.symlink({secret!r}, 'link')")

    await probe.is_denied(
        *(f"open({str(folder / 'new')!r}, 'w')" for folder in (outside, plugins.home, probe.folder.parent)),
        *(f"os.{call}({secret!r}{rest})" for call, rest in (("remove", ""), ("truncate", ", 0"))),
        *(f"os.chmod({path!r}, 0o777)" for path in (secret, "link", "..")),
        *(f"os.utime({path!r}, (1, 1))" for path in (secret, "link")),
        f"os.chmod('secret', 0o777, dir_fd=os.open({str(outside)!r}, os.O_PATH))",
        f"os.rename({secret!r}, 'mine')",
        "open('link', 'a')",
        "os.rename(ctx.paths.data_dir, ctx.paths.runtime_dir / 'moved')",
        "os.rmdir(ctx.paths.runtime_dir)",
        "os.rename(Path(__file__).parent, ctx.paths.data_dir / 'moved')",
    )
    assert await probe.error_of(f"os.setxattr({secret!r}, 'user.a', b'b')") == "ENOTSUP"
    await probe.error_of(f"os.chown({secret!r}, os.getuid(), os.getgid())")
    assert Path(secret).stat().st_ctime_ns == before.st_ctime_ns


async def test_it_cannot_signal_starve_or_inspect_another_process(probe, bystander):
    await probe.start()
    pid = bystander.pid

    await probe.is_denied(
        f"os.kill({pid}, signal.SIGKILL)",
        "os.kill(os.getppid(), 0)",
        f"resource.prlimit({pid}, resource.RLIMIT_CPU, (0, 0))",
        f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
        f"os.sched_setaffinity({pid}, [0])",
        f"open('/proc/{pid}/cmdline')",
        f"open('/proc/{pid}/oom_score_adj', 'w')",
    )
    assert await probe.run(f"return ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0)") == -1  # PTRACE_SEIZE
    assert bystander.poll() is None


@on_both_launchers
async def test_what_real_plugins_do_still_works(plugins, probe, launcher):
    plugins.settings(f'runtime.launcher = "{launcher}"')
    host = await probe.start()

    await probe.run("""
        import getpass, mimetypes, multiprocessing, platform, ssl, tarfile, uuid, zoneinfo
        here = Path(__file__).parent
        assert Path.home() == Path.cwd() == ctx.paths.data_dir
        with tempfile.NamedTemporaryFile("w", delete=False) as script:
            script.write("#!/bin/sh\\necho hello >/dev/null; echo hello")
        assert Path(script.name).parent == ctx.paths.runtime_dir
        os.chmod(script.name, 0o4755), os.utime(script.name, (5, 7)), os.replace(script.name, here / "script")
        copied = os.stat(shutil.copy2(here / "script", "copy"))
        assert (copied.st_mode & 0o7777, copied.st_mtime) == (0o755, 7), copied
        subprocess.run("touch copy && tar cf a.tar copy && tar xf a.tar", shell=True, check=True)
        assert subprocess.check_output("./copy") == b"hello\\n"
        sqlite3.connect(here / "a.db").executescript("PRAGMA journal_mode=WAL; CREATE TABLE a (b)")
        child = await asyncio.create_subprocess_exec("sleep", "60", start_new_session=True)
        os.killpg(os.getpgid(child.pid), signal.SIGTERM)
        assert await child.wait() == -signal.SIGTERM
        multiprocessing.Lock(), ssl.create_default_context(), uuid.uuid4(), platform.platform()
        getpass.getuser(), mimetypes.guess_type("a.png"), zoneinfo.available_timezones(), os.nice(0)
        assert socket.gethostbyname("localhost") == "127.0.0.1"
        assert "VmRSS" in Path("/proc/self/status").read_text()
        assert "MemTotal" in Path("/proc/meminfo").read_text()
    """)
    assert "sandbox" not in log_text(host, probe.id).replace(str(plugins.home), "")


async def test_network_off_closes_tcp_udp_and_unix_sockets(probe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    abstract = f"\0plugbay-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("mock", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        internet = [
            f"socket.create_connection({tcp.getsockname()})",
            f"await asyncio.open_connection(*{tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        ]
        unix = [f"socket.socket(socket.AF_UNIX).connect({to!r})" for to in ("../../../../mock", abstract)]
        host = await probe.start()
        assert [await probe.error_of(each) for each in internet] == [None] * 3
        await probe.is_denied(*unix)

        await host.fleet.permits.allow(probe.id, Change(network=False))
        await probe.is_denied(*internet, *unix)
        with pytest.raises(CallFailed, match=r"plugbay allow test\.probe --network"):
            await probe.run(internet[1])

        await host.fleet.permits.allow(probe.id, Change(network=True))
        assert await probe.error_of(internet[0]) is None


async def test_only_an_adapter_gets_the_shared_data_folder(plugins, probe):
    probe.write(plugin_type="adapter")
    plain = type(probe)(plugins, None, "test.plain")
    plain.host = await probe.start()
    statement = "(Path(__file__).parent.parent / 'data' / 'state').write_text('x')"

    assert await probe.error_of(statement) is None
    await plain.is_denied(statement)


async def test_a_home_inside_a_readable_tree_stays_hidden(plugins, probe, outside, monkeypatch):
    monkeypatch.setenv("SSL_CERT_DIR", str(plugins.home.parent))
    (plugins.home / ".env").write_text("dummy-secret")
    (plugins.home.parent / "shortcut").symlink_to(plugins.home)
    host = await probe.start()

    assert await probe.error_of(f"open({str(outside / 'secret')!r})") is None
    await probe.is_denied(*(f"open({str(path)!r})" for path in (host.home.database, plugins.home / ".env")))


def test_the_system_policy_leaves_out_the_machines_secrets(tmp_path):
    policy = system_policy(Home(tmp_path))
    secrets = ["/etc/shadow", "/etc/ssh/key", "/etc/ssl/private/key", "/etc/environment", "/etc/pip.conf"]
    secrets += ["/proc/1/cmdline", "/usr/src/app/.env", "/opt/app/.env", f"{sys.prefix}/pip.conf"]
    assert not [path for path in secrets if is_within(path, policy.read)]
    assert not policy.write


async def test_status_says_what_an_old_kernel_cannot_enforce(probe, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 4)
    host = await probe.start()

    assert "cannot enforce the sandbox's rules on: signals" in " ".join(host.status()[probe.id].warnings)
    monkeypatch.setattr(landlock, "version", lambda: 0)
    assert "reading and writing files" in unenforced(Policy())[0]


def test_check_is_confined_and_honours_the_homes_grants(plugins, outside):
    folder = plugins.write("test.nosy", top=f"open({str(outside / 'secret')!r})")
    report = plugbay(plugins.home, "check", str(folder), "--json", status=1).stdout
    assert "Permission denied" in json.loads(report)["problems"][0]["message"]

    plugins.write("test.nosy", top=f"open({str(outside / 'secret')!r}); import socket; socket.socket()")
    with running(plugins.home) as daemon:
        daemon("allow", "test.nosy", "--read", str(outside), "--no-network")
        assert "network is off" in daemon("check", str(folder), status=1).stdout


@on_both_launchers
async def test_a_generations_descendants_end_with_it(plugins, probe, launcher):
    plugins.settings(f'runtime.launcher = "{launcher}"')
    host = await probe.start()
    family = await probe.run(STRAYS)
    assert all(map(is_alive, family))

    await host.reload(probe.id)
    await eventually(lambda: not any(map(is_alive, family)))


@on_both_launchers
def test_no_descendant_outlives_a_killed_host_and_fork_server(plugins, probe, launcher):
    plugins.settings(f'runtime.launcher = "{launcher}"')
    with running(plugins.home) as daemon:
        code = "".join(f" {line}\n" for line in STRAYS.splitlines())
        family = [
            psutil.Process(pid) for pid in daemon.json("call", probe.id, "run", json.dumps({"code": code}))
        ]
        warden = family[0].parent()
        warden.parent().kill()  # The fork server, or else the host.
        daemon.process.kill()

        assert psutil.wait_procs(family, timeout=30)[1] == []
