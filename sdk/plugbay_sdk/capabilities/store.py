"""`ctx.store`: small values by key, private to the plugin, kept across swaps and restarts."""

from typing import Annotated, Any

from pydantic import StringConstraints

from plugbay_sdk.capabilities.base import Capability, Json
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.errors import ErrorCode

type Key = Annotated[str, StringConstraints(min_length=1, max_length=256)]

_FAILED = ErrorCode.E_CAPABILITY_FAILED


class StoreCall[R](Capability[R]):
    @classmethod
    def unwrap(cls, answer: R, args: Json) -> R:
        return answer


class StoreGet(StoreCall[Any], name="store.get", needs_declaration=False, raises=_FAILED):
    """Give the value of a key, or `default`."""

    key: Key
    default: Any = None


class StoreSet(StoreCall[None], name="store.set", needs_declaration=False, raises=_FAILED):
    """Set a key. Once this returns, the value outlasts a crash."""

    key: Key
    value: Any = None


class StoreIncrement(StoreCall[int], name="store.increment", needs_declaration=False, raises=_FAILED):
    """Add to an integer in one step, starting from 0. Gives the new value."""

    key: Key
    by: int = 1


class StoreDelete(StoreCall[bool], name="store.delete", needs_declaration=False, raises=_FAILED):
    """Remove a key. Gives whether it was there."""

    key: Key


class StoreKeys(StoreCall[list[str]], name="store.keys", needs_declaration=False, raises=_FAILED):
    """List the keys that start with `prefix`, in order."""

    prefix: str = ""


class StoreProxy(Proxy):
    get = method(StoreGet)
    set = method(StoreSet)
    increment = method(StoreIncrement)
    delete = method(StoreDelete)
    keys = method(StoreKeys)
