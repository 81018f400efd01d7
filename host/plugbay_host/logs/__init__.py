"""The host's own log, and the log kept for each plugin."""

from plugbay_host.logs.output import configure_logging, get_logger
from plugbay_host.logs.plugin_logs import LogEntry, PluginLogs

__all__ = ["LogEntry", "PluginLogs", "configure_logging", "get_logger"]
