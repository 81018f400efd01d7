"""Scripts that use particular plugins as their users would. Each runs if its plugins are in the corpus."""

from drives import adapters, commands, hooks, napcat_apis, provider, rendering, tools
from drives.stage import DRIVES

__all__ = ["DRIVES", "adapters", "commands", "hooks", "napcat_apis", "provider", "rendering", "tools"]
