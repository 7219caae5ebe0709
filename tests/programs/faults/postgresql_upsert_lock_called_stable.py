"""An upsert locks the row that it meets, so it races with SKIP LOCKED even if it is rolled back."""

import asyncio
import os

import asyncpg

import asyncgraph as ag


async def main():
    one, two = [await asyncpg.connect(os.environ["POSTGRESQL_URL"]) for _ in range(2)]
    await two.execute(
        "create table if not exists hits(id int primary key); insert into hits values (1) on conflict do nothing"
    )

    async def change():
        for sql in ("begin", "insert into hits values (1) on conflict (id) do update set id = 1", "rollback"):
            await one.execute(sql)

    async def look():
        for _ in range(5):
            await two.execute("select 1")
        return await two.fetchval("select id from hits where id = 1 for update skip locked")

    _, seen = await asyncio.gather(change(), look())
    await one.close(), await two.close()
    return seen


result = ag.explore(main, max_seconds=30)
assert result.verdict == "unstable", result.verdict
