"""Timers, and the rules for when each may end.

1. None ends early: taking one moves the clock to it.
2. None overtakes another that was due more than `JITTER` before it.
3. While anything else is ready, the clock skips at most `HOLD` in all. While callbacks are, it skips only to a timer
   within `JITTER`.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from collections.abc import Callable

from ..policies.waits import EARLY, READY, SLOW, Actor, Wait
from .clock import Clock

JITTER = 0.00225  # not a round number, so that no program's sleeps lie on its edge
HOLD = 0.0205
_TOGETHER = 1e-4  # timers this close are simply due together
_EARLY_OFFERS = 8


class Timer(Wait):
    """Of an event loop, or of a thread that sleeps or waits with a timeout."""

    __slots__ = ("is_cancelled", "is_deadline", "is_delayed", "is_sleep", "when")
    kind = "Timer"

    def __init__(self, actor: Actor, when: float, is_sleep: bool, is_deadline: bool = False) -> None:
        super().__init__(actor, actor.next_key("-"))
        self.when = when
        self.is_sleep = is_sleep
        self.is_deadline = is_deadline
        self.is_delayed = False  # by a fault, so the clock does not wait for it
        self.is_cancelled = False  # or over


class Timers:
    def __init__(self, clock: Clock, offer: Callable[[Wait], None], withdraw: Callable[[Wait], None]) -> None:
        self.heap: list[tuple[float, int, Timer]] = []  # those that are not yet due
        self.skipped = 0.0
        self._clock = clock
        self._offer = offer
        self._withdraw = withdraw
        self._numbers = itertools.count()
        self._due: dict[Timer, None] = {}  # on offer, the earliest first
        self._early: list[Timer] = []  # on offer, and still in the heap
        self._cancelled: collections.deque[Timer] = collections.deque()
        self._dead = 0

    def add(self, timer: Timer) -> None:
        heapq.heappush(self.heap, (timer.when, next(self._numbers), timer))

    def cancel(self, timer: Timer) -> None:
        """Any thread may call this; the next `update` does the work."""
        if not timer.is_cancelled:
            timer.is_cancelled = True
            self._cancelled.append(timer)
            if len(self._cancelled) > 1024 and not self._due and not self._early:
                self._sweep()

    def _sweep(self) -> None:
        while self._cancelled:
            timer = self._cancelled.popleft()
            self._dead += 1
            self._due.pop(timer, None)
            self._withdraw(timer)
        if self._dead > 100 + len(self.heap) // 2:
            self.heap[:], self._dead = sorted(entry for entry in self.heap if not entry[2].is_cancelled), 0

    def pending(self) -> list[Timer]:
        return [timer for timer in (*self._due, *(entry[2] for entry in sorted(self.heap))) if not timer.is_cancelled]

    def next_time(self) -> float | None:
        heap = self.heap
        while heap and heap[0][2].is_cancelled:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def _window(self, first: float) -> float:
        return min(first, next(iter(self._due)).when if self._due else first) + JITTER

    def offer_due(self) -> None:
        if self._cancelled:
            self._sweep()
        while (when := self.next_time()) is not None and when <= min(self._clock.now + _TOGETHER, self._window(when)):
            timer = heapq.heappop(self.heap)[2]
            self._withdraw(timer)
            timer.rank = SLOW if timer.is_delayed else READY
            if not timer.is_delayed:
                self._due[timer] = None
            self._offer(timer)

    def offer_early(self, is_anything_held: bool, has_callbacks: bool) -> None:
        wanted: list[Timer] = []
        now, first = self._clock.now, self.next_time()
        if first is not None:
            limit = min(self._window(first), now + JITTER if has_callbacks else math.inf)
            limit = min(limit, now + HOLD - self.skipped) if is_anything_held else limit
            entries: list[tuple[float, int, Timer]] = []
            while len(entries) < _EARLY_OFFERS and (when := self.next_time()) is not None and when <= limit:
                entries.append(heapq.heappop(self.heap))
            for entry in entries:
                heapq.heappush(self.heap, entry)
                wanted.append(entry[2])
        if wanted != self._early:
            for timer in self._early:
                if timer.rank == EARLY:
                    self._withdraw(timer)
            for timer in wanted:
                timer.rank = EARLY
                self._offer(timer)
            self._early = wanted

    def end(self, timer: Timer) -> None:
        """Note that the timer has been taken."""
        timer.is_cancelled = True
        self._due.pop(timer, None)
        self._withdraw(timer)
        if timer.when > self._clock.now:
            self.skipped += timer.when - self._clock.now
            self._clock.now = timer.when
