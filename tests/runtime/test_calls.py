import asyncio
import os

import pytest

from kit import eventually, log_text
from plugbay_host import CallFailed, ErrorCode, PlugbayError

TOOLS = """
@Tool("echo")
async def echo(self, data=None): return data

@Tool("zeros")
async def zeros(self, size): return bytes(size)

@Tool("in_thread")
def in_thread(self):
    import threading
    return threading.current_thread() is not threading.main_thread()

@Tool("divide")
async def divide(self):
    return 1 / 0

@Tool("facts")
async def facts(self):
    return __name__, __file__, os.getcwd(), os.environ.get("DUMMY_SECRET"), str(self.ctx.paths.data_dir)
"""


@pytest.mark.parametrize("launcher", ["fork", "spawn"])
async def test_a_plugin_runs_in_its_own_process(plugins, start, launcher, monkeypatch):
    monkeypatch.setenv("DUMMY_SECRET", "dummy")
    plugins.settings(f'runtime.launcher = "{launcher}"')
    folder = plugins.write("acme.my-bot", TOOLS)
    host = await start()

    before = host.status()["acme.my-bot"]
    assert (before.state, before.generation, before.error) == ("serving", 1, None)
    assert before.pid != os.getpid()
    assert await host.call_tool("acme.my-bot", "echo", {"data": b"x"}) == b"x"
    assert await host.call_tool("acme.my-bot", "in_thread") is True
    data = str(plugins.data("acme.my-bot"))
    facts = ["_maibot_plugin_acme_my_bot", str(folder / "plugin.py"), data, None, data]
    assert await host.call_tool("acme.my-bot", "facts") == facts
    assert (await host.reload("acme.my-bot")).pid != before.pid


async def test_errors_name_what_went_wrong(plugins, start):
    plugins.write("acme.tools", TOOLS)
    host = await start()

    with pytest.raises(CallFailed, match="division by zero") as failed:
        await host.call_tool("acme.tools", "divide")
    assert failed.value.details["type"] == "ZeroDivisionError"
    assert "return 1 / 0" in failed.value.details["traceback"]
    assert "plugbay_runner" not in failed.value.details["traceback"]
    assert "ZeroDivisionError" in log_text(host, "acme.tools")
    with pytest.raises(CallFailed, match=r"no enabled tool 'ehco'\. It has: divide, echo"):
        await host.call_tool("acme.tools", "ehco")
    with pytest.raises(CallFailed, match=r"Did you mean 'acme\.tools'"):
        await host.call_tool("acme.tool", "echo")


async def test_large_values_arrive_and_oversized_ones_spare_the_connection(plugins, start):
    plugins.write("acme.tools", TOOLS)
    host = await start()
    image = os.urandom(18 << 20)
    assert await host.call_tool("acme.tools", "echo", {"data": image}) == image

    for tool, arguments in (("echo", {"data": bytes(65 << 20)}), ("zeros", {"size": 65 << 20})):
        with pytest.raises(CallFailed, match="the limit is 67,108,864") as failed:
            await host.call_tool("acme.tools", tool, arguments)
        assert failed.value.code is ErrorCode.E_TOO_LARGE
    assert await host.call_tool("acme.tools", "echo", {"data": 1}) == 1
    assert host.status()["acme.tools"].generation == 1


async def test_output_goes_to_the_plugins_log_and_not_the_wire(plugins, start):
    noise = """
        import logging, subprocess
        print("from print")
        os.write(1, b"from the descriptor\\n")
        subprocess.run(["sh", "-c", "echo from a child >&2"])
        logging.getLogger("mine").warning("from logging")
    """
    plugins.write("acme.noisy", top=noise)
    host = await start()

    def lines():
        return {(e["source"], e["event"], e["generation"]) for e in host.logs.tail("acme.noisy", 100)}

    expected = {
        ("stdout", "from print", 1),
        ("stdout", "from the descriptor", 1),
        ("stderr", "from a child", 1),
        ("mine", "from logging", 1),
    }
    await eventually(lambda: expected <= lines())
    assert host.status()["acme.noisy"].state == "serving"


async def test_a_capability_call_inherits_its_handlers_deadline(plugins, start, turnstile):
    plugins.settings("runtime.capability_timeout = 0.05")
    body = """
        @Tool("patient", timeout_ms=20000)
        async def patient(self): return await self.ctx.knowledge.search("patient")

        @Tool("hasty", timeout_ms=200)
        async def hasty(self): return await self.ctx.knowledge.search("hasty")
    """
    plugins.write("acme.slow", body)
    host = await start()

    patient = asyncio.create_task(host.call_tool("acme.slow", "patient"))
    await turnstile.reached("patient")
    with pytest.raises(CallFailed, match=r"E_TIMEOUT.*tool acme\.slow\.hasty .* limit of 0\.2 s"):
        await host.call_tool("acme.slow", "hasty")
    turnstile.open("patient")
    assert await patient == "passed"


async def test_a_folder_without_a_manifest_loads_with_every_capability(plugins, start):
    body = """
        @Tool("name")
        async def name(self): return self.ctx.plugin_id, await self.ctx.config.get("bot.nickname")
    """
    (plugins.write("my_plugin", body) / "_manifest.json").unlink()
    host = await start()
    assert await host.call_tool("my_plugin", "name") == ["my_plugin", "麦麦"]


async def test_a_plugin_imports_its_own_parts_from_the_snapshot(plugins, start):
    body = """
        @Tool("late")
        async def late(self):
            import importlib, pkgutil
            from .parts import late
            from .loose.deep import VALUE
            from . import parts
            by_folder = importlib.import_module("parted.parts.late")
            return late.VALUE, VALUE, by_folder.VALUE, [m.name for m in pkgutil.iter_modules(parts.__path__)]
    """
    files = {"parts/__init__.py": "", "parts/late.py": "VALUE = 'old'", "loose/deep.py": "VALUE = '旧'"}
    plugins.write("acme.parted", body, files=files).rename(plugins.folder("parted"))
    host = await start()
    plugins.put("parted", "parts/late.py", "VALUE = 'new'")
    (plugins.folder("parted") / "loose/deep.py").unlink()
    assert await host.call_tool("acme.parted", "late") == ["old", "旧", "old", ["late"]]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("x = 1", "has no create_plugin()"),
        ("def create_plugin(): pass", "returned None"),
        ("from maibot_sdk import Plugin as create_plugin", "does not define on_load"),
        (
            "\nimport src.chat",
            "plugin.py:2: ModuleNotFoundError: No module named 'src'. That is part of MaiBot",
        ),
        ("\n\ndef broken(:", "plugin.py:3: SyntaxError"),
        ("import os; os.write(2, b'last words'); os._exit(7)", "exited with code 7.\n  last words"),
        (
            "class create_plugin:\n  def get_components(self): return [{'name': 'a', 'type': 'GADGET'}]",
            "component 'a': type",
        ),
    ],
)
async def test_a_plugin_that_cannot_load_says_why_and_spares_the_others(plugins, start, source, reason):
    plugins.write("acme.good")
    plugins.write("acme.bad")
    plugins.put("acme.bad", "plugin.py", source)
    status = (await start()).status()
    assert (status["acme.good"].state, status["acme.bad"].state) == ("serving", "failed")
    assert reason in status["acme.bad"].error


async def test_one_home_has_one_host(start):
    await start()
    with pytest.raises(PlugbayError, match="already running"):
        await start()
