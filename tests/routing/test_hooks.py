import pytest

from kit import eventually, log_text
from plugbay_host import PlugbayError


def handler(name, result, **options):
    settings = "".join(f", {key}={value!r}" for key, value in options.items())
    return f"@HookHandler('my.hook', name={name!r}{settings})\nasync def {name}(self, **kw): {result}\n"


def appends(name, **options):
    return handler(name, f"return {{'modified_kwargs': {{'trail': kw['trail'] + [{name!r}]}}}}", **options)


async def test_handlers_run_in_order_and_their_changes_merge(plugins, start):
    plugins.write("a.one", appends("z") + appends("last", order="late") + appends("b"))
    plugins.write("b.two", appends("first", order="early") + appends("c"))
    plugins.write("z.adapter", appends("adapter"), plugin_type="adapter")
    plugins.write("c.watcher", handler("watch", "print(kw)", mode="observe"))
    host = await start(hooks=["my.hook"])

    fired = await host.fire_hook("my.hook", {"trail": [], "kept": 1})
    assert fired.kwargs == {"trail": ["first", "adapter", "b", "z", "c", "last"], "kept": 1}
    assert not fired.aborted
    await eventually(lambda: str(fired.kwargs | {"hook_name": "my.hook"}) in log_text(host, "c.watcher"))


@pytest.mark.parametrize(
    ("result", "options", "aborted"),
    [
        ("return {'action': 'ABORT'}", {}, True),
        ("return {'action': 'other', 'modified_kwargs': 5}", {}, False),
        ("raise ValueError", {}, False),
        ("raise ValueError", {"error_policy": "abort"}, True),
        ("await asyncio.sleep(600)", {"timeout_ms": 50}, False),
        ("os._exit(1)", {"error_policy": "abort"}, True),
    ],
)
async def test_what_stops_a_chain(plugins, start, result, options, aborted):
    plugins.write("a.guard", handler("guard", result, **options))
    plugins.write("b.next", appends("next"))
    fired = await (await start(hooks=["my.hook"])).fire_hook("my.hook", {"trail": []})
    assert (fired.aborted, fired.kwargs) == (aborted, {"trail": [] if aborted else ["next"]})


async def test_a_blocked_plugin_times_out_and_a_reload_replaces_it(plugins, start):
    plugins.write("a.stuck", handler("stuck", "time.sleep(600)", timeout_ms=50))
    plugins.write("b.next", appends("next"))
    plugins.settings("runtime.unload_timeout = 0.2")
    host = await start(hooks=["my.hook"])
    assert (await host.fire_hook("my.hook", {"trail": []})).kwargs == {"trail": ["next"]}
    plugins.write("a.stuck", appends("fixed"))
    await host.reload("a.stuck")
    assert (await host.fire_hook("my.hook", {"trail": []})).kwargs == {"trail": ["fixed", "next"]}


async def test_a_misspelt_hook_is_named_on_both_sides(plugins, start):
    plugins.write("a.one", appends("a"))
    host = await start(hooks=["my.hooks"])
    assert host.status()["a.one"].state == "serving"
    assert "Did you mean 'my.hooks'?" in host.status()["a.one"].warnings[0]
    with pytest.raises(PlugbayError, match=r"Did you mean 'my\.hooks'"):
        await host.fire_hook("my.hook")


async def test_start_and_stop_events_are_delivered(plugins, new_host):
    body = """
        @EventHandler("up", event_type="on_start")
        async def up(self, event_type, message): print(event_type, message)

        @EventHandler("down", event_type="on_stop")
        async def down(self, event_type, message): print(event_type, message)
    """
    plugins.write("a.one", body)
    async with new_host() as host:
        await eventually(lambda: "on_start None" in log_text(host, "a.one"))
    assert "on_stop None" in log_text(host, "a.one")
