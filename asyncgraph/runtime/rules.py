"""The rules of scheduling that differ between versions of the schedule format. No other module asks for a version.

A schedule of version 2 counts how often each step was passed over, so it repeats only under the rules that made it.
"""

from __future__ import annotations

import _queue
import _thread
import gc
import heapq
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.schedule import ScopeSchedule
from ..policies.replay import ScopeReplay
from ..policies.waits import EARLY, READY, Wait, WaitPolicy
from .timers import HOLD, JITTER, Timer

if TYPE_CHECKING:
    from .offers import Offers

_EARLY_OFFERS = 8


class Rules:
    """Today's."""

    has_switch_points = True  # and with them, the watching of code, and tasks whose hashes repeat
    orders_all_waits = True  # also for sockets, child processes, trio, and threads from before the scope
    orders_processes = True  # or else a child that runs Python is outside work, as any other is
    keeps_timers_in_order = True  # by rules 3 and 4 of `timers.py`
    sleeps_read_the_clock = False
    lets_newcomers_barge = True  # past those who wait for a lock
    expires_deadlines_at_any_turn = True
    offers_timers_early = False
    stored_schedule: ScopeSchedule | None = None  # if the scope cannot write its own

    def scope_opens(self) -> None:
        pass

    def orders_lock(self, lock: Any) -> bool:
        return True

    def takes_time(self, step: Wait) -> bool:
        """Only running code does, so that a crowd of timers does not drift apart."""
        return step.kind == "Turn" or step.kind == "Thread"

    def offer_later_times(self, offers: Offers, has_callbacks: bool, is_work_outstanding: Callable[[], bool]) -> None:
        offers.offer_tick(has_callbacks, is_work_outstanding)


class _Version3(Rules):
    orders_processes = False


class _Version2(_Version3):
    has_switch_points = orders_all_waits = keeps_timers_in_order = False
    lets_newcomers_barge = expires_deadlines_at_any_turn = False
    sleeps_read_the_clock = offers_timers_early = True

    def __init__(self, replay: ScopeReplay) -> None:
        self.stored_schedule, replay.policy_for_waits = replay.schedule, _CountedHolds
        self._older_locks: dict[int, Any] = {}

    def scope_opens(self) -> None:
        kinds = _thread.LockType, _thread.RLock, _queue.SimpleQueue
        self._older_locks = {id(each): each for each in gc.get_objects() if type(each) in kinds}

    def orders_lock(self, lock: Any) -> bool:
        """One from before the scope blocked its thread for real."""
        return id(lock) not in self._older_locks

    def takes_time(self, step: Wait) -> bool:
        return True

    def offer_later_times(self, offers: Offers, has_callbacks: bool, is_work_outstanding: Callable[[], bool]) -> None:
        """There was no `Tick`. The next few timers were offered themselves, and taking one moved the clock."""
        timers, now, wanted = offers.timers, offers.clock.now, list[Timer]()
        is_anything_held = any(wait.rank == READY for wait in offers.ready) or is_work_outstanding()
        if (first := timers.next_time()) is not None:
            limit = min(timers.window(first), now + JITTER if has_callbacks else math.inf)
            limit = min(limit, now + HOLD - timers.skipped) if is_anything_held else limit
            entries: list[tuple[float, int, Timer]] = []
            while len(entries) < _EARLY_OFFERS and (when := timers.next_time()) is not None and when <= limit:
                entries.append(heapq.heappop(timers.heap))
            for entry in entries:
                heapq.heappush(timers.heap, entry)
                wanted.append(entry[2])
        if wanted != timers.early:
            for timer in timers.early:
                if timer.rank == EARLY:
                    offers.withdraw(timer)
            for timer in wanted:
                timer.rank = EARLY
                offers.offer(timer)
            timers.early = wanted


def rules_for(order: Any) -> Rules:
    version = order.schedule.version if isinstance(order, ScopeReplay) else None
    return _Version2(order) if version == 2 else _Version3() if version == 3 else Rules()


def version_for(has_processes: bool) -> int:
    """The two differ only for a program that starts a child, so an older release can follow any other schedule."""
    return 4 if has_processes else 3


def can_be_shrunk(schedule: ScopeSchedule) -> bool:
    return schedule.version > 2


class _CountedHolds(WaitPolicy):
    """Follows a schedule of version 2, where a hold counts how often its step is passed over."""

    def __init__(self, schedule: ScopeSchedule) -> None:
        self.unused = {*schedule.holds, *schedule.takes}
        self._holds = {key: int(count) for key, count in schedule.holds.items()}
        self._takes = dict(schedule.takes)
        self._ready: dict[Wait, None] = {}
        self._counted: dict[Wait, None] = {}

    def add(self, wait: Wait) -> None:
        self.unused.discard(wait.key)
        self._ready[wait] = None
        if wait.rank and wait.key in self._takes:
            self._counted[wait] = None

    def discard(self, wait: Wait) -> None:
        del self._ready[wait]
        self._counted.pop(wait, None)

    def pick(self) -> Wait:
        for wait in self._counted:
            self._takes[wait.key] -= 1
        picked = next((wait for wait in self._counted if not self._takes[wait.key]), None) or self._first_not_held()
        self.discard(picked)
        return picked

    def _first_not_held(self) -> Wait:
        held = []
        for wait in self._ready:
            if not wait.rank:
                if not self._holds.get(wait.key):
                    return wait
                self._holds[wait.key] -= 1
                held.append(wait)
        # Every ordinary step is held, so time moves on if it can. Or else the oldest of them goes.
        later = min((wait for wait in self._ready if wait.rank), key=lambda wait: wait.rank, default=None)
        return held[0] if later is None or (held and later.rank > EARLY) else later
