"""Language models: providers, models, tasks and what plugins may spend."""

import re
from typing import Annotated, Any, Final, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from plugbay_host.settings.table import Seconds, Table, Word
from plugbay_sdk.wording import suggest

TASKS: Final = (
    "embedding",
    "emoji",
    "fast_model",
    "image_embedding",
    "learner",
    "memory",
    "planner",
    "replyer",
    "utils",
    "vlm",
    "voice",
)
BUILT_IN_CLIENT: Final = "openai"
# A plugin that took one of these would be handed keys that were meant for the host's own client.
RESERVED_CLIENTS: Final = frozenset({BUILT_IN_CLIENT, "openai_responses", "gemini"})
DEFAULT_PROVIDER: Final = "default"


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise ValueError('should be an http or https address, such as "http://127.0.0.1:8080/v1"')
    if parts.username or parts.password or parts.query:
        raise ValueError("should have no password or query. Put the key in api_key or api_key_env.")
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError('should name an environment variable, such as "LLM_KEY". A key goes in api_key.')
    return name


def _check_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if re.fullmatch(r"\$\{\w+\}|\$[A-Z_][A-Z0-9_]*", text):
        raise ValueError('would be sent as it is written. Name a variable with api_key_env = "LLM_KEY".')
    return SecretStr(text.removeprefix("Bearer "))


Temperature = Annotated[float, Field(ge=0, le=2)]


class ProviderSettings(Table):
    base_url: Annotated[str, AfterValidator(_check_url)] = Field(
        default="", description="The address of an OpenAI-compatible API."
    )
    api_key: Annotated[SecretStr, AfterValidator(_check_key)] = Field(
        default=SecretStr(""), description="Its key."
    )
    api_key_env: Annotated[str, AfterValidator(_check_variable)] = Field(
        default="", description="The environment variable that holds its key."
    )
    client_type: Word = Field(default=BUILT_IN_CLIENT, description="Or the type of a provider plugin.")
    plugin: str = Field(default="", description="The only plugin that may serve this provider.")
    timeout: Seconds = Field(default=120.0, description="Time for one model to answer, retries included.")
    retries: int = Field(default=2, ge=0, le=10, description="Further tries after a passing failure.")
    max_tokens_parameter: Literal["max_tokens", "max_completion_tokens"] | None = Field(
        default=None, description="What this API calls the token limit."
    )

    @property
    def reachable(self) -> bool:
        return bool(self.base_url) or self.client_type != BUILT_IN_CLIENT

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        if self.api_key and self.api_key_env:
            raise ValueError("set api_key or api_key_env, not both.")
        if self.client_type == BUILT_IN_CLIENT:
            if self.plugin:
                raise ValueError("plugin needs a client_type: the one that the plugin declares.")
        elif self.client_type in RESERVED_CLIENTS:
            raise ValueError("remove client_type, and set base_url to the service's OpenAI-compatible API.")
        elif (self.api_key or self.api_key_env) and not self.plugin:
            raise ValueError('its key is handed to a plugin, so say which: add plugin = "<its id>".')
        return self


class ModelSettings(Table):
    provider: Word = Field(default=DEFAULT_PROVIDER, description="Who serves it.")
    id: str = Field(default="", description="The provider's name for it, if that differs.")
    temperature: Temperature | None = Field(default=None, description="Replaces the task's.")
    max_tokens: PositiveInt | None = Field(default=None, description="Replaces the task's.")
    send_temperature: bool = Field(default=True, description="False for a model that refuses one.")
    stream: bool = Field(default=False, description="True for a model that only streams.")
    price_in: NonNegativeFloat = Field(default=0.0, description="Cost of a million prompt tokens.")
    price_out: NonNegativeFloat = Field(default=0.0, description="Cost of a million completion tokens.")
    extra_params: dict[str, Any] = Field(default={}, description="More fields for each request.")

    @property
    def streams(self) -> bool:
        return self.stream or self.extra_params.get("stream") is True


class TaskSettings(Table):
    models: list[Word] | None = Field(default=None, description="Tried in order. Empty turns the task off.")
    temperature: Temperature | None = Field(default=None, description="Unless the caller gives one.")
    max_tokens: PositiveInt | None = Field(default=None, description="Unless the caller gives one.")


class Limits(Table):
    requests_per_minute: NonNegativeInt = Field(default=600, description="In any 60 seconds.")
    requests_per_day: NonNegativeInt | None = Field(default=None, description="Since local midnight.")
    tokens_per_day: NonNegativeInt | None = Field(default=None, description="Since local midnight.")
    cost_per_day: NonNegativeFloat | None = Field(default=None, description="In the unit of the prices.")


class LlmSettings(ProviderSettings):
    """`[llm]` is itself a provider, so that one endpoint and one model take three lines."""

    model: str = Field(default="", description="Serves every task that lists no models.")
    temperature: Temperature | None = Field(default=None, description="For tasks that set none.")
    max_tokens: PositiveInt | None = Field(default=None, description="For tasks that set none.")
    providers: dict[str, ProviderSettings] = Field(default={}, description="More providers, by name.")
    models: dict[str, ModelSettings] = Field(default={}, description="Models, by name.")
    tasks: dict[str, TaskSettings] = Field(default={}, description="Which models serve which task.")
    limits: Limits = Field(default=Limits(), description="What each plugin may use.")
    plugin_limits: dict[str, Limits] = Field(default={}, description="Exceptions, by plugin id.")

    def models_for(self, task: str) -> list[str]:
        listed = self.tasks[task].models if task in self.tasks else None
        return listed if listed is not None else [self.model] if self.model else []

    def model_names(self) -> set[str]:
        return {*self.models, *(name for task in TASKS for name in self.models_for(task))}

    def model_named(self, name: str) -> ModelSettings:
        return self.models.get(name) or ModelSettings()

    def provider_named(self, name: str) -> ProviderSettings:
        return self.providers.get(name, self)

    def limits_for(self, plugin_id: str) -> Limits:
        own = self.plugin_limits.get(plugin_id)
        return self.limits.model_copy(update=own.model_dump(exclude_unset=True)) if own else self.limits

    @field_validator("providers", "models", "plugin_limits", mode="before")
    @classmethod
    def _check_quotes(cls, tables: Any, info: ValidationInfo) -> Any:
        """TOML reads [llm.models.gpt-4.1] as a table `1` in the model `gpt-4`."""
        for name, table in tables.items() if isinstance(tables, dict) else ():
            for key, value in table.items() if isinstance(table, dict) else ():
                if isinstance(value, dict) and not suggest(key, ["extra_params"], ""):
                    raise ValueError(
                        f'put a name with dots in quotes: [llm.{info.field_name}."{name}.{key}"].'
                    )
        return tables

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for task in self.tasks.keys() - set(TASKS):
            raise ValueError(f"there is no task {task!r}. {suggest(task, TASKS)}")
        for name, provider in self.providers.items():
            if not provider.reachable:
                raise ValueError(f"the provider {name!r} has no address. Add its base_url.")
        for name in sorted(self.model_names()):
            served_by = self.model_named(name).provider
            if served_by not in (*self.providers, DEFAULT_PROVIDER):
                raise ValueError(
                    f"the model {name!r} names the provider {served_by!r}. Add [llm.providers.{served_by}]."
                )
            if not self.provider_named(served_by).reachable:
                raise ValueError(
                    f"no provider serves the model {name!r}. Add base_url under [llm], "
                    f'or provider = "<name>" under [llm.models."{name}"].'
                )
        return self
