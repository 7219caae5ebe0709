"""The fault `timeout`: a pending deadline expires while its body waits, or in the very turn that wakes its body."""

from __future__ import annotations

import math

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..observer import Observer
from ..scheduler import Scheduler
from ..timers import Timer
from .step import offer_fault


class Timeout(Observer):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._scope = scheduler, scheduler.scope

    def timer_set(self, timer: Timer) -> None:
        scope, offers = self._scope, self._scheduler.offers
        kind = next((kind for kind in ("timeout", "cancel") if scope.has_fault(kind)), None)
        if kind is None or not timer.is_deadline or timer.when == math.inf:
            return
        # Python 3.11's `wait_for` can lose a result that comes with its deadline, which is not the program's fault.
        can_lose = getattr(timer, "callback_name", "") == "_release_waiter"
        is_free = scope.rules.expires_deadlines_at_any_turn
        at_any_turn = not can_lose and (is_free or "cancel" in scope.faults)

        def expire() -> None:
            offers.fire_timers_until(timer.when, spares_sleeps=True, runs_them_first=can_lose or not is_free)

        def is_on(has_callbacks: bool) -> bool | None:
            if timer.is_cancelled:
                return None
            return (at_any_turn or not has_callbacks) and (not is_free or timer.is_between_turns())

        offer_fault(
            self._scheduler, f"{kind}:{timer.key}", timer.actor, "the deadline of {} expires", timer, expire, is_on
        )
