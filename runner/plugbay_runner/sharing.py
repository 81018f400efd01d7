"""Keeps a runner small: it shares the fork server's pages until it writes to them."""

import ctypes
import gc
import struct
import sys
import sysconfig
from types import CodeType
from typing import Final

# PEP 683: the interpreter leaves a reference count of this value alone. It has no call that sets it, so
# this is done only where the object's layout is known.
_IMMORTAL: Final = 0xFFFF_FFFF
CAN_IMMORTALIZE: Final = (
    sys.implementation.name == "cpython"
    and sys.version_info[:2] in ((3, 12), (3, 13))
    and sys.getrefcount(None) == _IMMORTAL
    and not sysconfig.get_config_var("Py_DEBUG")
    and object.__basicsize__ == struct.calcsize("nP")
)
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's.


def freeze() -> None:
    """Keep all that exists now for good, so that neither collecting nor merely using it copies its page."""
    if CAN_IMMORTALIZE:
        _immortalize(gc.get_objects())
    gc.freeze()
    release_free_memory()


def release_free_memory() -> None:
    if _trim:
        _trim(0)


def _immortalize(reached: list[object]) -> None:
    # An object starts with its count, and its `id` is its address.
    memory = (ctypes.c_ssize_t * (sys.maxsize // 8)).from_address(0)
    while reached:
        fresh, unlisted = [], list[object]()
        for each in reached:
            if sys.getrefcount(each) < _IMMORTAL:
                memory[id(each) // 8] = _IMMORTAL
                fresh.append(each)
                if type(each) is CodeType:
                    unlisted += each.co_consts, *each.co_consts, each.co_names, *each.co_varnames
                elif type(each) is dict:
                    unlisted += each
        reached = gc.get_referents(*fresh) + unlisted
