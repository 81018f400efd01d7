import gc

import pytest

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
    assert gc.get_threshold() == (500, 7, 30)
    heap.release_if_quiet()
    assert gc.get_threshold() == (500, 7, 3)


def test_thresholds_that_the_program_sets_meanwhile_stay():
    heap.keep()
    gc.set_threshold(900, 8, 4)
    heap.release_if_quiet()
    assert gc.get_threshold() == (900, 8, 4)
