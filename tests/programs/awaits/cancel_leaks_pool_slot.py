"""A request joins the pool's line one wait before its clean-up starts, so a cancel there leaves it in line."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Pool:
    def __init__(self):
        self.line = []

    async def close_idle_connections(self):
        await asyncio.sleep(0.005)

    async def request(self, name):
        self.line.append(name)
        if not FIXED:
            await self.close_idle_connections()
        try:
            if FIXED:
                await self.close_idle_connections()
            await asyncio.sleep(0.005)  # send
            await asyncio.sleep(60)  # the peer is slow to answer
        finally:
            self.line.remove(name)


async def main():
    pool = Pool()
    download = asyncio.create_task(pool.request("download"))
    await asyncio.sleep(0.1)
    download.cancel()  # the user went away
    await asyncio.wait([download])
    assert pool.line == [], pool.line


asyncio.run(main())
