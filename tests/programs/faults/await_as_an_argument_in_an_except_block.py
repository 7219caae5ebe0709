"""A call whose argument is awaited inside an except block is watched with no crash (the interpreter segfaults on
Python 3.12, 3.13 and 3.14)."""

import asyncio

import asyncgraph


async def tidy():
    await asyncio.sleep(0)


async def main():
    try:
        raise KeyError
    except KeyError:
        return bool(await tidy())


assert asyncio.run(main()) is False
assert asyncgraph.explore(main).values_of() == [False]
