"""The HTTP API on loopback. Each module of routes is added in `app`."""
