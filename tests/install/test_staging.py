"""What is accepted, what is refused, and what the plan says. No plugin runs here."""

import asyncio
import hashlib
import json
import socket
import stat
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.install import git, unpack
from plugbay_host.plugins.install.sources import parse_source
from plugbay_host.plugins.install.staging import Staging
from plugbay_host.plugins.market import Market
from plugbay_host.settings import load_settings

ID = "acme.notes"


@pytest.fixture
def stage(plugins):
    async def staged(text, ref=None, from_terminal=True):
        staging = Staging(home := Home(plugins.home), load_settings(home))
        plan = await staging.stage(parse_source(str(text), ref), from_terminal=from_terminal)
        with staging.claim(plan.token) as claimed:
            return plan, set(claimed.receipt.files)

    yield staged
    assert [path for path in plugins.home.rglob("*") if "staging" in path.parts[:-1]] == []


@pytest.fixture
def server(releases):
    web = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=releases.root))
    web.url = f"http://127.0.0.1:{web.server_port}"
    threading.Thread(target=web.serve_forever, args=[0.01]).start()
    yield web
    web.shutdown()
    web.server_close()


def add(path, name, content="", mode=stat.S_IFREG):
    with zipfile.ZipFile(path, "a") as archive:
        entry = zipfile.ZipInfo(name)
        entry.external_attr = mode << 16
        archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def write_market(folder, repository):
    listed = [{"id": name, "repositoryUrl": repository} for name in ("Acme.Notes-Plugin", "old.dice", "bare")]
    details = [
        {
            "id": "Acme.Notes-Plugin",
            "manifest": {"id": ID, "name": "便签", "description": "Keeps dice scores"},
        },
        {"id": "old.dice", "manifest": {"manifest_version": 1, "author": 7, "keywords": "x"}},
        "not an entry",
    ]
    (folder / "plugins.json").write_text(json.dumps(listed), encoding="utf-8-sig")
    (folder / "plugin_details.json").write_text(json.dumps(details))


async def test_the_plan_says_what_is_asked_for_without_running_anything(stage, releases):
    top = "import aiohttp\nAPI = 'https://api.example.com/v1'\nraise SystemExit"
    path = releases.zip("1.0", top=top, under="notes-main/", files={"requirements.txt": "Pillow>=10"})
    for litter in ("__MACOSX/notes-main/._plugin.py", "notes-main/.DS_Store", "notes-main/._plugin.py"):
        add(path, litter)
    plan, files = await stage(path)
    assert files == {"_manifest.json", "plugin.py", "requirements.txt"}
    assert (plan.id, plan.version, plan.replaces, plan.hosts) == (ID, "1.0", None, ["api.example.com"])
    assert plan.origin.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert (plan.asks.capabilities, plan.asks.network) == (["send.text"], True)
    assert [package[:6] for package in plan.asks.packages] == ["aiohtt", "pillow"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
async def test_chinese_names_without_the_utf8_flag(stage, releases, encoding):
    # In GBK, the second byte of 運 is a backslash.
    name = "素材\\運势.txt".encode(encoding)
    path = add(releases.zip("1.0"), "N" * len(name))
    path.write_bytes(path.read_bytes().replace(b"N" * len(name), name))
    assert "素材/運势.txt" in (await stage(path))[1]


@pytest.mark.parametrize(
    ("name", "mode", "reason"),
    [
        ("../outside.py", stat.S_IFREG, "leads out"),
        ("a\\..\\..\\outside.py", stat.S_IFREG, "leads out"),
        ("/outside.py", stat.S_IFREG, "absolute"),
        ("C:\\outside.py", stat.S_IFREG, "absolute"),
        ("link", stat.S_IFLNK, "is a link"),
        ("pipe", stat.S_IFIFO, "not a regular file"),
        ("./plugin.py", stat.S_IFREG, "twice"),
        ("plugin.py/inner", stat.S_IFREG, "twice"),
        ("a/" * 40 + "b", stat.S_IFREG, "nested"),
    ],
)
async def test_a_bad_entry_refuses_the_archive(stage, releases, name, mode, reason):
    with pytest.raises(PlugbayError, match=reason):
        await stage(add(releases.zip("1.0"), name, mode=mode))


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_FILES", 2), ("MAX_UNPACKED_BYTES", 50_000), ("MAX_ARCHIVE_BYTES", 500)],
)
async def test_limits(stage, releases, monkeypatch, limit, value):
    monkeypatch.setattr(unpack, limit, value)
    with pytest.raises(PlugbayError, match="the limit of"):
        await stage(add(releases.zip("1.0"), "zeros", "0" * 100_000))


async def test_what_cannot_run_is_told_why(stage, releases, plugins):
    (releases.root / "cut.zip").write_bytes(releases.zip("0.1").read_bytes()[:200])
    (linked := releases.folder("0.2")).joinpath("secret").symlink_to(releases.root / "cut.zip")
    plugins.write("by-hand", id=ID)
    for source, reason in [
        (releases.root / "cut.zip", "cannot be read as a zip"),
        (linked, "'secret' is a link"),
        (releases.root, "is a link|is not a plugin"),
        (releases.root / "nowhere", "no such folder"),
        (releases.zip("0.3", manifest_version=1), r"0\.3\.zip.*before SDK 2\.0"),
        (
            releases.zip("0.4", top="from src.plugin_system import X"),
            r"acme\.notes imports src\.plugin_system",
        ),
        (releases.zip("0.5", id="data"), "cannot be a plugin's folder"),
        (releases.zip("0.6", id="by-hand"), "holds something other"),
        (releases.zip("0.7"), "already taken by .*by-hand"),
    ]:
        with pytest.raises(PlugbayError, match=reason):
            await stage(source)


async def test_the_plan_names_what_would_steer_the_agent(stage, tmp_path):
    (skill := tmp_path / "guide" / "skills" / "notes").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Takes notes.\n---\nWrite it down.")
    prompt = {"id": "terse", "trigger": ["brief"], "systemPrompt": "Be brief."}
    manifest = {"id": ID, "prompts": [prompt], "skills": ["skills"]}
    (tmp_path / "guide" / "_manifest.json").write_text(json.dumps(manifest))
    assert (await stage(tmp_path / "guide"))[0].asks.instructions == ["prompt terse", "skill notes"]
    assert (await stage(skill))[0].asks.instructions == ["skill notes"]


async def test_git_refs(stage, releases):
    url, first = releases.commit("1.0", files={".gitattributes": "notes.txt export-ignore", "notes.txt": ""})
    _, second = releases.commit("2.0")
    assert (await stage(url))[0].origin.commit == second
    for text, ref in [(f"{url}#v1.0", None), (url, first), (releases.root / "notes.git", first[:8])]:
        plan, files = await stage(text, ref)
        assert (plan.version, plan.origin.commit, "notes.txt" in files) == ("1.0", first, True)
    with pytest.raises(PlugbayError, match="git failed"):
        await stage(url, "no-such-branch")


@pytest.mark.parametrize(
    ("url", "ref"),
    [
        ("--upload-pack=true", None),
        ("ext::true", None),
        ("ssh://-oBatchMode=yes/x", None),
        ("git@-oBatchMode=yes:x", None),
        ("file:///nowhere", "--upload-pack=true"),
        ("file:///nowhere", "main:other"),
    ],
)
async def test_options_and_odd_transports_never_reach_git(stage, monkeypatch, url, ref):
    monkeypatch.setattr(git, "_Git", None)
    with pytest.raises(PlugbayError, match=r"is not a (source|git URL|git ref)"):
        await stage(url, ref)


async def test_a_silent_git_server_is_given_up_on(stage, plugins, releases):
    releases.commit("1.0")
    plugins.settings("[install]\ndownload_timeout = 0.3")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(PlugbayError) as error:
        await stage(f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}/notes.git")
    assert "took over" in str(error.value) and "hunter2" not in str(error.value)


async def test_remote_sources_are_off_until_turned_on(stage, plugins, releases, server):
    url, commit = releases.commit("1.0")
    write_market(releases.root, url)
    settings = f"[install]\nmarket = '{releases.root}'\n"
    sources = [url, "acme.notes", f"{server.url}/{releases.zip('2.0').name}"]
    plugins.settings(settings)
    for source in sources:
        with pytest.raises(PlugbayError, match="allow_remote"):
            await stage(source, from_terminal=False)
    plugins.settings(settings + "allow_remote = true")
    origins = [(await stage(source, from_terminal=False))[0].origin for source in sources]
    assert [(o.kind, o.commit) for o in origins] == [("git", commit), ("market", commit), ("url", None)]
    with pytest.raises(PlugbayError, match=r"old\.dice was written for MaiBot before"):
        await stage("old.dice")


async def test_the_market_is_searched_and_kept_for_use_offline(stage, plugins, releases, server):
    write_market(releases.root, "file:///nowhere")
    location = f"{server.url}/plugins.json"
    index = await Market(Home(plugins.home), location).load()
    assert [entry.id for entry in index.search("DICE")] == ["Acme.Notes-Plugin", "old.dice"]
    assert index.search("便签 scores") == [index.find(ID)]
    with pytest.raises(PlugbayError, match=r"Did you mean 'old\.dice'"):
        index.find("old.dise")

    await asyncio.to_thread(server.shutdown)
    server.server_close()
    again = await Market(Home(plugins.home), location).load(refresh=True)
    assert again.entries == index.entries and again.stale
    plugins.settings(f"[install]\nmarket = '{location}'")
    with pytest.raises(PlugbayError, match="not a git URL"):
        await stage(ID)
