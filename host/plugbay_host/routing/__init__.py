"""The published components, and how a call finds one."""
