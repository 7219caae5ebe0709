"""A command cancelled between its write and its read leaves a reply behind for the next command."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Store(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data.upper())


class Client:
    def __init__(self, address):
        self.address = address
        self.reader = self.writer = None

    async def get(self, key):
        if self.writer is None or self.writer.is_closing():
            self.reader, self.writer = await asyncio.open_connection(*self.address)
        self.writer.write(key + b"\n")
        try:
            return (await self.reader.readline()).strip()
        except asyncio.CancelledError:
            if FIXED:
                self.writer.close()
            raise


async def monitor(client):
    while True:
        await client.get(b"health")
        await asyncio.sleep(60)


async def main():
    async with await asyncio.get_running_loop().create_server(Store, "127.0.0.1", 0) as server:
        client = Client(server.sockets[0].getsockname())
        await client.get(b"hello")
        watcher = asyncio.create_task(monitor(client))
        await asyncio.sleep(0.2)
        watcher.cancel()
        await asyncio.wait([watcher])
        value = await client.get(b"basket")
        client.writer.close()
        await client.writer.wait_closed()
    assert value == b"BASKET", value


asyncio.run(main())
