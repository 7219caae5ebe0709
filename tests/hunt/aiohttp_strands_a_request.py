"""aiohttp leaves a request queued for ever although no connection is in use. Stock Python, with one placed cancel.

With `limit=1`, the second request is woken for the free slot and is cancelled before it runs, as a timeout would do.
Nothing then wakes the third.
"""

import asyncio

import aiohttp


async def serve(reader, writer):
    await reader.read(4096)
    await asyncio.sleep(0.05)
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"

    class Connector(aiohttp.TCPConnector):
        def _release_waiter(self):
            super()._release_waiter()
            requests[1].cancel()

    async with server, aiohttp.ClientSession(connector=Connector(limit=1, force_close=True)) as session:

        async def get():
            async with session.get(url) as response:
                return response.status

        requests = [asyncio.create_task(get()) for _ in range(3)]
        _, pending = await asyncio.wait(requests, timeout=2)
        assert not pending, f"aiohttp {aiohttp.__version__}: the third request still waits for a connection"


asyncio.run(main())
