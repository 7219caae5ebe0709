"""A query that takes five times as long as its timeout should time out, as it does on stock Python."""

import asyncio
import os

import asyncpg

import asyncgraph as ag


async def main():
    db = await asyncpg.connect(os.environ["POSTGRESQL_URL"])
    await db.execute("create function pg_temp.report() returns void as 'select pg_sleep(0.5)' language sql")
    try:
        async with asyncio.timeout(0.1):
            await db.execute("select pg_temp.report()")
        return "answered"
    except TimeoutError:
        return "timed out"
    finally:
        db.terminate()


assert asyncio.run(main()) == "timed out"
result = ag.explore(main, max_seconds=10)
assert "timed out" in result.values_of(), (result.verdict, result.values_of())
