"""A worker thread calls back into the loop and waits for the answers; its callbacks keep their order."""

import asyncio


async def square(number):
    await asyncio.sleep(0.005)
    return number * number


def worker(loop, progress):
    for step in range(3):
        loop.call_soon_threadsafe(progress.append, step)
    futures = [asyncio.run_coroutine_threadsafe(square(n), loop) for n in (2, 3)]
    results = [future.result(timeout=5) for future in futures]
    loop.call_soon_threadsafe(progress.append, "last")
    return results


async def main():
    progress = []
    results = await asyncio.to_thread(worker, asyncio.get_running_loop(), progress)
    assert results == [4, 9], results
    assert progress == [0, 1, 2, "last"], progress


asyncio.run(main())
