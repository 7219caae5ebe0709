"""Retries back off, and time.monotonic agrees with the sleeps and with the loop's clock."""

import asyncio
import time


async def flaky(attempts):
    attempts.append(time.monotonic())
    if len(attempts) < 4:
        raise ConnectionError("try again")
    return "done"


async def main():
    loop = asyncio.get_running_loop()
    attempts, pause, result = [], 0.02, None
    loop_start, give_up = loop.time(), time.monotonic() + 5
    while result is None and time.monotonic() < give_up:
        try:
            result = await flaky(attempts)
        except ConnectionError:
            await asyncio.sleep(pause)
            pause *= 2
    assert result == "done"
    gaps = [later - earlier for earlier, later in zip(attempts, attempts[1:])]
    assert all(gap > least - 0.001 for gap, least in zip(gaps, [0.02, 0.04, 0.08])), gaps
    assert loop.time() - loop_start > 0.139


asyncio.run(main())
