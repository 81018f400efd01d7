"""Bringing a MaiBot's settings over, and what `doctor` says of the models and the browser."""

import asyncio
import json

from command_line import plugbay
from model_server import ModelServer
from plugbay_host.home import Home
from plugbay_host.settings import load_settings

BOT = """
[bot]
nickname = "小麦"
qq_account = 10001
platform = "qq"
[message_receive]
ban_words = ["广告"]
[plugin]
permission = ["qq:20002"]
"""
MODELS = """
api_providers = [
    {name = "深度", base_url = "http://127.0.0.1:1/v1", api_key = "secret", max_retry = 3},
    {name = "other", base_url = "http://127.0.0.1:1", client_type = "gemini"},
]
models = [
    {name = "chat-3.2", model_identifier = "acme/chat", api_provider = "深度", price_in = 2},
    {name = "eyes", model_identifier = "eyes", api_provider = "other"},
]
[model_task_config]
replyer = {model_list = ["eyes", "chat-3.2"], temperature = 0.3, slow_threshold = 15}
vlm = {model_list = ["eyes"]}
"""


def test_maibots_settings_come_over_once(tmp_path):
    assert "--home" in plugbay(tmp_path, "import-settings", status=1).stderr
    (tmp_path / "config").mkdir()
    for name, text in ("bot_config.toml", BOT), ("model_config.toml", MODELS):
        (tmp_path / "config" / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "fix: plugbay import-settings" in plugbay(tmp_path, "doctor").stdout

    assert "'other'" in plugbay(tmp_path, "import-settings", env={"LC_ALL": "C"}).stderr
    settings = load_settings(home := Home(tmp_path))
    bot, llm = settings.bot, settings.llm
    assert (bot.nickname, bot.qq_account, bot.operators) == ("小麦", "10001", ["qq:20002"])
    assert settings.chat.banned_words == ["广告"]
    assert [llm.models_for(task) for task in ("replyer", "utils", "vlm")] == [["chat-3.2"], ["chat-3.2"], []]
    assert (llm.models["chat-3.2"].id, llm.providers["深度"].retries) == ("acme/chat", 3)
    assert llm.providers["深度"].api_key.get_secret_value() == "secret"
    assert home.settings_file.stat().st_mode & 0o077 == 0
    assert "exists already" in plugbay(tmp_path, "import-settings", status=1).stderr


async def test_doctor_tries_the_models_and_the_browser(plugins):
    async def problems(status):
        result = await asyncio.to_thread(plugbay, plugins.home, "doctor", "--json", status=status)
        return [finding["problem"] for finding in json.loads(result.stdout)]

    plugins.write("acme.painter", capabilities=["llm.generate", "render.html2png"])
    plugins.settings(no_browser := '[render]\nchromium = "no-such-browser"')
    unconfigured, unrendered = await problems(0)
    assert "No model" in unconfigured and "acme.painter" in unconfigured
    assert "no-such-browser" in unrendered and "acme.painter" in unrendered

    async with ModelServer() as server:
        embedding = '[llm.tasks.embedding]\nmodels = ["vectors"]\n'
        plugins.settings(
            server.fail(401, "Bad key s3cret").settings(embedding + no_browser, api_key="s3cret")
        )
        refused, _ = await problems(1)
    assert "'mock'" in refused and "401" in refused and "s3cret" not in refused
    assert sorted(request["path"] for request in server.requests) == ["chat/completions", "embeddings"]
