"""A failure in a task group cancels the other task and comes out as an exception group."""

import asyncio


async def fail():
    await asyncio.sleep(0.01)
    raise ValueError("bad input")


async def linger(log):
    try:
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        await asyncio.sleep(0.01)
        log.append("cleaned up")
        raise KeyError("while closing") from None


async def main():
    log = []
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            group.create_task(linger(log))
    except* ValueError:
        log.append("value")
    except* KeyError:
        log.append("key")
    assert log == ["cleaned up", "value", "key"], log


asyncio.run(main())
