"""A scenario beside the baseline's own: echoes of structured values. `values.py PEERS` runs it on MaiBot."""

import asyncio
import sys
from functools import partial
from importlib import import_module
from pathlib import Path


def records(count):
    return [{"id": n, "name": f"user {n}", "tags": ["a", "b"], "score": n / 3} for n in range(count)]


# Each one's title, rounds and value.
VALUES = {
    "100 records": (300, partial(records, 100)),
    "10,000 records": (33, partial(records, 10_000)),
    "30,000 records": (22, partial(records, 30_000)),
    "300 vectors of 1,536 floats": (22, lambda: [[n / 7 for n in range(1536)] for _ in range(300)]),
    "250,000 Chinese characters": (110, lambda: "麦" * 250_000),
}


def add_to(baseline):
    async def scenario(instance):
        (plugin,) = baseline.install(instance, 1)
        async with baseline.Host(instance) as host:
            return {
                title: await baseline.timed(rounds, partial(host.echo, plugin, make()))
                for title, (rounds, make) in VALUES.items()
            }

    baseline.SCENARIOS["values"] = scenario


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    add_to(baseline := import_module("maibot_baseline"))
    asyncio.run(baseline.work("values", Path.cwd()))
