"""The policies that follow the schedule of a controlled scope, and how a schedule is made from a scope's picks."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.schedule import Ending, Schedule, ScopeSchedule
from .holds import Holds
from .setting import Setting
from .waits import READY, Wait

OFFERED, WITHDRAWN, PICKED, CHOSEN = range(4)
LogEntry = tuple[int, str, int]  # one of those, with a step's key and its rank


class ScopeReplay:
    """A scope's schedule, as a policy for its waits and its runs."""

    def __init__(self, schedule: ScopeSchedule) -> None:
        self.schedule = schedule
        self._unused_runs = set(schedule.runs)
        self.policy_for_waits: Callable[[ScopeSchedule], Any] = _ScheduledHolds
        self._started: list[Any] = []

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
        self._started.append(self.policy_for_waits(schedule))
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


def departures(events: Iterable[LogEntry]) -> tuple[dict[str, str], dict[str, int]]:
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
    holds |= {key: "" for key in line if "/" in key}  # the program ended while these threads were stopped
    return holds, takes
