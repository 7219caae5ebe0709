"""First come, first served, except for some steps that are held until another has happened.

This is the policy that follows a schedule.
"""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Collection, Iterable, Mapping

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .waits import EARLY, READY, SLOW, Actor, Wait, WaitPolicy, point_key

PATIENCE = 3_000  # picks of a lone step beside the held ones, which is a program that polls


class Holds(WaitPolicy):
    """Each hold is a step's key, and the names of which any one releases it. With none, it is held to the last.

    A step with several holds meets them in turn. `takes` gives the offer at which to take a step that would not be
    taken by itself, such as a fault.
    """

    patience = math.inf

    def __init__(self, holds: Iterable[tuple[str, Collection[str]]], takes: Mapping[str, int]) -> None:
        self._takes = dict(takes)
        self._holds: dict[str, collections.deque[int]] = {}  # each step's holds, by their numbers
        self._releases: dict[str, list[tuple[str, int]]] = {}
        for number, (key, names) in enumerate(holds):
            self._holds.setdefault(key, collections.deque()).append(number)
            for name in names:
                self._releases.setdefault(name, []).append((key, number))
        self.unused = {*self._holds, *takes}
        self._labels = {label_of(name) for name in (*self._holds, *self._releases)}
        self._line: list[tuple[int, Wait]] = []  # a heap of the ordinary steps, by age; it may keep some that are gone
        self._ages: dict[Wait, int] = {}
        self._asleep: dict[str, Wait] = {}  # held steps that have been passed over
        self._optional: dict[str, Wait] = {}
        self._added = self._passed = 0

    def add(self, wait: Wait) -> None:
        self.unused.discard(wait.key)
        self._added += 1
        if wait.rank == READY:
            self._ages[wait] = self._added
            heapq.heappush(self._line, (self._added, wait))
        else:
            self._optional[wait.key] = wait

    def discard(self, wait: Wait) -> None:
        self._ages.pop(wait, None)
        self._asleep.pop(wait.key, None)
        self._optional.pop(wait.key, None)

    def happened(self, name: str) -> None:
        for key, number in self._releases.pop(name, ()):
            if number in self._holds[key]:
                self._holds[key].remove(number)
                if (wait := self._asleep.pop(key, None)) is not None:
                    heapq.heappush(self._line, (self._ages[wait], wait))

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        if label not in self._labels:
            return False
        key = point_key(actor, label, count)
        if self._holds.get(key):
            return True
        self.happened(key)
        return False

    def labels(self) -> Collection[str]:
        return self._labels

    def pick(self) -> Wait:
        picked = self._due_take()
        while picked is None:
            picked = self._first_in_line() or self._when_all_are_held()
        self._passed = self._passed + 1 if self._asleep and len(self._ages) <= len(self._asleep) + 1 else 0
        self.discard(picked)
        self.happened(picked.key)
        return picked

    def _due_take(self) -> Wait | None:
        due = None
        for key in self._takes.keys() & self._optional.keys() if self._takes else ():
            self._takes[key] -= 1
            if not self._takes[key]:
                due = self._optional[key]
        return due

    def _first_in_line(self) -> Wait | None:
        while self._line and self._passed < PATIENCE:
            age, wait = heapq.heappop(self._line)
            if self._ages.get(wait) != age:
                continue
            if not self._holds.get(wait.key):
                return wait
            self._asleep[wait.key] = wait
        return None

    def _when_all_are_held(self) -> Wait | None:
        """Time moves on if it can, since that may bring what they wait for. Or else the oldest of them loses a hold."""
        later = min(self._optional.values(), key=lambda wait: wait.rank, default=None)
        if later is not None and not self._asleep:
            return later
        if self._passed < PATIENCE and later is not None and later.rank in (EARLY, SLOW):
            return later
        # A loop's turn is held only for a moment, and so gives way before a step that a race is about.
        wait = min(self._asleep.values(), key=lambda wait: (wait.kind != "Turn", self._ages[wait]))
        self._passed = 0
        self._holds[wait.key].popleft()
        return None if self._holds[wait.key] else wait


def label_of(key: str) -> str:
    """The label of a switch point, from the key of its step."""
    fault, colon, rest = key.rpartition(":")
    return fault + colon + rest.partition("/")[2].rpartition("/")[0]
