"""`explore` should not say stable when a `to_thread` job can get either worker, and so another job's
`threading.local`."""

import asyncio
import threading

import asyncgraph as ag


def main(work=lambda: None):
    local = threading.local()

    def job(user=None, pause=int):
        pause()
        if user:
            local.user = user
        return getattr(local, "user", "guest")

    async def serve():
        await asyncio.gather(asyncio.to_thread(job, "admin", work), asyncio.to_thread(job))
        return await asyncio.to_thread(job)

    return asyncio.run(serve())


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
