"""Each target takes any bytes, and raises only if the reader under it has a bug."""

import io
import json
import tempfile
import zipfile
from contextlib import suppress
from datetime import date
from pathlib import Path

from kit import manifest as sound_manifest
from plugbay_host.plugins.install.tree import InstallError
from plugbay_host.plugins.install.unpack import unpack_zip
from plugbay_host.plugins.manifest import ManifestError, parse_manifest
from plugbay_runner.wire import Encoder, ProtocolError
from plugbay_runner.wire.peer import from_wire
from plugbay_runner.wire.wary import WaryDecoder


def _decode(chunks):
    decoder, messages = WaryDecoder(), []
    with suppress(ProtocolError):
        for chunk in chunks:
            messages.extend(message for message in decoder.feed(chunk) if message is not None)
    return messages


def wire(data):
    """Where the stream is cut must not change what it says."""
    whole = _decode([data])
    cut = _decode(data[start : start + 3] for start in range(0, len(data), 3))
    with suppress(RecursionError):
        assert repr(whole) == repr(cut)
    for message in whole:
        from_wire(message[2])


def manifest(data):
    with suppress(ManifestError):
        parse_manifest(data, Path("plugin"))


def archive(data):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.zip").write_bytes(data)
        with suppress(InstallError):
            unpack_zip(folder / "a.zip", folder / "out", "a.zip")
        assert {each.name for each in folder.iterdir()} <= {"a.zip", "out"}
        assert not any(each.is_symlink() for each in folder.rglob("*"))


def _zip(method):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as writer:
        for name in ("p/", "p/plugin.py", "p/插件.txt"):
            with writer.open(zipfile.ZipInfo(name), "w", force_zip64=name.endswith("txt")) as member:
                member.write(b"" if name.endswith("/") else b"pass\n" * 4)
        writer.writestr("p/more.py", "pass\n" * 20)
    return packed.getvalue()


_MESSAGES = (
    [0, 1, "call", ["send.text", {"text": "你好", 1: [1.5, None, b"x", date(2020, 1, 1), 2**40]}, None]],
    [1, 2, {"code": "E_TIMEOUT", "message": "late", "details": {}}, list(range(20))],
    [2, "wrote", ["a.py"]],
)
_DEPENDENCIES = [
    {"type": "plugin", "id": "a.c", "version_spec": ">=1.0,<2"},
    {"type": "python_package", "name": "httpx", "version_spec": "~=0.27"},
]
# Sound inputs, from which the fuzzer starts.
TARGETS = {
    wire: [*map(Encoder().encode, _MESSAGES), b"".join(map(Encoder().encode, _MESSAGES))],
    manifest: [json.dumps(sound_manifest("a.b", capabilities=["x"], dependencies=_DEPENDENCIES)).encode()],
    archive: [_zip(zipfile.ZIP_STORED), _zip(zipfile.ZIP_DEFLATED)],
}
