"""Finds what would make a plugin fail in production: by loading it, and by reading its code."""

from plugbay_host.check.loading import check_plugin, inspect_plugin, read_plugin
from plugbay_host.check.report import Problem, Report

__all__ = ["Problem", "Report", "check_plugin", "inspect_plugin", "read_plugin"]
