import asyncio

import pytest

from chat.mock_gateway import GROUP, READY, Gateway, message
from kit import eventually, log_text
from plugbay_host import CallFailed, ReloadFailed

RECONNECTS = f"""
async def reconnect(self):
    await self.ctx.knowledge.search("connecting")
    {READY}
"""
IN_BACKGROUND = "self.task = asyncio.create_task(self.reconnect())"


async def open_group(gateway):
    assert (await gateway.ctx("chat.open_session", "qq", "group", group_id="123456"))["stream_id"] == GROUP


def send(host, text):
    return asyncio.create_task(host.chat.outbound.send(GROUP, [{"type": "text", "data": text}]))


async def test_a_reply_carries_what_a_gateway_needs(connect, gateway):
    gateway.write(on_send="return {'external_message_id': 77}")
    await connect()
    private = message("/echo hi", group=None)
    private["message_info"]["additional_config"] = {"self_id": "10001", "other": 1}

    assert await gateway.receive(private, route_metadata={"connection_id": "never reported"})
    await gateway.replies(1)

    [sent] = gateway.sent()
    assert sent["message_id"].startswith("send_api_")
    assert sent["session_id"] == "903ba617617f8235570091dd9f4ae59f"
    assert sent["message_info"] == {
        "user_info": {"user_id": "10001", "user_nickname": "麦麦", "user_cardname": None},
        "group_info": None,
        "additional_config": {"self_id": "10001", "platform_io_target_user_id": "42"},
    }
    details = await gateway.ctx("send.text", "again", sent["session_id"], return_details=True, set_reply=True)
    assert details == {"sent": True, "message_id": "77"}
    assert gateway.sent()[1]["raw_message"][0]["data"]["target_message_id"] == private["message_id"]


async def test_duplicates_are_told_per_chat_and_bad_messages_are_refused(connect, gateway):
    await connect()

    assert await gateway.say("a", message_id="1")
    assert not await gateway.say("a", message_id="1")
    assert await gateway.say("a", message_id="1", group="2")
    assert await gateway.receive(message("a"), dedupe_key="key")
    assert not await gateway.receive(message("a", group="2"), dedupe_key="key")
    long_keys = ["k" * 1000 + end for end in "aba"]
    assert [await gateway.receive(message("a"), dedupe_key=key) for key in long_keys] == [True, True, False]
    with pytest.raises(CallFailed, match=r"E_BAD_PAYLOAD.*message\.message_id"):
        await gateway.say("a", message_id=1)
    with pytest.raises(CallFailed, match=r"E_BAD_PAYLOAD.*is for qq:2, but the gateway is ready on qq:10001"):
        await gateway.say("a", account_id="2")
    await gateway.ctx("gateway.update_state", "", ready=False)
    with pytest.raises(CallFailed, match=r"E_METHOD_NOT_ALLOWED.*not ready"):
        await gateway.say("a")
    assert await gateway.ctx("send.text", "offline", GROUP) is False


async def test_an_account_is_one_plugins_and_only_the_most_specific_gateway_sends(plugins, connect, gateway):
    other = Gateway(plugins, "test.other", on_load='await self.ctx.gateway.update_state("wire", ready=True)')
    host = other.host = await connect()

    with pytest.raises(CallFailed, match=r"belongs to the gateway of test\.gateway"):
        await other.say("/echo forged", account_id="10001")
    with pytest.raises(CallFailed, match=r"belongs to the gateway of test\.gateway"):
        await other.ctx("gateway.update_state", "wire", ready=True, account_id="10001", scope="mine")
    with pytest.raises(CallFailed, match="is the operator's"):
        await other.ctx("gateway.update_state", "wire", ready=True, platform="local", account_id="bot")
    await gateway.say("/echo first")
    await other.say("/echo second", account_id="10002")
    assert (await gateway.replies(1), await other.replies(1)) == (["first"], ["second"])

    await host.disable(gateway.id)
    assert await other.say("/echo moved", account_id="10001")
    assert await other.replies(2) == ["second", "moved"]


@pytest.mark.parametrize("outcome", ["return False", "return {'success': False}", "raise OSError('gone')"])
async def test_a_failed_send_is_reported_and_not_stored(connect, gateway, outcome):
    gateway.write(on_send=outcome)
    host = await connect()
    await open_group(gateway)

    assert await gateway.ctx("send.text", "hi", GROUP) is False
    assert "send.text failed: Gateway test.gateway.wire failed" in log_text(host, gateway.id)
    assert await gateway.ctx("message.get_recent", GROUP) == []


async def test_a_send_waits_for_a_gateway_that_reconnects_after_a_reload(connect, gateway, turnstile):
    host = await connect()
    await open_group(gateway)
    gateway.write(on_load=IN_BACKGROUND, more=RECONNECTS)
    await host.reload(gateway.id)
    await turnstile.reached("connecting")

    sending = send(host, "waited")
    await gateway.ctx("chat.get_all_streams")
    assert not sending.done()
    assert gateway.texts() == []
    turnstile.open("connecting")
    await sending
    assert gateway.texts() == ["waited"]


async def test_a_gateway_that_never_reconnects_fails_the_send(plugins, connect, gateway):
    plugins.settings("runtime.gateway_wait = 0.05")
    host = await connect()
    await open_group(gateway)
    gateway.write(on_load="pass")
    await host.reload(gateway.id)

    assert await gateway.ctx("send.text", "lost", GROUP) is False
    assert "not ready" in log_text(host, gateway.id)
    assert gateway.texts() == []


async def test_a_rolled_back_gateway_is_waited_for_too(connect, gateway, turnstile):
    first_time_at_once = f"""
async def connect(self):
    if hasattr(self, "again"):
        {IN_BACKGROUND}
    else:
        self.again = {READY}
"""
    gateway.write(on_load="await self.connect()", more=first_time_at_once + RECONNECTS)
    host = await connect()
    await open_group(gateway)
    gateway.write(on_load=f"{READY}; raise OSError('broken')")
    with pytest.raises(ReloadFailed):
        await host.reload(gateway.id)

    sending = send(host, "after the rollback")
    await turnstile.reached("connecting")
    turnstile.open("connecting")
    await sending
    assert gateway.texts() == ["after the rollback"]


async def test_the_old_generation_going_offline_leaves_the_new_one_ready(plugins, connect, gateway):
    host = await connect()
    manifest = plugins.folder(gateway.id) / "_manifest.json"
    manifest.write_text(manifest.read_text().replace("{", '{"swap": "overlap", ', 1))
    old = host.fleet[gateway.id].current
    await host.reload(gateway.id)
    await old.until(lambda: old.phase != "loaded" and not old.running_calls())

    await gateway.say("/echo online")
    assert await gateway.replies(1) == ["online"]


async def test_messages_handed_in_from_on_load_and_on_unload_are_answered(connect, gateway):
    def hands_in(text):
        return f"await self.ctx.gateway.route_message('wire', {message(text)!r})"

    gateway.write(on_load=f"{READY}; {hands_in('/echo loaded')}", on_unload=hands_in("/echo unloaded"))
    host = await connect()
    assert await gateway.replies(1) == ["loaded"]
    await host.reload(gateway.id)
    assert await gateway.replies(2) == ["loaded", "unloaded"]


async def test_each_send_is_delivered_once_or_reported_when_the_gateway_dies(connect, gateway):
    gateway.write(on_send="if message['processed_plain_text'] == '50': os._exit(1)")
    host = await connect()
    await open_group(gateway)

    outcomes = []
    for first in range(0, 100, 10):
        sends = (send(host, str(number)) for number in range(first, first + 10))
        outcomes += await asyncio.gather(*sends, return_exceptions=True)

    failed = {number for number, outcome in enumerate(outcomes) if isinstance(outcome, Exception)}
    delivered = [int(text) for text in gateway.texts()]
    assert 50 in failed
    assert failed <= set(range(50, 60))
    assert all("unknown whether the message was delivered" in str(outcomes[number]) for number in failed)
    assert len(delivered) == len(set(delivered))
    assert set(delivered) | failed == set(range(100))


async def test_time_held_by_a_swap_does_not_count_against_a_send(plugins, connect, gateway):
    plugins.settings("runtime.gateway_wait = 0.01\nruntime.swap_timeout = 0.3")
    gateway.write(on_unload="print()")
    host = await connect()
    await open_group(gateway)
    gateway.write(on_load="await asyncio.sleep(600)")
    reload = asyncio.create_task(host.reload(gateway.id))
    await eventually(lambda: host.fleet[gateway.id].holding)
    await host.chat.outbound.send(GROUP, [{"type": "text", "data": "held"}])
    assert gateway.texts() == ["held"]
    with pytest.raises(ReloadFailed):
        await reload
