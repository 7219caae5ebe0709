"""A pool of threads. Each job is an actor, whichever worker runs it: see `runtime/threads/lifecycle.py`.

So all that decides only which worker that is, is soft.
"""

from __future__ import annotations

from types import FrameType

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.frames import module_of
from ...runtime.threads.locks import POOLS
from ..log import Function
from .condition import past_conditions
from .rules import Primitive, soft


def is_in_an_executor(frame: FrameType | None) -> bool:
    """`submit`, `wait` and `as_completed` are atomic for as long as they hold a lock."""
    frame = past_conditions(frame)
    return frame is not None and module_of(frame).startswith("concurrent.futures.")


def counts_idle_workers(function: Function, thread: FrameType | None) -> bool:
    return function.qualname.startswith("Semaphore") and thread is not None and module_of(thread) == POOLS


PRIMITIVE = Primitive(
    {
        POOLS: {r"_WorkItem\.run|WorkerContext\.run": soft()},
        "anyio._backends._asyncio": {
            r"WorkerThread\.|AsyncIOBackend\.(run_sync_in_worker_thread|current_default_thread_limiter)": soft(),
            r"find_root_task": soft(),
        },
        "trio._threads": {
            r"to_thread_run_sync|current_default_thread_limiter|ThreadPlaceholder|_ActiveThreadCount|_track": soft()
        },
    }
)
