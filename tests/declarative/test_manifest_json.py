import json
import zipfile

import pytest

from declarative.writing import ambrace, flows, graph, put
from plugbay_host.check import check_plugin
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.templates import fill, fill_all
from plugbay_host.plugins.install.sources import parse_source
from plugbay_host.plugins.kinds import manifest_of
from plugbay_host.plugins.manifest import ManifestError

START, SEND = ("start", "trigger", {"cron": "0 22 * * *"}), ("post", "send", {})


def prompt(fields=(), **changes):
    return ambrace(
        "prompt", {"prompt": {"trigger": ["写诗"], "systemPrompt": "诗人"} | changes}, **dict(fields)
    )


def chat(**changes):
    return ambrace("chat", {"chat": {"persona": "老师"} | changes})


def templates(*names):
    return ambrace(
        "workflow", {"workflow": {"templates": [{"id": n, "template": graph(START)} for n in names]}}
    )


def sends(count):
    return [(f"n{number}", "send", {}) for number in range(count)]


def read(folder, document):
    (folder / "manifest.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8-sig")
    return manifest_of(folder)


@pytest.mark.parametrize(
    ("make", "limit", "field"),
    [
        (lambda n: prompt({"name": "a" * n}), 64, "name"),
        (lambda n: prompt({"description": "述" * n}), 500, "description"),
        (lambda n: prompt({"author": "名" * n}), 100, "author"),
        (lambda n: prompt({"icon": "📅" * n}), 32, "icon"),
        (lambda n: prompt({"hook_timeout": n}), 60, "hook_timeout"),
        (lambda n: prompt(trigger=["诗"] * n), 20, "config.prompt.trigger"),
        (lambda n: prompt(trigger=["诗" * n]), 20, "config.prompt.trigger.0"),
        (lambda n: prompt(systemPrompt="诗" * n), 8000, "config.prompt.systemPrompt"),
        (lambda n: prompt(description="诗" * n), 200, "config.prompt.description"),
        (lambda n: chat(name="师" * n), 50, "config.chat.name"),
        (lambda n: chat(persona="师" * n), 8000, "config.chat.persona"),
        (lambda n: chat(greeting="好" * n), 500, "config.chat.greeting"),
        (lambda n: chat(description="师" * n), 200, "config.chat.description"),
        (lambda n: templates(*map(str, range(n))), 10, "config.workflow.templates"),
        (lambda n: flows(*sends(n)), 50, "config.workflow.templates.0.template.nodes"),
        (
            lambda n: flows(START, SEND, edges=[("start", "post")] * n),
            100,
            "config.workflow.templates.0.template.edges",
        ),
    ],
)
def test_each_limit_is_exact(tmp_path, make, limit, field):
    assert read(tmp_path, make(limit)).warnings == []
    with pytest.raises(ManifestError) as refusal:
        read(tmp_path, make(limit + 1))
    assert f"manifest.json: {field}: " in str(refusal.value) and ";" not in str(refusal.value)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (prompt({"name": "../up"}), "name: "),
        (prompt({"hooks": ["context_injekt"]}), "hooks.0: "),
        (prompt({"permissions": ["root"]}), "permissions.0: "),
        (prompt({"page": "main.py"}), "page: "),
        (prompt({"page": "../page.html"}), "page: "),
        (prompt({"type": "chat"}), "config.chat: "),
        (prompt(trigger=[]), "config.prompt.trigger: "),
        (prompt(systemPrompt=" "), "config.prompt.systemPrompt: "),
        (templates(), "config.workflow.templates: "),
        (templates("a", "a"), "entries 0 and 1 both have the id 'a'"),
        (flows(), "template.nodes: "),
        (flows(SEND, SEND, edges=[]), "nodes: entries 0 and 1"),
        (flows(START, ("x", "shell", {})), 'nodes.1: needs a "type"'),
        (flows(START, ("x", "llm", {})), "nodes.1.config.prompt: "),
        (flows(START, SEND, edges=[("start", "pots")]), "edges.0.to: no node has the id 'pots'"),
        (flows(SEND, edges=[("post", "post")]), "edges.0: leads from 'post' to itself"),
        (flows(*sends(2), edges=[("n0", "n1"), ("n1", "n0")]), "edges: they form a cycle, n0 -> n1 -> n0"),
        (flows(SEND, START), "edges.0.to: nothing may lead to the trigger"),
        (flows(START, SEND, edges=[]), "nodes.1: no edge leads to 'post'"),
        (flows(START, ("again", "trigger", {})), "nodes.1: is a second trigger"),
        (flows(("a", "send", {"text": "{{steps.post}}"}), SEND), "nodes.0.config: {{steps.post}} is not"),
        (flows(START, SEND, permissions=[]), 'Add "send_message"'),
    ],
)
def test_a_fault_names_its_field(tmp_path, document, words):
    with pytest.raises(ManifestError) as refusal:
        read(tmp_path, document)
    assert words in str(refusal.value)


def test_a_misspelt_key_or_placeholder_is_a_warning(tmp_path):
    document = flows(("start", "trigger", {"corn": "* * * * *"}), ("post", "send", {"text": "{{inpt}}"}))
    assert [warning.rpartition(". ")[2] for warning in read(tmp_path, document).warnings] == [
        "Did you mean 'cron'?",
        "Did you mean 'input'?",
    ]


def test_a_template_only_looks_values_up():
    values = {"message": "{{config.key}}", "config": {"key": "secret", "days": 3}}
    untouched = "{{message.__class__}} {{7*7}} {% raw %} {message}"
    assert fill("{{ message }} " + untouched, values) == "{{config.key}} " + untouched
    assert fill_all({"a": ["{{config.days}}", "{{config.days}}d"]}, values) == {"a": [3, "3d"]}
    with pytest.raises(PlugbayError, match="grows past"):
        fill("{{big}}" * 1000, {"big": "x" * 1000})


async def test_another_programs_files_do_not_change_what_a_python_plugin_is(start, plugins):
    plugins.write("bare", files={"manifest.json": '{"name": "web app"}', "SKILL.md": "Notes."})
    (plugins.folder("bare") / "_manifest.json").unlink()
    assert (await start()).status()["bare"].pid


FOREIGN = {
    "AMBRACE": {
        "manifest.json": json.dumps({"name": "old", "version": "1.0.0", "description": "旧"}),
        "main.py": "from app.plugins import sdk\n",
    },
    "Akashic": {"plugin.py": "from agent.plugins import Plugin\n\nclass Demo(Plugin):\n    name = 'demo'\n"},
    "OpenClaw": {"openclaw.plugin.json": '{"id": "old", "name": "Old", "entryClass": "com.example.Old"}'},
}


@pytest.mark.parametrize("system", FOREIGN)
async def test_a_plugin_for_another_api_is_pointed_to_the_porting_guide(start, plugins, tmp_path, system):
    pointer = f"written for {system}'s own API.*docs/porting.md"
    with zipfile.ZipFile(
        package := tmp_path / ("old.jar" if system == "OpenClaw" else "old.zip"), "w"
    ) as archive:
        for name, text in FOREIGN[system].items():
            archive.writestr(name, text)
            plugins.put("old", name, text)
    host = await start()
    with pytest.raises(PlugbayError, match=pointer):
        await host.installer.staging.stage(parse_source(str(package)))
    [problem] = (await check_plugin(plugins.folder("old"))).problems
    status = host.status()["old"]
    assert status.state == "failed"
    assert all(system in text and "docs/porting.md" in text for text in (status.error, problem.message))


async def test_check_lists_what_is_declared_and_finds_a_bad_schedule(plugins):
    put(plugins, flows(START, SEND))
    report = await check_plugin(plugins.folder("sample"))
    assert report.problems == [] and {"type": "JOB", "name": "flow"} in report.components
    put(plugins, flows(("start", "trigger", {"cron": "0 25 * * *"}), SEND))
    [problem] = (await check_plugin(plugins.folder("sample"))).problems
    assert "manifest.json: the trigger of the workflow 'flow': cron=" in problem.message
