"""Plugins alive: launchers, generations and the swap."""
