from plugbay_host.testing import Bot


def test_a_note_outlasts_a_reload(bot: Bot) -> None:
    assert bot.call_tool("write_note", topic="tea", text="No sugar") == "Noted."
    bot.reload()
    assert bot.call_tool("read_note", topic="tea") == "No sugar"


def test_the_model_can_write_one(bot: Bot) -> None:
    bot.start(agent=True)
    bot.model.call_tool("write_note", topic="tea", text="No sugar").reply("I will remember.")
    assert bot.say("I take no sugar") == ["I will remember."]
    assert bot.call_tool("read_note", topic="tea") == "No sugar"
