"""Plugins on other machines, over NATS. A host that has no workers never imports this."""
