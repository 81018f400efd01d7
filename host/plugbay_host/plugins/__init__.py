"""Plugins on disk: discovery, manifests, snapshots and config files."""
