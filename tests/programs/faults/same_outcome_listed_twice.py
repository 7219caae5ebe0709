"""`explore` should not call a program unstable with one outcome listed twice, just because its first run filled a
cache.
"""

import asyncio

import asyncgraph as ag

cache = {}


async def main():
    was_cached = "key" in cache
    cache["key"] = 1
    await asyncio.gather(asyncio.sleep(0.01), asyncio.sleep(0.01))
    return "hit" if was_cached else "miss"


result = ag.explore(main, max_seconds=10)
values = [outcome.values for outcome in result.outcomes]
assert len(set(values)) == len(values), f"{result.verdict}, with the outcomes {values}"
