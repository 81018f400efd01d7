"""Measures how Plugbay fares from a few plugins to many, with default settings, and prints a table."""

import argparse
import asyncio
import json
import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from plugbay_host import Host
from plugbay_host.testing import Bot
from plugbay_host.testing.stage import open_stage

COMMANDS_EACH = 10
IDLE_SECONDS = 30
PLUGIN = """from plugbay_sdk import Command, Plugin, Tool

def create_plugin():
    return Sample()

class Sample(Plugin):
    @Tool()
    async def ping(self) -> str:
        return "pong"
"""
COMMAND = """
    @Command("{name}", pattern=r"^/{name} (?P<word>\\w+)$")
    async def {name}(self, stream_id, matched_groups, **_):
        await self.ctx.send.text(matched_groups["word"], stream_id)
        return True, "", True
"""


def write_plugins(home, count):
    for index in range(count):
        (folder := home / "plugins" / f"p{index}").mkdir(parents=True)
        commands = (COMMAND.format(name=f"p{index}c{number}") for number in range(COMMANDS_EACH))
        (folder / "plugin.py").write_text(PLUGIN + "".join(commands))
        (folder / "_manifest.json").write_text(
            json.dumps({"id": f"scale.p{index}", "capabilities": ["send.text"]})
        )


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds():
    threads = (path for process in family() for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


async def median_ms(rounds, action):
    samples = []
    for turn in range(rounds):
        began = time.perf_counter()
        await action(turn)
        samples.append(time.perf_counter() - began)
    return 1000 * statistics.median(samples)


async def measure_host(home, count):
    async def say(turn):
        said = await host.chat.say(f"/p{turn % count}c{turn // count % COMMANDS_EACH} hello")
        assert said.replies and not said.error, said

    async def edit_and_reload(_):
        with (home / "plugins/p0/plugin.py").open("a") as source:
            source.write("# edited\n")
        await host.reload("scale.p0")

    async def crash(turn):
        plugin = host.fleet[f"scale.p{turn}"]
        crashed = plugin.current
        os.kill(crashed.pid, signal.SIGKILL)
        while plugin.current is crashed:
            await asyncio.sleep(0.001)
        assert await host.call_tool(plugin.id, "ping") == "pong"

    began = time.perf_counter()
    async with Host(home) as host:
        figures = {"Start, per plugin, ms": 1000 * (time.perf_counter() - began) / count}
        assert not [status.error for status in host.status().values() if status.state != "serving"]
        await asyncio.sleep(5)
        figures["PSS, per plugin, MiB"] = sum(p.memory_full_info().pss for p in family()) / 2**20 / count
        before, listing = cpu_seconds(), time.process_time()
        cpu_seconds()
        overhead = 2 * (time.process_time() - listing)
        await asyncio.sleep(IDLE_SECONDS)
        figures["Idle, % of a core"] = 100 * (cpu_seconds() - before - overhead) / IDLE_SECONDS
        figures["Command and reply, ms"] = await median_ms(2000, say)
        figures["Reload after an edit, ms"] = await median_ms(20, edit_and_reload)
        figures["Crash until it answers, ms"] = await median_ms(5, lambda turn: crash(turn + 1))
    return figures


def measure_fixture(home):
    samples = []
    with open_stage(home) as stage:
        for _ in range(20):
            began = time.perf_counter()
            with Bot(stage) as bot:
                bot.add(home / "plugins/p0")
                bot.start()
                samples.append(time.perf_counter() - began)
    return 1000 * statistics.median(samples)


async def measure_commands(home):
    plugbay = Path(sys.executable).with_name("plugbay")

    async def run(*arguments):
        subprocess.run([plugbay, *arguments], cwd=home, capture_output=True, check=True)

    daemon = await asyncio.create_subprocess_exec(
        plugbay, "run", "--port", "0", "--log-level", "error", cwd=home, stdout=subprocess.PIPE
    )
    try:
        await daemon.stdout.readline()  # The console's link.
        return {word: await median_ms(15, lambda _, word=word: run(word)) for word in ("status", "--help")}
    finally:
        daemon.terminate()
        await daemon.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10, 100, 500], help="of plugins; at least 6")
    counts = parser.parse_args().counts
    with tempfile.TemporaryDirectory(prefix="plugbay-scale-") as scratch:
        homes = {count: Path(scratch, str(count)) for count in counts}
        for count, home in homes.items():
            write_plugins(home, count)
        columns = [uvloop.run(measure_host(home, count)) for count, home in homes.items()]
        print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {COMMANDS_EACH} commands each\n")
        print(f"| Plugins | {' | '.join(map(str, counts))} |\n|---|{'--:|' * len(counts)}")
        for title in columns[0]:
            print(f"| {title} | {' | '.join(f'{column[title]:.3g}' for column in columns)} |")
        print(f"\nThe `bot` fixture starts in {measure_fixture(homes[counts[0]]):.0f} ms.")
        for word, taken in uvloop.run(measure_commands(homes[counts[0]])).items():
            print(f"`plugbay {word}` takes {taken:.0f} ms.")


if __name__ == "__main__":
    main()
