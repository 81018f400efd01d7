"""Test a plugin in a real runner, with pytest's `bot` fixture."""

from plugbay_host.testing.bot import Bot, PluginFailed
from plugbay_host.testing.model import ScriptedModel

__all__ = ["Bot", "PluginFailed", "ScriptedModel"]
