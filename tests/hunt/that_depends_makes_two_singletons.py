"""that-depends 4.2.1 makes a `Singleton` twice. Stock Python, with a factory that takes a moment.

`resolve_sync` holds a thread's lock and `resolve` an asyncio lock, so neither keeps the other out.
"""

import asyncio
import time

from that_depends.providers import Singleton


def connect():
    time.sleep(0.2)
    return object()


async def main():
    client = Singleton(connect)
    in_a_thread = asyncio.create_task(asyncio.to_thread(client.resolve_sync))
    await asyncio.sleep(0.05)
    assert await client.resolve() is await in_a_thread, "there are two instances"


asyncio.run(main())
