"""Runs what manifests declare as data. It becomes ordinary components, whose handler is the host."""
