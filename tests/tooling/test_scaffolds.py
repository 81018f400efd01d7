import json
import re
import subprocess
import sys
import tomllib

import pytest
from jsonschema import Draft202012Validator

from command_line import EXAMPLES, plugbay
from plugbay_host import PlugbayError
from plugbay_host.check import check_plugin
from plugbay_host.cli.author import Kind
from plugbay_host.editor_schemas import manifest_schema, settings_schema
from plugbay_host.scaffolds import write_scaffold

KINDS = [kind.value for kind in Kind]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_scaffold_has_no_problem(kind, tmp_path):
    folder = tmp_path / "我的 Plugin"
    assert re.fullmatch(r"local\.plugin_[0-9a-f]{8}", write_scaffold(folder, kind))
    assert (await check_plugin(folder)).problems == []
    manifest = json.loads((folder / "_manifest.json").read_bytes())
    Draft202012Validator(json.loads((folder / manifest["$schema"]).read_bytes())).validate(manifest)


def test_the_scaffolds_pass_their_tests(tmp_path):
    for kind in KINDS:
        write_scaffold(tmp_path / kind, kind)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "8 passed" in done.stdout and done.returncode == 0, done.stdout


def test_nothing_is_replaced_or_half_written(tmp_path):
    with pytest.raises(PlugbayError, match="--id"):
        write_scaffold(tmp_path / "new", "tool", "../up")
    (tmp_path / ".gitignore").write_text("mine")
    write_scaffold(tmp_path, "tool")
    with pytest.raises(PlugbayError, match="not an empty folder"):
        write_scaffold(tmp_path, "hook")
    assert (tmp_path / ".gitignore").read_text() == "mine" and not (tmp_path / "new").exists()


def test_the_manifest_schema_takes_the_examples_and_finds_slips():
    Draft202012Validator.check_schema(schema := manifest_schema())
    valid = Draft202012Validator(schema).is_valid
    assert all(valid(json.loads(path.read_bytes())) for path in EXAMPLES.glob("plugins/*/_manifest.json"))
    slips = [{"id": "a/b"}, {"capabilities": ["send.txt"]}, {"swapp": "auto"}, {"dependencies": [{}]}]
    assert valid({"id": "a"}) and not any(valid({"id": "a"} | slip) for slip in slips)


def test_the_settings_schema_follows_the_models(tmp_path):
    schema = json.loads(plugbay(tmp_path, "schema", "settings").stdout)
    Draft202012Validator.check_schema(schema)
    valid = Draft202012Validator(schema).is_valid
    assert schema == settings_schema()
    assert valid(tomllib.loads('llm.model = "m"\n[plugins."a.b"]\ndeny_users = [42]'))
    assert not valid({"runtime": {"load_timeot": 1}}) and not valid({"runtime": {"launcher": "other"}})


@pytest.mark.parametrize(("words", "offered"), [("pac", "pack"), ("reload lo", "local.one")])
def test_the_shell_completes_commands_and_plugin_ids(tmp_path, words, offered):
    write_scaffold(tmp_path / "plugins" / "one", "command")
    typed = {"COMP_WORDS": f"plugbay {words}", "COMP_CWORD": str(len(words.split()))}
    assert plugbay(tmp_path, env={"_PLUGBAY_COMPLETE": "complete_bash", **typed}).stdout.split() == [offered]


def test_chinese_names_get_ids_of_their_own(tmp_path):
    assert write_scaffold(tmp_path / "汇率", "tool") != write_scaffold(tmp_path / "天气", "tool")
