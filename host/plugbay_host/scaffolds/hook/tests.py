from plugbay_host.testing import Bot


def test_a_blocked_word_drops_the_message(bot: Bot) -> None:
    bot.say("Buy SPAM", user="stranger", group="lobby")
    assert "Dropped a message" in bot.log


def test_the_words_follow_the_config(bot: Bot) -> None:
    message = {"processed_plain_text": "ham"}
    assert not bot.fire_hook("chat.receive.after_process", message=message).aborted
    bot.configure({"filter.words": ["ham"]})
    assert bot.fire_hook("chat.receive.after_process", message=message).aborted
