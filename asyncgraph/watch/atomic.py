"""Says which switch points and locks lie inside an operation of a thread's queue, event, semaphore or future.

Such an operation is written in Python, around a lock of its own. To the prover it is one event. So it has a switch
point at its start, and the points inside it count for nothing.
"""

from __future__ import annotations

import functools
from types import FrameType

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.frames import module_of

START = "operation"  # ends the label of the point at which one starts
_CLASSES = {
    "queue": ("Queue.", "LifoQueue.", "PriorityQueue."),
    "threading": ("Event.", "Semaphore.", "BoundedSemaphore.", "Barrier."),
    "concurrent.futures._base": ("Future.",),
}


@functools.lru_cache(1024)
def is_atomic(module: str, function: str) -> bool:
    return function.startswith(_CLASSES.get(module, ()))


def past_conditions(frame: FrameType | None) -> FrameType | None:
    """A condition's methods belong to whoever uses it."""
    while frame is not None and frame.f_code.co_qualname.startswith("Condition.") and module_of(frame) == "threading":
        frame = frame.f_back
    return frame


def is_inside(frame: FrameType | None) -> bool:
    frame = past_conditions(frame)
    return frame is not None and is_atomic(module_of(frame), frame.f_code.co_qualname)


def is_in_an_executor(frame: FrameType | None) -> bool:
    """`submit`, `wait` and `as_completed` are atomic for as long as they hold a lock."""
    frame = past_conditions(frame)
    return frame is not None and module_of(frame).startswith("concurrent.futures.")
