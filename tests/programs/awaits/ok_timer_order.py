"""A short sleep ends before a much longer one, and a deadline fires only on work that is too slow."""

import asyncio


async def nap(log, seconds):
    await asyncio.sleep(seconds)
    log.append(seconds)


async def main():
    log = []
    slow = asyncio.create_task(nap(log, 0.2))
    quick = asyncio.create_task(nap(log, 0.01))
    done, _ = await asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED)
    assert done == {quick}
    await slow
    assert log == [0.01, 0.2], log

    await asyncio.wait_for(nap(log, 0.01), 1)
    try:
        await asyncio.wait_for(nap(log, 60), 0.02)
    except TimeoutError:
        log.append("timed out")
    assert log[2:] == [0.01, "timed out"], log


asyncio.run(main())
