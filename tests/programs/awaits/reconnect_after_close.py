"""A reconnect that is slow to come round brings the link back up after the user has closed it."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Link:
    def __init__(self):
        self.wanted = True
        self.up = False

    async def reconnect(self):
        if not self.wanted:
            return
        await asyncio.sleep(0.01)  # back off
        await asyncio.sleep(0.01)  # dial
        if FIXED and not self.wanted:
            return
        self.up = True

    def close(self):
        self.wanted = False
        self.up = False


async def main():
    link = Link()
    retry = asyncio.create_task(link.reconnect())
    await asyncio.sleep(0.15)
    link.close()
    await retry
    assert not link.up, "the link is up after close"


asyncio.run(main())
