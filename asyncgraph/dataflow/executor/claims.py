"""Queues of claims on keys, which keep conflicting work apart and in order.

A claim on `stock/a` also marks `stock` as partly in use, so it meets a claim on the whole of that.
"""

from __future__ import annotations

import _thread
import collections
import contextvars
import functools
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from ...core.access import conflict
from ..ops.keys import Key

READ, WRITE, READS_PART, WRITES_PART = 1, 2, 4, 8
_WRITING = (WRITE, WRITES_PART)
Needs = Sequence[tuple[Hashable, int]]
Holder = TypeVar("Holder")


@functools.cache
def _excluded_by(modes: int) -> int:
    """The modes that conflict with any of these. Two uses of parts meet, if they do, under the parts' own keys."""
    excluded = 0
    for mine, other in itertools.product((READ, WRITE, READS_PART, WRITES_PART), repeat=2):
        are_parts = mine >= READS_PART and other >= READS_PART
        if mine & modes and not are_parts and conflict(mine in _WRITING, other in _WRITING):
            excluded |= other
    return excluded


def needs_of(keys: Iterable[Key], from_root: bool = False) -> Needs:
    """With `from_root`, a key of which nothing is known meets every other."""
    modes: dict[Hashable, int] = {}
    for key in keys:
        path = key.path
        modes[path] = modes.get(path, 0) | (WRITE if key.writes else READ)
        for length in range(not from_root, len(path)):
            modes[path[:length]] = modes.get(path[:length], 0) | (WRITES_PART if key.writes else READS_PART)
    return list(modes.items())


class _Group:
    """Claims that may hold a key together."""

    __slots__ = ("counts", "holders")

    def __init__(self) -> None:
        self.holders: dict[Any, int] = {}
        self.counts: dict[int, int] = {}

    def admits(self, modes: int) -> bool:
        excluded = _excluded_by(modes)
        return not any(count and held & excluded for held, count in self.counts.items())


class Claims(Generic[Holder]):
    def __init__(self) -> None:
        self._lines: dict[Hashable, collections.deque[_Group]] = {}
        self._places: dict[Holder, list[tuple[Hashable, _Group]]] = {}
        self.waiting: dict[Holder, int] = {}  # for how many keys

    def are_free(self, needs: Needs) -> bool:
        lines = self._lines
        return all(key not in lines or (len(lines[key]) == 1 and lines[key][0].admits(modes)) for key, modes in needs)

    def request(self, holder: Holder, needs: Needs) -> bool:
        """Join the line for each key. True if all are granted at once."""
        places = self._places[holder] = []
        for key, modes in needs:
            line = self._lines.get(key)
            if line is None:
                line = self._lines[key] = collections.deque()
            if not line or not line[-1].admits(modes):
                line.append(_Group())
            group = line[-1]
            group.holders[holder], group.counts[modes] = modes, group.counts.get(modes, 0) + 1
            places.append((key, group))
            if len(line) > 1:
                self.waiting[holder] = self.waiting.get(holder, 0) + 1
        return holder not in self.waiting

    def release(self, holder: Holder) -> list[Holder]:
        """Give up a claim, granted or not. Returns the holders that now have all they asked for."""
        granted = []
        self.waiting.pop(holder, None)
        for key, group in self._places.pop(holder, ()):
            group.counts[group.holders.pop(holder)] -= 1
            if group.holders:
                continue
            line = self._lines[key]
            was_first = line[0] is group
            line.remove(group)
            if not line:
                del self._lines[key]
            for other in line[0].holders if line and was_first else ():
                self.waiting[other] -= 1
                if not self.waiting[other]:
                    del self.waiting[other]
                    granted.append(other)
        return granted

    def ahead_of(self, holder: Holder) -> list[Holder]:
        """Those that hold a key for which it waits."""
        firsts = [self._lines[key][0] for key, _ in self._places.get(holder, ())]
        return [other for group in firsts if holder not in group.holders for other in group.holders]


# Outside state is one for the whole process, whichever sessions and graphs name it.
PROCESS_CLAIMS: Claims[Any] = Claims()
PROCESS_LOCK = _thread.RLock()
INHERITED: contextvars.ContextVar[frozenset[Hashable]] = contextvars.ContextVar("claims", default=frozenset())
