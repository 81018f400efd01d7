"""What an OpenAI-compatible server's failure means, and what the operator can do about it."""

import re
from typing import Final

from plugbay_host.models.requests import Target

_MAX_SAID: Final = 2000
CHECK_URL: Final = "Check that base_url is the API's root, which often ends in /v1"
_UNKNOWN_MODEL: Final = re.compile(r"(?i)(?:model|模型).{0,200}(?:not exist|not found|不存在)|invalid model")


def unreachable(target: Target, cause: BaseException | None) -> str:
    detail = f" ({cause})" if cause and str(cause) else ""
    return f"{target.provider.base_url} cannot be reached{detail}. Check base_url, and that the server runs"


def refused(target: Target, status: int, body: object, location: str | None = None) -> str:
    if status == 401:  # The body often quotes part of the key.
        if target.api_key():
            return "its provider refused the API key (HTTP 401). Check api_key or api_key_env"
        return "its provider wants an API key (HTTP 401). Set api_key or api_key_env"
    if location:
        return f"its provider redirects to {location} (HTTP {status}). Correct base_url"
    said = _words(body)[:_MAX_SAID]
    # The advice comes first, because a long reason is cut.
    advice = _advice(target, status, said)
    return ". ".join(filter(None, (f"HTTP {status}", advice, said and f"It said: {said}")))


def _advice(target: Target, status: int, said: str) -> str:
    table = f'[llm.models."{target.name}"]'
    if _UNKNOWN_MODEL.search(said):
        return f"Check that its provider has a model called {target.model_id!r}"
    if status in (404, 405) or "Unexpected endpoint" in said:
        return CHECK_URL
    if status != 400:
        return ""
    if "Unsupported" in said and "max_completion_tokens" in said:
        return "Set its provider's max_tokens_parameter to the name that it takes"
    if "temperature" in said:
        return f"If it takes no temperature, set send_temperature = false under {table}"
    if "stream" in said.split() and not target.model.streams:
        return f"If it only streams, set stream = true under {table}"
    return ""


def _words(body: object) -> str:
    """Gemini wraps its error in a list, FastAPI calls it `detail`, and a web server's is a page."""
    match body:
        case [inner] | {"error": str() | dict() as inner} | {"message": inner} | {"detail": inner}:
            return _words(inner)
        case str() if body.lstrip().startswith("<"):
            return ""
    return str(body or "")
