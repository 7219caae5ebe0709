"""A receive call takes a message and then waits again, so a timeout in between loses the message."""

import asyncio
import collections
import sys

FIXED = "--fixed" in sys.argv


async def receive(frames):
    if FIXED:
        await asyncio.sleep(0.01)  # flow control
        return frames.popleft()
    frame = frames.popleft()
    await asyncio.sleep(0.01)  # flow control
    return frame


async def poll(frames, received):
    for _ in range(5):
        if not frames:
            break
        try:
            async with asyncio.timeout(1):
                received.append(await receive(frames))
        except TimeoutError:
            pass  # nothing yet; try again


async def main():
    sent = ["one", "two", "three"]
    frames, received = collections.deque(sent), []
    await asyncio.gather(poll(frames, received), return_exceptions=True)
    assert received + list(frames) == sent, received


asyncio.run(main())
