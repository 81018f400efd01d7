import asyncio
import json

import pytest

from agent.prompts import offered, said
from declarative.writing import edit, system_prompt
from kit import eventually
from plugbay_host import CallFailed, ReloadFailed
from plugbay_host.declarative.feed import read_feed
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.specs import Source

WATCH, OPERATOR = "examples.disk_watch", '[bot]\noperators = ["qq:42"]'
FEED = """
@Tool("fetch")
async def fetch(self, **_):
    acked = await self.ctx.store.get("acked", [])
    return [item for item in await self.ctx.store.get("items", []) if item["id"] not in acked]

@Tool("ack")
async def ack(self, ids, **_):
    if await self.ctx.store.get("refuse"):
        raise OSError("The feed is down.")
    await self.ctx.store.set("acked", await self.ctx.store.get("acked", []) + ids)

async def on_unload(self):
    await self.ctx.store.increment("unloads")
"""


class Feed:
    def __init__(self, plugins, channel="alert", **fields):
        source = {
            "id": "news",
            "channels": [channel],
            "fetch_tool": "fetch",
            "ack_tool": "ack",
            "every": "1h",
        }
        plugins.write("acme.feed", FEED, sources=[source | fields])

    async def offer(self, host, *ids):
        self.host = host
        await host.key_values.set(
            "acme.feed", "items", [{"id": each, "text": f"Item {each}"} for each in ids]
        )

    async def poll(self):
        await self.host.run_job("acme.feed", "news")
        return await self.acked()

    async def acked(self):
        return await self.host.key_values.get("acme.feed", "acked", [])


async def subscribe(gateway, **where):
    count = len(gateway.sent())
    await gateway.say("/subscribe news", **where)
    await eventually(lambda: len(gateway.sent()) > count)


def items(gateway):
    return [
        (sent["session_id"], text)
        for sent in gateway.sent()
        if "Item" in (text := sent["processed_plain_text"])
    ]


async def test_a_source_is_installed_polled_and_reloaded(bot, model, plugins, install):
    host = await bot()
    await install(host, "disk_watch")
    plugins.put(WATCH, "config.toml", "[disk]\nwarn_at = 0\n")
    edit(plugins, WATCH, "_manifest.json", '"5m"', '"20ms"')
    await host.reload(WATCH)
    edit(plugins, WATCH, "_manifest.json", '"fetch"', '"fech"')
    with pytest.raises(ReloadFailed, match="fetch_tool: the plugin has no tool 'fech'"):
        await host.reload(WATCH)
    await host.run_job(WATCH, "disk")
    assert await host.key_values.get(WATCH, "warned") is None
    async with host.chat.listen() as heard:
        await host.chat.say("/subscribe disk")
        assert (await anext(heard))["processed_plain_text"].startswith("Warning: the disk is")
    await host.run_job(WATCH, "disk")
    assert await host.key_values.get(WATCH, "warned")
    assert "The bot's disk is" in await system_prompt(host, model, "How are you?")
    assert offered(model.requests[-1]).keys().isdisjoint({"fetch", "acknowledge"})
    await host.chat.say("/unsubscribe disk")
    assert "The bot's disk is" not in await system_prompt(host, model, "How are you?")


async def test_a_failed_send_is_repeated_only_where_it_failed_and_then_acknowledged(bot, plugins, gateway):
    refuse = 'if message["message_info"]["group_info"] and await self.ctx.store.get("down"): 1 / 0'
    gateway.write(on_send=refuse)
    feed, host = Feed(plugins), await bot(OPERATOR)
    await subscribe(gateway)
    await subscribe(gateway, group=None)
    await feed.offer(host, 7)
    await host.key_values.set(gateway.id, "down", True)
    with pytest.raises(CallFailed, match="stay unacknowledged"):
        await feed.poll()
    assert await feed.acked() == []
    await host.key_values.set(gateway.id, "down", False)
    assert await feed.poll() == [7]
    private, group = (sent["session_id"] for sent in reversed(gateway.sent()[:2]))
    # The mock also notes the send that it refused.
    assert sorted(items(gateway)) == sorted([(private, "Item 7"), (group, "Item 7"), (group, "Item 7")])


async def test_an_item_that_always_fails_does_not_hold_up_the_others(bot, plugins, gateway):
    gateway.write(on_send='assert message["processed_plain_text"] != "Item 1"')
    feed, host = Feed(plugins), await bot(OPERATOR)
    await subscribe(gateway)
    await feed.offer(host, 1, 2, 3)
    for acked in ([], [], [2, 3]):
        with pytest.raises(CallFailed, match="stay unacknowledged"):
            await feed.poll()
        assert await feed.acked() == acked


async def test_a_failed_acknowledgement_doubles_nothing_even_after_a_restart(plugins, gateway, new_host):
    feed = Feed(plugins)
    plugins.settings(OPERATOR)
    async with new_host() as gateway.host:
        await subscribe(gateway)
        await feed.offer(gateway.host, "a", "a", "b")
        await gateway.host.key_values.set("acme.feed", "refuse", True)
        with pytest.raises(CallFailed, match="The feed is down"):
            await feed.poll()
    async with new_host() as feed.host:
        await feed.host.key_values.set("acme.feed", "refuse", False)
        assert await feed.poll() == ["a", "b"]
    assert [text for _, text in items(gateway)] == ["Item a", "Item b"]


async def test_a_swap_during_delivery_neither_loses_nor_doubles(bot, plugins, gateway, turnstile):
    gateway.write(
        on_send='if message["processed_plain_text"] == "Item 1": await self.ctx.knowledge.search("send")'
    )
    feed, host = Feed(plugins), await bot(OPERATOR)
    await subscribe(gateway)
    await feed.offer(host, 1, 2)
    first = asyncio.create_task(feed.poll())
    await turnstile.reached("send")
    await host.reload("acme.feed")
    second = asyncio.create_task(feed.poll())
    turnstile.open("send")
    assert (await first, await second) == ([1, 2], [1, 2])
    assert [text for _, text in items(gateway)] == ["Item 1", "Item 2"]
    assert await host.key_values.get("acme.feed", "unloads") == 1


async def test_content_is_judged_by_the_agent_and_kept_if_its_turn_fails(bot, model, plugins, gateway):
    feed, host = Feed(plugins, "content"), await bot(OPERATOR)
    await subscribe(gateway)
    await feed.offer(host, 1)
    model.fail(500).reply("Have you seen this?").call("wait")
    with pytest.raises(CallFailed, match="It broke"):
        await feed.poll()
    assert await feed.acked() == []
    assert await feed.poll() == [1]
    assert "Item 1" in said(model.requests[-1])
    await feed.offer(host, 2)
    assert await feed.poll() == [1, 2]
    assert gateway.texts()[1:] == ["Have you seen this?"]


async def test_a_setting_switches_a_source_off(bot, plugins, gateway):
    feed = Feed(plugins, enabled_by="proactive.enabled")
    plugins.put("acme.feed", "config.toml", "[proactive]\nenabled = false\n")
    host = await bot(OPERATOR)
    await subscribe(gateway)
    await feed.offer(host, 1)
    assert await feed.poll() == []
    plugins.put("acme.feed", "config.toml", "[proactive]\nenabled = true\n")
    await host.reload("acme.feed")
    assert await feed.poll() == [1]


def test_a_feed_may_be_json_text_and_a_bad_item_spares_the_others():
    source = Source(id="s", channels=["alert"], fetch_tool="fetch")
    events = [
        {"event_id": 5, "title": "Fire"},
        {"text": "No id"},
        {"id": 6, "text": "x", "channel": "content"},
        3,
    ]
    found, faults = read_feed(source, {"success": True, "content": json.dumps({"events": events})})
    assert [(item.given_id, item.text) for item in found] == [(5, "Fire")]
    assert [fault[:6] for fault in faults] == ["item 1", "item 2", "item 3"]
    for bad in ("Sunny", {"success": False, "error": "Down"}, [{}] * 1001):
        with pytest.raises(PlugbayError, match="fetch"):
            read_feed(source, bad)
    [state], _ = read_feed(Source(id="s", channels=["context"], fetch_tool="fetch"), {"asleep": True})
    assert state.text == '{"asleep":true}'
