"""The inbound and outbound message paths."""
