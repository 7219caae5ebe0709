"""The policies that follow the schedule of a controlled scope, and how a schedule is made from a scope's picks."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.schedule import Ending, Schedule, ScopeSchedule
from .holds import Holds
from .setting import Setting
from .waits import EARLY, READY, Wait, WaitPolicy

OFFERED, WITHDRAWN, PICKED, CHOSEN = range(4)
Event = tuple[int, str, int]  # one of those, with a step's key and its rank


class ScopeReplay:
    """A scope's schedule, as a policy for its waits and its runs."""

    def __init__(self, schedule: ScopeSchedule) -> None:
        self.schedule = schedule
        self._unused_runs = set(schedule.runs)
        self._started: list[Holds | _CountedHolds] = []

    @property
    def unused(self) -> set[str]:
        """What the schedule names that never happened, which shows that it does not fit the program."""
        named = {*self.schedule.holds, *self.schedule.takes}
        return self._unused_runs | {key for key in named if all(key in each.unused for each in self._started)}

    def _start(self, setting: Setting) -> Any:
        schedule = self.schedule
        if setting.plan is not None:
            self._unused_runs.discard(setting.name)
            return setting.plan.replay(schedule.runs.get(setting.name, Schedule((), Ending.FINISHED)), setting)
        if schedule.version == 2:
            self._started.append(_CountedHolds(schedule))
        else:
            self._started.append(_ScheduledHolds(schedule))
        return self._started[-1]

    def __repr__(self) -> str:
        return "schedule"


class _ScheduledHolds(Holds):
    """A switch point that is held until itself is one where the thread stops, and is free to go on at once."""

    def __init__(self, schedule: ScopeSchedule) -> None:
        self._brief = {key for key, until in schedule.holds.items() if until == key}
        super().__init__([(key, [until] if until else []) for key, until in schedule.holds.items()], schedule.takes)

    def add(self, wait: Wait) -> None:
        if wait.key in self._brief:
            self._holds[wait.key].clear()
        super().add(wait)


def departures(events: Iterable[Event]) -> tuple[dict[str, str], dict[str, int]]:
    """The holds and takes with which `Holds` makes the same picks."""
    holds: dict[str, str] = {}
    takes: dict[str, int] = {}
    # The ordinary steps that have never yet been passed over, with how many picks there had been.
    line: collections.OrderedDict[str, int] = collections.OrderedDict()
    offered_at: dict[str, int] = {}  # for the optional steps on offer, how many picks there had been
    offers: collections.Counter[str] = collections.Counter()
    picks, previous = 0, ""
    for what, key, rank in events:
        if what == CHOSEN:
            takes[key] = 1
        elif what == OFFERED and rank == READY:
            line[key] = picks
        elif what == OFFERED:
            offered_at[key] = picks
        elif key in offered_at:
            offers[key] += picks - offered_at.pop(key)
            if what == PICKED:
                takes[key] = offers[key] + 1
        elif key in line:
            while what == PICKED and next(iter(line)) != key:
                holds[line.popitem(last=False)[0]] = ""
            is_at_once = line.pop(key) == picks
            if "/" in key:  # a thread stops at a switch point only if the schedule names that
                released_by = key if is_at_once else previous
                holds[key] = released_by if what == PICKED else ""
        elif what == PICKED:
            holds[key] = previous
        if what == PICKED:
            picks, previous = picks + 1, key
    return holds, takes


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
