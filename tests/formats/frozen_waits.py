"""The program behind the frozen samples of waits. Neither it nor they may change: later releases must replay them."""

import asyncio

import asyncgraph as ag

x = ag.Variable(0, name="x")
session = ag.Session()
session.run(x.initializer)
steps = {"a": x.assign_add(1), "b": x.assign_add(10)}


async def request(name):
    await asyncio.sleep(0.001)
    try:
        async with asyncio.timeout(5):
            await asyncio.sleep(0.001)
    except TimeoutError:
        print(name, "is late")
    await session.run_async(steps[name])
    print(await asyncio.to_thread(name.upper))


async def main():
    await asyncio.gather(*map(request, steps))
    print(session.run(x))


asyncio.run(main())
