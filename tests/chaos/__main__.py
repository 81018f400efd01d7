"""`make chaos`: every fault at random, under chat load with reloads. See docs/supervision.md."""

import argparse
import asyncio
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import monotonic

import psutil
import uvloop

import command_line
from chaos.arena import Arena
from chaos.faults import FAULTS, OF_THE_MACHINE
from kit import eventually, is_alive
from plugbay_host.collector import tune_collector

TARGET_WAIT = 0.1
# Caches fill, and the memory of duplicate messages grows for its first five minutes.
MEMORY_SLACK = 48 << 20
# SQLite opens connections as they are needed.
DESCRIPTOR_SLACK = 12


def main():
    parser = argparse.ArgumentParser(prog="make chaos CHAOS_OPTIONS=", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--plugins", type=int, default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--fault", action="append", choices=FAULTS, help="Only this one; may be repeated.")
    options = parser.parse_args()
    print(f"{options.plugins} plugins for {options.seconds:g} s, --seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        arena = Arena(Path(folder), options.plugins, options.seed)
        tune_collector()  # As the daemon does.
        outcome = uvloop.run(arena.run(options.fault or list(FAULTS), options.seconds))
        print_table(outcome)
        problems = outcome.problems + growth(outcome.rounds) + end_a_daemon(Path(folder), arena.subjects)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print("\n".join(problems) or "No message lost, and no process or descriptor left over.")
    return bool(problems)


def print_table(outcome):
    row = "{:22}{:>5}{:>9}{:>6}{:>14}{:>12}  {}".format
    print(row("FAULT", "RUNS", "CALLS", "LOST", "LONGEST WAIT", "RECOVERY", ""))
    for name in filter(outcome.tallies.__contains__, FAULTS):
        tally = outcome.tallies[name]
        slow = f"over {TARGET_WAIT * 1000:g} ms" if tally.longest_wait > TARGET_WAIT else ""
        times = (
            f"{each * 1000:,.0f} ms" for each in (tally.longest_wait, statistics.median(tally.recoveries))
        )
        note = "all wait while it lasts" if name in OF_THE_MACHINE else slow
        print(row(name, tally.runs, tally.calls, tally.lost, *times, note).rstrip())
    print(f"{outcome.reloads} reloads of neighbours")


def growth(rounds):
    memory, descriptors = zip(*rounds, strict=True)
    print("After each round: MiB", *(each >> 20 for each in memory), "and descriptors", *descriptors)
    grew = {
        "The host's memory grew": memory[-1] - memory[0] > MEMORY_SLACK,
        "The host leaks descriptors": descriptors[-1] - descriptors[0] > DESCRIPTOR_SLACK,
    }
    return [problem for problem, found in grew.items() if found]


def end_a_daemon(home, subjects):
    """The two faults that a host cannot watch from inside."""
    problems = []
    for ending, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
        with command_line.running(home) as daemon:
            if ending is signal.SIGKILL:
                daemon("call", subjects[0], "misbehave", '{"how": "start_child"}')
                daemon("call", subjects[1], "misbehave", '{"how": "spin"}')
            family = psutil.Process(daemon.process.pid).children(recursive=True)
            began = monotonic()
            daemon.process.send_signal(ending)
            try:
                if daemon.process.wait(30) != status:
                    problems.append(f"After {ending.name} the host exited with {daemon.process.returncode}")
                asyncio.run(eventually(lambda f=family: not any(is_alive(each.pid) for each in f), timeout=2))
                print(f"{ending.name}: {len(family)} processes gone in {(monotonic() - began) * 1000:.0f} ms")
            except TimeoutError, subprocess.TimeoutExpired:
                problems.append(f"Processes are left over after {ending.name}")
    return problems


sys.exit(main())
