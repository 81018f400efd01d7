"""A broker and workers as real processes, set up as the manual says."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress

import psutil

from command_line import COMMAND
from kit import free_port, is_alive, need
from plugbay_host.cluster.setup import write_setup

WORKERS = {"a": ["pool", "gpu"], "b": ["pool"]}


class Machines:
    def __init__(self, root, address="127.0.0.1"):
        need("openssl")
        self.root, self.address, self.port = root, address, free_port()
        self.url = f"tls://{address}:{self.port}"
        self.setup = root / "setup"
        self.processes = {}
        write_setup(self.setup, address, f"{address}:{self.port}", WORKERS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        living = [psutil.Process(each.pid) for each in self.processes.values() if each.poll() is None]
        descendants = [child.pid for process in living for child in process.children(recursive=True)]
        for name in list(self.processes):
            self.kill(name)
        deadline = time.monotonic() + 10
        while survivors := list(filter(is_alive, descendants)):
            assert time.monotonic() < deadline, f"{survivors} outlived their worker"
            time.sleep(0.005)

    def start_all(self):
        self.start_broker()
        for name in WORKERS:
            self.start_worker(name)

    def start_broker(self, *options):
        self._start("broker", [need("nats-server"), *(options or ("-c", self.setup / "nats.conf"))])
        while self.processes["broker"].poll() is None:
            with suppress(ConnectionError), socket.create_connection((self.address, self.port)):
                return
            time.sleep(0.005)
        raise AssertionError(self.log("broker"))

    def start_worker(self, name, *options, prefix=(), login=None):
        self.give_login(login or name, self.root / name)
        return self._start(
            name, [*prefix, COMMAND, "worker", "--nats", self.url, "--home", self.root / name, *options]
        )

    def give_login(self, name, home):
        (home / ".plugbay").mkdir(parents=True, exist_ok=True)
        shutil.copy(self.setup / f"{name}.json", home / ".plugbay" / "nats.json")

    def configure(self, plugins, rules, lease=20):
        """`rules` are the lines under each plugin's table."""
        self.give_login("host", plugins.home)
        tables = "".join(f'[plugins."{plugin}"]\n{lines}\n' for plugin, lines in rules.items())
        plugins.settings(f'[cluster]\nnats = "{self.url}"\nlease = {lease}\n{tables}')

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def _start(self, name, command):
        with (self.root / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)
        return self.processes[name]


# `where` gives its version, the name of the machine's home, and its pid.
PROBE = """
@Tool("where")
async def where(self, **_):
    return [VERSION, Path.cwd().parents[2].name, os.getpid()]

@Tool("run")
async def run(self, code, value=None, **_):
    scope = {}
    exec("async def f(self, value):\\n " + code.replace("\\n", "\\n "), globals(), scope)
    return await scope["f"](self, value)
"""


def write_probe(plugins, plugin_id, version=1, body="", **fields):
    return plugins.write(plugin_id, PROBE + body, top=f"VERSION = {version}", **fields)


def run(host, plugin_id, code, value=None):
    return host.call_tool(plugin_id, "run", {"code": code, "value": value})
