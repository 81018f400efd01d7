"""Files as people save and mistype them, through the real commands."""

import json
import os
import sys

import pytest

from command_line import plugbay, write_plugin
from plugbay_host.check import check_plugin
from plugbay_host.home import Home, HomeUnavailable
from plugbay_host.plugins.manifest import ManifestError, parse_manifest
from plugbay_host.settings import SettingsError, load_settings

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0"}
GREETER = """
@Command("greet", pattern="^/你好")
async def greet(self, stream_id):
    words = [await self.ctx.config.get(key) for key in ("greeting.text", "bot.nickname")]
    await self.ctx.send.text("，".join(words), stream_id)
    return True, "", True
"""
MANIFEST = {
    "manifest_version": 2,
    "id": "acme.greeter",
    "name": "问候",
    "version": "1.0.0",
    "capabilities": ["send.text", "config.get"],
}
SETTINGS = """
[bot]
nickname = "小麦"
[plugins."acme.greter"]
deny_users = ["1"]
[plugins."acme.greeter".commands.gret]
enabled = false
"""


def test_a_home_from_notepad_under_a_c_locale(tmp_path):
    folder = write_plugin(home := tmp_path / "我的 bot", "问候 插件", GREETER)
    for path, text in {
        home / "plugbay.toml": SETTINGS,
        folder / "_manifest.json": json.dumps(MANIFEST, ensure_ascii=False, indent=2),
        folder / "config.toml": '# 注释\n[greeting]\ntext = "早上好"',
        folder / "requirements.txt": "# 依赖\nasyncio \n",
    }.items():
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")

    chat = plugbay(home, "run", "--port", "0", "--chat", stdin="/你好\r\n", env=ASCII)
    assert chat.stdout == "早上好，小麦\n" and "Traceback" not in chat.stderr
    for said in chat.stderr, plugbay(home, "doctor", env={"LC_ALL": "C"}).stdout:
        assert "Did you mean 'acme.greeter'?" in said and "Did you mean 'greet'?" in said
    assert "id: acme.greeter" in plugbay(home, "config", "问候 插件", status=1).stderr


def test_a_host_says_why_it_cannot_name_its_home(tmp_path, monkeypatch):
    with pytest.raises(HomeUnavailable, match="not UTF-8"), Home(tmp_path / os.fsdecode(b"\xbc\xfe")).lock():
        pass
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: "ascii")
    with pytest.raises(HomeUnavailable, match="PYTHONUTF8=1"), Home(tmp_path).lock():
        pass


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "gbk"])
async def test_code_in_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "plugin.py").write_text('import os\n\nWORD = "你好"\n', encoding=encoding)
    [problem] = (await check_plugin(tmp_path)).problems
    assert problem.file == "plugin.py" and "Save it as UTF-8" in problem.message


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('nickname = "小麦"', "It belongs under [bot]."),
        ('[bot]\nbase_url = "http://127.0.0.1"', "It belongs under [llm]."),
        ('[bot]\nNICKNAME = "小麦"', "Did you mean 'nickname'?"),
        ('[bot]\r\nalias_names = ["甲"，"乙"]', "'，' is not TOML's ','"),
        ("[bot]\nnickname = “小麦”", "'“' is not TOML's '\"'"),
    ],
)
def test_a_slip_in_the_settings_is_named(tmp_path, text, advice):
    (tmp_path / "plugbay.toml").write_bytes(text.encode())
    with pytest.raises(SettingsError) as raised:
        load_settings(Home(tmp_path))
    assert advice in str(raised.value)


@pytest.mark.parametrize(("text", "plain"), [('{"id"： "a"}', ":"), ('{"id": "a"，"name": "b"}', ",")])
def test_a_full_width_mark_in_a_manifest_is_named(tmp_path, text, plain):
    with pytest.raises(ManifestError, match=f"is not JSON's '{plain}'"):
        parse_manifest(text.encode(), tmp_path)
