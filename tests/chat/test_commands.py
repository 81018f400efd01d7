import asyncio

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.mock_gateway import GROUP
from plugbay_host.routing.patterns import BadPattern, Pattern

AT_BOT = {"type": "at", "data": {"target_user_id": "10001"}}


def quote(text):
    return {"type": "reply", "data": {"target_message_id": "1", "target_message_content": text}}


def command(name, pattern, options="", result="True, '', True"):
    return f"""
@Command({name!r}, pattern={pattern!r}, {options})
async def {name}(self, stream_id, **kwargs):
    await self.ctx.send.text({name!r}, stream_id)
    return {result}
"""


PIECES = ["a", "b", "/", r"\.", r"\d", "?", "*", "+", "{0,2}", "|", "(", ")", "[|(]", r"\(", "(?i)", "(?:"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=6))
def test_the_index_never_hides_a_match(pieces):
    pattern = Pattern("^" + "".join(pieces))
    try:
        compiled = pattern.compiled
    except BadPattern:
        return
    for text in ["", "a", "A", "b", "ab", "ba", "/", "/a", "a.", ".", "1", "a1", "(", "|", "aa"]:
        assert text.startswith(pattern.prefix) or not compiled.search(text)


def test_a_pattern_too_costly_to_compile_is_refused():
    assert Pattern(r"^/id (\w{8}-\w{4}-\w{4}-\w{4}-\w{12}){2}").compiled.flags & regex.UNICODE
    with pytest.raises(BadPattern):
        _ = Pattern("((a{1000}){1000}){1000}").compiled


async def test_the_first_match_wins_and_conflicts_are_reported(plugins, start):
    plugins.write("test.a", command("menu", "^/menu$", "aliases=['/m']") + command("broken", "^/b("))
    plugins.write("test.b", command("mute", "^/mute$") + command("other", "^/menu$"))
    host = await start()

    assert [reply["processed_plain_text"] for reply in (await host.chat.say("/mute")).replies] == ["menu"]
    assert "'broken' has a pattern that cannot be used" in "".join(host.status()["test.a"].warnings)
    warnings = "".join(host.status()["test.b"].warnings)
    assert "'mute' is hidden by the alias '/m' of test.a.menu" in warnings
    assert "'other' has the same pattern as test.a.menu" in warnings


async def test_a_catastrophic_pattern_holds_up_no_other_message(plugins, connect):
    plugins.write("test.slow", command("slow", r"^/slow (a|aa)+$"))
    host = await connect()

    slow = asyncio.create_task(host.chat.say("/slow " + "a" * 80 + "!"))
    assert (await host.chat.say("/echo hi")).consumed
    assert not (await slow).consumed
    assert "ran for over" in "".join(host.status()["test.slow"].warnings)
    assert (await host.chat.say("/slow aa")).consumed


async def test_a_command_counts_after_a_quote_or_a_mention_but_not_inside_a_quote(
    connect, gateway, unconsumed
):
    await connect()

    await gateway.say(quote("/echo quoted"), "lol")
    assert (await unconsumed.get())["processed_plain_text"] == "/echo quoted lol"
    await gateway.say({"type": "at", "data": {"target_user_id": "7"}}, "/echo someone else")
    assert (await unconsumed.get())["processed_plain_text"] == "@7 /echo someone else"
    await gateway.say(quote("/echo quoted"), AT_BOT, " /echo mine")
    await gateway.say(AT_BOT, "/echo mentioned")
    assert sorted(await gateway.replies(2)) == ["mentioned", "mine"]


async def test_operator_commands_and_the_operators_rules(plugins, connect, gateway, unconsumed):
    plugins.write("test.admin", command("ban", "^/ban", "permission='operator'") + command("off", "^/off"))
    plugins.settings("""
        bot.operators = ["qq:1"]
        chat.banned_words = ["spam"]
        plugins."test.admin".commands.off.enabled = false
        plugins."test.gateway".deny_groups = ["666"]
    """)
    host = await connect()

    await gateway.say("/ban", user="2")
    assert await gateway.replies(1) == ["Only an operator may use this command."]
    await gateway.say("/ban spam", user="1")
    assert (await gateway.replies(2))[1] == "ban"
    assert (await host.chat.say("/ban")).replies
    assert await gateway.say("/echo barred", group="666") is False
    await gateway.say("buy spam")
    await gateway.say("/off")
    assert (await unconsumed.get())["processed_plain_text"] == "/off"


async def test_what_a_command_returns_decides_whether_the_message_goes_on(plugins, connect, gateway):
    plugins.write(
        "test.results",
        command("passes", "^/passes", result="True, 'never sent', False")
        + command("bare", "^/bare", result="None")
        + command("fails", "^/fails", result="1 / 0"),
    )
    host = await connect()

    for text in ("/passes", "/bare"):
        said = await host.chat.say(text)
        assert (len(said.replies), said.consumed, said.error) == (1, False, None)
    failed = await host.chat.say("/fails")
    assert failed.consumed
    assert "test.results.fails failed: division by zero" in failed.error
    await gateway.say("/fails")
    assert await gateway.replies(2) == ["fails", "Sorry, that command failed."]
    assert gateway.sent()[1]["session_id"] == GROUP


async def test_a_command_removed_while_its_message_was_held_is_matched_again(
    plugins, connect, gateway, turnstile
):
    unloads = "async def on_unload(self): await self.ctx.knowledge.search('unloading')\n"
    watches = """
@HookHandler("chat.command.before_execute", mode="observe")
async def seen(self, **_): await self.ctx.knowledge.search("matched")
"""
    plugins.write("test.a", unloads + command("old", "^/echo"))
    plugins.write("test.watcher", watches)
    host = await connect()
    plugins.write("test.a")

    reloading = asyncio.create_task(host.reload("test.a"))
    await turnstile.reached("unloading")
    await gateway.say("/echo still answered")
    await turnstile.reached("matched")
    turnstile.open("matched")
    turnstile.open("unloading")
    await reloading
    assert await gateway.replies(1) == ["still answered"]


async def test_a_thousand_commands_get_one_reply_each_through_five_reloads(connect, gateway):
    host = await connect()
    gateway_pid = host.status()[gateway.id].pid

    async def say(numbers):
        for number in numbers:
            assert await gateway.say(f"/echo {number}")

    for first in range(0, 1000, 200):
        await asyncio.gather(say(range(first, first + 200)), host.reload("test.echo"))

    await host.chat.drain()
    assert sorted(map(int, gateway.texts())) == list(range(1000))
    assert host.status()["test.echo"].generation == 6
    assert host.status()[gateway.id].pid == gateway_pid


async def test_the_local_operator_is_not_also_warned_of_their_failed_command(
    plugins, connect, gateway, caplog
):
    plugins.write("test.fails", '@Command("fail", pattern="^/fail$")\nasync def fail(self, **_): 1 / 0')
    host = await connect()

    assert "test.fails.fail failed" in (await host.chat.say("/fail")).error
    assert "test.fails.fail failed" not in caplog.text
    await gateway.say("/fail")
    await host.chat.drain()
    assert "test.fails.fail failed" in caplog.text


async def test_conflicts_and_matches_follow_reloads_on_either_side(plugins, start):
    async def winner(text):
        return [reply["processed_plain_text"] for reply in (await host.chat.say(text)).replies]

    plugins.write("test.a", command("menu", "^/menu$"))
    plugins.write("test.b", command("mute", "^/mute$"))
    host = await start()
    assert await winner("/mute") == ["mute"]

    plugins.write("test.a", command("menu", "^/menu$", "aliases=['/m']"))
    for reloaded in ("test.a", "test.b"):
        await host.reload(reloaded)
        assert "'mute' is hidden by the alias '/m'" in "".join(host.status()["test.b"].warnings)
        assert await winner("/mute") == ["menu"]

    await host.disable("test.a")
    assert await winner("/mute") == ["mute"]
