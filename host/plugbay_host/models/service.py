"""Asks the models of a task in turn until one answers, and records what that cost."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final

from pydantic import ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.models.allowance import PLUGIN_PREFIX, Allowance
from plugbay_host.models.claims import Claims
from plugbay_host.models.endings import Unusable, usable
from plugbay_host.models.items import Item
from plugbay_host.models.openai_client import OpenAiClient
from plugbay_host.models.parts import BadItems
from plugbay_host.models.plugin_client import PluginClient
from plugbay_host.models.requests import (
    Client,
    Completion,
    Embeddings,
    ModelFailed,
    Prompt,
    Target,
    Tokens,
    Transcript,
)
from plugbay_host.models.tool_calls import tool_option
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.trace import host_step
from plugbay_host.settings.models import BUILT_IN_CLIENT, TASKS, LlmSettings, TaskSettings
from plugbay_host.store.database import Database
from plugbay_host.store.usage import ModelUse, Usage
from plugbay_sdk.wording import field_problems

type BeforeAttempt = Callable[[Sequence[Item], str], Awaitable[Sequence[Item] | None]]
"""Takes the caller's items and the name of the model about to be tried. May give other items for it."""

MAX_TEXTS: Final = 10_000
_MAX_REASON: Final = 500

log = get_logger()


class NoSuchModel(PlugbayError):
    """The task or model is unknown, or nothing is configured for it."""


class Models:
    """Every failure is a PlugbayError whose text holds no key.

    `charged_to` is a plugin's id, whose limits then apply, or the name of a part of the host.
    `model` pins a request to one configured model.
    """

    def __init__(
        self,
        settings: LlmSettings,
        database: Database,
        catalog: Catalog,
        background: Background,
        stand_in: Client | None = None,
    ) -> None:
        self.usage = Usage(database)
        self._settings = settings
        self._plugins = catalog.plugins
        self._allowance = Allowance(settings, self.usage)
        self._openai = OpenAiClient()
        self._clients = {BUILT_IN_CLIENT: stand_in or self._openai}
        self._plugin_client = PluginClient(catalog)
        catalog.checks.append(Claims(catalog).check)
        background.spawn(self.usage.track_online_time())

    async def close(self) -> None:
        await self._openai.close()

    def configured(self, task: str) -> bool:
        return task in TASKS and bool(self._settings.models_for(task))

    def first_choice(self, task: str) -> Target:
        """Raises NoSuchModel."""
        return self._targets(task, "")[0]

    def record_tool_call(self, tool_name: str, session_id: str = "", *, success: bool = True) -> None:
        """Count a call for the statistics."""
        self.usage.record_tool_call(tool_name, session_id, success=success)

    async def generate(
        self,
        items: Sequence[Item],
        *,
        task: str,
        model: str = "",
        tools: Sequence[Any] = (),
        temperature: float | None = None,
        max_tokens: int | None = None,
        charged_to: str,
        session_id: str = "",
        before_attempt: BeforeAttempt | None = None,
    ) -> Completion:
        """`tools` are in OpenAI's form or the flat one. They are offered, never run."""
        offered = [tool_option(tool) for tool in tools]
        for_task = self._settings.tasks.get(task) or TaskSettings()

        async def attempt(client: Client, target: Target) -> Completion:
            replaced = await before_attempt(items, target.name) if before_attempt else None
            levels = target.model, for_task, self._settings
            warmth = _first(temperature, *(level.temperature for level in levels))
            prompt = Prompt(
                replaced or items,
                offered,
                warmth if target.model.send_temperature else None,
                _first(max_tokens or None, *(level.max_tokens for level in levels)),
            )
            return usable(await client.generate(target, prompt))

        return await self._ask(attempt, task, model, charged_to, session_id)

    async def embed(
        self,
        texts: Sequence[str],
        *,
        task: str = "embedding",
        model: str = "",
        charged_to: str,
        session_id: str = "",
    ) -> Embeddings:
        """A vector for each text, in order, all from one model."""
        if not 0 < len(texts) <= MAX_TEXTS or not all(text.strip() for text in texts):
            raise BadItems(f"Give from 1 to {MAX_TEXTS:,} texts to embed, and none that is blank.")
        return await self._ask(
            lambda client, target: client.embed(target, texts), task, model, charged_to, session_id
        )

    async def transcribe(
        self, audio: bytes, *, task: str = "voice", model: str = "", charged_to: str, session_id: str = ""
    ) -> Transcript:
        return await self._ask(
            lambda client, target: client.transcribe(target, audio), task, model, charged_to, session_id
        )

    def knows_model(self, name: str) -> bool:
        return name in self._settings.model_names()

    def _targets(self, task: str, model: str) -> list[Target]:
        settings = self._settings
        require_task(task)
        known = settings.model_names()
        if not model and settings.reachable and not any(map(settings.models_for, TASKS)):
            name = min(known, default="the-model-name")
            raise NoSuchModel(
                f'No model is chosen. Add model = "{name}" under [llm] in plugbay.toml, and restart.'
            )
        if not known:
            raise NoSuchModel(
                "No model is configured. Add this to plugbay.toml, with your own values, and restart:\n"
                '[llm]\nbase_url = "https://api.example.com/v1"\nmodel = "the-model-name"\n'
                'api_key_env = "LLM_KEY"  # the variable that holds the key, if the server needs one'
            )
        if model and model not in known:
            raise NoSuchModel(f"There is no model {model[:80]!r}. The models are {', '.join(sorted(known))}.")
        if not (names := [model] if model else settings.models_for(task)):
            raise NoSuchModel(
                f"No model serves the task {task!r}. Add this to plugbay.toml and restart:\n"
                f'[llm.tasks.{task}]\nmodels = ["the-model-name"]'
            )
        models = {name: settings.model_named(name) for name in names}
        return [Target(name, each, settings.provider_named(each.provider)) for name, each in models.items()]

    async def _ask[Answer: (Completion, Embeddings, Transcript)](
        self,
        attempt: Callable[[Client, Target], Awaitable[Answer]],
        task: str,
        model: str,
        charged_to: str,
        session_id: str,
    ) -> Answer:
        targets = self._targets(task, model)
        payer = PLUGIN_PREFIX + charged_to if charged_to in self._plugins else charged_to
        failures = []

        def charge(target: Target, tokens: Tokens, started: float) -> None:
            use = ModelUse(
                timestamp=time.time(),
                model_name=target.model_id,
                model_assign_name=target.name,
                model_api_provider_name=target.model.provider,
                session_id=session_id,
                task_name=task,
                request_type=payer,
                time_cost=time.monotonic() - started,
                cost=target.cost(tokens),
                **tokens.counts(),
            )
            self.usage.record(use)
            self._allowance.spend(payer, use.total_tokens, use.cost)

        with self._allowance.request(payer):
            for target in targets:
                client = self._clients.get(target.provider.client_type, self._plugin_client)
                explain, started = partial(reason_for, target=target), time.monotonic()
                try:
                    with host_step("MODEL", target.name, point=task, explain=explain):
                        answer = await attempt(client, target)
                except (ModelFailed, BadItems, ValidationError) as error:
                    if isinstance(error, Unusable):
                        charge(target, error.tokens, started)
                    reason = explain(error)
                    log.warning("A model failed", model=target.name, task=task, reason=reason)
                    failures.append(f"The model {target.name!r} failed: {reason}.")
                else:
                    charge(target, answer.tokens, started)
                    return answer
        raise ModelFailed(" ".join(failures))


def require_task(task: str) -> None:
    if task not in TASKS:
        raise NoSuchModel(f"There is no task {task[:80]!r}. The tasks are {', '.join(TASKS)}.")


def _first[T](*values: T | None) -> T | None:
    return next((value for value in values if value is not None), None)


def reason_for(error: Exception, target: Target) -> str:
    """One short line. Servers and plugins quote requests in their errors, so the key is taken out."""
    reason = field_problems(error) if isinstance(error, ValidationError) else str(error)
    if isinstance(error, BadItems | ValidationError):
        reason = f"its answer is malformed ({reason})"
    with suppress(ModelFailed):
        if key := target.api_key():
            reason = reason.replace(key, "[API key]")
    return " ".join(reason[:_MAX_REASON].split()).removesuffix(".")
