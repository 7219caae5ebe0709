"""asyncio-connection-pool 1.1.1 loses a connection for good. Stock Python, with one placed cancel.

A helper task takes the connection for a caller that waits. If a timeout cancels the caller after the helper has
ended and before it has woken, the connection counts as in use and nobody has it.
"""

import asyncio

from asyncio_connection_pool import ConnectionPool, ConnectionStrategy


class Strategy(ConnectionStrategy):
    async def make_connection(self):
        return object()

    def connection_is_closed(self, connection):
        return False

    async def close_connection(self, connection):
        pass


async def main():
    pool = ConnectionPool(strategy=Strategy(), max_size=1)

    async def use():
        async with pool.get_connection():
            pass

    async with pool.get_connection():
        waiting = asyncio.create_task(use())
        await asyncio.sleep(0.01)
    await asyncio.sleep(0)  # the helper takes the connection
    waiting.cancel()
    _, pending = await asyncio.wait([asyncio.create_task(use())], timeout=2)
    assert not pending, "nobody has the connection, and a new caller waits for it"


asyncio.run(main())
