"""What runs beside a plugin: the wire, the fork server, the loader and dispatch to handlers."""
