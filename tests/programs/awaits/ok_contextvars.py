"""Each task keeps its own context variable across sleeps, timer callbacks and threads."""

import asyncio
import contextvars

request_id = contextvars.ContextVar("request_id", default="none")


async def handle(name):
    loop = asyncio.get_running_loop()
    inherited = request_id.get()
    request_id.set(name)
    await asyncio.sleep(0.01)
    from_timer = loop.create_future()
    loop.call_later(0.005, lambda: from_timer.set_result(request_id.get()))
    from_thread = await asyncio.to_thread(request_id.get)
    return [inherited, from_thread, await from_timer, request_id.get()]


async def main():
    request_id.set("outer")
    left, right = await asyncio.gather(handle("left"), handle("right"))
    assert left == ["outer", "left", "left", "left"], left
    assert right == ["outer", "right", "right", "right"], right
    assert request_id.get() == "outer"


asyncio.run(main())
