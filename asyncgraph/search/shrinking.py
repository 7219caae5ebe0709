"""Finds a schedule with fewer reorderings that gives the same outcome."""

from __future__ import annotations

from collections.abc import Iterator

from ..core.schedule import FIRST_COME, ScopeSchedule, parse_schedule
from ..runtime.clock import real_time
from ..runtime.rules import can_be_shrunk
from .orders import Order, Trial, Trying

_MOST_TRIALS, _MOST_SECONDS = 80, 5.0


def _departures(trial: Trial) -> tuple[ScopeSchedule, list[str]]:
    schedule = parse_schedule(trial.schedule or str(FIRST_COME))
    assert isinstance(schedule, ScopeSchedule)
    return schedule, [*schedule.holds, *schedule.takes]


def shrunk(trial: Trial) -> Trying[Trial]:
    """It leaves out many reorderings at a time, and then fewer."""
    (schedule, keys), deadline = _departures(trial), real_time() + _MOST_SECONDS
    candidates, tried = _smaller(schedule, keys), {str(schedule)}
    while len(tried) <= _MOST_TRIALS and real_time() < deadline and can_be_shrunk(schedule):
        if (candidate := next(candidates, None)) is None:
            break
        if str(candidate) in tried:
            continue
        tried.add(str(candidate))
        (again,) = yield [Order(schedule=str(candidate))]
        if again.key != trial.key or again.schedule is None:
            continue
        # What the run itself reports is exact, but one hold that lasts can stand for many of those.
        shortest = min(
            again.schedule, str(candidate) if not again.misfit else again.schedule, key=lambda each: each.count(",")
        )
        again = again._replace(schedule=shortest, replays=trial.replays)
        if len(_departures(again)[1]) < len(keys):
            trial, (schedule, keys) = again, _departures(again)
            candidates = _smaller(schedule, keys)
    return trial


def _smaller(schedule: ScopeSchedule, keys: list[str]) -> Iterator[ScopeSchedule]:
    size = len(keys)
    while size:
        for start in range(0, len(keys), size):
            gone = set(keys[start : start + size])
            holds = {key: until for key, until in schedule.holds.items() if key not in gone}
            takes = {key: count for key, count in schedule.takes.items() if key not in gone}
            yield schedule._replace(holds=holds, takes=takes)
            if holds and size * 4 >= len(keys):  # with the others gone, a step may need to be held for longer
                yield schedule._replace(holds=dict.fromkeys(holds, ""), takes=takes)
        size = size // 2
