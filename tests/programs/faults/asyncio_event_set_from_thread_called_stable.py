"""`explore` should not say stable when a thread sets an `asyncio.Event` directly, which wakes the loop only if it
was not yet asleep."""

import asyncio
import threading
import time

import asyncgraph as ag


def main(work=lambda: None):
    async def serve():
        ready, began = asyncio.Event(), time.monotonic()
        threading.Thread(target=lambda: work() or ready.set()).start()
        try:
            await asyncio.wait_for(ready.wait(), 2)
        except TimeoutError:
            pass
        return "late" if time.monotonic() - began > 1.5 else "prompt"

    return asyncio.run(serve())


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
