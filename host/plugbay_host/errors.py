"""Failures that an operator can act on. Each message names the cause and the fix."""


class PlugbayError(Exception):
    """Shown to the operator as it is, without a traceback."""


class UnknownPlugin(PlugbayError, LookupError):
    """No plugin has that id."""


class ReloadFailed(PlugbayError):
    """A new generation was not published. Says why, where, and which generation still serves."""
