"""The commands and the routes, through real processes."""

import json
import os
import pty

import httpx

from command_line import plugbay, running, start

ID = "acme.notes"


def test_without_a_daemon(plugins, releases):
    home, folder = plugins.home, plugins.folder(ID)
    plugins.write("bystander", top="Path(__file__).with_name('ran').touch()")
    url, commit = releases.commit("1.0")
    assert "no such folder" in plugbay(home / "typo", "install", url, "--yes", status=1).stderr
    refused = plugbay(home, "install", url, status=1)
    assert "--yes" in refused.stderr and commit in refused.stdout and "send.text" in refused.stdout
    assert not folder.exists()

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    with start(home, "install", url, stdin=terminal) as process:
        assert "1.0 is installed" in process.communicate(timeout=60)[0]
    os.close(keyboard), os.close(terminal)

    releases.commit("2.0", body='async def on_load(self): raise RuntimeError("no luck")')
    assert "no luck" in plugbay(home, "upgrade", ID, status=1).stderr
    assert "1.0: as installed" in plugbay(home, "verify", ID).stdout
    releases.commit("3.0", capabilities=["send.text", "send.image"])
    asked = plugbay(home, "upgrade", ID, status=1).stdout
    assert "send.image" in asked and "send.text" not in asked
    assert "3.0 is installed" in plugbay(home, "upgrade", ID, "--yes").stdout
    assert "up to date" in plugbay(home, "upgrade", ID).stdout
    assert not (plugins.folder("bystander") / "ran").exists()

    plugins.put(ID, "plugin.py", "import")
    assert "plugin.py" in plugbay(home, "verify", status=1).stdout
    findings = json.loads(plugbay(home, "doctor", ID, "--json", status=1).stdout)
    assert [each["severity"] for each in findings] == ["warning", "error"]
    assert findings[0]["fix"] == f"plugbay upgrade {ID}" and "plugin.py:1" in findings[1]["problem"]
    plugbay(home, "uninstall", ID, "--purge")
    assert list((home / "plugins").iterdir()) == [plugins.folder("bystander")]


def test_with_a_daemon_and_through_its_api(plugins, releases):
    url, _ = releases.commit("1.0")
    (releases.root / "plugins.json").write_text(json.dumps([{"id": ID, "repositoryUrl": url}]))
    plugins.settings(f"[install]\nmarket = '{releases.root / 'plugins.json'}'")
    plugins.write("needy", needs=[ID])
    with running(plugins.home) as daemon:
        assert ID in daemon("search", "notes").stdout
        assert f"fix: plugbay install {ID}" in daemon("doctor", status=1).stdout
        assert "installed and serving" in daemon("install", ID, "--yes").stdout

        headers = {"Authorization": f"Bearer {daemon.address['token']}"}
        with httpx.Client(
            base_url=daemon.address["url"] + "/api/v1", headers=headers, trust_env=False
        ) as api:
            for body in ({"source": url}, {"source": ID}, {"upgrade": ID}):
                assert "allow_remote" in api.post("/installs", json=body).json()["error"]["message"]
            assert api.post("/installs", json={}).status_code == 422
            plan = api.post("/installs/upload", content=releases.zip("2.0").read_bytes()).json()
            assert (plan["version"], plan["replaces"]) == ("2.0", "1.0")
            assert api.post(f"/installs/{plan['token']}/commit").json()["state"] == "serving"
            assert api.post(f"/plugins/{ID}/tools/version").json() == {"result": "2.0"}
            assert api.get(f"/plugins/{ID}/verify").json()["differences"] == []
            assert api.get("/market", params={"q": "acme"}).json()["plugins"][0]["repository"] == url
            assert api.get("/plugins/needy").json()["state"] == "serving"
            daemon("uninstall", ID)
            assert list(api.get("/plugins").json()) == ["needy"]
            assert api.delete(f"/plugins/{ID}").status_code == 404
