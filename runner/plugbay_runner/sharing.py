"""Keeps a runner small: it shares the fork server's pages until it writes to them."""

import ctypes
import gc
import sys
from collections.abc import Callable
from itertools import filterfalse
from types import CodeType

# PEP 683: the interpreter leaves an immortal object's reference count alone. The public call that makes
# one, `PyUnstable_SetImmortal`, refuses strings and whatever has a second reference.
_set_immortal = getattr(ctypes.pythonapi, "_Py_SetImmortalUntracked", None)
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's.


def freeze() -> None:
    """Keep all that exists now for good, so that neither collecting nor merely using it copies its page."""
    if _set_immortal:
        _set_immortal.argtypes, _set_immortal.restype = [ctypes.py_object], None
        _immortalize(gc.get_objects(), _set_immortal)
    gc.freeze()
    release_free_memory()


def release_free_memory() -> None:
    if _trim:
        _trim(0)


def _immortalize(reached: list[object], set_immortal: Callable[[object], object]) -> None:
    while reached:
        fresh, unlisted = [], list[object]()
        for each in filterfalse(sys._is_immortal, reached):
            set_immortal(each)
            fresh.append(each)
            if type(each) is CodeType:
                unlisted += each.co_consts, *each.co_consts, each.co_names, *each.co_varnames
            elif type(each) is dict:
                unlisted += each
        reached = gc.get_referents(*fresh) + unlisted
