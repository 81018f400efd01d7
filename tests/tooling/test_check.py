import pytest

from plugbay_host.check import check_plugin

FAULTY = r"""
@Command("get", pattern=r"^/get")
async def get(self, stream_id, **_):
    await self.ctx.send.text("declared", stream_id)
    await self.ctx.db.get("Messages")  # capability: database.get is called but not declared
    await self.ctx.send.txet("x", stream_id)  # capability: Did you mean 'text'
    await self.ctx.sned.text("x", stream_id)  # capability: Did you mean 'send'
    await self.ctx.call_capability("send.imag")  # capability: Did you mean 'send.image'
    self.ctx.send.text("x", stream_id)  # call: never awaited
    import no_such_package  # import: List its package
    import helper  # import: from . import helper
    from src.config import config  # import: part of MaiBot

@Command("getall", pattern=r"^/getall (\w+)")  # pattern: 'get' matches first
async def getall(self, **_): pass

@Command("open", pattern=r"^/open (")  # pattern: cannot be used
async def unclosed(self, **_): pass

@Command("typo", pattern="^/typo")
async def typo(self, strem_id, text, more=1): pass  # call: Did you mean 'stream_id'

@Command("mute")  # pattern: no pattern and no alias
async def mute(self, **_): pass

@HookHandler("chat.recieve.before_process")  # hook: Did you mean 'chat.receive.before_process'
async def listen(self, **_): pass

@Tool("add", parameters={"a": {"type": "whole number"}})  # schema: $.properties.a.type
async def add(self, **_): pass
"""

SOUND = r"""
@Command("roll", pattern=r"^/roll\b")
async def roll(self, stream_id, **_):
    # self.ctx.llm.generate("only a comment")
    await self.ctx.store.set("needs", "no entry")
    self.ctx.logger.info(self.ctx.paths.data_dir.name)
    asyncio.create_task(self.ctx.send.text("x", stream_id))
    if hasattr(self.ctx.send, "sticker"):
        await self.ctx.send.sticker("x", stream_id)
    try:
        import optional_package
    except ImportError:
        pass

@Command("rolls", pattern=r"^/rolls")
async def rolls(self, **_): pass

@Command("a_exact", pattern=r"^/top$")
async def a_exact(self, **_): pass

@Command("b_longer", pattern=r"^/top\s*(\d+)")
async def b_longer(self, **_): pass

@Command("c_in_groups", pattern=r"^/ban", chat_scope="group")
async def c_in_groups(self, **_): pass

@Command("d_anywhere", pattern=r"^/ban")
async def d_anywhere(self, **_): pass
"""


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
async def test_each_fault_is_found_at_its_line(plugins, start, newline):
    folder = plugins.write("t.a", FAULTY, capabilities=["send.text"], files={"helper.py": ""})
    source = (folder / "plugin.py").read_text()
    (folder / "plugin.py").write_text(start + source, encoding="utf-8", newline=newline)
    remarks = {number: line.partition("  # ")[2] for number, line in enumerate(source.split("\n"), 1)}

    found = {problem.line: problem for problem in (await check_plugin(folder)).problems}

    assert sorted(found) == [number for number, remark in remarks.items() if remark]
    for line, problem in found.items():
        kind, _, words = remarks[line].partition(": ")
        assert (problem.kind, problem.file) == (kind, "plugin.py") and words in problem.message


async def test_it_is_quiet_on_a_sound_plugin_and_writes_nothing(plugins):
    files = {"tests/test_it.py": "import pytest\nctx.llm.generate('x')"}
    folder = plugins.write("t.a", SOUND, capabilities=["send.text"], files=files)
    before = sorted(folder.rglob("*"))
    assert (await check_plugin(folder)).problems == []
    assert sorted(folder.rglob("*")) == before


async def test_the_code_is_read_even_if_it_does_not_load(plugins):
    folder = plugins.write("t.a", capabilities=["send.txt"], files={"late.py": "\ndef ("})
    (folder / "plugin.py").write_text(
        "from maibot_sdk import MaiBotPlugin\n"
        "class Lacking(MaiBotPlugin):\n"
        "    async def on_load(self):\n"
        "        from . import late\n"
        "def create_plugin(): return Lacking()\n"
    )
    problems = (await check_plugin(folder)).problems
    assert [(p.kind, p.file, p.line) for p in problems] == [
        ("load", "plugin.py", 2),
        ("manifest", "_manifest.json", 1),
        ("load", "late.py", 2),
    ]
    assert "on_unload" in problems[0].message and "'send.text'" in problems[1].message


async def test_a_provider_that_only_the_manifest_has_is_an_error(plugins):
    (problem,) = (await check_plugin(plugins.write("t.a", llm_providers=[{"client_type": "x"}]))).problems
    assert (problem.severity, problem.kind, problem.file) == ("error", "manifest", "_manifest.json")
