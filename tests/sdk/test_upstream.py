"""MaiBot's own SDK, run in another process, is the oracle for what a plugin declares.

Each difference that is asserted here is listed in docs/compatibility.md.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("upstream")
VERSIONED = {"plugin": {"config_version": "1.2.0"}}
CONFIGS = {
    "sparse": VERSIONED,
    "coerced": VERSIONED | {"loose": "7", "values": {"ratio": "2", "servers": [{"port": "81"}], "stray": 1}},
    "out of range": VERSIONED | {"values": {"spare": {"port": 0}}},
    "wrong choice": VERSIONED | {"values": {"mode": "medium"}},
    "own entries": VERSIONED | {"values": {"weights": {"b": 1.0}}},
    "unversioned": {"loose": 1},
}


def describe(plugin):
    """Our SDK's account of a plugin, and upstream's."""
    accounts = []
    for sdk in ("ours", "upstream"):
        command = [sys.executable, FOLDER / "describe.py", sdk, FOLDER / plugin]
        done = subprocess.run([*command, *map(json.dumps, CONFIGS.values())], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        accounts.append(account := json.loads(done.stdout))
        account["normalized"] = dict(zip(CONFIGS, account["normalized"], strict=True))
    assert [account["package"] for account in accounts] == ["plugbay_sdk", "maibot_sdk"]
    return accounts


def exactly(value):
    """As text, in which 1, 1.0 and true differ."""
    return json.dumps(value, sort_keys=True, indent=1, ensure_ascii=False)


@pytest.fixture(scope="module")
def components():
    return describe("components.py")


@pytest.fixture(scope="module")
def settings():
    return describe("settings.py")


def test_declarations_are_equal_apart_from_the_listed_differences(components):
    ours, upstream = (json.loads(exactly(account["components"])) for account in components)
    assert ours["roll"].pop("chat_scope") == "group"
    assert ours["roll"].pop("allowed_session") == ["qq:1"]
    assert ours["roll"]["metadata"].pop("enabled") is False
    assert upstream["roll"]["metadata"].pop("enabled") is True
    for action in (ours["wave"], upstream["wave"]):
        guidance = action["metadata"].pop("detailed_description")
        assert "Which one." in guidance and "When greeted." in guidance
    assert len(ours) == 16
    assert exactly(ours) == exactly(upstream)


@pytest.mark.parametrize("part", ["order", "providers", "subscriptions", "defaults", "schema"])
def test_the_rest_is_equal(components, settings, part):
    assert components[1][part] or settings[1][part]
    for ours, upstream in (components, settings):
        assert exactly(ours[part]) == exactly(upstream[part])


def test_every_upstream_name_can_be_imported(components):
    ours, upstream = components
    assert set(ours["names"]) >= set(upstream["names"])


@pytest.mark.parametrize("config", ["sparse", "coerced", "out of range", "wrong choice"])
def test_a_config_is_read_alike(settings, config):
    ours, upstream = (account["normalized"][config] for account in settings)
    assert exactly(ours) == exactly(upstream)


def test_a_removed_default_entry_stays_removed(settings):
    ours, upstream = (account["normalized"]["own entries"]["values"]["weights"] for account in settings)
    assert (ours, upstream) == ({"b": 1.0}, {"a": 0.5, "b": 1.0})


def test_a_config_needs_no_version(settings):
    ours, upstream = (account["normalized"]["unversioned"] for account in settings)
    assert (ours["loose"], upstream) == (1, "refused")
