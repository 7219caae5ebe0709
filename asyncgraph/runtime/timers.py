"""Timers, and the rules for when each may end.

1. None ends early. A `Tick` moves the clock to the next timer, and a timer is on offer once the clock has reached it.
2. A sleep stands for a wait of about its length, so it may be overtaken by a timer that is due up to `JITTER` later.
3. Deadlines that one task fixes keep their order.
4. A timer that is more than `JITTER` overdue, or a deadline that the program has seen pass, ends before the loop's next
   turn.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from collections.abc import Callable

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..policies.waits import READY, SLOW, Actor, Wait
from .clock import Clock

JITTER = 0.00225  # not a round number, so that no program's sleeps lie on its edge
HOLD = 0.0205  # the most that a thread, or the result of I/O, is kept waiting while the clock moves on
TOGETHER = 1e-4  # timers this close are simply due together


class Timer(Wait):
    """Of an event loop, or of a thread that sleeps or waits with a timeout."""

    __slots__ = ("is_cancelled", "is_deadline", "is_delayed", "is_sleep", "may_be_delayed", "set_at", "when")
    kind = "Timer"
    is_of_a_loop = True

    def __init__(self, actor: Actor, when: float, is_sleep: bool, is_deadline: bool = False) -> None:
        super().__init__(actor, actor.next_key("-"))
        self.when = when
        self.set_at = when
        self.is_sleep = is_sleep
        self.is_deadline = is_deadline
        self.may_be_delayed = False
        self.is_delayed = False  # by a fault, so the clock does not wait for it
        self.is_cancelled = False  # or over

    def is_between_turns(self) -> bool:
        """Whether its loop could take it now."""
        return True


class Tick(Wait):
    """The clock moves on to the next timer, although other steps are ready."""

    __slots__ = ("act", "timer")
    kind = "Tick"

    def __init__(self, timer: Timer, key: str, rank: int, act: Callable[[Tick], None]) -> None:
        super().__init__(timer.actor, key, rank)
        self.timer, self.act = timer, act

    def take(self) -> None:
        self.act(self)


class Timers:
    def __init__(self, clock: Clock, offer: Callable[[Wait], None], withdraw: Callable[[Wait], None]) -> None:
        self.heap: list[tuple[float, int, Timer]] = []  # those that are not yet due
        self.due: collections.OrderedDict[Timer, None] = collections.OrderedDict()  # on offer, the earliest first
        self.delayed: dict[Timer, None] = {}  # on offer too, but a fault lets anything overtake them
        self.jumped_at = -math.inf  # when a fault last moved the clock past the sleeps
        self.early: list[Timer] = []  # on offer before their time, where the rules allow that
        self.skipped = 0.0  # by taking those
        self._clock = clock
        self._offer = offer
        self._withdraw = withdraw
        self._numbers = itertools.count()
        self._fixed: dict[Timer, None] = {}  # the due timers that are no sleeps
        self._behind: dict[Actor, list[Timer]] = {}  # due, but behind a deadline of their own task's
        self._last_fixed: dict[Actor, Timer] = {}
        self._cancelled: collections.deque[Timer] = collections.deque()
        self._dead = 0

    def add(self, timer: Timer) -> None:
        timer.set_at = self._clock.now
        heapq.heappush(self.heap, (timer.when, next(self._numbers), timer))

    def cancel(self, timer: Timer) -> None:
        """Any thread may call this; the next `offer_due` does the work."""
        if not timer.is_cancelled:
            timer.is_cancelled = True
            self._cancelled.append(timer)
            if len(self._cancelled) > 1024 and not (self.due or self.delayed or self.early):
                self._sweep()

    def _sweep(self) -> None:
        while self._cancelled:
            self._dead += 1
            self._forget(self._cancelled.popleft())
        if self._dead > 100 + len(self.heap) // 2:
            self.heap[:], self._dead = sorted(entry for entry in self.heap if not entry[2].is_cancelled), 0

    def _forget(self, timer: Timer) -> None:
        self.due.pop(timer, None)
        self.delayed.pop(timer, None)
        self._withdraw(timer)
        if self._fixed.pop(timer, False) is None and self._last_fixed.get(timer.actor) is timer:
            del self._last_fixed[timer.actor]

    def pending(self) -> list[Timer]:
        return [timer for timer in (*self.due, *(entry[2] for entry in sorted(self.heap))) if not timer.is_cancelled]

    def next_time(self) -> float | None:
        heap = self.heap
        while heap and heap[0][2].is_cancelled:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def first(self) -> Timer | None:
        """The next one that is not yet due."""
        return None if self.next_time() is None else self.heap[0][2]

    def window(self, first: float) -> float:
        """The latest time of a timer that may overtake those which are due."""
        return min(first, next(iter(self.due)).when if self.due else first) + JITTER

    def offer_due(self, keeps_fixed_order: bool) -> None:
        if self._cancelled:
            self._sweep()
        for actor in [actor for actor in self._behind if actor not in self._last_fixed]:
            for timer in self._behind.pop(actor):
                self._offer_in_order(timer)
        while (when := self.next_time()) is not None and when <= min(self._clock.now + TOGETHER, self.window(when)):
            timer = heapq.heappop(self.heap)[2]
            self._withdraw(timer)
            timer.rank = SLOW if timer.is_delayed else READY
            (self.delayed if timer.is_delayed else self.due)[timer] = None
            if keeps_fixed_order:
                self._offer_in_order(timer)
            else:
                self._offer(timer)

    def _offer_in_order(self, timer: Timer) -> None:
        if timer.is_cancelled:
            return
        earlier = self._last_fixed.get(timer.actor)
        if earlier is not None and earlier.when < timer.when:
            self._behind.setdefault(timer.actor, []).append(timer)
            return
        if not timer.is_sleep and timer.is_of_a_loop:
            self._fixed[timer], self._last_fixed[timer.actor] = None, timer
        self._offer(timer)

    def is_any_overdue(self) -> bool:
        """Whether a loop's timer must end before that loop takes another turn."""
        if not self.due:
            return False
        clock, first = self._clock, next(iter(self.due))
        if first.is_of_a_loop and first.when + JITTER < clock.now and first.when > self.jumped_at:
            return True
        return any(timer.when <= max(clock.seen, timer.set_at) for timer in self._fixed)

    def end(self, timer: Timer) -> None:
        """Note that the timer has been taken."""
        timer.is_cancelled = True
        self._forget(timer)
        if timer.when > self._clock.now:
            self.skipped += timer.when - self._clock.now
            self._clock.now = timer.when
