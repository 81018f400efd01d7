import gc
import os

import pytest

from plugbay_host import Host
from plugbay_runner.wire import heap


@pytest.fixture(autouse=True)
def quiet_at_once(monkeypatch):
    monkeypatch.setattr(heap, "_QUIET_SECONDS", 0)
    heap.keep()
    heap.release_if_quiet()
    usual = gc.get_threshold()
    gc.set_threshold(500, 7, 3)
    yield
    gc.set_threshold(*usual)


def test_only_full_collections_are_put_off_and_only_while_large_messages_pass():
    heap.keep()
    heap.keep()
    assert gc.get_threshold() == (500, 7, 100)
    heap.release_if_quiet()
    assert gc.get_threshold() == (500, 7, 3)


def test_thresholds_that_the_program_sets_meanwhile_stay():
    heap.keep()
    gc.set_threshold(900, 8, 4)
    heap.release_if_quiet()
    assert gc.get_threshold() == (900, 8, 4)


def test_a_program_that_has_put_full_collections_off_for_good_keeps_that():
    gc.set_threshold(700, 10, 2**31 - 1)
    heap.keep()
    assert gc.get_threshold() == (700, 10, 2**31 - 1)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_has_the_usual_thresholds():
    heap.keep()
    if (child := os.fork()) == 0:
        os._exit(gc.get_threshold()[2])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


async def test_a_program_has_its_thresholds_back_once_its_host_has_stopped(tmp_path):
    async with Host(tmp_path, watch=False):
        heap.keep()
    assert gc.get_threshold() == (500, 7, 3)
