import os
import shutil
import zipfile

import pytest

from command_line import plugbay
from plugbay_host.pack import PackError, gather, write_zip

KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nbm90IGEgcmVhbCBrZXk=\n"
KEPT = ["assets/图 1.png", "ca.pem", "config.toml.example", "sub/config.toml", "sub/keep.tmp"]
LEFT_OUT = [
    *("config.toml", "config.toml.bak", ".env", "sub/prod.env", "Server.KEY", "data/users.json", "a.db"),
    *("__pycache__/a.pyc", ".git/HEAD", "env/pyvenv.cfg", "notes/a.md", "sub/a.tmp", "草稿.txt", "old.zip"),
]


def test_only_what_is_fit_to_hand_out_is_packed(plugins, tmp_path):
    rules = {".gitignore": "\ufeffnotes/\r\n*.tmp\r\n草稿.txt\r\n!.env\r\n", "sub/.gitignore": "!keep.tmp"}
    folder = plugins.write("t.a", files=dict.fromkeys(KEPT + LEFT_OUT, "x") | rules | {"deploy": KEY})
    (tmp_path / "outside.txt").write_text("private")
    (folder / "file-link").symlink_to(tmp_path / "outside.txt")
    (folder / "folder-link").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")

    contents = gather(folder)

    assert sorted(contents.files) == sorted([*KEPT, "_manifest.json", "plugin.py"])
    assert [contents.left_out[name] for name in ("deploy", "folder-link", "notes/")] == [
        "secret",
        "link",
        ".gitignore",
    ]


def test_data_is_packed_only_as_code_or_on_request(plugins):
    folder = plugins.write("t.a", files={"data/__init__.py": "", "data/words.json": "[]"})
    assert [name for name in gather(folder).files if "data" in name] == ["data/__init__.py"]
    (folder / ".gitignore").write_text("!data/")
    assert "data/words.json" in gather(folder).files


@pytest.mark.parametrize(("rule", "packed"), [("*.local", False), ("plugins/", True)])
def test_the_repository_above_counts_unless_it_ignores_the_whole_plugin(plugins, rule, packed):
    folder = plugins.write("t.a", files={"a.local": ""})
    (plugins.home / ".git").mkdir()
    (plugins.home / ".gitignore").write_text(rule)
    assert ("a.local" in gather(folder).files) is packed


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"keys.py": f"\nKEY = {KEY!r}"}, "keys.py:2: holds a private key"),
        ({".gitignore": "*.py"}, "needs it"),
    ],
)
def test_a_pack_that_would_leak_or_not_run_is_refused(plugins, files, cause):
    with pytest.raises(PackError, match=cause):
        gather(plugins.write("t.a", files=files))


def test_the_bytes_depend_only_on_the_content(plugins, tmp_path):
    folder = plugins.write("t.a", files={"run.sh": ""})
    (folder / "run.sh").chmod(0o700)
    write_zip(gather(folder), tmp_path / "first.zip")
    other = shutil.copytree(folder, tmp_path / "else where")
    os.utime(other / "plugin.py", (10**9, 10**9))
    (other / "plugin.py").chmod(0o600)

    for _ in range(2):  # The second finds the first one's zip in the folder.
        plugbay(tmp_path, "pack", "-o", "out/second.zip", cwd=other, env={"TZ": "Asia/Tokyo", "LC_ALL": "C"})
        assert (other / "out/second.zip").read_bytes() == (tmp_path / "first.zip").read_bytes()
    with zipfile.ZipFile(tmp_path / "first.zip") as archive:
        assert archive.getinfo("t.a/run.sh").external_attr >> 16 == 0o100755
