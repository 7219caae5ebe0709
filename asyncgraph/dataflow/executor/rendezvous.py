"""Finds an op that waits, through a queue or an event, for an op that their declared conflict keeps from starting."""

from __future__ import annotations

import gc
import inspect
import itertools
import types
from types import FrameType, ModuleType
from typing import Any

import anyio
import numpy as np

from ...core.text import listing
from ...core.walk import reachable
from ...errors import DeadlineExceededError, OpError
from ...runtime.frames import awaited_frames, primitive_awaited, primitive_name
from ..graph.graph import Graph
from ..graph.ops import Operation
from .claims import PROCESS_CLAIMS, PROCESS_LOCK
from .overlap import Job, Overlap, resolved

_SEARCHED_OBJECTS = 5000


def find_rendezvous(overlap: Overlap) -> OpError | None:
    with PROCESS_LOCK:
        pairs = [(job, holder) for job in overlap.claimants for holder in PROCESS_CLAIMS.ahead_of(job)]
    pairs += [(job, holder) for job in overlap.order.waiting for holder in overlap.order.ahead_of(job)]
    for job, holder in pairs:
        if job.task is None or holder.task is None or not job.keys or holder.worker is None:
            continue
        function, other = job.task.node.function, holder.task.node.function
        assert function is not None and other is not None
        awaited = _awaited(holder)
        # Two calls of one function that both wait are two takers, and neither serves the other.
        is_twin = _plain(function.call) is _plain(other.call) and not _may_give(_plain(function.call))
        if awaited is not None and not is_twin and _mentions([function.call, *map(resolved, job.arguments)], awaited):
            names = listing(sorted({repr(key.text) for key in job.keys}))
            return DeadlineExceededError.because(
                f"{holder.task.name!r} waits on {primitive_name(awaited)} that {job.task.name!r} uses too, but that op "
                f"cannot start until the first has ended, since both name {names}. A queue or an event orders its own "
                "users: leave it out of reads= and writes=.",
                holder.task.op,
            )
    return None


def _awaited(job: Job) -> Any:
    if isinstance(job.worker, anyio.CancelScope):
        tasks = [
            info for info in anyio.get_running_tasks() if any(f.f_locals.get("job") is job for f in _frames(info.coro))
        ]
        frames = _frames(tasks[0].coro) if tasks else []
    else:
        frames = awaited_frames(job.worker)
    awaited = primitive_awaited(frames)
    return None if primitive_name(awaited) in ("a lock", "a semaphore") else awaited


def _frames(coroutine: Any) -> list[FrameType]:
    return awaited_frames(types.SimpleNamespace(get_coro=lambda: coroutine))


def _plain(call: Any) -> Any:
    return inspect.unwrap(getattr(call, "func", call))


def _may_give(function: Any) -> bool:
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return any(name.startswith(("put", "set", "send", "notify")) for name in names)


def _mentions(starts: list[Any], wanted: Any) -> bool:
    shared = getattr(wanted, "_state", wanted)  # the two ends of a stream have one state
    objects = {id(each): each for each in starts}

    def inside(key: int) -> list[int]:
        each = objects[key]
        if isinstance(each, types.FunctionType):
            named = [each.__globals__[name] for name in each.__code__.co_names if name in each.__globals__]
            found = [*named, *(each.__closure__ or ()), *(each.__defaults__ or ())]
        elif isinstance(each, np.ndarray):
            found = list(each.flat[:100]) if each.dtype == object else []
        else:
            found = [] if isinstance(each, type | ModuleType | Graph | Operation) else gc.get_referents(each)
        objects.update({id(item): item for item in found})
        return list(map(id, found))

    near = itertools.islice(reachable(list(objects), inside), _SEARCHED_OBJECTS)
    return any(objects[key] is wanted or (objects[key] is shared and not isinstance(shared, str)) for key in near)
