import datetime
import enum
import traceback
from pathlib import Path

import msgpack
import pytest
from pydantic import SecretStr, field_validator

from plugbay_host.plugins.config_file import ConfigFile
from plugbay_runner.config import apply_config
from plugbay_sdk import Plugin
from plugbay_sdk.config import Field, PluginConfigBase
from plugbay_sdk.errors import CallFailed, ErrorCode


class Mood(enum.Enum):
    CALM = "calm"


class Meta(PluginConfigBase):
    config_version: str = "1.10.0-beta"


class Chat(PluginConfigBase):
    """Talking."""

    greeting: str = Field(default="你好", description="The first words.")
    retries: int = 3
    token: SecretStr = SecretStr("none")
    proxy: str | None = None
    gaps: list[int | None] = Field(default=[1, None])
    names: dict[int, str] = Field(default={1: "one"})
    mood: Mood = Mood.CALM
    cache: Path = Path("cache")
    wake: datetime.time = datetime.time(7, 30)

    @field_validator("greeting")
    @classmethod
    def _no_keys(cls, greeting):
        if greeting.startswith("sk-"):
            raise ValueError(f"{greeting} looks like a key")
        return greeting


class Config(PluginConfigBase):
    plugin: Meta = Meta()
    chat: Chat = Chat()


class Greeter(Plugin):
    config_model = Config


def settle(plugin, folder, text=None):
    """Apply and write as the host does, and check that a second round has nothing to write."""
    file = ConfigFile(folder)
    if text is not None:
        file.path.write_text(text, "utf-8")
    applied = apply_config(plugin, file.read() if file.exists() else None, "config.toml")
    msgpack.packb(applied)
    if applied["write"]:
        file.write(applied["write"], applied["comments"])
    again = apply_config(plugin, file.read(), "config.toml")
    assert (again["write"], again["config"]) == (None, applied["config"])
    return applied, file


def test_a_missing_file_gets_the_defaults_with_their_descriptions(tmp_path):
    plugin = Greeter()
    applied, file = settle(plugin, tmp_path)
    assert '[chat] # Talking.\n# The first words.\ngreeting = "你好"\n' in file.path.read_text("utf-8")
    assert plugin.config == Config()
    assert (applied["enabled"], applied["warnings"]) == (True, [])


@pytest.mark.parametrize(
    ("line", "after"),
    [("", "1.10.0-beta"), ('config_version = "1.9"', "1.10.0-beta"), ('config_version = "v2"', "v2")],
)
def test_any_version_keeps_the_operators_values_and_gains_new_fields(tmp_path, line, after):
    plugin = Greeter()
    _, file = settle(
        plugin, tmp_path, f'[plugin]\n{line}\n[chat]\nretries = "5" # mine\nnames = {{2 = "b"}}\n'
    )
    assert (plugin.config.chat.retries, plugin.config.chat.names) == (5, {2: "b"})
    assert 'retries = "5" # mine' in file.path.read_text("utf-8")
    assert (file.read()["plugin"]["config_version"], file.read()["chat"]["greeting"]) == (after, "你好")


def test_a_misspelt_key_is_reported_with_the_nearest(tmp_path):
    applied, _ = settle(Greeter(), tmp_path, "[plugin]\nenabled = 'off'\n[chat]\nretires = 1\n")
    (warning,) = applied["warnings"]
    assert "chat.retires" in warning and "'retries'" in warning
    assert applied["enabled"] is False


@pytest.mark.parametrize("field", ["retries", "greeting"])
def test_a_bad_value_names_the_field_hides_the_value_and_changes_nothing(field):
    plugin, secret = Greeter(), "sk-12345"
    apply_config(plugin, {"chat": {"retries": 7}}, "config.toml")
    with pytest.raises(CallFailed, match=f"config.toml: chat.{field}: ") as failure:
        apply_config(plugin, {"chat": {field: secret}}, "config.toml")
    assert failure.value.code is ErrorCode.E_BAD_CONFIG
    assert secret not in "".join(traceback.format_exception(failure.value))
    assert plugin.config.chat.retries == 7


def test_an_override_that_rejects_late_leaves_the_last_good_config():
    class Picky(Greeter):
        def set_plugin_config(self, config):
            super().set_plugin_config(config)
            if self.config.chat.retries > 9:
                raise ValueError("too many retries")

    plugin = Picky()
    apply_config(plugin, None, "config.toml")
    with pytest.raises(CallFailed, match="too many retries"):
        apply_config(plugin, {"chat": {"retries": 10}}, "config.toml")
    assert plugin.config.chat.retries == 3


def test_defaults_without_a_model_are_filled_in(tmp_path):
    class Plain(Plugin):
        def get_default_config(self):
            return {"chat": {"names": {"a": 1}, "new": True}}

    plugin = Plain()
    settle(plugin, tmp_path, "[chat]\nnames = {b = 2}\n")
    assert plugin.get_plugin_config_data() == {"chat": {"names": {"b": 2}, "new": True}}


def test_an_object_without_config_methods_gets_no_file(tmp_path):
    applied, file = settle(object(), tmp_path)
    assert (applied["config"], file.exists()) == ({}, False)
