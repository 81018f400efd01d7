"""The page of a manifest.json."""

import threading

from playwright.sync_api import expect

from command_line import running
from console.browsing import chromium, login_link
from declarative.writing import ambrace, put
from plugbay_host.plugins.snapshot import take_snapshot

PROMPT = {"prompt": {"trigger": ["a"], "systemPrompt": "b"}}
SCRIPT = """
(async () => {
  await Ambrace.store.set("last", "羊");
  const refusal = await Ambrace.getUserInfo().catch((error) => error.message);
  const last = await Ambrace.call("store.get", { key: "last" });
  document.body.append(`${last} ${document.compatMode} ${refusal}`);
})();
"""


def write(plugins):
    put(plugins, ambrace("prompt", PROMPT, page="./page.html"))
    plugins.put("sample", "page.html", '<!doctype html><body><script src="static/app.js"></script>')
    plugins.put("sample", "static/app.js", SCRIPT)


def test_it_is_shown_and_has_its_bridge(plugins):
    write(plugins)
    with chromium() as browser, running(plugins.home) as daemon:
        threading.Thread(target=daemon.process.stderr.read, daemon=True).start()
        page = browser.new_page(base_url=daemon.address["url"], locale="en-US")
        page.goto(login_link(daemon))
        expect(page.get_by_role("heading", name="Overview")).to_be_visible(timeout=30_000)
        page.goto("/#/plugins/sample/pages")
        page.get_by_role("link", name="Open", exact=True).click()
        body = page.frame_locator("iframe").locator("body")
        expect(body).to_contain_text("羊 CSS1Compat Plugbay has no getUserInfo", timeout=30_000)


def test_it_has_only_the_folders_public_files_and_asks_for_the_model(plugins):
    write(plugins)
    for name in ("data/users.json", ".private.txt", "main.py", "config.toml"):
        plugins.put("sample", name, "")
    snapshot = take_snapshot(plugins.folder("sample"))
    assert snapshot.sources.keys() - {"manifest.json"} == {"page.html", "static/app.js"}
    assert snapshot.manifest.capabilities == {"llm.generate"}


async def test_a_missing_file_is_a_warning(plugins, start):
    put(plugins, ambrace("prompt", PROMPT, page="page.html"))
    status = (await start()).status()["sample"]
    assert status.state == "serving" and "page: there is no file 'page.html'" in "".join(status.warnings)
