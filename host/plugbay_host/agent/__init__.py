"""The built-in agent: it answers what no command takes, with a model and the plugins' tools."""
