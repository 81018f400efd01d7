import subprocess
import sys

PROGRAM = """
import asyncio, resource, sys
from plugbay_host import Host

async def main():
    async with Host(sys.argv[1], watch=False) as host:
        print(*{status.error or status.state for status in host.status().values()})

resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
asyncio.run(main())
"""
PLUGIN = "from plugbay_sdk import Plugin\ncreate_plugin = Plugin\n"


def test_more_plugins_start_than_the_soft_limit_on_open_files_has_room_for(tmp_path):
    for index in range(12):
        (folder := tmp_path / "plugins" / f"p{index}").mkdir(parents=True)
        (folder / "plugin.py").write_text(PLUGIN)
        (folder / "_manifest.json").write_text(f'{{"id": "acme.p{index}"}}')
    assert subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path], text=True) == "serving\n"
