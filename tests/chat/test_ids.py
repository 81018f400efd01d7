import sys

from plugbay_host.chat import ids


def test_an_id_that_a_plugin_only_asks_about_is_not_kept():
    asked = "7" * 100_000
    references = sys.getrefcount(asked)
    ids.person_id("qq", asked)
    ids.chat_id("qq", None, None, asked, None)
    assert sys.getrefcount(asked) == references
