"""Turns the settings of a MaiBot instance into a `plugbay.toml`. MaiBot's files are only read."""

from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, Field, ValidationError

from plugbay_host.documents import parse_toml
from plugbay_host.files import read_file
from plugbay_host.home import Home
from plugbay_host.settings import MAX_SETTINGS_BYTES, Settings, SettingsError
from plugbay_host.settings.models import BUILT_IN_CLIENT, TASKS
from plugbay_sdk.wording import field_problems

_Table = dict[str, Any]

# Our table and key, by MaiBot's.
_BOT_KEYS = {
    ("bot", "nickname"): ("bot", "nickname"),
    ("bot", "alias_names"): ("bot", "alias_names"),
    ("bot", "qq_account"): ("bot", "qq_account"),
    ("plugin", "permission"): ("bot", "operators"),
    ("personality", "personality"): ("personality", "personality"),
    ("personality", "reply_style"): ("personality", "reply_style"),
    ("personality", "multiple_reply_style"): ("personality", "multiple_reply_style"),
    ("message_receive", "ban_words"): ("chat", "banned_words"),
    ("message_receive", "ban_msgs_regex"): ("chat", "banned_patterns"),
}


class _Provider(BaseModel):
    name: str
    base_url: str = ""
    api_key: str = ""
    timeout: float | None = None
    retries: int | None = Field(default=None, validation_alias="max_retry")
    client_type: str = Field(default=BUILT_IN_CLIENT, exclude=True)
    auth_type: str = Field(default="bearer", exclude=True)
    default_headers: _Table = Field(default={}, exclude=True)
    default_query: _Table = Field(default={}, exclude=True)


class _Model(BaseModel):
    name: str
    provider: str = Field(validation_alias="api_provider")
    id: str = Field(validation_alias="model_identifier")
    temperature: float | None = None
    max_tokens: int | None = None
    send_temperature: bool = True
    stream: bool = Field(default=False, validation_alias="force_stream_mode")
    price_in: float = 0
    price_out: float = 0
    extra_params: _Table = {}


class _Task(BaseModel):
    models: list[str] = Field(default=[], validation_alias="model_list")
    temperature: float | None = None
    max_tokens: int | None = None


class _ModelFile(BaseModel):
    providers: list[_Provider] = Field(default=[], validation_alias="api_providers")
    models: list[_Model] = []
    tasks: dict[str, _Task] = Field(default={}, validation_alias="model_task_config")


def bot_config_of(home: Home) -> Path:
    return home.root / "config" / "bot_config.toml"


def convert(home: Home) -> tuple[str, list[str]]:
    """The text of `plugbay.toml`, and what could not be carried over."""
    bot_file = bot_config_of(home)
    if not bot_file.exists():
        raise SettingsError(f"{bot_file}: there is no such file. Name MaiBot's folder with --home.")
    theirs, ours = _read(bot_file), _Table()
    for (table, key), (our_table, our_key) in _BOT_KEYS.items():
        if isinstance(theirs.get(table), dict) and theirs[table].get(key):
            ours.setdefault(our_table, {})[our_key] = theirs[table][key]
    left: list[str] = []
    if (model_file := bot_file.with_name("model_config.toml")).exists():
        try:
            ours["llm"] = _llm(_ModelFile.model_validate(_read(model_file)), left)
        except ValidationError as error:
            raise SettingsError(f"{model_file}: {field_problems(error)}. Correct it there.") from None
    try:
        Settings.model_validate(ours)
    except ValidationError as error:
        left.append(f"Correct this in {home.settings_file} before you run: {field_problems(error)}")
    return tomlkit.dumps(ours), left


def _read(path: Path) -> _Table:
    return parse_toml(read_file(path.resolve(), MAX_SETTINGS_BYTES), path, SettingsError)


def _llm(file: _ModelFile, left: list[str]) -> _Table:
    providers = {}
    for each in file.providers:
        if each.client_type == BUILT_IN_CLIENT and each.auth_type in ("bearer", "none"):
            providers[each.name] = _values(each)
            if each.default_headers or each.default_query:
                left.append(f"The provider {each.name!r} is sent no default_headers and no default_query.")
        else:
            left.append(
                f"The provider {each.name!r} and its models were left out: it has the client_type "
                f"{each.client_type!r} and the auth_type {each.auth_type!r}. "
                "Add its OpenAI-compatible API, or its provider plugin, under [llm.providers]."
            )
    models = {each.name: _values(each) for each in file.models if each.provider in providers}
    tasks = {}
    for name, task in file.tasks.items():
        if usable := [model for model in task.models if model in models]:
            if name in TASKS:
                tasks[name] = _values(task) | {"models": usable}
            else:
                left.append(f"The task {name!r} was left out: Plugbay has none of that name.")
    # Chat tasks that MaiBot's file does not list fall back on this one. The others need a model of their own.
    general = tasks.get("utils") or tasks.get("replyer")
    unserved: _Table = {name: {"models": []} for name in ("embedding", "image_embedding", "vlm", "voice")}
    fallback = {"model": general["models"][0]} if general else {}
    return fallback | {"providers": providers, "models": models, "tasks": unserved | tasks}


def _values(entry: BaseModel) -> _Table:
    return entry.model_dump(exclude={"name"}, exclude_defaults=True)
