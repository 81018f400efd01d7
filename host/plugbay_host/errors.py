"""Failures that an operator can act on. Each message names the cause and the fix."""

from typing import NoReturn


class PlugbayError(Exception):
    """Shown to the operator as it is, without a traceback."""


class UnknownPlugin(PlugbayError, LookupError):
    """No plugin has that id."""


class ReloadFailed(PlugbayError):
    """A new generation was not published. Says why, where, and which generation still serves."""


async def failing(error: Exception) -> NoReturn:
    """For a function that starts its work at once, but fails only when its result is awaited."""
    raise error
