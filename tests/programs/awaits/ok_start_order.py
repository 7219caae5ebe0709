"""Tasks start in the order they were made, and callbacks run in the order they were queued."""

import asyncio


async def note(log, name):
    log.append(name)


async def main():
    loop, log = asyncio.get_running_loop(), []
    first = asyncio.create_task(note(log, "first"))
    loop.call_soon(log.append, "callback")
    second = asyncio.create_task(note(log, "second"))
    log.append("main")
    await asyncio.gather(second, first)
    assert log == ["main", "first", "callback", "second"], log

    log.clear()
    future = loop.create_future()
    for number in range(3):
        future.add_done_callback(lambda _, number=number: log.append(number))
    loop.call_soon(future.set_result, None)
    await future
    assert log == [0, 1, 2], log


asyncio.run(main())
