"""What the tests share: a home to write plugins into, and ways to wait for events."""

import asyncio
import json
import os
import shutil
import socket
import textwrap
from pathlib import Path

import psutil
import pytest

from plugbay_sdk.capabilities import CAPABILITIES

HEADER = """\
import asyncio, os, sys, time
from pathlib import Path
from maibot_sdk import *
from maibot_sdk.types import *
{top}

class Base(MaiBotPlugin):
    async def on_load(self): pass
    async def on_unload(self): pass
    async def on_config_update(self, scope, config_data, version): pass

class Subject(Base):
{body}

def create_plugin():
    return Subject()
"""
_DEBIAN_PACKAGES = {
    "ip": "iproute2",
    "javac": "default-jdk-headless libmsgpack-java",
    "node": "npm",
    **dict.fromkeys(["podman", "slirp4netns"], "podman buildah netavark runc slirp4netns uidmap"),
    "unshare": "util-linux",
}


def manifest(plugin_id, **fields):
    return {
        "manifest_version": 2,
        "id": plugin_id,
        "version": "1.0.0",
        "name": plugin_id,
        "description": "A plugin for a test.",
        "author": {"name": "Plugbay", "url": "https://example.com/"},
        "license": "MIT",
        "urls": {"repository": "https://example.com/"},
        "host_application": {"min_version": "1.0.0", "max_version": "1.99.99"},
        "sdk": {"min_version": "2.0.0", "max_version": "2.99.99"},
        "capabilities": sorted(CAPABILITIES),
        "i18n": {"default_locale": "en-US"},
        **fields,
    }


class Plugins:
    """Writes plugins into a home. A plugin's folder is named after its id."""

    def __init__(self, home: Path):
        self.home = home

    def folder(self, plugin_id):
        return self.home / "plugins" / plugin_id

    def data(self, plugin_id):
        return self.home / "data" / "plugins" / plugin_id

    def write(self, plugin_id, body="pass", *, top="", files=None, needs=(), **manifest_fields):
        """`body` is the inside of the plugin's class, whose lifecycle methods default to empty."""
        source = HEADER.format(top=textwrap.dedent(top), body=textwrap.indent(textwrap.dedent(body), "    "))
        if needs:
            manifest_fields["dependencies"] = [
                {"type": "plugin", "id": n, "version_spec": ">=0"} for n in needs
            ]
        described = json.dumps(manifest(plugin_id, **manifest_fields))
        for name, text in {"_manifest.json": described, **(files or {}), "plugin.py": source}.items():
            self.put(plugin_id, name, text)
        return self.folder(plugin_id)

    def put(self, plugin_id, name, text):
        path = self.folder(plugin_id) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(".draft")
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)

    def settings(self, text):
        (self.home / "plugbay.toml").write_text(textwrap.dedent(text), encoding="utf-8")


class Turnstile:
    """Holds a plugin inside the host, so that a test chooses the interleaving.

    The plugin awaits `self.ctx.knowledge.search(NAME)`.
    The test awaits `reached(NAME)`, then calls `open(NAME)`.
    """

    def __init__(self):
        self._reached, self._open = {}, {}

    async def __call__(self, call, caller):
        self._reached.setdefault(call.query, asyncio.Event()).set()
        await self._open.setdefault(call.query, asyncio.Event()).wait()
        return "passed"

    async def reached(self, name):
        await asyncio.wait_for(self._reached.setdefault(name, asyncio.Event()).wait(), 30)

    def open(self, name):
        self._open.setdefault(name, asyncio.Event()).set()


async def eventually(condition, timeout=30):
    """For what announces itself to no one, such as a file or a foreign process. The timeout sets no pace."""
    async with asyncio.timeout(timeout):
        while not (found := condition()):
            await asyncio.sleep(0.005)
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def command_of(process):
    """Empty for a process that has just ended."""
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def log_text(host, plugin_id):
    return "\n".join(entry["event"] for entry in host.logs.tail(plugin_id, 10_000))


def lacking(what):
    """Skip a test that this machine cannot run, except in CI, which skips nothing."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)


def need(program):
    """The path of an outside program."""
    path = shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if path is None:
        package = _DEBIAN_PACKAGES.get(program, program)
        lacking(f"{program} is not installed. On Debian: apt install {package}")
    return path
