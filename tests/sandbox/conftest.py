import textwrap

import pytest

from kit import lacking
from plugbay_runner.sandbox import Policy, unenforced

PROBE = """
@Tool("run")
async def run(self, code, **_):
    scope = {"self": self, "ctx": self.ctx, **globals()}
    exec("async def attempt():\\n" + code, scope)
    return await scope["attempt"]()
"""
IMPORTS = "import ctypes, errno, json, resource, shutil, signal, socket, sqlite3, subprocess, tempfile"


@pytest.fixture(autouse=True)
def _needs_the_whole_sandbox():
    if gaps := unenforced(Policy()):
        lacking(f"this system cannot enforce the rules on: {'; '.join(gaps)}")


class Probe:
    """A plugin that runs whatever the test sends it."""

    def __init__(self, plugins, start, plugin_id="test.probe"):
        self.id, self.folder, self.data = plugin_id, plugins.folder(plugin_id), plugins.data(plugin_id)
        self._plugins, self._start = plugins, start
        self.write()

    def write(self, more="", **manifest):
        self._plugins.write(self.id, PROBE + textwrap.dedent(more), top=IMPORTS, **manifest)

    async def start(self, **options):
        self.host = await self._start(**options)
        return self.host

    async def run(self, code):
        body = textwrap.indent(textwrap.dedent(code), " ")
        return await self.host.call_tool(self.id, "run", {"code": body})

    async def error_of(self, statement):
        """The name of the system's error, or None if the statement succeeds."""
        return await self.run(f"try: {statement}\nexcept OSError as e: return errno.errorcode[e.errno]")

    async def is_denied(self, *statements):
        outcomes = {statement: await self.error_of(statement) for statement in statements}
        assert {key: code for key, code in outcomes.items() if code not in ("EACCES", "EPERM", "EXDEV")} == {}


@pytest.fixture
def probe(plugins, start):
    return Probe(plugins, start)


@pytest.fixture
def outside(tmp_path):
    """A folder that is nobody's, with a dummy secret in it."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "secret").write_text("dummy-secret")
    return folder
