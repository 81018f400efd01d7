import pytest

from kit import eventually, log_text
from plugbay_host.runtime.redaction import MAX_FORMS, Redaction

TOKEN = "AAH3kq9ZxT0bWm7Lp2Vd"


def redacted(config, text):
    redaction = Redaction()
    redaction.learn(config)
    return redaction.of(text)


@pytest.mark.parametrize(
    ("config", "text", "shown"),
    [
        ({"password": "hunter2"}, "PASS hunter2, not hunter22", "PASS ***, not hunter22"),
        ({"password": "open"}, "pw=open&reopened", "pw=***&reopened"),
        ({"密码": "芝麻开门"}, "密码是芝麻开门吗", "密码是***吗"),
        ({"password": 123456}, "Wrong: 123456", "Wrong: ***"),
        ({"password": "it's\\a b"}, "it's\\\\a b it%27s%5Ca%20b it%27s%5Ca+b", "*** *** ***"),
        ({"webhook": "https://example.com/hooks/team/room"}, "with url: /hooks/team/room", "with url: ***"),
        ({"url": f"https://example.com/bot12:{TOKEN}/a"}, f"GET /bot12:{TOKEN}/me", "GET /bot12:***/me"),
        ({"url": f"https://example.com/{TOKEN}.send"}, f"/{TOKEN}.read", "/***.read"),
        ({"database": "mysql+x://bot:p%40ss@db/x"}, "p@ss or p%40ss is wrong", "*** or *** is wrong"),
        ({"headers": {"Authorization": f"Bearer {TOKEN}"}}, f"Bad token {TOKEN}", "Bad token ***"),
        ({"authorization_header": f"Bearer {TOKEN}"}, f"Bad token {TOKEN}", "Bad token ***"),
        ({"private_key": f"BEGIN\n{TOKEN}\nEND"}, TOKEN, "***"),
    ],
)
def test_a_secret_is_blanked_however_it_is_quoted(config, text, shown):
    assert redacted(config, text) == shown


@pytest.mark.parametrize(
    "config",
    [
        {"sort_key": "time", "auth": "none", "max_tokens": 4096, "password": "1"},
        {"cookie_file": "cookies.json", "token_files": {"name": "primary-one"}},
        {"url": "https://example.com/v1beta/models/gemini-flash-preview-0520:generateContent"},
    ],
)
def test_plain_settings_stay_readable(config):
    assert redacted(config, str(config)) == str(config)


async def test_a_setting_that_only_its_model_marks_as_secret_stays_out_of_the_log(plugins, start):
    top = """
from pydantic import SecretStr
from plugbay_sdk import PluginConfigBase
class Config(PluginConfigBase):
    phrase: SecretStr = SecretStr("")
"""
    body = """
config_model = Config
async def on_load(self): print("sending", self.config.phrase.get_secret_value())
"""
    plugins.write("hush", body, top=top, files={"config.toml": 'phrase = "sesame"'})
    host = await start()
    await eventually(lambda: "sending" in log_text(host, "hush"))
    assert "sending ***" in log_text(host, "hush")


def test_the_oldest_secret_is_the_one_forgotten():
    redaction, secrets = Redaction(), [f"secret{'x' * (n % 7)}{n:04}" for n in range(MAX_FORMS + 1)]
    for secret in secrets:
        redaction.learn({"token": secret})
    assert [secret for secret in secrets if redaction.of(secret) != "***"] == secrets[:1]


def test_many_links_do_not_crowd_out_a_password():
    links = [f"https://example.com/pictures/{TOKEN}{n}.png" for n in range(MAX_FORMS)]
    assert redacted({"pictures": links, "password": "hunter2"}, "PASS hunter2") == "PASS ***"
