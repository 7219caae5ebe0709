"""Connecting and sending take the same two locks in opposite orders, and can block each other for ever."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Connection:
    def __init__(self):
        self.state_lock = asyncio.Lock()
        self.write_lock = asyncio.Lock()
        self.sent = []

    async def connect(self):
        async with self.state_lock:
            await asyncio.sleep(0.010)  # the handshake
            async with self.write_lock:
                self.sent.append("greeting")

    async def request(self):
        await asyncio.sleep(0.011)  # the body is prepared
        outer, inner = self.write_lock, self.state_lock
        if FIXED:
            outer, inner = inner, outer
        async with outer, inner:
            self.sent.append("request")


async def main():
    connection = Connection()
    await asyncio.gather(connection.connect(), connection.request())
    assert connection.sent == ["greeting", "request"], connection.sent


asyncio.run(main())
