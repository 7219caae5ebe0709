"""What it means that a thread had to wait for an item of a queue, or for room in one.

A wait that is served at once needs nothing: its `get` races with the others' as any `get` does. One that is served
late, or never, has no such `get` near the time of its rivals. So the moment at which it began to wait stands for it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.timers import JITTER
from .log import READ, WRITE, Entry, Hook
from .segments import Segment, Window


@dataclasses.dataclass(eq=False)
class Waiter:
    queue: Hashable
    end: str  # "head" for a `get`, and "tail" for a `put`
    segment: Segment
    window: Window | None
    hook: Hook
    served_instead: list[Waiter] = dataclasses.field(default_factory=list)


class QueueWaits:
    def __init__(self) -> None:
        self._lines: dict[tuple[Hashable, str], dict[object, Waiter]] = {}  # for each end of a queue, by thread
        self._late: list[Waiter] = []

    def begin(self, thread: object, waiter: Waiter) -> None:
        line = self._lines.setdefault((waiter.queue, waiter.end), {})
        if (earlier := line.get(thread)) is not None:
            self._end(earlier, waiter.segment.time)
        line[thread] = waiter

    def serve(self, thread: object, queue: Hashable, end: str, now: float) -> None:
        line = self._lines.get((queue, end), {})
        if (waiter := line.pop(thread, None)) is not None:
            self._end(waiter, now)
            for other in line.values():
                other.served_instead.append(waiter)

    def _end(self, waiter: Waiter, now: float) -> None:
        if now > waiter.segment.time + JITTER:
            self._late.append(waiter)

    def accesses(self) -> Iterator[tuple[Waiter, Entry]]:
        """For the end of the run. A late waiter races with whoever was served before it came, or stood ahead of it."""
        never_served = [waiter for line in self._lines.values() for waiter in line.values()]
        for waiter in (*self._late, *never_served):
            yield waiter, (waiter.queue, waiter.end, READ, None, waiter.hook)
            for each in (waiter, *waiter.served_instead) if waiter.served_instead else ():
                for action in (READ, WRITE):
                    yield each, (each.queue, f"line at the {each.end}", action, None, each.hook)
