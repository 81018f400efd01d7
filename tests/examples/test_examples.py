import re

import pytest

from command_line import EXAMPLES, copy_examples, plugbay
from plugbay_host.check import check_plugin
from plugbay_host.testing import PluginFailed

PLUGINS = EXAMPLES / "plugins"


def test_piped_hello_prints_the_reply_and_nothing_else(tmp_path):
    done = plugbay(copy_examples(tmp_path), "run", "--port", "0", "--chat", stdin="/hello\n")
    assert (done.stdout, done.stderr) == ("Hello!\n", "")


@pytest.mark.parametrize("name", sorted(path.parent.name for path in PLUGINS.glob("*/plugin.py")))
async def test_check_finds_nothing(name):
    assert (await check_plugin(PLUGINS / name, config={})).problems == []


def test_the_greeting_follows_its_config_and_the_filter_masks_it(bot):
    bot.add(PLUGINS / "greeter")
    bot.add(PLUGINS / "word_filter")
    assert bot.say("/greet") == ["你好！"]
    bot.configure({"plugin.greeting": "Have some SPAM"})
    assert "The greeting is now Have some SPAM" in bot.log
    assert bot.say("/greet") == ["Have some ****"]


def test_the_filter_drops_a_message_before_commands_see_it(bot):
    bot.add(PLUGINS / "word_filter")
    bot.add(PLUGINS / "hello")
    assert (bot.say("/hello spam"), bot.say("/hello ham")) == ([], ["Hello!"])


def test_the_counter_keeps_its_place_across_a_swap(bot):
    bot.add(PLUGINS / "counter")
    assert bot.say("/count") == ["Count: 1"]
    bot.reload()
    assert bot.call_tool("increment") == 2


def test_the_game_rolls_through_the_dice_api(bot):
    bot.add(PLUGINS / "dice_game")
    bot.add(PLUGINS / "dice")
    (rolled,) = bot.say("/roll 3d6")
    *faces, total = map(int, re.fullmatch(r"([1-6]) \+ ([1-6]) \+ ([1-6]) = (\d+)", rolled).groups())
    assert sum(faces) == total
    with pytest.raises(PluginFailed, match="Roll 1 to 20 dice"):
        bot.say("/roll 99d6")
    assert bot.sent[-1]["processed_plain_text"].startswith("No dice:")


def test_only_the_reminders_that_are_due_are_delivered_and_only_once(bot):
    bot.add(PLUGINS / "reminders")
    bot.say("/remind 0 tea")
    bot.say("/remind 60 dinner")
    bot.reload()
    assert (bot.run_job("deliver"), bot.run_job("deliver")) == (["Reminder: tea"], [])
