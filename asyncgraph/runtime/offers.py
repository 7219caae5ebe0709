"""The steps that are on offer, and the rules that say which those are at a pick."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..policies.waits import EARLY, FAULT, READY, SLOW, Wait
from .clock import Clock, real_sleep
from .loops.base import LoopControl, Turn
from .scope import Scope
from .timers import HOLD, JITTER, Tick, Timers

_TURNS_FOR_FIRED_TIMERS = 100


class Offers:
    def __init__(self, scope: Scope, clock: Clock, loops: list[LoopControl]) -> None:
        self.scope = scope
        self.clock = clock
        self.loops = loops
        self.timers = Timers(clock, self.offer, self.withdraw)
        self.ready: collections.OrderedDict[Wait, None] = collections.OrderedDict()  # one of these must go some time
        self.optional: dict[Wait, None] = {}  # faults, and moves of the clock
        self.arrivals: collections.deque[Wait] = collections.deque()  # to be offered at the next pick
        self.departures: collections.deque[Wait] = collections.deque()
        self.faults: dict[Wait, Callable[[bool], bool | None]] = {}  # each says if it is on offer; None for never again
        self.idle_at = clock.now  # when nothing was last ready
        self.is_real_time = False  # a server's clock is real, so from the first request on, no time is skipped
        self.loops_idle_at = clock.now
        self.has_callbacks_elsewhere = False  # a child's loop has
        self._picks = self._unpicked_turns = self._results = self._paused_loops = 0
        self._tick: Tick | None = None
        self._busy: list[LoopControl] = []  # the loops that have callbacks

    def offer(self, wait: Wait) -> None:
        if wait.rank in (READY, SLOW):
            self.ready[wait] = None
            self._count(wait, 1)
        else:
            self.optional[wait] = None
        wait.since = self._picks
        self.scope.offer(wait)

    def _count(self, wait: Wait, change: int) -> None:
        if wait.kind != "Timer" and wait.kind != "Turn":
            self._results += change
            if wait.kind == "Task" or (wait.kind == "Thread" and wait.actor.kind != "thread"):
                self._paused_loops += change

    def remove(self, wait: Wait) -> bool:
        if wait in self.ready:
            del self.ready[wait]
            self._count(wait, -1)
            return True
        return self.optional.pop(wait, False) is None

    def withdraw(self, wait: Wait) -> None:
        if self.remove(wait):
            self.scope.withdraw(wait)

    def has_any(self) -> bool:
        return bool(self.ready or self.arrivals) or any(loop.has_callbacks() for loop in self.loops)

    def switch_to(self, scope: Scope) -> None:
        for wait in [*self.faults, *self.optional]:
            self.withdraw(wait)
        for wait in self.ready:
            self.scope.withdraw(wait)
            scope.offer(wait)
        self.scope, self._tick = scope, None
        self.timers.skipped = 0.0
        self.idle_at = self.loops_idle_at = self.clock.now

    def collect(self) -> Turn | None:
        """Bring the offers up to date. Returns a turn that must be taken with no pick, if there is one."""
        scope, timers = self.scope, self.timers
        while self.departures:
            self.withdraw(self.departures.popleft())
        timers.offer_due(keeps_fixed_order=scope.rules.keeps_timers_in_order)
        while self.arrivals:
            self.offer(self.arrivals.popleft())
        busy = self._busy = [loop for loop in self.loops if loop.has_callbacks()]
        if not (busy and scope.rules.keeps_timers_in_order and timers.is_any_overdue()):
            for loop in busy:
                self._offer_turn(loop)
        else:
            for loop in busy:
                self._withdraw_turn(loop)
        if self._unpicked_turns and busy and (turn := busy[0].turn) is not None:
            self._unpicked_turns -= 1
            self.withdraw(turn)
            return turn
        self._unpicked_turns = 0
        return None

    def pick(self, is_work_outstanding: Callable[[], bool]) -> Wait | None:
        """The next step, or None if nothing is ready."""
        if (turn := self.collect()) is not None:
            return turn
        scope, ready, busy = self.scope, self.ready, self._busy
        if self.faults:
            self._offer_faults(bool(busy))
        if not ready:
            return None
        oldest = next(iter(ready))
        scope.rules.offer_later_times(self, bool(busy) or self.has_callbacks_elsewhere, is_work_outstanding)
        return self._ask_policy(oldest)

    def _ask_policy(self, oldest: Wait) -> Wait:
        scope = self.scope
        self._picks += 1
        if not self._picks % 256:
            self.clock.keep_up()
        if oldest.kind != "Thread" or "/" not in oldest.key:
            scope.allowance.count_step()
        others = (
            len(self.ready) + sum(wait.rank == EARLY for wait in self.optional)
            if scope.rules.offers_timers_early
            else len(self.ready)
        )
        if self._picks - oldest.since > scope.waits.patience + 8 * others:
            self.remove(oldest)
            scope.take_without_asking(oldest)
            return oldest
        if oldest.rank:
            oldest = next((wait for wait in self.ready if not wait.rank), oldest)
        picked = scope.pick(oldest, has_choice=len(self.ready) + len(self.optional) > 1)
        self.remove(picked)
        return picked

    def _offer_turn(self, loop: LoopControl) -> None:
        if loop.turn is None:
            actor = self.scope.actors.of(loop, "loop")
            loop.turn = Turn(actor, f"{actor.key}-{actor.counts.get('-', 0)}", loop)
            self.offer(loop.turn)

    def _withdraw_turn(self, loop: LoopControl) -> None:
        if loop.turn is not None:
            self.withdraw(loop.turn)
            loop.turn = None
            self.scope.actors.of(loop, "loop").count("-")  # it comes back as another step

    def _offer_faults(self, has_callbacks: bool) -> None:
        for fault, test in list(self.faults.items()):
            is_on = test(has_callbacks)
            if is_on and self.scope.are_faults_on and self.scope.error is None:
                if fault not in self.optional:
                    self.offer(fault)
            else:
                self.withdraw(fault)
            if is_on is None:
                del self.faults[fault]

    # Moving the clock.

    def offer_tick(self, has_callbacks: bool, is_work_outstanding: Callable[[], bool]) -> None:
        """The clock may move to the next timer if that keeps no ready step waiting for longer than it may."""
        timers, scope, rank = self.timers, self.scope, None
        if not has_callbacks and not self._paused_loops:
            self.loops_idle_at = self.clock.now
        when = timers.next_time()
        if when is not None and self.clock.now < when < math.inf:
            limit = next(iter(timers.due)).when + JITTER if timers.due else math.inf
            if has_callbacks or self._paused_loops:
                limit = min(limit, self.loops_idle_at + JITTER)
            if timers.delayed:
                limit = min(limit, next(iter(timers.delayed)).when + scope.faults.get("delay", math.inf))
            if when > limit:
                pass
            elif when <= self.idle_at + HOLD or not (self._results or is_work_outstanding()):
                rank = EARLY
            elif scope.has_fault("delay") and self._results and when <= self.idle_at + scope.faults["delay"]:
                rank = FAULT
        timer, tick = timers.heap[0][2] if rank is not None else None, self._tick
        if tick is not None and (tick.timer is not timer or tick.rank != rank):
            self.withdraw(tick)
            self._tick = None
        if self._tick is None and timer is not None and rank is not None:
            self._tick = Tick(timer, tick_key(timer.key, rank == FAULT), rank, self._take_tick)
            self.offer(self._tick)

    def _take_tick(self, tick: Tick) -> None:
        self._tick = None
        if tick.rank == FAULT:
            late = next(wait for wait in self.ready if wait.kind not in ("Timer", "Turn"))
            delay = tick.timer.when - self.idle_at
            what = f"{{}} is held up for {delay * 1000:.0f} ms"
            self.scope.fault_injected("delay", late.actor.user or late.actor, what, delay)
        self.move_clock(tick.timer.when)
        if not self._results:
            self.idle_at = self.clock.now

    def move_clock(self, when: float) -> None:
        if self.is_real_time or self.scope.sleeps_take_real_time:
            real_sleep(max(min(when - self.clock.now, -self.scope.allowance.seconds_overdue()), 0))
        self.clock.rest_until(when)

    def note_idle(self) -> None:
        self.idle_at = self.loops_idle_at = self.clock.now
        self.timers.skipped = 0.0

    def fire_timers_until(self, when: float, spares_sleeps: bool, runs_them_first: bool) -> None:
        """Time has passed with no pick: end the loops' timers that were due."""
        self.clock.now = self.timers.jumped_at = max(self.clock.now, when)
        for timer in self.timers.pending():
            if timer.when <= when and timer.is_of_a_loop and not (spares_sleeps and timer.is_sleep):
                for observer in self.scope.step_observers:
                    observer.taken(timer)
                timer.take()
                if runs_them_first:
                    self._unpicked_turns = _TURNS_FOR_FIRED_TIMERS


def tick_key(timer_key: str, is_a_delay: bool = False) -> str:
    """The name of the step that moves the clock to a timer."""
    return f"delay:{timer_key}-due" if is_a_delay else f"{timer_key}-due"
