import subprocess
import sys

PROGRAM = """
import gc, sys, weakref
from plugbay_runner.sharing import freeze

class Thing: ...
def function(): return 1.5

before = {"key " * 9: [Thing()]}
freeze()
for kept in (before, *before, before["key " * 9][0], function.__code__, function()):
    count, again = sys.getrefcount(kept), [kept]
    assert sys.getrefcount(kept) == count, kept

plain, cyclic = Thing(), Thing()
cyclic.itself = cyclic
watched = weakref.ref(plain), weakref.ref(cyclic)
del plain, cyclic
gc.collect()
print([each() for each in watched])
"""


def test_using_what_is_frozen_writes_no_count_and_later_objects_are_still_freed():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "[None, None]\n"
