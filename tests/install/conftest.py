import os
import subprocess
import zipfile

import pytest

from kit import Plugins, need
from plugbay_host.plugins.install.sources import parse_source

ID = "acme.notes"


class Releases:
    """Versions of one plugin, outside the home. Its `version` tool says which is running."""

    def __init__(self, root):
        self.root = root

    def folder(self, version, body="", *, plugin_id=ID, **options):
        tool = f'@Tool("version", description="Which")\nasync def which(self, **_): return "{version}"\n'
        options.setdefault("capabilities", ["send.text"])
        return Plugins(self.root / version).write(plugin_id, tool + body, version=version, **options)

    def zip(self, version, body="", *, under="", **options):
        folder, path = self.folder(version, body, **options), self.root / f"{version}.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for file in sorted(folder.rglob("*")):
                archive.write(file, under + file.relative_to(folder).as_posix())
        return path

    def git(self, *arguments):
        identity = ("-c", "user.name=Plugbay", "-c", "user.email=plugbay@example.com")
        command = [need("git"), *identity, f"--git-dir={self.root / 'notes.git'}", *map(str, arguments)]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(command, env=environment, text=True).strip()

    def commit(self, version, **options):
        """Returns the repository's URL and the commit, which is tagged with the version."""
        tree = f"--work-tree={self.folder(version, **options)}"
        self.git("init", "-q", "--bare")
        self.git(tree, "add", "-A")
        self.git(tree, "commit", "-qm", version)
        self.git("tag", f"v{version}")
        return (self.root / "notes.git").as_uri(), self.git("rev-parse", "HEAD")


@pytest.fixture
def releases(tmp_path):
    (tmp_path / "发布 files").mkdir()
    return Releases(tmp_path / "发布 files")


@pytest.fixture
def install():
    async def stage_and_commit(host, source, **options):
        plan = await host.installer.staging.stage(parse_source(str(source)), **options)
        return await host.installer.commit(plan.token)

    return stage_and_commit
