"""A timer whose deadline the program has seen pass fires in the next turn on asyncio, so no order should hold it
back.
"""

import asyncio

import asyncgraph as ag


async def main():
    loop, fired = asyncio.get_running_loop(), []
    loop.call_at(loop.time() - 1, fired.append, True)
    for _ in range(5):
        await asyncio.sleep(0)
    return bool(fired)


assert asyncio.run(main())
assert (found := ag.explore(main).values_of()) == [True], found
