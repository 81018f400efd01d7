"""Tries, for `doctor`, what the host relies on outside itself: the models and the browser."""

import asyncio

from pydantic import ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.models.items import from_prompt
from plugbay_host.models.openai_client import OpenAiClient
from plugbay_host.models.requests import ModelFailed, Prompt, Target
from plugbay_host.models.service import reason_for
from plugbay_host.runtime.background import Background
from plugbay_host.services.browser import Browser
from plugbay_host.settings.models import BUILT_IN_CLIENT, TASKS, LlmSettings
from plugbay_host.settings.services import RenderSettings

_PATIENCE_SECONDS = 30.0
_MAX_TOKENS = 16
_NOT_CHAT = ("embedding", "image_embedding", "voice")


async def model_problems(settings: LlmSettings) -> list[str]:
    """One tiny request to each model that chats or embeds. A provider plugin's models are not tried."""
    chat = {name for task in TASKS if task not in _NOT_CHAT for name in settings.models_for(task)}
    # A chat model stands in for `embedding` unless told otherwise, and is not expected to manage.
    embedding = set(settings.models_for("embedding")) - chat
    client = OpenAiClient()

    async def attempt(name: str) -> str | None:
        model = settings.model_named(name)
        provider = settings.provider_named(model.provider)
        if provider.client_type != BUILT_IN_CLIENT:
            return None
        hasty = {"retries": 0, "timeout": min(provider.timeout, _PATIENCE_SECONDS)}
        target = Target(name, model, provider.model_copy(update=hasty))
        try:
            if name in embedding:
                await client.embed(target, ["Hello"])
            else:
                await client.generate(target, Prompt(from_prompt("Say OK."), [], None, _MAX_TOKENS))
        except (ModelFailed, ValidationError) as error:
            return f"The model {name!r} failed: {reason_for(error, target)}."
        return None

    try:
        return list(filter(None, await asyncio.gather(*map(attempt, sorted(chat | embedding)))))
    finally:
        await client.close()


async def browser_problem(settings: RenderSettings) -> str | None:
    async with Background() as background:
        browser = Browser(settings, background)
        try:
            async with browser.context():
                return None
        except PlugbayError as error:
            return str(error)
        finally:
            await browser.close()
