"""A pool releases its lock after a connection error but not after a timeout, so later senders would block."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Pool:
    def __init__(self):
        self.lock = asyncio.Lock()
        self.connection = None

    async def acquire(self):
        await self.lock.acquire()
        try:
            if self.connection is None:
                await asyncio.sleep(0.02)  # dial
                self.connection = []
        except BaseException if FIXED else OSError:
            self.lock.release()
            raise
        self.lock.release()
        return self.connection


async def notify(pool, text):
    try:
        connection = await asyncio.wait_for(pool.acquire(), 1)
    except TimeoutError:
        return
    connection.append(text)


async def main():
    pool = Pool()
    await asyncio.gather(notify(pool, "ping"), return_exceptions=True)
    assert not pool.lock.locked(), "nobody is sending, yet the lock is held"


asyncio.run(main())
