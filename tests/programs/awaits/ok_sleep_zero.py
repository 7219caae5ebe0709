"""One sleep(0) lets a new task reach its first wait, and tasks that only yield take strict turns."""

import asyncio


async def listen(listeners):
    future = asyncio.get_running_loop().create_future()
    listeners.append(future)
    return await future


async def take_turns(log, letter):
    for _ in range(3):
        log.append(letter)
        await asyncio.sleep(0)


async def main():
    listeners = []
    listener = asyncio.create_task(listen(listeners))
    await asyncio.sleep(0)
    listeners[0].set_result("hello")
    assert await listener == "hello"

    log = []
    await asyncio.gather(take_turns(log, "a"), take_turns(log, "b"))
    assert "".join(log) == "ababab", log


asyncio.run(main())
