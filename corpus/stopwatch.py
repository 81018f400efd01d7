"""Starts a host on the home that it is given, and prints its figures as JSON.

A process of its own, so that the time includes Plugbay's imports and the memory none of the corpus run's.
"""

import asyncio
import json
import logging
import sys
import time
from typing import Any, Final

import psutil
import uvloop

import plugbay_host

# For what plugins start in the background once they have loaded.
_SETTLE: Final = 1.0


async def _figures(home: str) -> dict[str, Any]:
    began = time.perf_counter()
    async with plugbay_host.Host(home) as host:
        start = time.perf_counter() - began
        await asyncio.sleep(_SETTLE)
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        pss = sum(each.memory_full_info().pss for each in family if each.status() != psutil.STATUS_ZOMBIE)
        reloads = {}
        for name in [name for name, status in host.status().items() if status.state == "serving"]:
            began = time.perf_counter()
            await host.reload(name)
            reloads[name] = time.perf_counter() - began
    return {"start": start, "pss": pss, "reloads": reloads}


if __name__ == "__main__":
    logging.disable()
    print(json.dumps(uvloop.run(_figures(sys.argv[1]))))
