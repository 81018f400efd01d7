import re

import pytest

from command_line import copy_examples, plugbay, running
from plugbay_host import Host


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with running(copy_examples(tmp_path_factory.mktemp("examples"))) as daemon:
        yield daemon


def test_piped_hello_prints_the_reply_and_nothing_else(tmp_path):
    done = plugbay(copy_examples(tmp_path), "run", "--port", "0", "--chat", stdin="/hello\n")
    assert (done.stdout, done.stderr) == ("Hello!\n", "")


def test_all_but_irc_serve_without_a_warning(daemon):
    plugins = daemon.json("status", "--json")
    assert plugins.pop("examples.irc")["state"] == "disabled"
    assert [(plugin["state"], plugin["warnings"]) for plugin in plugins.values()] == [("serving", [])] * 7


def test_the_greeting_follows_its_config_and_the_filter_masks_it(daemon):
    assert daemon("say", "/greet").stdout == "你好！\n"
    daemon("config", "examples.greeter", "plugin.greeting", "Have some SPAM")
    daemon.wait_for_log("The greeting is now Have some SPAM")
    assert daemon("say", "/greet").stdout == "Have some ****\n"


def test_the_filter_drops_a_message_before_commands_see_it(daemon):
    assert daemon("say", "/hello spam").stdout == ""


def test_the_counter_keeps_its_place_across_a_swap(daemon):
    assert daemon("say", "/count").stdout == "Count: 1\n"
    daemon("reload", "examples.counter")
    assert daemon.json("call", "examples.counter", "increment") == 2


def test_the_game_rolls_through_the_dice_api(daemon):
    rolled, refused = daemon("chat", stdin="/roll 3d6\n/roll 99d6\n").stdout.splitlines()
    *faces, total = map(int, re.fullmatch(r"([1-6]) \+ ([1-6]) \+ ([1-6]) = (\d+)", rolled).groups())
    assert sum(faces) == total
    assert refused.startswith("No dice:") and "Roll 1 to 20 dice" in refused


def test_the_game_remembers_its_dice_across_a_swap(daemon):
    daemon("say", "/roll 5d6")
    daemon("reload", "examples.dice_game")
    assert daemon("say", "/roll").stdout.count("+") == 4


async def test_a_reminder_is_delivered_once_when_due(tmp_path):
    async with Host(copy_examples(tmp_path, "reminders"), watch=False) as host:
        for text in ("/remind 0 tea", "/remind 5 supper"):
            await host.chat.say(text)
        await host.run_job("examples.reminders", "deliver")
        [key] = await host.key_values.keys("examples.reminders")
        assert (await host.key_values.get("examples.reminders", key))["text"] == "supper"
