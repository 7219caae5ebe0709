"""The policy that runs a branch: first come, first served, but for the branch's departures from that."""

from __future__ import annotations

import collections
import math
from typing import TYPE_CHECKING

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...policies.holds import PATIENCE, label_of
from ...policies.waits import EARLY, FAULT, READY, SLOW, Actor, Wait, WaitPolicy, point_key
from ...runtime.timers import Timer
from ..orders import ANOTHER, OFFERED, Departure, Hold

if TYPE_CHECKING:
    from ..guide import Guide

_MOST_DELAYS = 500


class Following(WaitPolicy):
    """Sleepers go last. Objects have no names that hold between runs, so when one woke is only known afterwards."""

    patience = math.inf

    def __init__(self, guide: Guide) -> None:
        order = guide.order
        self.displacers: dict[str, int] = {}  # the step that went at each departure, with the departure's number
        self.ended: dict[Hold, int] = {}  # with the serial at which each did
        self.offered: dict[str, list[str]] = {}  # for some picks, the processes that could have gone
        self.forced: set[str] = set()  # the picks of a sleeper, when nothing else could go
        self.first_pick = ""  # after the last departure
        self.has_missed_first = False  # the process that was to go then could not
        self.overruled: set[str] = set()  # the steps that were held, and had to go
        self._guide = guide
        self._pending = [(number, each) for number, each in enumerate(order.departures) if not each.option][::-1]
        self._begun: tuple[int, Departure] | None = None  # one that has paused a thread, until the next pick
        self._ready: collections.OrderedDict[str, Wait] = collections.OrderedDict()
        self._optional: dict[str, Wait] = {}
        self._holds: dict[str, Hold] = {}
        self._until: set[str] = set()
        self._way: tuple[str, ...] = ()  # of the latest hold, while that lasts
        self._wanted: set[str] = set()
        self._asleep: dict[str, tuple[str, ...]] = {}  # each process, with those that are likely to wake it
        self._have_run: set[str] = set()  # since the last departure
        self._passed = 0
        self._delays = 0 if any(fault.startswith("delay") for fault in order.faults) else _MOST_DELAYS
        names = [name for hold in guide.holds for name in (hold.key, hold.until)]
        self._labels = set(map(label_of, (*names, *(each.at for each in order.departures))))
        self._set_holds(order.holds)

    def add(self, wait: Wait) -> None:
        is_ordinary = wait.rank in (READY, SLOW) or wait.key in self._wanted
        (self._ready if is_ordinary else self._optional)[wait.key] = wait
        if self._until:
            self.happened(wait.key + OFFERED)

    def discard(self, wait: Wait) -> None:
        self._ready.pop(wait.key, None)
        self._optional.pop(wait.key, None)

    def happened(self, name: str) -> None:
        for hold in [hold for hold in self._holds.values() if hold.until == name] if name in self._until else ():
            self._end(hold)
            if hold.key in self._ready:
                self._asleep.pop(self._process_of(self._ready[hold.key]), None)

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        if (label, count) in self._guide.order.barriers:
            key = point_key(actor, label, count)
            self._holds[key] = Hold(key, takes_time=True)
            return True
        if label not in self._labels:
            return False
        key = point_key(actor, label, count)
        if self._pending and self._pending[-1][1].at == key:
            self._depart()
        elif key not in self._holds:
            self.happened(key)
            return False
        return True

    def labels(self) -> set[str]:
        return self._labels | {label for label, _ in self._guide.order.barriers}

    def pick(self) -> Wait:
        picked = self._usual() if self._begun is None else self._first(*self._begun)
        if self._pending and picked.key == self._pending[-1][1].at and picked.key not in self.displacers:
            picked = self._first(*self._depart())
        if self._guide.order.is_bounded or (not self._pending and self._is_asleep(picked)):
            self._note_offered(picked)
        self._take(picked)
        return picked

    def _process_of(self, wait: Wait) -> str:
        assert self._guide.recorder is not None
        return self._guide.recorder.process_of(wait)

    def _is_asleep(self, wait: Wait) -> bool:
        return bool(self._asleep) and self._process_of(wait) in self._asleep

    def _note_offered(self, picked: Wait) -> None:
        self.offered[picked.key] = list(map(self._process_of, self._choices()))

    def _choices(self) -> list[Wait]:
        return [*filter(_can_be_seen, self._ready.values()), *(self._tick(EARLY))]

    def _tick(self, rank: int) -> list[Wait]:
        return [wait for wait in self._optional.values() if wait.kind == "Tick" and wait.rank == rank]

    def _set_holds(self, holds: tuple[Hold, ...]) -> None:
        self._holds, self._until = {hold.key: hold for hold in holds}, {hold.until for hold in holds}
        self._way = holds[-1].by_way_of if holds else ()
        for key in (key for hold in holds for key in hold.wants):
            self._wanted.add(key)
            if key in self._optional:
                self._ready[key] = self._optional.pop(key)

    def _end(self, hold: Hold) -> None:
        del self._holds[hold.key]
        self._way = () if self._way is hold.by_way_of else self._way
        self.ended[hold] = self._guide.serial

    def _depart(self) -> tuple[int, Departure]:
        number, departure = self._begun = self._pending.pop()
        self._guide.took_hold_at[number] = self._guide.serial
        self._set_holds(departure.holds)
        for hold in departure.holds:
            self.ended.pop(hold, None)
        self._asleep = {move.process: move.wakers for move in (*departure.tried, *departure.asleep)}
        self._have_run, self._passed = set(), 0
        return number, departure

    def _first(self, number: int, departure: Departure) -> Wait:
        if departure.first == ANOTHER:
            first = next((wait for wait in self._choices() if wait.key != departure.at), None)
        else:
            first = next((wait for wait in self._choices() if self._process_of(wait) == departure.first), None)
        picked, self.has_missed_first = first or self._usual(), first is None and bool(departure.first)
        self._begun, self.first_pick = None, picked.key
        if self._guide.took_hold_at[number] == self._guide.serial:  # or else a pool's idle worker has gone meanwhile
            self.displacers[picked.key] = number
        if self.has_missed_first and not self._pending:
            self._note_offered(picked)
        return picked

    def _usual(self) -> Wait:
        """The step to take if no departure says otherwise. This changes nothing."""
        for process in self._way if self._passed < PATIENCE else ():
            for wait in self._ready.values():
                if self._process_of(wait) == process and wait.key not in self._holds:
                    return wait
        passed = []
        for wait in self._ready.values() if self._passed < PATIENCE else ():
            if wait.key in self._holds or self._is_asleep(wait) or not _can_be_seen(wait):
                passed.append(wait)
            elif wait.kind == "Turn":  # a delivery that waited for this turn would be in another order
                deliveries = [each for each in self._ready.values() if each.actor.kind != "thread" and each is not wait]
                return next(
                    (each for each in deliveries if self._is_asleep(each) and each.key not in self._holds), wait
                )
            else:
                return wait
        return self._last_resort(passed) if self._passed < PATIENCE else self._longest_passed()

    def _last_resort(self, passed: list[Wait]) -> Wait:
        """Time moves on if a hold waits for that. Or else a sleeper goes, and then a step that is held."""
        if not passed:
            return min(self._optional.values(), key=lambda wait: wait.rank)
        if any(hold.takes_time for hold in self._holds.values()):
            for tick in self._tick(EARLY) or (self._tick(FAULT) if self._delays < _MOST_DELAYS else ()):
                return tick

        def rank(wait: Wait) -> tuple[bool, ...]:
            is_held, wakers = wait.key in self._holds, self._asleep.get(self._process_of(wait), ())
            # A loop's turn is held only for a moment, and so gives way before a step that a race is about.
            return not _can_be_seen(wait), self._have_run.isdisjoint(wakers), is_held, is_held and wait.kind != "Turn"

        return min(passed, key=rank)

    def _longest_passed(self) -> Wait:
        """The program polls for one of the steps that are being passed over."""
        return next(iter(self._ready.values()))

    def _take(self, picked: Wait) -> None:
        is_beside_few = 0 < len(self._ready) - 1 <= len(self._holds) + len(self._asleep)
        self._passed = self._passed + 1 if is_beside_few and next(iter(self._ready)) != picked.key else 0
        self._delays += picked.rank == FAULT and picked.kind == "Tick"
        if picked.key in self._holds:
            self._end(self._holds[picked.key])
            self.overruled.add(picked.key)
        if self._asleep:
            self._have_run.add(process := self._process_of(picked))
            if self._asleep.pop(process, None) is not None:
                self.forced.add(picked.key)
        self.discard(picked)
        self.happened(picked.key)


def _can_be_seen(wait: Wait) -> bool:
    """A loop looks at its timers only between two turns."""
    return not isinstance(wait, Timer) or wait.is_between_turns()
