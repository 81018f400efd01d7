"""What is decided before any engine is called."""

import json

import pytest

from command_line import plugbay
from containers.podman import EXAMPLE, ID, write_example
from plugbay_host.check.loading import check_plugin
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.install.sources import parse_source
from plugbay_host.plugins.kinds import manifest_of
from plugbay_host.plugins.manifest import ManifestError
from plugbay_host.plugins.snapshot import take_snapshot

REQUIRED = "schema id name version description author source license build mcp permissions locality"
# An engine that is there, for tests that never get as far as running it.
UNUSED_ENGINE = '[containers]\nengine = "false"\n'


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"schema": 2}, "schema"),
        ({"id": "--privileged"}, "id"),
        ({"source": "my disk"}, "source"),
        ({"image": "alpine"}, "image: is refused"),
        ({"locality": "mars"}, "locality"),
        ({"build": {"dockerfile": "a/../../Dockerfile"}}, "build.dockerfile"),
        ({"build": {"dockerfile": "Dockerfile.in"}}, "build.dockerfile"),
        ({"build": {"context": "/"}}, "build.context"),
        ({"build": {"context": "https://example.com/a.git"}}, "build.context"),
        ({"build": {"args": {"--secret": "x"}}}, "build.args"),
        ({"build": {"args": {f"A{n}": "x" for n in range(17)}}}, "build.args"),
        ({"mcp": {"transport": "stdio"}}, "mcp.transport"),
        ({"mcp": {"transport": "sse"}}, "mcp.transport"),
        ({"mcp": {"port": "80:80"}}, "mcp.port"),
        ({"mcp": {"path": "@example.com/"}}, "mcp.path"),
        ({"mcp": {"requestTimeoutMs": 4999}}, "mcp.requestTimeoutMs"),
        ({"mcp": {"requestTimeoutMs": 1_800_001}}, "mcp.requestTimeoutMs"),
        ({"permissions": {"network": "container:other"}}, "permissions.network"),
        ({"permissions": {"capAdd": ["SYS_ADMIN"]}}, "permissions.capAdd.0: should be one of NET_RAW"),
        ({"permissions": {"privileged": "no"}}, "permissions.privileged"),
        ({"config": [{"key": "A*"}]}, "config.0.key"),
        ({"config": [{"key": "a"}, {"key": "A"}]}, "config: has the key 'A' twice"),
        ({"config": [{"key": "DATA_DIR"}]}, "config.0: the key"),
        ({"config": [{"key": "N", "type": "number", "default": "many"}]}, "config.0: its default"),
        ({"resources": {"memory": "1g --privileged"}}, "resources.memory"),
        ({"resources": {"pidsLimit": -1}}, "resources.pidsLimit"),
        ({"healthcheck": {"retries": 0}}, "healthcheck.retries"),
        ({"ui": {"entry": "/ui/../index.html"}}, "ui.entry"),
        ({"ui": {"protocol": 2}}, "ui.protocol"),
        ({"ui": {"network": True}}, "ui.network"),
        ({"ui": {"sidebar": {"icon": "/ui/icons/a.svg"}}}, "ui.sidebar.icon"),
        ({"artifacts": {"path": "/a:U"}}, "artifacts.path"),
        ({"artifacts": {"path": "/proc/sys"}}, "artifacts.path"),
    ],
)
def test_a_bad_field_is_named(tmp_path, fields, problem):
    with pytest.raises(ManifestError, match=f"plugin.json: {problem}"):
        manifest_of(write_example(tmp_path, **fields))


def test_every_missing_field_is_listed_at_once(tmp_path):
    with pytest.raises(ManifestError) as raised:
        manifest_of(write_example(tmp_path, **dict.fromkeys(REQUIRED.split())))
    assert all(f"{name}: Field required" in str(raised.value) for name in REQUIRED.split())


def test_the_optional_fields_may_be_absent_and_a_slip_is_pointed_out(tmp_path):
    absent = dict.fromkeys(("config", "resources", "healthcheck", "ui", "artifacts"))
    path = write_example(tmp_path, **absent, mcp={"requestTimeoutMs": None, "prot": 1}) / "plugin.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1), encoding="utf-8-sig", newline="\r\n")
    manifest = manifest_of(tmp_path)
    assert manifest.warnings == [f"{path}: mcp: unknown key 'prot'. Did you mean 'port'?"]
    assert manifest.specs["container"].mcp.request_timeout_ms == 300_000


def test_another_program_s_plugin_json_is_left_alone(tmp_path):
    (tmp_path / "plugin.json").write_text('{"name": "notes"}')
    (tmp_path / "plugin.py").touch()
    assert manifest_of(tmp_path).kinds == ("python",)


def test_a_build_sees_its_context_and_never_the_config_or_what_a_link_leads_out_to(tmp_path):
    folder = write_example(tmp_path / "tally")
    (tmp_path / "private").write_text("secret")
    (folder / "outside").symlink_to(tmp_path / "private")
    (folder / "up").symlink_to(tmp_path)
    for name in ("config.toml", "config.toml.bak", ".config.toml.1f.tmp"):
        (folder / name).write_text('TOKEN = "secret"')
    page = {"ui/index.html", "ui/icon.svg"}
    assert set(take_snapshot(folder).sources) == {".dockerignore", "Dockerfile", "server.py", *page}
    write_example(folder, build={"context": "./ui/"})
    assert set(take_snapshot(folder).sources) == {"Dockerfile", *page}


@pytest.mark.parametrize(
    ("settings", "fields", "problem"),
    [
        ('[containers]\nengine = "no-such-engine"', {}, "needs no-such-engine, which is not installed"),
        (UNUSED_ENGINE, {"build": {"dockerfile": "Other"}}, "build.dockerfile: Other is missing"),
        (UNUSED_ENGINE, {"build": {"context": "src"}}, "build.context: src is missing"),
        (UNUSED_ENGINE, {"locality": "remote-only"}, "is remote-only, and this host is local"),
        (UNUSED_ENGINE + 'location = "remote"', {"locality": "local-only"}, "this host is remote"),
    ],
)
async def test_what_cannot_run_here_is_refused_at_install(
    start, plugins, tmp_path, settings, fields, problem
):
    plugins.settings(settings)
    host = await start()
    with pytest.raises(PlugbayError, match=problem):
        await host.installer.staging.stage(parse_source(str(write_example(tmp_path / "tally", **fields))))


async def test_an_upgrade_asks_for_the_privileges_that_a_dropped_in_folder_never_got(
    start, plugins, tmp_path
):
    plugins.settings(UNUSED_ENGINE)
    write_example(plugins.folder(ID), permissions={"privileged": True})
    host = await start()
    source = parse_source(str(write_example(tmp_path / "tally", permissions={"privileged": True})))
    plan = await host.installer.staging.stage(source, upgrading=ID)
    assert plan.new.privileges == ["build", "privileged"]
    with pytest.raises(PlugbayError, match="--grant privileged"):
        await host.installer.commit(plan.token)
    assert (await host.fleet.permits.show(ID)).grants.privileges == []


async def test_check_and_pack_need_no_engine(tmp_path):
    report = await check_plugin(EXAMPLE)
    assert (report.problems, report.default_config) == ([], {"STEP": 1})
    plugbay(tmp_path, "pack", EXAMPLE, "-o", tmp_path / "tally.zip")
    assert b".dockerignore" in (tmp_path / "tally.zip").read_bytes()
