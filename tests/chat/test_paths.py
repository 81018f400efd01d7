import base64
import hashlib
import random

import pytest

from chat.mock_gateway import GROUP, message

TRACER = """
async def on_load(self): self.seen = []

@Tool("seen")
async def get_seen(self, **_): return self.seen
"""
HOOKS = [
    "chat.receive.before_process",
    "chat.receive.after_process",
    "chat.command.before_execute",
    "send_service.after_build_message",
    "send_service.before_send",
    "send_service.after_send",
    "chat.command.after_execute",
]
EVENTS = ["on_message_pre_process", "on_message", "post_send_pre_process", "post_send", "after_send"]


def hook(name, body):
    return f"""
@HookHandler({name!r})
async def {name.replace(".", "_")}(self, message, **kwargs):
    {body}
"""


def event(name, body):
    return f"""
@EventHandler({name!r}, event_type=EventType({name!r}), intercept_message=True)
async def handles_{name}(self, message, **kwargs):
    {body}
"""


async def test_hooks_and_events_fire_in_order(plugins, connect):
    handlers = [hook(name, f"self.seen.append({name!r})") for name in HOOKS]
    handlers += [event(name, f"self.seen.append({name!r})") for name in EVENTS]
    plugins.write("test.tracer", TRACER + "".join(handlers))
    host = await connect()

    await host.chat.say("/echo hi")
    await host.chat.say("hi")

    receive = [*HOOKS[:2], "on_message_pre_process"]
    send = [HOOKS[3], "post_send_pre_process", *HOOKS[4:6], "post_send", "after_send"]
    expected = [*receive, HOOKS[2], *send, HOOKS[6], *receive, "on_message"]
    assert await host.call_tool("test.tracer", "seen") == expected


@pytest.mark.parametrize("point", [*HOOKS[3:6], *EVENTS[2:]])
async def test_a_lone_handler_of_a_send_runs_and_sees_what_is_quoted(plugins, connect, point):
    handler = (hook if point in HOOKS else event)(point, "self.seen.append(kwargs.get('reply_message_id'))")
    quote = """
@Command("quote", pattern="^/quote")
async def quote(self, stream_id, **_): await self.ctx.send.text("you said", stream_id, set_reply=True)
"""
    plugins.write("test.tracer", TRACER + handler + quote)
    host = await connect()
    [reply] = (await host.chat.say("/quote")).replies
    assert reply["reply_to"]
    expected = reply["reply_to"] if point in HOOKS[4:6] else None
    assert await host.call_tool("test.tracer", "seen") == [expected]


async def test_hooks_edit_and_drop_messages(plugins, connect, gateway):
    plugins.write(
        "test.filter",
        """
@HookHandler("chat.receive.before_process")
async def rewrite(self, message, **_):
    text = message["raw_message"][0]["data"]
    if text == "drop":
        await self.ctx.send.text("dropped", message["session_id"])
        return {"action": "abort"}
    message["raw_message"][0]["data"] = text.replace("!", "/")
    return {"modified_kwargs": {"message": message}}
"""
        + hook("chat.receive.after_process", "return {'modified_kwargs': {'message': {'not': 'valid'}}}")
        + hook(
            "send_service.before_send", "return {'action': 'abort'} if 'secret' in str(message) else None"
        ),
    )
    host = await connect()

    await gateway.say("drop")
    assert await gateway.replies(1) == ["dropped"]
    await gateway.say("!echo rewritten")
    assert await gateway.replies(2) == ["dropped", "rewritten"]
    assert await gateway.ctx("send.text", "secret", GROUP) is False
    await host.chat.drain()
    history = await gateway.ctx("message.get_recent", GROUP)
    assert [each["processed_plain_text"] for each in history] == ["dropped", "/echo rewritten", "rewritten"]
    assert history[1]["is_command"]
    assert history[1]["received_at"]


async def test_a_hook_may_hold_one_message_while_it_awaits_the_next(plugins, connect, gateway, unconsumed):
    plugins.write(
        "test.debounce",
        "second = asyncio.Event()"
        + hook(
            "chat.receive.after_process",
            "await self.second.wait() if 'first' in str(message) else self.second.set()",
        ),
    )
    await connect()
    await gateway.say("first")
    await gateway.say("second")
    assert {(await unconsumed.get())["processed_plain_text"] for _ in range(2)} == {"first", "second"}


async def test_a_send_hook_that_sends_comes_to_an_end(plugins, connect):
    plugins.write(
        "test.loop", hook("send_service.before_send", "await self.ctx.send.text('x', message['session_id'])")
    )
    host = await connect()
    assert len((await host.chat.say("/echo hi")).replies) == 8


async def test_an_18_mib_image_passes_a_hook_and_is_stored_once(plugins, connect, gateway, unconsumed):
    picture = random.Random(0).randbytes(18 * 2**20)
    encoded, digest = base64.b64encode(picture).decode(), hashlib.sha256(picture).hexdigest()
    plugins.write(
        "test.looks", hook("chat.receive.before_process", "return {'modified_kwargs': {'message': message}}")
    )
    host = await connect()

    await gateway.say({"type": "image", "binary_data_base64": encoded}, message_id="big")
    expected = [{"type": "image", "data": "", "hash": digest, "binary_data_base64": encoded}]
    arrived = (await unconsumed.get())["raw_message"] == expected
    assert arrived

    stored = await gateway.ctx("message.get_by_id", "big")
    assert stored["raw_message"] == [{"type": "image", "data": "", "hash": digest}]
    assert await gateway.ctx("send.hybrid", stored["raw_message"], GROUP)
    sent = gateway.sent()[0]["raw_message"] == expected
    assert sent
    assert [path.name for path in (host.home.state / "media").glob("*/*")] == [digest]


async def test_plain_text_fills_in_names_and_quotes(connect, gateway, unconsumed):
    await connect()
    await gateway.say("早", user="7", message_id="early")
    await unconsumed.get()

    await gateway.say(
        {"type": "reply", "data": "early"},
        {"type": "at", "data": {"target_user_id": "7"}},
        {"type": "emoji", "binary_data_base64": "not base64"},
        {"type": "face", "data": "14"},
        {"type": "forward", "data": [{"content": [{"type": "text", "data": "hi"}]}]},
    )
    assert (await unconsumed.get())["processed_plain_text"] == (
        "[回复了User 7的消息: 早] @User 7 [表情包] [face] 【合并转发消息: \n-- 【未知用户】: hi\n】"
    )


async def test_every_way_to_send(connect, gateway):
    await connect()
    opened = await gateway.ctx("chat.open_session", "qq", "group", group_id=123456)
    assert (opened["created"], opened["stream_id"]) == (True, GROUP)

    assert await gateway.ctx("send.image", "aGk=", GROUP)
    assert await gateway.ctx("send.emoji", "aGk=", GROUP)
    assert await gateway.ctx("send.custom", "Voice", "aGk=", GROUP)
    assert await gateway.ctx("send.custom", "music", {"id": 1}, GROUP)
    assert await gateway.ctx("send.command", "ban", GROUP)
    assert await gateway.ctx(
        "send.hybrid", [{"type": "text", "content": "a"}, 5, {"type": "at", "data": 7}], GROUP
    )
    assert await gateway.ctx("send.forward", [{"segments": [{"type": "text", "data": "a"}]}, {}], GROUP)
    assert gateway.texts() == [
        "[图片]",
        "[表情]",
        "[语音]",
        "[music消息]",
        "[command消息]",
        "a @7",
        "[转发消息]",
    ]
    assert gateway.sent()[-1]["raw_message"][0]["data"][0]["user_nickname"] == "插件消息"
    for method, content in [("text", ""), ("image", "not base64"), ("forward", [{}]), ("hybrid", [])]:
        assert await gateway.ctx(f"send.{method}", content, GROUP) is False
    assert await gateway.ctx("send.text", "hi", "no such chat") is False


async def test_a_running_command_is_in_history_once_and_ahead_of_its_replies(plugins, connect, gateway):
    looks = """
@Command("look", pattern="^/look$")
async def look(self, stream_id, **_):
    seen = await self.ctx.message.get_recent(stream_id)
    await self.ctx.send.text(seen[-1]["processed_plain_text"], stream_id)
    return True, "", True
"""
    plugins.write("test.look", looks)
    host = await connect()

    await gateway.say("/echo first")
    await gateway.replies(1)
    await gateway.say("/look")
    assert await gateway.replies(2) == ["first", "/look"]
    await host.chat.drain()
    history = await gateway.ctx("message.get_recent", GROUP)
    assert [each["processed_plain_text"] for each in history] == ["/echo first", "first", "/look", "/look"]


async def test_history_and_chats(connect, gateway, unconsumed):
    avatars = """
@API("adapter.avatar.get", public=True)
async def avatar(self, target_id, account_id, **_):
    return {"status": "available", "url": f"https://example.com/{account_id}/{target_id}"}
"""
    gateway.write(more=avatars)
    host = await connect()
    for second in (3, 1, 2):
        await gateway.say(str(second), timestamp=second)
    await gateway.say("/echo 4", timestamp=4)
    await gateway.receive(message("private", group=None, timestamp=5))
    await host.chat.drain()

    async def texts(method, *args, **kwargs):
        return [
            each["processed_plain_text"] for each in await gateway.ctx(f"message.{method}", *args, **kwargs)
        ]

    assert await texts("get_by_time", 2, "5") == ["2", "3", "/echo 4", "private"]
    assert await texts("get_by_time_in_chat", GROUP, 0, 9, limit=2, filter_command=True) == ["2", "3"]
    assert await texts("get_by_time_in_chat", GROUP, 0, 9, limit=2, limit_mode="earliest") == ["1", "2"]
    assert await texts("get_recent", GROUP) == ["4"]
    assert await texts("get_recent", GROUP, filter_mai=True) == []
    assert await gateway.ctx("message.count_new", GROUP, 3) == 2
    options = {"chat_id": GROUP, "start_time": 1, "end_time": 2, "timestamp_mode": ""}
    assert await gateway.ctx("message.build_readable", None, **options) == "User 42说：1\nUser 42说：2"

    [group] = await gateway.ctx("chat.get_group_streams")
    assert (group["stream_id"], group["group_name"], group["user_id"]) == (GROUP, "测试群", None)
    private = await gateway.ctx("chat.get_stream_by_user_id", 42)
    assert await gateway.ctx("chat.get_all_streams", "all_platforms") == [group, private]
    reopened = await gateway.ctx("chat.open_session", user_id="42")
    assert (reopened["created"], reopened["stream"]) == (False, private)
    assert (await gateway.ctx("chat.get_avatar", "qq", "42"))["url"] == "https://example.com/10001/42"
    assert (await gateway.ctx("chat.get_avatar", "irc", "42"))["status"] == "unsupported"


async def test_the_operator_hears_later_messages_by_listening(plugins, connect, turnstile):
    plugins.write(
        "test.later",
        """
@Command("later", pattern="^/later")
async def later(self, stream_id, is_local_operator, **_):
    async def remind():
        await self.ctx.knowledge.search("due")
        await self.ctx.send.text("reminder", stream_id)

    self.task = asyncio.create_task(remind())
    await self.ctx.send.text(f"operator: {is_local_operator}", stream_id)
""",
    )
    host = await connect()

    async with host.chat.listen() as later:
        said = await host.chat.say("/later")
        turnstile.open("due")
        assert (await anext(later))["processed_plain_text"] == "reminder"
    assert [reply["processed_plain_text"] for reply in said.replies] == ["operator: True"]
