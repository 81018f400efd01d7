"""`served` for a fixture, whose set-up and tear-down run in different tasks."""

import asyncio
from contextlib import asynccontextmanager

from web.served import served


@asynccontextmanager
async def held(host):
    entered, done = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold():
        async with served(host) as api:
            api.host = host
            entered.set_result(api)
            await done.wait()

    holding = asyncio.create_task(hold())
    try:
        yield await entered
    finally:
        done.set()
        await holding
