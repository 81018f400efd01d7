"""Inside the jail: reads its orders from standard input, and prints one JSON result for each job."""

import json
import logging
import sys
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, Final

import anyio
import uvloop
from drives import DRIVES
from footprint import measure
from shelf import Shelf
from trial import Result, try_plugin

from plugbay_host.home import Home

_JOB_TIMEOUT: Final = 120


async def _do(shelf: Shelf, job: dict[str, Any], home: Home) -> Result:
    if job["kind"] == "measure":
        return Result(notes=await measure(shelf, job["candidates"], job["count"], home))
    with anyio.fail_after(_JOB_TIMEOUT):
        if job["kind"] == "trial":
            return await try_plugin(shelf, job["plugin"], job["expected"], home)
        return await DRIVES[job["plugin"]].run(shelf, home)


async def main() -> None:
    logging.disable()
    shelf = Shelf.loads(sys.stdin.readline())
    for job in map(json.loads, sys.stdin):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            home = Home(Path(scratch))
            try:
                result = await _do(shelf, job, home)
            except Exception:
                result = Result({job["kind"]: traceback.format_exc(limit=-3)})
        print(json.dumps(asdict(result)), flush=True)


if __name__ == "__main__":
    uvloop.run(main())
