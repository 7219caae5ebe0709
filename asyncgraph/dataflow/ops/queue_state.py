"""A queue in a session. An op makes an Attempt; attempts at each end are served in arrival order.

Only the run that owns an attempt advances it. Other runs wake that run instead, so an attempt that is
withdrawn while it waits has never been half delivered.
"""

from __future__ import annotations

import _thread
import collections
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...errors import CancelledError, OpError, OutOfRangeError
from ..graph.ops import Operation
from .cells import contents, state_name
from .context import entropy

Element = tuple[Any, ...]


class Owner(Protocol):
    def wake(self) -> None: ...


class Attempt:
    """One queue op, from its arrival until it is served. `items` is what it has yet to add, or has taken."""

    def __init__(self, queue: Queue, items: Sequence[Element] = (), wanted: int = 0) -> None:
        self.queue = queue
        self.items = list(items)
        self.wanted = wanted
        self.moved = 0
        self.error: OpError | None = None
        self.owner: Any = None
        self.task: Any = None

    def line(self) -> collections.deque[Attempt]:
        return self.queue.adding

    def can_advance(self) -> bool:
        return True

    def advance(self) -> bool:
        """Move what can be moved; say whether the attempt is over."""
        raise NotImplementedError

    def undo(self) -> None:
        """Take back what an unfinished attempt has moved."""

    def outputs(self) -> Sequence[Any]:
        return ()


class Enqueue(Attempt):
    def can_advance(self) -> bool:
        queue = self.queue
        return queue.closed or self.moved == len(self.items) or len(queue.elements) < queue.capacity

    def advance(self) -> bool:
        queue = self.queue
        if queue.closed:
            self.error = CancelledError.because(f"Queue {queue.name!r} is closed.")
            return True
        fitting = self.items[self.moved : self.moved + max(queue.capacity - len(queue.elements), 0)]
        queue.elements.extend(fitting)
        self.moved += len(fitting)
        return self.moved == len(self.items)

    def undo(self) -> None:
        if self.moved:
            added = set(map(id, self.items))
            self.queue.elements = collections.deque(e for e in self.queue.elements if id(e) not in added)


class Close(Attempt):
    """Waits behind the enqueues that came before it."""

    def advance(self) -> bool:
        if self.queue.closed:
            self.error = CancelledError.because(f"Queue {self.queue.name!r} is already closed.")
        self.queue.closed = True
        return True


class Dequeue(Attempt):
    accepts_fewer = False

    def line(self) -> collections.deque[Attempt]:
        return self.queue.taking

    def can_advance(self) -> bool:
        return self.queue.closed or not self.wanted or self.queue.available() > 0

    def advance(self) -> bool:
        queue = self.queue
        possible = len(self.items) + queue.available()
        if queue.closed and possible < (min(self.wanted, 1) if self.accepts_fewer else self.wanted):
            self.undo()
            self.error = OutOfRangeError.because(
                f"Queue {queue.name!r} is closed and has insufficient elements "
                f"(requested {self.wanted}, current size {possible})."
            )
            return True
        for _ in range(min(self.wanted, possible) - len(self.items)):
            self.items.append(queue.take())
        return queue.closed or len(self.items) == self.wanted

    def undo(self) -> None:
        self.queue.elements.extendleft(reversed(self.items))
        self.queue.taken -= len(self.items)
        self.items = []

    def outputs(self) -> Sequence[Any]:
        return self.items[0]


class DequeueMany(Dequeue):
    def outputs(self) -> Sequence[Any]:
        queue = self.queue
        if not self.items:
            return [np.empty((0, *shape), dtype) for shape, dtype in zip(queue.shapes, queue.types, strict=True)]
        return [np.stack([contents(part) for part in parts]) for parts in zip(*self.items, strict=True)]


class DequeueUpTo(DequeueMany):
    accepts_fewer = True


class Queue:
    """A queue in one session. Hold `lock` to use it."""

    def __init__(self, op: Operation, data_seed: int) -> None:
        self.op = op
        self.name = state_name(op)
        self.capacity = op.attrs["capacity"] if op.attrs.get("capacity", -1) >= 0 else 2**31 - 1
        self.types = [dtype.numpy for dtype in op.attrs["component_types"]]
        self.shapes = [tuple(shape.as_list()) for shape in op.attrs.get("shapes", ())]
        self.reserve = op.attrs.get("min_after_dequeue", 0)
        self.entropy = entropy(op, data_seed) if op.type.startswith("RandomShuffle") else None
        self.lock = _thread.RLock()
        self.elements: collections.deque[Element] = collections.deque()
        self.closed = False
        self.taken = 0
        self.adding: collections.deque[Attempt] = collections.deque()
        self.taking: collections.deque[Attempt] = collections.deque()

    def available(self) -> int:
        return max(len(self.elements) - (0 if self.closed else int(self.reserve)), 0)

    def take(self) -> Element:
        self.taken += 1
        if self.entropy is None:
            return self.elements.popleft()
        place = int(np.random.default_rng([*self.entropy, self.taken]).integers(len(self.elements)))
        element = self.elements[place]
        del self.elements[place]
        return element

    def serve(self, owner: Owner | None) -> list[Attempt]:
        """Advance `owner`'s attempts as far as they go, and wake others whose turn has come."""
        finished = []
        moving = True
        while moving:
            moving = False
            for line in (self.adding, self.taking):
                if line and line[0].owner is owner and line[0].can_advance():
                    moving = True
                    if line[0].advance():
                        finished.append(line.popleft())
        for line in (self.adding, self.taking):
            if line and line[0].can_advance():
                line[0].owner.wake()
        return finished

    def withdraw(self, attempt: Attempt) -> None:
        with self.lock:
            if attempt in attempt.line():
                attempt.line().remove(attempt)
                attempt.undo()
                self.serve(None)

    def save(self) -> tuple[Any, ...]:
        lines = [tuple((a, tuple(a.items), a.moved) for a in line) for line in (self.adding, self.taking)]
        return tuple(self.elements), self.closed, self.taken, *lines

    def restore(self, saved: tuple[Any, ...]) -> None:
        elements, self.closed, self.taken, *lines = saved
        self.elements = collections.deque(elements)
        for line, attempts in zip((self.adding, self.taking), lines, strict=True):
            line.clear()
            for attempt, items, moved in attempts:
                attempt.items, attempt.moved, attempt.error = list(items), moved, None
                line.append(attempt)

    def check(self, element: Sequence[Any]) -> None:
        for shape, part in zip(self.shapes, element, strict=False):
            if part.shape != shape:
                raise ValueError(f"Queue {self.name!r} holds elements of shape {shape}, got {part.shape}.")
