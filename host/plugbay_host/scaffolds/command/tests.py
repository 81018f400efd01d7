from plugbay_host.testing import Bot


def test_it_greets(bot: Bot) -> None:
    assert bot.say("/hello") == ["Hello, world!"]


def test_the_greeting_follows_the_config(bot: Bot) -> None:
    bot.configure({"greeting.word": "你好"})
    assert bot.say("/hello Ada") == ["你好, Ada!"]
