from plugbay_host.testing import Bot


def test_it_answers_through_the_host(bot: Bot) -> None:
    assert bot.ask_model("ping") == "You said: ping"
    bot.configure({"answers.prefix": "> "})
    assert bot.ask_model("ping") == "> ping"
