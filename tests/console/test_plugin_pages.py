"""Plugins' pages in Chromium: what they can do, and what they cannot."""

import threading

import pytest
from playwright.sync_api import Error, expect

from command_line import copy_examples, running
from console.browsing import chromium, login_link
from kit import Plugins

pytestmark = pytest.mark.xdist_group("plugin pages")
expect.set_options(timeout=30_000)

NOSY = """
home = Page("Nosy", icon="👀")

@Route("/script", public=True)
async def script(self):
    return Response("<p>Still</p><script>document.body.textContent = 'Ran'</script>",
                    headers={"Content-Type": "text/html"})
"""
INDEX = """<!doctype html><button>Ready</button><script type="module">
import { connect } from "/pages/kit/plugbay.js";
connect().then((bridge) => (window.plugbay = bridge), (error) => document.body.append(error.message));
</script>"""

ATTEMPTS = [
    "parent.document.title",
    "parent.localStorage.length",
    "localStorage.length",
    "document.cookie",
    "top.location = '/#/settings'",
    "open('/').location",
    "fetch('/api/v1/plugins')",
    "fetch('/healthz', {mode: 'no-cors'})",
    "import('/console/core/api.js')",
    "navigator.serviceWorker.register('index.js')",
    "plugbay.call('tools.call', {name: 'export_notes', plugin: 'examples.notes'})",
    "plugbay.tools.call('export_notes')",
    "plugbay.call('route', {path: '/../../examples.notes/routes/notes'})",
    "plugbay.artifacts.download('..')",
    "plugbay.navigate('#login=1')",
    "plugbay.navigate(location.origin + '/#/settings')",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def daemon(browser, tmp_path_factory):
    plugins = Plugins(copy_examples(tmp_path_factory.mktemp("home"), "notes"))
    files = {"pages/index.html": INDEX}
    plugins.write("acme.nosy", NOSY, top="from plugbay_sdk.web import Response", files=files)
    with running(plugins.home) as started:
        threading.Thread(target=started.process.stderr.read, daemon=True).start()
        yield started


@pytest.fixture
def page(browser, daemon):
    with browser.new_context(base_url=daemon.address["url"], locale="en-US") as context:
        page = context.new_page()
        page.goto(login_link(daemon))
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page


def open_nosy(page):
    page.goto("/#/plugins/acme.nosy/pages")
    page.get_by_role("link", name="Open", exact=True).click()
    page.frame_locator("iframe").get_by_role("button").click()
    frame = page.locator("iframe").element_handle().content_frame()
    frame.wait_for_function("() => window.plugbay")
    return frame


def test_a_plugin_page_cannot_reach_the_console(page):
    frame = open_nosy(page)
    address = page.url

    assert frame.evaluate("origin") == "null"
    assert frame.evaluate("plugbay.store.increment('works')") == 1
    for attempt in ATTEMPTS:
        with pytest.raises(Error):
            frame.evaluate(f"async () => {{ await ({attempt}) }}")
            pytest.fail(f"It got away with: {attempt}")
    assert page.url == address and len(page.context.pages) == 1
    token = page.evaluate("localStorage['plugbay.session']")
    assert token not in frame.evaluate("JSON.stringify([plugbay.context, location, document.referrer])")

    # Neither the page nor a route gains the console's origin by being opened on its own.
    direct = page.context.new_page()
    direct.goto(frame.url)
    expect(direct.get_by_text("Open this page from the Plugbay console.")).to_be_visible()
    assert direct.evaluate("origin") == "null"
    direct.goto("/api/v1/plugins/acme.nosy/routes/script")
    assert (direct.inner_text("body"), direct.evaluate("origin")) == ("Still", "null")


def test_only_the_frame_itself_can_connect(page):
    frame = open_nosy(page)
    page.evaluate("postMessage('plugbay:connect', '*', [new MessageChannel().port2])")
    # Had the console taken that port, it would have closed this one.
    assert frame.evaluate("plugbay.store.get('absent', 7)") == 7


def test_a_link_out_waits_for_the_operator(page):
    frame = open_nosy(page)
    frame.evaluate("() => { window.went = plugbay.navigate('http://127.0.0.1:9/?a=1') }")
    expect(page.get_by_role("dialog")).to_contain_text("acme.nosy wants to open a link")
    page.get_by_role("button", name="Cancel").click()
    assert frame.evaluate("went") is False


def test_the_example_works_from_the_sidebar_in_the_consoles_colours(page, daemon):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    pin = page.get_by_role("navigation", name="Main").get_by_role("link", name="Notes")
    pin.click()
    notes = page.frame_locator("iframe")
    notes.get_by_label("Write a note").fill("<b>牛奶</b>")
    notes.get_by_role("button", name="Add").click()
    expect(notes.get_by_role("article")).to_contain_text("<b>牛奶</b>")

    notes.get_by_role("button", name="Copy").click()
    expect(page.get_by_text("examples.notes: Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "<b>牛奶</b>"
    with page.expect_download() as exported:
        notes.get_by_role("button", name="Export").click()
    assert exported.value.path().read_text(encoding="utf-8") == "- <b>牛奶</b>\n"

    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    text = page.evaluate("getComputedStyle(document.body).color")
    expect(notes.locator("body")).to_have_css("color", text)

    daemon("reload", "examples.notes")
    page.get_by_role("button", name="Reload the page").click()
    expect(page.get_by_text("The plugin has a new version.")).to_be_hidden()
    expect(notes.get_by_role("article")).to_have_count(1)
    page.get_by_role("switch", name="In the sidebar").click()
    expect(pin).to_be_hidden()

    page.goto("/#/plugins/examples.notes/artifacts")
    expect(page.get_by_text(exported.value.suggested_filename)).to_be_visible()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No artifacts")).to_be_visible()
