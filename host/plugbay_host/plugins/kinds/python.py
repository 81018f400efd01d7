"""A `plugin.py`, written with the SDK. Its code is its modules, which `snapshot` picks out."""

from plugbay_host.plugins.kinds.base import Kind
from plugbay_host.plugins.manifest import PYTHON

ENTRY_POINT = "plugin.py"


class Python(Kind):
    name = PYTHON
    launcher = "plugbay_host.runtime.kinds.python:launch"
    markers = (ENTRY_POINT,)
    has_environment = True
