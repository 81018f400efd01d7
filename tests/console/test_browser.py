"""The console in Chromium. One daemon serves every test, and each changes only plugins of its own."""

import re
import shutil
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from command_line import copy_examples, running
from console.browsing import MARKUP, chromium, login_link, next_overview, write_market, write_weather
from kit import Plugins, manifest

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    plugins = Plugins(copy_examples(tmp_path_factory.mktemp("home"), "word_filter"))
    write_weather(plugins)
    plugins.write("acme.fragile", name="Fragile", capabilities=[])
    plugins.write("acme.garbled", name="Garbled", files={"config.toml": "city = “Oslo”"})
    listed = manifest("acme.tides", name="Tides"), manifest("acme.stars", name="Stars", description=MARKUP)
    plugins.settings(f'[install]\nmarket = "{write_market(plugins.home, *listed)}"')
    return plugins


@pytest.fixture(scope="module")
def daemon(browser, home):
    with running(home.home) as started:
        threading.Thread(target=started.process.stderr.read, daemon=True).start()
        address = started.address
        headers = {"Authorization": f"Bearer {address['token']}"}
        with httpx.Client(
            base_url=f"{address['url']}/api/v1", headers=headers, trust_env=False
        ) as started.api:
            started.api.timeout = 30
            yield started


@pytest.fixture
def visitor(browser, daemon):
    """A page without a session. It may raise nothing, break no policy, and ask no other server."""
    url, faults = daemon.address["url"], []
    with browser.new_context(base_url=url, locale="en-US") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def page(visitor, daemon):
    visitor.goto(daemon.api.post("/login-links").json()["link"])
    expect(visitor.get_by_role("heading", name="Overview")).to_be_visible()
    return visitor


def press(place, name):
    """A busy button ignores clicks, and the page may show its result before it is free again."""
    button = place.get_by_role("button", name=name, exact=True)
    expect(button).not_to_have_attribute("aria-busy", "true")
    button.click()


def follow(place, name):
    place.get_by_role("link", name=name, exact=True).click()


def test_a_link_logs_in_once(visitor, daemon):
    link = login_link(daemon)
    visitor.goto("/")
    expect(visitor.get_by_role("heading", name="Log in to Plugbay")).to_be_visible()

    visitor.goto(link)
    expect(visitor.get_by_role("row", name="Weather")).to_contain_text("Serving")
    assert "login" not in visitor.url
    visitor.reload()
    follow(visitor, "Settings")
    press(visitor, "Log out")

    visitor.get_by_label("Login link").fill(link)
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("alert")).to_contain_text("used already")


def test_nothing_is_installed_without_consent(page, home, tmp_path):
    folder = Plugins(tmp_path).write("acme.notes", name="Notes", capabilities=["send.image"])
    archive = shutil.make_archive(tmp_path / "我的 notes", "zip", folder)
    follow(page, "Install")
    page.get_by_label("Search the market").fill("stars")
    expect(page.get_by_role("listitem")).to_contain_text([MARKUP])
    expect(page.get_by_role("button", name="Install Stars")).to_be_disabled()

    dialog = page.get_by_role("dialog", name="Install Notes 1.0.0?")
    page.get_by_label("Choose a zip").set_input_files(archive)
    expect(dialog).to_contain_text("send.image")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.keyboard.press("Escape")
    assert not home.folder("acme.notes").exists()

    expect(page.get_by_label("Choose a zip")).to_have_value("")
    page.get_by_label("Choose a zip").set_input_files(archive)
    press(dialog, "Install")
    expect(page.get_by_role("heading", name="Notes Serving")).to_be_visible()

    Plugins(tmp_path).write("acme.notes", name="Notes", version="1.1.0", capabilities=["send.text"])
    press(page, "Upgrade")
    page.get_by_label("From a file").set_input_files(shutil.make_archive(tmp_path / "next", "zip", folder))
    press(page, "Review")
    upgrade = page.get_by_role("dialog", name="from 1.0.0 to 1.1.0")
    expect(upgrade).to_contain_text("New send.text")
    press(upgrade, "Upgrade")
    expect(page.get_by_text("acme.notes · 1.1.0")).to_be_visible()

    press(page, "Remove")
    page.get_by_label("Also delete its config").check()
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert not home.folder("acme.notes").exists()


def test_the_form_saves_every_kind_of_field_and_never_shows_a_secret(page, home):
    def saved():
        return tomllib.loads((home.folder("acme.weather") / "config.toml").read_text())

    def save():
        press(page, "Save")
        expect(page.get_by_text("No changes")).to_be_visible()

    page.goto("/#/plugins/acme.weather/config")
    page.get_by_label("City").fill("B")
    servers = page.get_by_role("group", name="servers")
    press(servers, "Add")
    servers.get_by_label("port").fill("0")
    press(page, "Save")
    expect(page.get_by_label("City")).to_have_accessible_description(re.compile("at least 2"))
    expect(page.get_by_label("City")).to_be_focused()
    expect(servers.get_by_label("port")).to_have_attribute("aria-invalid", "true")
    assert saved()["basics"]["city"] == "Oslo"

    page.get_by_label("City").fill("北京")
    page.get_by_label("API key").fill("hunter2-key")
    page.get_by_label("Units").select_option("imperial")
    page.get_by_label("wind").check()
    expect(page.get_by_label("Minutes")).to_be_hidden()
    page.get_by_label("Cache").check()
    page.get_by_label("Minutes").fill("5")
    page.get_by_label("Warmth").fill("0.25")
    page.get_by_label("Note").fill("one\ntwo")
    page.get_by_label("Retries").fill("7")
    page.get_by_label("aliases").fill('{"home": "Oslo", "work": "Bergen"}')
    press(page.get_by_role("group", name="groups"), "Add")
    page.keyboard.press("Control+A")
    page.keyboard.type("9007199254740993")
    servers.get_by_label("port").fill("81")
    press(servers, "Add")
    servers.get_by_label("password").last.fill("hunter2-pass")
    follow(page, "Logs")
    follow(page, "Config")
    save()
    basics = {"city": "北京", "api_key": "hunter2-key", "units": "imperial", "shown": ["rain", "wind"]}
    basics |= {"cache": True, "minutes": 5, "warmth": 0.25, "note": "one\ntwo", "internal": ""}
    assert (saved()["basics"], saved()["retries"]) == (basics, 7)
    assert "hunter2" not in page.evaluate("[...document.querySelectorAll('input')].map(i => i.value).join()")

    press(servers, "Remove item 1")
    press(page.get_by_role("group", name="groups"), "Add")
    page.get_by_label("aliases").fill('{"home": ')
    press(page, "Save")
    expect(page.get_by_text("This is not valid JSON")).to_be_visible()
    page.get_by_label("aliases").fill('{"home": "Oslo"}')
    save()
    assert saved()["basics"] == basics
    assert saved()["reach"] == {
        "groups": [9007199254740993, 0],
        "servers": [{"host": "localhost", "port": 80, "password": "hunter2-pass"}],
        "aliases": {"home": "Oslo"},
    }


def test_an_unreadable_config_can_be_set_aside(page, home, daemon):
    follow(page.get_by_role("alert").filter(has_text="Garbled is not running"), "Config")
    press(page, "Start from the defaults")
    press(page.get_by_role("dialog"), "Start from the defaults")
    expect(page.get_by_role("heading", name="Garbled Serving")).to_be_visible()

    (kept,) = home.folder("acme.garbled").glob("config.toml.unreadable-*")
    assert kept.read_text(encoding="utf-8") == "city = “Oslo”"
    assert daemon.api.post("/plugins/acme.weather/config/set-aside").status_code == 409


def test_a_failed_reload_says_why_and_new_rights_wait_for_approval(page, home):
    follow(page, "Fragile")
    home.write("acme.fragile", top=f"raise ValueError({MARKUP!r})", name="Fragile", capabilities=[])
    press(page, "Reload")
    expect(page.get_by_role("heading", name="Serving, with an error")).to_be_visible()
    latest = page.get_by_role("region", name="Generations").get_by_role("listitem").first
    expect(latest).to_contain_text(re.compile(f"Failed to load.*{re.escape(MARKUP)}", re.DOTALL))
    expect(page.get_by_role("button", name="Reload")).to_be_focused()

    home.write("acme.fragile", name="Fragile", version="2.0.0", capabilities=["llm.generate"])
    page.keyboard.press("Enter")
    press(page, "Review")
    expect(page.get_by_role("dialog")).to_contain_text("llm.generate")
    press(page, "Approve")
    expect(latest).to_contain_text(re.compile("Began serving.*2.0.0"))
    press(page, "Roll back")
    expect(latest).to_contain_text(re.compile("Began serving.*1.0.0"))
    press(page, "Disable")
    expect(page.get_by_role("heading", name="Fragile Disabled")).to_be_visible()
    home.put("acme.fragile", "config.toml", "[plugin]\nenabled = false")
    follow(page, "Config")
    expect(page.get_by_role("switch", name="enabled")).not_to_be_checked()
    press(page, "Enable")
    expect(page.get_by_role("heading", name="Fragile Serving", exact=True)).to_be_visible()
    expect(page.get_by_role("switch", name="enabled")).to_be_checked()


def test_a_message_has_a_trace_and_leaves_a_log(page, daemon):
    follow(page, "Playground")
    trace = page.get_by_role("region", name="Trace")
    page.get_by_label("Message", exact=True).fill("buy spam")
    page.keyboard.press("Enter")
    expect(trace.get_by_role("listitem")).to_contain_text(re.compile("drop_incoming.*#1.*Stopped"))

    page.keyboard.insert_text(f"/weather {MARKUP}")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text(re.compile(f"Rain in .*{re.escape(MARKUP)}"))
    expect(trace.get_by_role("listitem")).to_contain_text(["drop_incoming", "weather", "mask_outgoing"])

    follow(page, "Traces")
    page.get_by_role("link", name="buy spam").click()
    expect(trace).to_contain_text("dropped at chat.receive.after_process")

    page.goto("/#/plugins/acme.weather/logs")
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    page.get_by_label("Filter entries").fill("tomorrow")
    daemon.api.post("/chat/messages", json={"text": "/weather tomorrow"})
    expect(page.locator(".event")).to_have_text(["Asked: /weather tomorrow"])
    expect(page.get_by_label("Filter entries")).to_be_focused()


def test_switches_rules_and_grants_reach_the_host(page, daemon, tmp_path):
    def state(route):
        return daemon.api.get(f"/plugins/acme.weather/{route}").json()

    page.goto("/#/plugins/acme.weather/components")
    for is_on in (False, True):
        page.get_by_role("switch", name="weather").set_checked(is_on)
        expect(page.get_by_text("Set by you")).to_have_count(0 if is_on else 1)
        expect(page.locator("[aria-busy]")).to_have_count(0)
        assert {each["name"]: each["enabled"] for each in state("components")}["weather"] is is_on

    follow(page, "Tool policy")
    page.get_by_label("Policy: All tools").select_option("Ask me")
    expect(page.get_by_label("Policy: forecast")).to_contain_text("Default: Ask me")
    call = {"name": state("tool-policy")["tools"][0]["offered_as"], "arguments": {"city": MARKUP}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(daemon.api.post, f"{daemon.address['url']}/mcp", json=request)
        follow(page, "Overview")
        expect(page.get_by_text(MARKUP)).to_be_visible()
        press(page, "Allow")
        assert "rain" in answer.result().text

    page.goto("/#/plugins/acme.weather/permissions")
    page.get_by_label("Absolute path").fill(str(tmp_path))
    press(page, "Grant")
    expect(page.get_by_role("button", name=f"Revoke {tmp_path}")).to_be_visible()
    assert state("permissions")["grants"]["read"] == [str(tmp_path)]

    follow(page, "Audit log")
    expect(page.get_by_role("row", name="Change a tool's rule")).to_contain_text("console")


def test_markdown_brings_no_markup_pictures_or_script_links(page):
    card = page.get_by_role("region", name="The sky")
    expect(card.locator("strong")).to_have_text("Rain")
    expect(card).to_contain_text("Stations12")
    expect(card.locator("a")).to_have_count(0)

    page.goto("/#/plugins/acme.weather/readme")
    readme = page.get_by_role("article")
    expect(readme.get_by_role("cell")).to_have_text(["/weather", "Looks up"])
    expect(readme.get_by_role("link")).to_have_text(["Map", "Manual"])
    expect(readme.locator("img")).to_have_count(0)


def test_an_outage_is_shown_and_updates_keep_the_focus(page):
    link = page.get_by_role("row").get_by_role("link", name="Weather")
    link.focus()
    page.route("**/overview", lambda route: route.abort())
    come_back = "document.dispatchEvent(new Event('visibilitychange'))"
    page.evaluate(come_back)
    expect(page.get_by_text("does not answer")).to_be_visible()
    page.unroute("**/overview")
    page.evaluate(come_back)
    expect(page.get_by_text("does not answer")).to_be_hidden()
    expect(link).to_be_focused()


def test_a_slow_answer_is_waited_for_and_not_asked_for_again(page):
    follow(page, "Settings")
    expect(page.get_by_role("button", name="Create token")).to_be_visible()
    held = []
    page.route("**/tokens", lambda route: held.append(route))
    while not held:
        next_overview(page)
    for _ in range(3):
        next_overview(page)
    (slow,) = held
    slow.fulfill(json=[{"name": "late", "scope": "mcp", "created_at": 0}])
    expect(page.get_by_role("listitem").filter(has_text="late")).to_be_visible()


def test_every_page_fits_a_phone_in_chinese_and_in_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 740})
    follow(page, "Settings")
    page.get_by_label("Theme").select_option("dark")
    page.get_by_label("Language").select_option("中文")
    expect(page.get_by_role("heading", name="设置")).to_be_visible()
    expect(page.get_by_label("语言")).to_be_focused()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    tabs = ["", "components", "logs", "permissions", "tools", "readme", "config"]
    unnamed = """[...document.querySelectorAll("input, select, textarea, button")].filter((control) =>
        !(control.ariaLabel || control.labels.length || control.ariaHidden || control.matches("button") && control.textContent))"""  # noqa: E501
    for path in [
        "",
        "install",
        "chat",
        "messages",
        "audit",
        *(f"plugins/acme.weather/{tab}" for tab in tabs),
    ]:
        page.evaluate(
            "(hash) => new Promise((done) => { onhashchange = () => done(); location.hash = hash })",
            f"/{path}",
        )
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert page.evaluate(f"{unnamed}.map((control) => control.outerHTML)") == []
    expect(page.get_by_label("城市")).to_be_visible()
