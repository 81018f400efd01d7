import json
from typing import Literal

import pytest

from plugbay_sdk.config import (
    Field,
    PluginConfigBase,
    PluginConfigVersionError,
    build_plugin_default_config,
    extract_plugin_config_version,
    generate_plugin_config_schema,
    merge_plugin_config_data,
    normalize_config,
    rebuild_plugin_config_data,
    validate_plugin_config,
)


class Rule(PluginConfigBase):
    reply_with: str = Field(default="", validation_alias="reply", description="The answer")


class Greeting(PluginConfigBase):
    """How to greet."""

    __ui_label__ = "问候"
    __ui_i18n__ = {"en": {"title": " Greeting "}, "ja": {"title": " "}}  # noqa: RUF012

    delay: float = Field(default=1, ge=0, le=9, json_schema_extra={"x-widget": "slider", "hint": " s "})
    api_key: str = Field(default="", alias="api-key")
    names: dict[str, str] = {"en": "hello"}  # noqa: RUF012
    moods: list[Literal["calm", "glad"]] = Field(default_factory=list)
    rules: list[Rule] = Field(default_factory=list)


class Config(PluginConfigBase):
    greeting: Greeting = Field(default_factory=lambda: Greeting(names={"zh": "你好"}))
    debug: bool = False


def test_defaults_are_not_coerced():
    assert json.dumps(build_plugin_default_config(Config)["greeting"]["delay"]) == "1"


def test_a_field_without_a_default_is_named():
    class Incomplete(PluginConfigBase):
        token: str

    with pytest.raises(ValueError, match="token"):
        build_plugin_default_config(Incomplete)


def test_normalising_fills_coerces_and_drops_without_needing_a_version():
    config, changed = normalize_config(Config, {"greeting": {"delay": "2"}, "stray": 1})
    assert changed
    assert (config["greeting"]["delay"], config["greeting"]["names"]) == (2.0, {"zh": "你好"})
    assert "stray" not in config
    assert normalize_config(Config, config) == (config, False)


def test_an_entry_removed_from_a_dict_stays_removed():
    config, _ = normalize_config(Config, {"greeting": {"names": {"fr": "salut"}}})
    assert config["greeting"]["names"] == {"fr": "salut"}


@pytest.mark.parametrize("spelling", ["api-key", "api_key"])
def test_aliased_fields_keep_their_values(spelling):
    config, _ = normalize_config(Config, {"greeting": {spelling: "k", "rules": [{"reply": "hi"}]}})
    greeting = validate_plugin_config(Config, config).greeting
    assert (greeting.api_key, greeting.rules[0].reply_with) == ("k", "hi")


def test_helpers_for_plain_dicts():
    defaults = {"plugin": {"config_version": "2", "a": 1, "b": 2}}
    current = {"plugin": {"config_version": " 1 ", "a": 5, "old": 0}}
    assert merge_plugin_config_data(defaults, current) == ({"plugin": {**current["plugin"], "b": 2}}, True)
    assert rebuild_plugin_config_data(defaults, current) == {"plugin": {**defaults["plugin"], "a": 5}}
    assert extract_plugin_config_version(current) == "1"
    with pytest.raises(PluginConfigVersionError):
        extract_plugin_config_version({"plugin": 3})


def test_the_form_follows_the_model():
    sections = generate_plugin_config_schema(Config)["sections"]
    greeting = sections["greeting"]
    assert (greeting["title"], greeting["description"]) == ("问候", "How to greet.")
    assert greeting["i18n"] == {"en": {"title": "Greeting"}}
    fields = greeting["fields"]
    assert [fields["delay"][key] for key in ("ui_type", "min", "max", "hint")] == ["slider", 0.0, 9.0, "s"]
    assert [fields["moods"][key] for key in ("type", "choices", "multiple")] == [
        "select",
        ["calm", "glad"],
        True,
    ]
    assert fields["rules"]["item_fields"]["reply_with"]["label"] == "The answer"
    assert sections["general"]["fields"]["debug"]["ui_type"] == "switch"
