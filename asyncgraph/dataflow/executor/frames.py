"""The state of a run's frames: the run itself, and each iteration of each loop that is in flight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..analysis.flow import Frame, Node

Parcel = tuple[Node, Sequence[Any], Any]  # a step's outputs, and the token for its control edges


class Iteration:
    __slots__ = ("busy", "children", "loop", "path", "slots", "waiting")

    def __init__(self, frame: Frame, loop: LoopRun | None, path: tuple[int, ...]) -> None:
        self.loop = loop
        self.path = path
        self.slots: list[Any] = [None] * frame.slot_count  # the values that wait on edges
        self.waiting = frame.waiting.copy()  # how many inputs each step still lacks
        self.busy = 0  # ready steps and running inner loops
        self.children: dict[Frame, LoopRun] = {}

    def save(self) -> tuple[Any, ...]:
        return tuple(self.slots), tuple(self.waiting), self.busy, tuple(self.children.items())

    def restore(self, saved: tuple[Any, ...]) -> None:
        self.slots[:], self.waiting[:], self.busy, children = saved
        self.children = dict(children)

    def descendants(self) -> Iterator[Iteration | LoopRun]:
        """This iteration and all that is in flight inside it, in an order that only the state decides."""
        stack = [self]
        while stack:
            iteration = stack.pop()
            yield iteration
            for loop in sorted(iteration.children.values(), key=lambda loop: loop.frame.name):
                yield loop
                stack += loop.iterations


class LoopRun:
    """One execution of a loop."""

    __slots__ = ("enters_left", "exited", "frame", "invariants", "iterations", "parent", "postponed", "started")

    def __init__(self, frame: Frame, parent: Iteration) -> None:
        self.frame = frame
        self.parent = parent
        self.enters_left = len(frame.enters)
        self.started = 0
        self.iterations: tuple[Iteration, ...] = ()  # in flight, oldest first
        self.invariants: tuple[Parcel, ...] = ()  # given to every iteration
        self.postponed: tuple[Parcel, ...] = ()  # for the next iteration, once there is room
        self.exited: frozenset[Node] = frozenset()

    def save(self) -> tuple[Any, ...]:
        return self.enters_left, self.started, self.iterations, self.invariants, self.postponed, self.exited

    def restore(self, saved: tuple[Any, ...]) -> None:
        self.enters_left, self.started, self.iterations, self.invariants, self.postponed, self.exited = saved
