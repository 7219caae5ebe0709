"""An extension: where twins loop on a queue and carry nothing from item to item, each item's work is an actor.

If those *jobs* race with nothing, it cannot matter which worker takes each. Otherwise the workers are searched as the
threads that they are.
"""

from __future__ import annotations

import collections
import copy
import dataclasses
from collections.abc import Hashable

from ..carrying import carries_nothing
from .events import Event, Part, Run
from .races import HappensBefore, Race
from .sections import Sections
from .symmetry import joins_of


def interchangeable_workers(run: Run, twins: list[list[str]], sections_commute: bool) -> dict[str, Hashable]:
    """Each, with the queue that it takes its jobs from."""
    found: dict[str, Hashable] = {}
    for keys in twins:
        gets = [each for each in run.recording.gets if each.place.segment.process in keys]
        if len({(each.queue, each.stack) for each in gets}) != 1 or not all(map(carries_nothing, gets[0].stack)):
            continue
        starts = {run.at(*each.place) for each in gets}
        if _are_free_of_races(run, keys, starts, gets[0].queue, sections_commute):
            found.update(dict.fromkeys(keys, gets[0].queue))
    return found


def without_races_for_jobs(races: list[Race], workers: dict[str, Hashable]) -> list[Race]:
    return [race for race in races if race.first.process not in workers and race.second.process not in workers]


def _are_free_of_races(run: Run, keys: list[str], starts: set[Event], queue: Hashable, sections_commute: bool) -> bool:
    before_jobs = _before_jobs(run, keys, starts)
    if any(event.locks or any(access.writes for access in event.accesses) for event in before_jobs):
        return False
    as_jobs = _as_jobs(run, keys, starts, queue)
    sections = Sections(as_jobs, sections_commute)
    if any(event.process in keys and event.segment.kind == "Timer" for event in run.events):
        return False  # which worker is free when is then up to the clock
    races = HappensBefore(as_jobs, sections).races
    return not any(race.first.process in keys or race.second.process in keys for race in races)


def _before_jobs(run: Run, keys: list[str], starts: set[Event]) -> list[Event]:
    found, working = [], set()
    for event in run.events:
        working.update([event.process] if event in starts else [])
        found += [event] if event.process in keys and event.process not in working else []
    return found


def _as_jobs(run: Run, keys: list[str], starts: set[Event], queue: Hashable) -> Run:
    """The same run, with only the edges that would hold whichever worker took each job."""
    other, joins = copy.copy(run), joins_of(run, keys)
    other.events = events = [dataclasses.replace(event, parts=dict(event.parts)) for event in run.events]
    other.end = run.end and events[run.end.index]
    first_start = next(event.causes for event in run.events if event.process == keys[0])
    jobs: dict[str, Event] = {}  # the start of each worker's latest
    ends: dict[Hashable, Event] = collections.OrderedDict()
    for original, event in zip(run.events, events, strict=True):
        if original in starts:
            jobs[event.process] = event
        if event.process in jobs:
            event.actor, event.woken_by = jobs[event.process], None if _takes_from(event, queue) else event.woken_by
            ends[event.actor] = event
        for segment, (causes, accesses) in event.parts.items():
            if event.process in jobs:
                accesses = [each for each in accesses if each.resource != (queue, "head")]
                causes = [*causes, *first_start] if original in starts else causes
            elif segment in joins:
                causes = [each for each in causes if each.process not in keys]
                causes += ends.values() if segment is joins[len(keys) - 1] else ()
            event.parts[segment] = Part(causes, accesses)
    return other


def _takes_from(event: Event, queue: Hashable) -> bool:
    return any(access.resource == (queue, "head") for access in event.accesses)
