"""Runs a folder of other people's plugins on Plugbay and prints how each fares. See docs/compatibility.md."""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from drives import DRIVES
from jail import jailed
from shelf import Shelf
from trial import CHECKS, Result

from plugbay_host.home import Home
from plugbay_host.terminal import printable

HERE: Final = Path(__file__).resolve().parent
_COLUMNS: Final = (*CHECKS, "drive")
_WORKERS: Final = 2
_CACHE: Final = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plugbay" / "corpus"

Job = dict[str, Any]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with one folder for each plugin")
    parser.add_argument("--expected", type=Path, help="JSON: what the upstream SDK reports for each")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="ids that contain one of these"
    )
    parser.add_argument("--skip", choices=["trial", "drive"], help="leave out one half of the work")
    parser.add_argument(
        "--measure", type=int, metavar="COUNT", help="instead, time one host with so many plugins"
    )
    return parser.parse_args()


async def _work(shelf: Shelf, jobs: Iterator[Job], readable: list[Path], results: dict[str, Result]) -> None:
    with tempfile.TemporaryDirectory(prefix="corpus-") as scratch:
        command = jailed([sys.executable, str(HERE / "worker.py")], Path(scratch), readable)
        pipe = asyncio.subprocess.PIPE
        worker = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=1 << 24)
        assert worker.stdin and worker.stdout
        worker.stdin.write(f"{shelf.dumps()}\n".encode())
        for job in jobs:
            worker.stdin.write(f"{json.dumps(job)}\n".encode())
            if not (line := await worker.stdout.readline()):
                raise SystemExit(f"The jail ended during {job['plugin']}. It needs unshare, setpriv and ip.")
            done, result = Result(**json.loads(line)), results[job["plugin"]]
            result.checks |= done.checks
            result.notes += done.notes
            result.lacks = result.lacks or done.lacks
            verdict = "FAILED" if any(done.checks.values()) else "lacks a program" if done.lacks else "ok"
            print(f"{job['kind']} {printable(job['plugin'])}: {verdict}", file=sys.stderr)
        worker.stdin.close()
        await worker.wait()


def _table(results: dict[str, Result]) -> Iterator[str]:
    width = max(map(len, results))

    def row(name: str, cells: list[str]) -> str:
        padded = (cell.ljust(len(column)) for cell, column in zip(cells, _COLUMNS, strict=True))
        return "  ".join([name.ljust(width), *padded]).rstrip()

    yield row("plugin", list(_COLUMNS))
    for name, result in results.items():
        verdicts = {check: "FAIL" if wrong else "ok" for check, wrong in result.checks.items()}
        verdicts |= {"serving": "lacks"} if result.lacks else {}
        yield row(name, [verdicts.get(column, "-") for column in _COLUMNS])
    ran = [[each.checks[column] for each in results.values() if column in each.checks] for column in _COLUMNS]
    yield row(f"passed, of {len(results)}", [str(outcomes.count(None)) for outcomes in ran])
    for name, result in results.items():
        lines = [textwrap.shorten(note, 300, break_long_words=True) for note in result.notes]
        lines += (
            [f"Not tried, as it needs a program that it does not ship: {result.lacks}"]
            if result.lacks
            else []
        )
        lines += [f"FAIL {check}: {wrong}" for check, wrong in result.checks.items() if wrong]
        if lines:
            yield f"\n{name}\n{textwrap.indent(chr(10).join(lines), '  ')}"


async def _measure(shelf: Shelf, candidates: list[str], count: int, readable: list[Path]) -> bool:
    name, result = f"{count} plugins", Result()
    job = {"kind": "measure", "plugin": name, "candidates": candidates, "count": count}
    await _work(shelf, iter([job]), readable, {name: result})
    print(printable("\n".join([*result.notes, *filter(None, result.checks.values())])))
    return not result.checks


async def main(options: argparse.Namespace) -> bool:
    corpus, cache = options.corpus.resolve(), Home(_CACHE)
    listed = json.loads(options.expected.read_bytes()) if options.expected else []
    expected = {entry["plugin_id"]: entry for entry in listed}
    shelf = await Shelf.stock(corpus, cache)
    if not shelf:
        raise SystemExit(f"{corpus}: no folder in it has a plugin.py.")
    chosen = [name for name in sorted({*shelf, *expected}) if any(text in name for text in options.only)]
    if not chosen:
        raise SystemExit(f"No plugin's id contains {' or '.join(options.only)}.")
    environments = {Path(entry.environment).parent for entry in shelf.values() if entry.environment}
    readable = [HERE.parent, corpus, Path(sys.base_prefix), Path(sys.prefix), *environments]
    if options.measure:
        return await _measure(shelf, [name for name in chosen if name in shelf], options.measure, readable)
    results = {name: Result({} if name in shelf else {"serving": f"not in {corpus}"}) for name in chosen}
    jobs = (
        {"kind": kind, "plugin": name, "expected": expected.get(name)}
        for name in chosen
        for kind in ("trial", "drive")
        if name in shelf and kind != options.skip
        if kind == "trial" or (name in DRIVES and shelf.keys() >= set(DRIVES[name].plugins))
    )
    await asyncio.gather(*(_work(shelf, jobs, readable, results) for _ in range(_WORKERS)))
    print(printable("\n".join(_table(results))))
    return not any(any(result.checks.values()) for result in results.values())


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(_arguments())))
