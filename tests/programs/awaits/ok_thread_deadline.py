"""Real work of 50 ms in a thread finishes well inside a deadline of five seconds."""

import asyncio
import concurrent.futures
import time


def blocking_double(number):
    time.sleep(0.05)
    return number * 2


async def main():
    result = await asyncio.wait_for(asyncio.to_thread(blocking_double, 21), 5)
    assert result == 42, result

    loop, order = asyncio.get_running_loop(), []
    with concurrent.futures.ThreadPoolExecutor(max_workers=1) as pool:
        async with asyncio.timeout(5):
            result = await loop.run_in_executor(pool, blocking_double, 4)
            await asyncio.gather(*(loop.run_in_executor(pool, order.append, n) for n in range(3)))
    assert result == 8, result
    assert order == [0, 1, 2], order  # a single worker takes its jobs in turn


asyncio.run(main())
