"""A TRUNCATE that waits for a reader's transaction should be known to wait, and not cost five seconds a run."""

import asyncio
import os

import asyncpg

import asyncgraph as ag


async def main():
    reader, cleaner = [await asyncpg.connect(os.environ["POSTGRESQL_URL"]) for _ in range(2)]
    await cleaner.execute("create table if not exists cache(v int)")
    async with reader.transaction():
        await reader.fetch("select v from cache")
        cleaning = asyncio.create_task(cleaner.execute("truncate cache"))
        await asyncio.sleep(0.05)
    await cleaning
    await reader.close(), await cleaner.close()


ag.run(asyncio.sleep, 0)
started = os.times().elapsed
ag.run(main, seed=0)
assert (seconds := os.times().elapsed - started) < 4, seconds
