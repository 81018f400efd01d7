"""Plugins under chat load and reloads, with one fault after another, and what the others made of it."""

import asyncio
import gc
import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

import psutil

from chaos.faults import FAULTS
from kit import Plugins, eventually, is_alive
from plugbay_host import CallFailed, Host
from plugbay_sdk.capabilities.knowledge import KnowledgeSearch

GATEWAY = "chaos.gateway"
USERS = 4
THINKING_SECONDS = 0.02
RELOAD_SECONDS = 0.5
SETTINGS = """
runtime.probation = 0
limits = { memory_mb = 256, blocked_warning = 0.5, blocked_timeout = 2 }
"""
_HERE = Path(__file__).parent


@dataclass
class Tally:
    runs: int = 0
    calls: int = 0
    lost: int = 0
    waiting: int = 0
    longest_wait: float = 0.0
    recoveries: list[float] = field(default_factory=list)


@dataclass
class Outcome:
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    reloads: int = 0
    # The host's resident bytes and open descriptors after each round of faults.
    rounds: list[tuple[int, int]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def furnish(home, count):
    plugins = Plugins(home)
    plugins.settings(SETTINGS)
    subjects = [f"chaos.p{number}" for number in range(count)]
    for plugin_id in subjects:
        plugins.write(plugin_id, capabilities=["send.text", "knowledge.search", "chat.get_all_streams"])
        source = (_HERE / "subject.py").read_text().replace("@NAME@", Arena.name(plugin_id))
        plugins.put(plugin_id, "plugin.py", source)
    plugins.write(GATEWAY)
    plugins.put(GATEWAY, "plugin.py", (_HERE / "gateway.py").read_text())
    return subjects


class Arena:
    def __init__(self, home, count, seed):
        self.subjects = furnish(home, count)
        self.host = Host(home, watch=False, agent=False)
        self.outcome = Outcome()
        self.reloading = asyncio.Lock()
        # Apart, so that the order of faults depends on the seed alone.
        self._plan, self._load = random.Random(seed), random.Random(seed)
        self._victim = None
        self._tally = self._between_faults = Tally()
        self._asking = Counter()
        self._running = True

    @staticmethod
    def name(plugin_id):
        return plugin_id.partition(".")[2]

    def hook(self, plugin_id):
        return f"chaos.{self.name(plugin_id)}"

    def status(self, plugin_id):
        return self.host.fleet[plugin_id].status()

    def pid(self, plugin_id):
        return self.status(plugin_id).pid

    def tell(self, text):
        return self.host.call_tool(GATEWAY, "tell", {"text": text})

    async def run(self, faults, seconds):
        """Every fault once, in random order, and so on until the time is up."""
        answers = {"1": "x" * (1 << 20), "63": "x" * (63 << 20)}

        async def search(call, caller):
            return answers[call.query]

        self.host.capabilities.provide(KnowledgeSearch, search)
        for plugin_id in self.subjects:
            self.host.define_hook(self.hook(plugin_id), timeout=0.1)
        started, before = set(), set(psutil.Process().children(recursive=True))
        async with self.host, asyncio.TaskGroup() as load:
            for work in (self._reload, *[self._chat] * USERS):
                load.create_task(work())
            end = monotonic() + seconds
            while not self.outcome.rounds or monotonic() < end:
                for name in self._plan.sample(faults, len(faults)):
                    await self._inflict(name, self._next_victim())
                    started.update(psutil.Process().children(recursive=True))
                    if self.outcome.rounds and monotonic() > end:
                        break
                await self._take_stock(settle=bool(seconds))
            self._running = False
        self._check_leftovers(started - before)
        return self.outcome

    def _next_victim(self):
        """In turn, so that none uses up its crash budget."""
        return self.subjects[sum(tally.runs for tally in self.outcome.tallies.values()) % len(self.subjects)]

    async def _inflict(self, name, victim):
        async with self.reloading:
            self._victim = victim
        await eventually(lambda: not self._asking[victim])
        others = [each for each in (*self.subjects, GATEWAY) if each != victim]
        restarts = [self.status(each).restarts for each in others]
        self._tally = tally = self.outcome.tallies[name]
        tally.runs += 1
        began = monotonic()
        await FAULTS[name](self, victim)
        await self.host.call_tool(victim, "pid")
        tally.recoveries.append(monotonic() - began)
        await asyncio.sleep(0.1)
        # Or a call begun now would be charged with the wait that the next fault causes.
        self._tally = self._between_faults
        await eventually(lambda: not tally.waiting)
        if restarts != [self.status(each).restarts for each in others]:
            self.outcome.problems.append(f"{name}: a neighbour was restarted")

    def _neighbour(self):
        return self._load.choice([each for each in self.subjects if each != self._victim])

    async def _chat(self):
        while self._running:
            # From when the user meant to speak, so that a stalled host cannot hide in the pause.
            due = monotonic() + THINKING_SECONDS
            await asyncio.sleep(THINKING_SECONDS)
            plugin_id, tally = self._neighbour(), self._tally
            self._asking[plugin_id] += 1
            tally.waiting += 1
            try:
                await self.host.call_tool(GATEWAY, "ask", {"command": self.name(plugin_id)})
            except CallFailed:
                tally.lost += 1
            self._asking[plugin_id] -= 1
            tally.waiting -= 1
            tally.calls += 1
            tally.longest_wait = max(tally.longest_wait, monotonic() - due)

    async def _reload(self):
        while self._running:
            await asyncio.sleep(RELOAD_SECONDS)
            async with self.reloading:
                await self.host.reload(self._neighbour())
            self.outcome.reloads += 1

    async def _take_stock(self, *, settle):
        async with self.reloading:
            await eventually(lambda: all(len(self.host.fleet[each].runners) == 1 for each in self.subjects))
            if settle:  # A single round's memory is compared with nothing.
                await asyncio.sleep(1.2)  # The wire keeps a large message's memory for a second.
            gc.collect()
            self.outcome.rounds.append((psutil.Process().memory_info().rss, psutil.Process().num_fds()))
        await asyncio.sleep(0.1)

    def _check_leftovers(self, started):
        problems = self.outcome.problems
        # Only now, since a message counts as lost long after it was sent.
        tallies = {**self.outcome.tallies, "between faults": self._between_faults}
        problems += [f"{name}: {each.lost} messages were lost" for name, each in tallies.items() if each.lost]
        if alive := [each.pid for each in started if each.is_running() and is_alive(each.pid)]:
            problems.append(f"Processes are left over: {alive}")
        home = str(self.host.home.root)
        if files := [each.path for each in psutil.Process().open_files() if each.path.startswith(home)]:
            problems.append(f"Files are left open: {files}")
        with closing(sqlite3.connect(self.host.home.database)) as database:
            if (verdict := database.execute("PRAGMA integrity_check").fetchall()) != [("ok",)]:
                problems.append(f"The database is damaged: {verdict}")
