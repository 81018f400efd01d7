import os

import pytest

from web.served import ok, served

SAVER = """
@Tool("artifacts")
async def artifacts(self, method, args, **kwargs):
    return await getattr(self.ctx.artifacts, method)(*args)
"""
LIST = "/plugins/acme.saver/artifacts"


@pytest.fixture
async def host(plugins, start):
    plugins.settings("[artifacts]\nmax_file_mib = 1\nmax_mib = 2\nmax_count = 4")
    plugins.write("acme.saver", SAVER)
    return await start()


def ask(host, method, *args):
    return host.call_tool("acme.saver", "artifacts", {"method": method, "args": args})


async def test_an_artifact_is_listed_downloaded_as_an_attachment_and_deleted(host, plugins):
    name = 'run 1/报告 "x".html'
    saved = await ask(host, "save", name, "<script>你好</script>")
    async with served(host) as api:
        assert (await ok(api.get(LIST)))["artifacts"] == [saved] == await ask(host, "list")
        got = await api.get(f"{LIST}/{name}")
        assert got.content == "<script>你好</script>".encode()
        assert got.headers["content-type"] == "application/octet-stream"
        disposition = "attachment; filename*=UTF-8''%E6%8A%A5%E5%91%8A%20%22x%22.html"
        assert got.headers["content-disposition"] == disposition
        await ok(api.delete(f"{LIST}/{name}"))
        assert (await api.get(f"{LIST}/{name}")).status_code == 404
    assert list((plugins.data("acme.saver") / "artifacts").iterdir()) == []
    assert await ask(host, "delete", name) is False


async def test_past_a_limit_a_save_is_refused_and_nothing_is_lost(host, plugins):
    async def refused(reason, *args):
        with pytest.raises(Exception, match=reason):
            await ask(host, "save", *args)

    await refused("max_file_mib", "a", bytes(2**20 + 1))
    for path in ("../x", "/x", "a//b", ".hidden", "a\nb", "", "a/" * 8 + "b"):
        await refused("plain relative path", path, "")
    for name in "aba":
        await ask(host, "save", name, bytes(2**20))
    await refused("max_mib = 2", "c", "1")
    for name in "cd":
        await ask(host, "save", name, "")
    await refused("max_count = 4", "e", "")
    assert {path.name for path in (plugins.data("acme.saver") / "artifacts").iterdir()} == set("abcd")

    (plugins.data("acme.saver") / "artifacts" / "by hand").write_bytes(bytes(2**20 + 1))
    async with served(host) as api:
        listing = await ok(api.get(LIST))
        assert (len(listing["artifacts"]), listing["complete"]) == (4, False)
        assert "larger than the limit" in (await api.get(f"{LIST}/by hand")).text


async def test_no_link_is_followed(host, plugins, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").write_text("unseen")
    (folder := plugins.data("acme.saver") / "artifacts").mkdir()
    (folder / "folder").symlink_to(outside)
    (folder / "file").symlink_to(outside / "private")
    os.mkfifo(folder / "pipe")
    async with served(host) as api:
        assert (await ok(api.get(LIST)))["artifacts"] == []
        for path in ("file", "folder/private", "pipe", "%2e%2e/x"):
            assert (await api.get(f"{LIST}/{path}")).status_code == 409
        assert (await api.delete(f"{LIST}/folder/private")).status_code == 409
    with pytest.raises(Exception, match="is a link"):
        await ask(host, "save", "folder/private", "changed")
    await ask(host, "save", "file", "changed")
    assert (outside / "private").read_text() == "unseen"


async def test_they_outlast_an_uninstall_but_not_a_purge(host, plugins):
    await ask(host, "save", "kept", "1")
    await host.installer.uninstall("acme.saver")
    plugins.write("acme.saver", SAVER)
    assert len((await host.surface.artifacts.listing("acme.saver")).artifacts) == 1
    await host.installer.uninstall("acme.saver", purge=True)
    assert (await host.surface.artifacts.listing("acme.saver")).artifacts == []
