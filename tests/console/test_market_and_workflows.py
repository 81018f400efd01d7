"""Installing from the market, and a workflow's runs, in Chromium."""

import threading

import pytest
from playwright.sync_api import expect

from command_line import running
from console.browsing import MARKUP, chromium, login_link, next_overview, write_market
from declarative.writing import flows, put
from install.conftest import ID, Releases
from kit import Plugins, manifest

pytestmark = pytest.mark.xdist_group("market and workflows")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    plugins = Plugins(tmp_path_factory.mktemp("home"))
    url, _ = Releases(tmp_path_factory.mktemp("releases")).commit("1.0.0", name="Notes")
    market = write_market(plugins.home, manifest(ID, name="Notes", url=url))
    plugins.settings(f'[install]\nmarket = "{market}"\nallow_remote = true')
    steps = ("post", "send", {"text": MARKUP}), ("think", "llm", {"prompt": "Well?"})
    put(plugins, flows(*steps))
    with chromium() as browser, running(plugins.home) as daemon:
        threading.Thread(target=daemon.process.stderr.read, daemon=True).start()
        page = browser.new_page(base_url=daemon.address["url"], locale="en-US")
        page.goto(login_link(daemon))
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page


def test_a_plugin_is_installed_from_the_market_with_consent(page):
    page.goto("/#/install")
    page.get_by_role("button", name="Install Notes").click()
    dialog = page.get_by_role("dialog", name="Install Notes 1.0.0?")
    expect(dialog).to_contain_text("send.text")
    dialog.get_by_role("button", name="Install", exact=True).click()
    expect(page.get_by_role("heading", name="Notes Serving")).to_be_visible()
    expect(page.get_by_role("link", name="Workflows")).to_be_hidden()

    page.goto("/#/install")
    expect(page.get_by_role("link", name="Installed")).to_be_visible()
    expect(page.get_by_role("button", name="Upgrade Notes")).to_be_hidden()


def test_a_run_shows_each_step_and_why_it_failed(page):
    page.goto("/#/plugins/sample/workflows")
    runs = page.get_by_role("region", name="Runs of flow")
    expect(runs).to_contain_text("It has not run yet")
    page.get_by_role("button", name="Run now").click()
    for text in ("By hand", "Failed", MARKUP, "No model is configured"):
        expect(runs.get_by_role("listitem")).to_contain_text(text)


def test_pages_are_not_listed_again_while_nothing_changes(page):
    page.goto("/#/settings")
    for _ in range(3):
        next_overview(page)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for _ in range(5):
        next_overview(page)
    assert sum(url.endswith("/pages") for url in asked) <= 1
