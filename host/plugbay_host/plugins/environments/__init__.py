"""Each plugin's Python packages, apart from the host's and from other plugins'."""

from plugbay_host.plugins.environments.needs import Needs, requirements_of
from plugbay_host.plugins.environments.requirements_file import RequirementsError
from plugbay_host.plugins.environments.store import Environment, Environments
from plugbay_host.plugins.environments.uv import InstallFailed, Progress

__all__ = [
    "Environment",
    "Environments",
    "InstallFailed",
    "Needs",
    "Progress",
    "RequirementsError",
    "requirements_of",
]
