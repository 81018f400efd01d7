"""Measures Plugbay, MaiBot and the floor in turn on one workload, and prints the ratios as a table."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from operator import itemgetter
from pathlib import Path

import values


def at(*keys):
    def pick(figures):
        for key in keys:
            figures = figures[key]
        return figures

    return pick


def launch_ms(figures):
    return 1000 * (figures["host_import_s"] + figures["until_all_answer_s"])


def memory(figures):
    return figures["runners_pss_mib"] + figures["host_pss_mib"]


# What is measured, its scenario, its figure, and the unit. Only calls/s is better when higher.
ROWS = [
    ("Tool round trip, p50", "calls", at("tool_echo", "p50_ms"), "ms"),
    ("Tool round trip, p99", "calls", at("tool_echo", "p99_ms"), "ms"),
    ("Tool calls, 64 in flight", "calls", at("tool_echo", "calls_per_s_64_in_flight"), "calls/s"),
    ("Capability call", "calls", at("capability", "p50_ms"), "ms"),
    ("Plugin-to-plugin API", "calls", at("plugin_api", "p50_ms"), "ms"),
    ("Echo of 1 MiB", "calls", at("echo_1mib", "p50_ms"), "ms"),
    ("Echo of 8 MiB", "calls", at("echo_8mib", "p50_ms"), "ms"),
    *((f"Echo of {title}", "values", at(title, "p50_ms"), "ms") for title in values.VALUES),
    ("Chain of 10 hooks", "hooks", at("chain_of_10", "p50_ms"), "ms"),
    ("Fan-out to 10 observers", "hooks", at("fanout_to_10", "p50_ms"), "ms"),
    ("Gateway, command, send, gateway", "chat", itemgetter("p50_ms"), "ms"),
    ("Reload of one plugin", "reload", at("on_request", "p50_ms"), "ms"),
    ("Calls failed by 20 reloads", "reload", at("on_request", "reloaded_plugin", "failed"), "calls"),
    ("Longest gap in 20 reloads", "reload", at("on_request", "reloaded_plugin", "longest_gap_ms"), "ms"),
    ("Neighbour's calls failed by an edit", "reload", at("on_file_edit", "neighbour", "failed"), "calls"),
    *(
        (f"{what}, {count} plugins{note}", f"start_{count}{variant}", figure, unit)
        for what, figure, unit in (("Launch until all answer", launch_ms, "ms"), ("Total PSS", memory, "MiB"))
        for variant, note in (("", ""), ("_one_supervisor", ", MaiBot's bare supervisor"))
        for count in (10, 50)
    ),
]

WITH_FLOOR = (
    "Tool round trip, p50",
    "Capability call",
    "Plugin-to-plugin API",
    "Fan-out to 10 observers",
    "Gateway, command, send, gateway",
    *(title for title, scenario, *_ in ROWS if scenario == "values"),
)
FLOOR_SCENARIOS = {scenario for title, scenario, *_ in ROWS if title in WITH_FLOOR}


def measure(command, home):
    environment = {**os.environ, "MAIBOT_INSTANCE_DIR": str(home), "TMPDIR": str(home)}
    finished = subprocess.run(command, cwd=home, env=environment, capture_output=True, check=False)
    if finished.returncode:
        sys.exit(f"{command} failed:\n{finished.stderr.decode(errors='replace')[-4000:]}")
    return json.loads((home / "result.json").read_text())


def shown(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder with maibot_baseline.py and workload/")
    parser.add_argument("maibot_python", type=Path, help="a Python that has MaiBot installed")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=list(dict.fromkeys(row[1] for row in ROWS)))
    parser.add_argument("--loop", choices=("uvloop", "asyncio"), default="uvloop", help="for Plugbay's host")
    options = parser.parse_args()
    peers, maibot_python = options.peers.absolute(), options.maibot_python.absolute()
    version = f"Python {platform.python_version()}"
    if subprocess.check_output([maibot_python, "--version"], text=True).strip() != version:
        sys.exit(f"Both sides must run on {version}. Delete .bench/ and run again.")

    side = Path(__file__).absolute().with_name("plugbay_side.py")
    commands = {
        "MaiBot": lambda scenario: (
            [maibot_python, values.__file__, peers]
            if scenario == "values"
            else [maibot_python, peers / "maibot_baseline.py", "--worker", scenario]
        ),
        "Plugbay": lambda scenario: [sys.executable, side, peers, scenario, options.loop],
    }
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="plugbay-bench-") as scratch:
        for host, command in commands.items():
            Path(scratch, host).mkdir()
            measure(command("start_1"), Path(scratch, host))  # A first boot creates databases.
        for repeat in range(1, options.repeat + 1):
            for scenario in options.only:
                print(f"{repeat}/{options.repeat} {scenario}", file=sys.stderr)
                for host, command in commands.items():
                    runs[host, scenario].append(measure(command(scenario), Path(scratch, host)))
                if scenario in FLOOR_SCENARIOS:
                    floor = [sys.executable, side.with_name("floor.py"), peers, scenario]
                    runs["floor", scenario].append(measure(floor, Path(scratch)))

    print(f"{version}, {os.cpu_count()} cores, {options.loop}, medians of {options.repeat}\n")
    print("| Work | MaiBot | Plugbay | Plugbay is better by | Floor |\n|---|--:|--:|--:|--:|")
    for title, scenario, figure, unit in ROWS:
        if scenario in options.only:
            theirs, ours = (statistics.median(map(figure, runs[host, scenario])) for host in commands)
            ratio = ours / theirs if unit == "calls/s" else theirs / ours if ours else None
            cells = [title, shown(theirs, unit), shown(ours, unit), f"{ratio:.2f}x" if ratio else "", ""]
            if title in WITH_FLOOR:
                cells[-1] = shown(statistics.median(map(figure, runs["floor", scenario])), unit)
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
