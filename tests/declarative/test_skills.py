from pathlib import Path

import pytest

from agent.prompts import offered, texts, tool_answer
from declarative.writing import edit, system_prompt
from kit import eventually
from plugbay_host import ReloadFailed
from plugbay_host.plugins.declared.skills import read_skill
from plugbay_host.plugins.manifest import ManifestError
from plugbay_host.routing.tools import Requester

HANDBOOK, BUG_REPORT = "examples.handbook", "skills/bug-report/SKILL.md"


def skill(name, description="For tests.", body="Do it."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


async def read(host, name, **arguments):
    return (await host.tools.run("read_skill", {"name": name, **arguments}, Requester())).text


async def test_skills_are_installed_listed_read_and_served_from_the_snapshot(bot, model, plugins, install):
    host = await bot()
    assert "skill" not in await system_prompt(host, model, "hello")
    assert "read_skill" not in offered(model.requests[-1])
    await install(host, "handbook")
    model.call("read_skill", {"name": "bug-report"}).reply("Which version?")
    assert texts(await host.chat.say("It crashes")) == ["Which version?"]
    prompt = model.requests[1]["messages"][0]["content"]
    assert "- release-notes: Write release notes" in prompt and "Quote error" not in prompt
    assert tool_answer(model.requests[2]).endswith("exactly.\n\n[Its other files: template.md]")
    assert (await read(host, "bug-report", file="template.md")).startswith("Version:")

    edit(plugins, HANDBOOK, BUG_REPORT, "exactly", "in full")
    assert "exactly" in await read(host, "bug-report")
    await host.reload(HANDBOOK)
    edit(plugins, HANDBOOK, BUG_REPORT, "Turn someone", "Note: turn someone")
    with pytest.raises(ReloadFailed, match=r"bug-report/SKILL\.md: line 3: "):
        await host.reload(HANDBOOK)
    assert "in full" in await read(host, "bug-report")
    await host.rollback(HANDBOOK)
    assert "exactly" in await read(host, "bug-report")


async def test_a_lone_skill_is_a_plugin_that_reloads_when_saved(start, plugins):
    plugins.put("any folder", "SKILL.md", skill("poems", body="诗" * 7000))
    plugins.put("any folder", ".env", "KEY=1")
    host = await start(watch=True)
    assert (await read(host, "poems")).endswith("诗\n\n[Page 1 of 2.]")
    assert await read(host, "poems", page=2) == "诗" * 500 + "\n\n[Page 2 of 2.]"
    assert "ends at page 2" in await read(host, "poems", page=3)
    assert "Did you mean 'poems'" in await read(host, "poem")
    plugins.put("any folder", "forms/haiku.md", "5-7-5")
    await eventually(lambda: host.status()["poems"].generation == 2)
    assert await read(host, "poems", file="forms/haiku.md") == "5-7-5"


async def test_nothing_outside_a_skill_can_be_read(start, plugins, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "SKILL.md").write_text(skill("outside"))
    files = {"skills/a/SKILL.md": skill("a"), "skills/a/.env": "KEY=1", "config.toml": "key = 1"}
    folder = plugins.write("acme.code", files=files, skills=["skills"])
    (folder / "skills/a/link.md").symlink_to(outside / "SKILL.md")
    (folder / "skills/linked").symlink_to(outside)
    (folder / "skills/a/image.png").write_bytes(b"\x89PNG")
    plugins.write("acme.up", skills=["../acme.code/skills"])
    plugins.write("acme.none", skills=["skills"])
    host = await start()
    for name in ("link.md", ".env", "../../config.toml", str(outside / "SKILL.md")):
        assert "has no file" in await read(host, "a", file=name)
    assert "not UTF-8" in await read(host, "a", file="image.png")
    assert "no skill" in await read(host, "outside")
    assert "skills.0: should be a folder inside" in host.status()["acme.up"].error
    assert "has a SKILL.md" in host.status()["acme.none"].error


async def test_many_skills_are_searched_and_a_shared_name_is_qualified(bot, model, plugins):
    many = {f"skills/s{n}/SKILL.md": skill(f"s{n}", f"topic{n} " + "words " * 30) for n in range(60)}
    plugins.write("acme.many", files=many, skills=["skills"])
    plugins.put("s1", "SKILL.md", skill("s1", body="Mine."))
    host = await bot()
    prompt = await system_prompt(host, model, "hello")
    assert "- acme.many.s1: " in prompt and "topic59" not in prompt and "`list_skills` finds" in prompt
    assert (await host.tools.run("list_skills", {"query": "TOPIC59"}, Requester())).text.startswith("- s59: ")
    assert await read(host, "s1.s1") == "Mine."


def test_front_matter_as_people_save_it():
    text = (
        "\ufeff\r\n--- \r\ndescription: >\r\n  写诗\r\n  no\r\nmetadata: {a: [1]}\r\n---\r\nA\r\n---\r\nB\r\n"
    )
    found = read_skill(text.encode(), Path("poems/SKILL.md"), {})
    assert (found.name, found.description, found.instructions) == ("poems", "写诗 no", "A\n---\nB")
    for bad, words in (
        ("# Title", "no front matter"),
        ("---\nname: a\n---\n", "description: Field required"),
    ):
        with pytest.raises(ManifestError, match=words):
            read_skill(bad.encode(), Path("poems/SKILL.md"), {})
