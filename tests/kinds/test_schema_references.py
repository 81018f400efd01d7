import json

from pydantic import BaseModel, Field, SecretStr


class Account(BaseModel):
    city: str = "Oslo"
    phrase: SecretStr | None = None
    fallback: Account | None = Field(default=None)


class Generated(BaseModel):
    account: Account = Field(default_factory=Account)


def write(plugins, schema):
    prompts = [{"id": "p", "trigger": ["a"], "systemPrompt": "b"}]
    plugins.put("a", "_manifest.json", json.dumps({"id": "a", "prompts": prompts, "config_schema": schema}))


async def test_a_generated_schema_gives_its_defaults_and_hides_its_secrets(plugins, start):
    write(plugins, Generated.model_json_schema())
    plugins.put("a", "config.toml", '[account]\nphrase = "hush-hush"\n')
    host = await start()
    assert host.status()["a"].error is None
    shown = (await host.operations.config.view("a")).values
    assert shown["account"]["city"] == "Oslo" and "hush-hush" not in json.dumps(shown)


async def test_references_that_multiply_are_refused(plugins, start):
    levels = {
        f"n{n}": {"properties": {key: {"$ref": f"#/$defs/n{n + 1}"} for key in "abcd"}} for n in range(12)
    }
    write(plugins, {"$defs": levels | {"n12": {}}, "properties": {"top": {"$ref": "#/$defs/n0"}}})
    assert "config_schema: has over 10,000 parts" in (await start()).status()["a"].error


async def test_a_setting_without_a_default_is_asked_for(plugins, start):
    write(plugins, {"properties": {"key": {"type": "string"}}, "required": ["key"]})
    assert "'key' is a required property. Add it to the file." in (await start()).status()["a"].error


async def test_a_table_named_general_shares_its_section_with_loose_settings(plugins, start):
    text = {"type": "string", "default": ""}
    write(plugins, {"properties": {"loose": text, "general": {"properties": {"inner": text}}}})
    form = (await (await start()).operations.config.view("a")).form
    assert form["sections"]["general"]["fields"].keys() == {"loose", "inner"}
