"""Confines a process to a `Policy`. docs/security.md says what that enforces.

Standard library only: all of this runs before a plugin's environment is on the import path.
"""

from plugbay_runner.sandbox.confine import unenforced
from plugbay_runner.sandbox.policy import Policy

__all__ = ["Policy", "unenforced"]
