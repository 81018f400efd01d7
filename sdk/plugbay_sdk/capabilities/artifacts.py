"""`ctx.artifacts`: files that a plugin leaves for the operator."""

from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.capabilities.store import StoreCall
from plugbay_sdk.errors import ErrorCode

_FAILED = ErrorCode.E_CAPABILITY_FAILED


class ArtifactsSave(StoreCall[Json], name="artifacts.save", needs_declaration=False, raises=_FAILED):
    """Add or replace a file such as `"run-7/report.csv"`. Gives its `path`, `size` and `modified` time."""

    path: str
    content: bytes | str


class ArtifactsList(StoreCall[list[Json]], name="artifacts.list", needs_declaration=False, raises=_FAILED):
    """List the plugin's artifacts, newest first."""


class ArtifactsDelete(StoreCall[bool], name="artifacts.delete", needs_declaration=False, raises=_FAILED):
    """Remove one. Gives whether it was there."""

    path: str


class ArtifactsProxy(Proxy):
    save = method(ArtifactsSave)
    delete = method(ArtifactsDelete)
    list = method(ArtifactsList)
