"""Consent and a container's page, in Chromium."""

import shutil
import threading

import pytest
from playwright.sync_api import expect

from command_line import running
from console.browsing import chromium, login_link
from containers.podman import ID, the_container, write_example

pytestmark = [pytest.mark.xdist_group("podman"), pytest.mark.usefixtures("engine")]
expect.set_options(timeout=30_000)

AS_SENTINEL_PAGES_DO = """async () => {
  window.SentinelPlugin = { connect: () => Promise.reject() };  // As their own sdk.js does.
  const ui = await SentinelPlugin.connect();
  await ui.storage.set("last", "sheep");
  await ui.saveConfig({ STEP: "10" });
  return [
    ui.context.plugin.name, ui.context.tools.map((tool) => tool.name), ui.context.configKeys,
    await ui.storage.get("last"), await ui.getConfig(),
    (await ui.callTool("count", { thing: "sheep" })).content[0].text,
    (await ui.callTool("report"))._meta.artifacts,
    (await ui.listArtifacts())[0].path, await ui.readArtifact("tally.txt"),
  ];
}"""


def test_an_upload_takes_a_tick_for_each_privilege_and_its_page_works(plugins, tmp_path):
    folder = write_example(tmp_path / "tally", permissions={"capAdd": ["NET_RAW"]})
    with chromium() as browser, running(plugins.home) as daemon:
        threading.Thread(target=daemon.process.stderr.read, daemon=True).start()
        page = browser.new_page(base_url=daemon.address["url"], locale="en-US")
        page.goto(login_link(daemon))
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        page.route("**/api/v1/market*", lambda route: route.abort())
        page.goto("/#/install")
        page.locator("input[type=file]").set_input_files(shutil.make_archive(folder, "zip", folder))
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Build its Dockerfile").check()
        assert not dialog.locator("form").evaluate("form => form.checkValidity()")
        dialog.get_by_label("NET_RAW").check()
        dialog.get_by_role("button", name="Install").click()
        page.wait_for_url(f"**/{ID}*")
        assert "CAP_NET_RAW" in the_container()["BoundingCaps"]

        page.goto(f"/#/plugins/{ID}/pages")
        page.get_by_role("link", name="Open", exact=True).click()
        inside = page.frame_locator("iframe")
        expect(inside.locator("html[data-theme]")).to_be_attached()  # Its script has connected.
        inside.get_by_role("button").click()
        expect(inside.locator("output")).to_have_text("sheep: 1")
        frame = page.locator("iframe").element_handle().content_frame()
        assert frame.evaluate(AS_SENTINEL_PAGES_DO) == [
            *("Tally", ["count", "report"], ["STEP"], "sheep", {"STEP": "10"}),
            *("sheep: 11", ["tally.txt"], "tally.txt", "sheep: 11\n"),
        ]
