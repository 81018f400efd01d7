import json
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from plugbay_host.plugins.manifest import Manifest, ManifestError, parse_manifest
from plugbay_host.plugins.order import load_order
from plugbay_sdk.capabilities import CAPABILITIES

FOLDER = Path("plugins/我的 插件")


def parse(**fields):
    text = json.dumps({"manifest_version": 2, "id": "acme.echo", **fields}, ensure_ascii=False)
    return parse_manifest(text.encode("utf-8-sig"), FOLDER)


def test_what_the_host_acts_on():
    manifest = parse(
        author={"name": " 麦 "},
        plugin_type="Adapter",
        llm_providers=[{"client_type": "x"}],
        dependencies=[
            {"type": "plugin", "id": "acme.base", "version_spec": "1.0"},
            {"type": "python_package", "name": "httpx", "version_spec": "*"},
            {"type": "python_package", "name": "aiohttp", "version_spec": ">=3"},
        ],
    )
    assert (manifest.author_name, manifest.is_adapter, manifest.llm_client_types) == ("麦", True, {"x"})
    assert manifest.plugin_dependencies == {"acme.base": SpecifierSet("==1.0")}
    assert (manifest.packages, manifest.warnings) == (["httpx", "aiohttp>=3"], [])


def test_without_a_manifest_the_folder_names_the_plugin():
    manifest = parse_manifest(None, FOLDER)
    assert (manifest.id, manifest.capabilities) == ("我的 插件", set(CAPABILITIES))


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"host_application": {"min_version": "1.0.0", "max_version": "1.2.0"}}, "acts as 1.3.15"),
        ({"sdk": {"min_version": "3.0.0"}}, "acts as 2.16.0"),
        ({"capabilites": []}, "Did you mean 'capabilities'"),
        ({"capabilities": ["send.txt"]}, "Did you mean 'send.text'"),
    ],
)
def test_oddities_only_warn(fields, warning):
    (only,) = parse(**fields).warnings
    assert warning in only


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *(({"id": unsafe}, "id: ") for unsafe in (None, "", "..", "a/b", "-x", "a\0", "a" * 200)),
        ({"manifest_version": 1}, "before SDK 2.0"),
        ({"capabilities": "send.text"}, "capabilities: "),
        ({"dependencies": [{"type": "plugin", "id": "a", "version_spec": "^1"}]}, "0.version_spec: "),
        ({"dependencies": [{"type": "python_package", "name": "--no-index"}]}, "dependencies.0: "),
        ({"dependencies": [{"type": "python_package", "name": "a @ file:///a"}]}, "without a URL"),
    ],
)
def test_errors_name_the_field(fields, cause):
    with pytest.raises(ManifestError, match=f"_manifest.json: .*{cause}"):
        parse(**fields)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b'{\n"id": x}', "line 2, column 7"), (b"[]", "one JSON object"), (b"[" * 100_000, "nested")],
    ids=["syntax", "list", "deep"],
)
def test_bad_json(data, cause):
    with pytest.raises(ManifestError, match=cause):
        parse_manifest(data, FOLDER)


def test_load_order_and_reasons():
    needs = {
        "z": {},
        "b": {},
        "a": {"z": ">=1"},
        "c": {"a": "", "b": ""},
        "lost": {"gone": ""},
        "picky": {"b": ">=2"},
        "behind": {"picky": ""},
        "x": {"y": ""},
        "y": {"x": ""},
        "after": {"x": ""},
    }
    order, reasons = load_order(
        {
            name: Manifest(name, "1.1rc1", plugin_dependencies={k: SpecifierSet(v) for k, v in specs.items()})
            for name, specs in needs.items()
        }
    )
    assert order == ["b", "z", "a", "c"]
    causes = {
        "lost": "'gone'",
        "picky": ">=2",
        "behind": "'picky'",
        "x": "x -> y -> x",
        "y": "cycle",
        "after": "'x'",
    }
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[name] for name, cause in causes.items())
