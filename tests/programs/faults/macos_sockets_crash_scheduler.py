"""A program with a socket should run where getsockopt(SO_ACCEPTCONN) fails with ENOPROTOOPT, as it always does on
macOS.
"""

import asyncio
import socket

import asyncgraph as ag

socket.SO_ACCEPTCONN = 0x7FFF  # an option that this kernel lacks, so that it answers as macOS does


async def main():
    async def reply(reader, writer):
        await asyncio.sleep(0.1)
        writer.write(b"hello")
        writer.close()

    async with await asyncio.start_server(reply, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        data = await reader.read()
        writer.close()
        return data


assert asyncio.run(main()) == b"hello"
try:
    assert ag.run(main, seed=0) == b"hello"
except OSError as error:
    raise AssertionError(f"the scheduler's own call fails the program: {error!r}") from None
