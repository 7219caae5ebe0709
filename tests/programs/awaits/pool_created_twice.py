"""A pool is built on first use, and a caller that arrives during the build makes a second one."""

import contextlib
import sys

import anyio

FIXED = "--fixed" in sys.argv


class Database:
    def __init__(self):
        self.pool = None
        self.pools_built = 0
        self.guard = anyio.Lock(fast_acquire=True) if FIXED else contextlib.nullcontext()

    async def build_pool(self):
        await anyio.sleep(0.010)
        self.pools_built += 1
        return ["connection of pool %d" % self.pools_built]

    async def get_pool(self):
        async with self.guard:
            if self.pool is None:
                self.pool = await self.build_pool()
        return self.pool


async def request(database):
    await anyio.sleep(0.011)
    await database.get_pool()


async def main():
    database = Database()
    async with anyio.create_task_group() as group:
        group.start_soon(database.get_pool)
        group.start_soon(request, database)
    assert database.pools_built == 1, database.pools_built


anyio.run(main)
