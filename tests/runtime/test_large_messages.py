import sys

import psutil
import pytest

from kit import eventually

MIB = 1 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="It is glibc that keeps the memory.")
async def test_a_runner_gives_back_the_memory_of_large_messages(plugins, start):
    plugins.write("t.echo", "@Tool('echo')\nasync def echo(self, data, **_): return data")
    host = await start()
    runner = psutil.Process(host.status()["t.echo"].pid)
    before = runner.memory_info().rss
    for data in (b"\x01" * (8 * MIB), "é" * (3 * MIB), b"\x02" * (20 * MIB), "small", b"\x03" * (8 * MIB)):
        assert await host.call_tool("t.echo", "echo", {"data": data}) == data
    await eventually(lambda: runner.memory_info().rss < before + 4 * MIB)
