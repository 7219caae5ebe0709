"""A child's output is taken as complete when the child exits, though the pipe may be read later."""

import asyncio
import subprocess
import sys

FIXED = "--fixed" in sys.argv


class Capture(asyncio.SubprocessProtocol):
    def __init__(self):
        loop = asyncio.get_running_loop()
        self.chunks = []
        self.output = loop.create_future()
        self.finished = loop.create_future()

    def pipe_data_received(self, fd, data):
        self.chunks.append(data)

    def process_exited(self):
        if not FIXED:
            self.output.set_result(b"".join(self.chunks))

    def connection_lost(self, error):
        if FIXED:
            self.output.set_result(b"".join(self.chunks))
        self.finished.set_result(None)


async def main():
    transport, capture = await asyncio.get_running_loop().subprocess_exec(
        Capture,
        sys.executable,
        "-S",
        "-c",
        "import os; os.write(1, b'ready')",
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    output = await capture.output
    await capture.finished
    transport.close()
    assert output == b"ready", output


asyncio.run(main())
