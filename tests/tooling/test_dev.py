import subprocess

from command_line import plugbay, start
from plugbay_host.files import write_atomically
from plugbay_host.scaffolds import write_scaffold


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stdout.readline()
        assert line, f"It ended without {text!r}:\n{seen}"
        seen += line
    return seen


def edit(path, old, new):
    write_atomically(path, path.read_bytes().replace(old.encode(), new.encode()))


def test_the_live_loop(tmp_path):
    write_scaffold(folder := tmp_path / "my plugin", "command")
    before = set(folder.rglob("*"))
    code = folder / "plugin.py"
    with start(tmp_path, "dev", folder, stderr=subprocess.STDOUT) as dev:
        try:
            print("/hello", file=dev.stdin, flush=True)
            read_until(dev, "Hello, world!")

            edit(code, '"world"', "str(await self.ctx.chat.get_all_streams())[0]")
            read_until(dev, f"{code}:21: chat.get_all_streams is called but not declared")
            print("/hello", file=dev.stdin, flush=True)
            shown = read_until(dev, "errors.CallFailed")
            assert f'File "{code}", line 21' in shown and shown.count("File ") == 1

            edit(folder / "_manifest.json", '"send.text"', '"send.text", "chat.get_all_streams"')
            read_until(dev, "Approving chat.get_all_streams")
            read_until(dev, "#3")
            print("/hello", file=dev.stdin, flush=True)
            read_until(dev, "Hello, [!")

            prompts = '"prompts": [{"id": "tone", "trigger": ["hi"], "systemPrompt": "Be kind."}]'
            edit(folder / "_manifest.json", '"capabilities"', f'{prompts}, "capabilities"')
            read_until(dev, "Approving the prompt tone")
            read_until(dev, "#4")

            edit(code, "class Greeter(Plugin)", "class Greeter(Plugn)")
            assert "plugin.py:15: NameError" in read_until(dev, "the last good version")
            dev.communicate(timeout=30)
        finally:
            dev.kill()
    assert set(folder.rglob("*")) - before == {folder / "config.toml"}


def test_mistakes_name_the_authors_own_files(tmp_path):
    assert "holds no plugin.py" in plugbay(tmp_path, "dev", tmp_path, status=1).stderr
    write_scaffold(tmp_path / "a", "command")
    (settings := tmp_path / "mine.toml").write_text("[llm]\nmodle = 1")
    assert (
        f"{settings}: llm"
        in plugbay(tmp_path, "dev", tmp_path / "a", "--settings", settings, status=1).stderr
    )
