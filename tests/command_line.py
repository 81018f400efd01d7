"""Real `plugbay` processes, for the tests of the command, the HTTP API and the examples."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

COMMAND = Path(sys.executable).with_name("plugbay")
EXAMPLES = Path(__file__).parent.parent / "examples"

PLUGIN = """\
from plugbay_sdk import *

class Sample(Plugin):
    async def on_load(self): pass
    async def on_unload(self): pass
    async def on_config_update(self, scope, config_data, version): pass
{body}

def create_plugin():
    return Sample()
"""


def write_plugin(home, name, body):
    folder = home / "plugins" / name
    folder.mkdir(parents=True, exist_ok=True)
    source = PLUGIN.format(body=textwrap.indent(textwrap.dedent(body), "    "))
    (folder / "plugin.py").write_text(source, encoding="utf-8")
    return folder


def copy_examples(home, *names):
    """The named example plugins, or all, without what a run in the checkout has left."""
    for name in names or [folder.name for folder in (EXAMPLES / "plugins").iterdir()]:
        leftovers = shutil.ignore_patterns("config.toml*", "__pycache__")
        shutil.copytree(EXAMPLES / "plugins" / name, home / "plugins" / name, ignore=leftovers)
    return home


@contextmanager
def start(home, *args, env=None, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = {**os.environ, "PLUGBAY_HOME": str(home), **(env or {})}
    with subprocess.Popen([COMMAND, *args], env=environment, encoding="utf-8", **pipes | options) as process:
        try:
            yield process
        except BaseException:
            process.kill()  # Or a test that has failed would wait for it for ever.
            raise


def plugbay(home, *args, stdin="", status=0, **options):
    """Run one command to its end, which must be with `status`."""
    with start(home, *args, **options) as process:
        stdout, stderr = process.communicate(stdin, timeout=60)
    assert process.returncode == status, stdout + stderr
    return subprocess.CompletedProcess(args, status, stdout, stderr)


@dataclass
class Daemon:
    home: Path
    process: subprocess.Popen

    def __call__(self, *args, **options):
        return plugbay(self.home, *args, **options)

    def json(self, *args):
        return json.loads(self(*args).stdout)

    @property
    def address(self):
        return json.loads((self.home / ".plugbay" / "daemon.json").read_text())

    def wait_for_log(self, text):
        """Read the daemon's log on to the next entry that holds `text`."""
        seen = []
        for line in self.process.stderr:
            seen.append(line)
            if text in (entry := json.loads(line))["event"]:
                return entry
        raise AssertionError(f"The daemon ended without logging {text!r}:\n{''.join(seen)}")


@contextmanager
def running(home, *args, ready="Ready", **options):
    with start(home, "run", "--port", "0", "--log-format", "json", *args, **options) as process:
        try:
            daemon = Daemon(home, process)
            daemon.wait_for_log(ready)
            yield daemon
        finally:
            process.terminate()
            process.communicate(timeout=30)
