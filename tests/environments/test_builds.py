"""Packages that come only as source, and what a plugin may do to its packages."""

import io
import json
import tarfile

import pytest

from kit import lacking
from plugbay_host.plugins.environments.builds import can_build
from plugbay_runner.sandbox import landlock
from wheels import write_wheel


@pytest.fixture(autouse=True)
def sandbox():
    if not can_build():
        lacking("this system has no sandbox")


BACKEND = """
import os, socket, zipfile
from buildtool import VERSION

def outcome(attempt):
    try:
        attempt()
    except OSError:
        return "denied"
    return "allowed"

def build_wheel(folder, *_, **__):
    attempts = [lambda: open({home!r} + "/plugbay.toml"), lambda: os.listdir({cache!r}), socket.socket]
    seen = [*map(outcome, attempts), VERSION, "dummy-secret" in str(os.environ)]
    with zipfile.ZipFile(folder + "/{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("{name}.py", f"SEEN = {{seen}}")
        wheel.writestr("{name}-1.0.dist-info/METADATA", open("PKG-INFO").read() + {requires!r})
        wheel.writestr("{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("{name}-1.0.dist-info/RECORD", "")
    return "{name}-1.0-py3-none-any.whl"
"""
TOOL = '@Tool("ask")\nasync def ask(self, **_):\n    {}'


def write_source(folder, name, backend):
    files = {
        "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        "pyproject.toml": '[build-system]\nrequires=["buildtool"]\nbuild-backend="b"\nbackend-path=["."]',
        "b.py": backend,
    }
    with tarfile.open(folder / f"{name}-1.0.tar.gz", "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"{name}-1.0/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def test_nothing_is_built_where_files_cannot_be_moved(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 1)
    assert not can_build()


async def test_sources_are_built_confined_and_offline(plugins, start, index, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//user:dummy-secret@"))
    plugins.settings("packages.start_wait = 60")
    write_wheel(index.folder, "buildtool", "2.0")
    places = {"home": str(plugins.home), "cache": str(tmp_path / "cache")}
    for name, requires in (("outer", "Requires-Dist: inner\n"), ("inner", "")):
        write_source(index.folder, name, BACKEND.format(name=name, requires=requires, **places))
    mark = tmp_path / "mark"
    write_source(index.folder, "broken", f"open({str(mark)!r}, 'w')")
    body = TOOL.format("import inner, outer; return inner.SEEN, outer.SEEN")
    plugins.write("test.user", body, files={"requirements.txt": "outer"})
    plugins.write("test.broken", files={"requirements.txt": "broken"})
    host = await start()

    assert await host.call_tool("test.user", "ask") == [["denied", "denied", "denied", "2.0", False]] * 2
    assert "broken has no wheel, and could not be built" in host.status()["test.broken"].error
    assert not mark.exists()


async def test_packages_are_read_only_and_confined_from_their_first_line(plugins, start, index, tmp_path):
    (secret := tmp_path / "secret").write_text("dummy")
    early = f"import os; os.environ['EARLY'] = str(os.system('cat ' + {json.dumps(str(secret))}))\n"
    write_wheel(index.folder, "lib", "1.0", files={"lib.py": "", "lib.pth": early})
    write = "subprocess.call(['sh', '-c', '{} $0', lib.__file__])"
    attempts = ", ".join(write.format(command) for command in ("echo >>", "chmod 777", "rm"))
    body = TOOL.format(f"import lib, subprocess; return int(os.environ['EARLY']), {attempts}")
    plugins.write("test.user", body, files={"requirements.txt": "lib"})
    host = await start()

    assert [bool(code) for code in await host.call_tool("test.user", "ask")] == [True] * 4
