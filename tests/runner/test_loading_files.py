async def test_a_link_can_be_copied_while_a_plugin_loads(plugins, start):
    body = """
    async def on_load(self):
        os.symlink("elsewhere", "link")
        shutil.copy2("link", "copy", follow_symlinks=False)
    """
    plugins.write("acme.copier", body, top="import shutil")
    host = await start()
    assert host.status()["acme.copier"].error is None
    assert (plugins.data("acme.copier") / "copy").is_symlink()
