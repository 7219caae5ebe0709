"""An extension: threads that one actor began with the same call are *twins*, and either may be taken to go first.

That holds while the program cannot tell them apart: none asks which thread it is, and they are joined together.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator

from ...runtime.observer import Sync
from ...watch.segments import Segment
from .events import Event, Run
from .races import Race


def twins_in(run: Run) -> list[list[str]]:
    """Each group, as the keys of its threads."""
    recording, groups = run.recording, collections.defaultdict(list)
    for key, call in recording.calls.items():
        groups[key.rpartition(".")[0] or key, *call].append(key)  # a thread's key begins with its maker's
    if recording.stopped_at is not None or run.is_cut_short:
        return []
    return [
        keys
        for call, keys in groups.items()
        if len(keys) > 1 and recording.identified.isdisjoint(keys)
        if _name_one_object_each(run, {each for each in call if type(each) is int}) and _are_joined_together(run, keys)
    ]


def _name_one_object_each(run: Run, ids: set[int]) -> bool:
    """Python reuses an id, so each must be seen to be given out at most once."""
    births = [
        each
        for step in run.recording.segments
        if ids
        for each in ids.intersection((*step.born_before, *step.born_after))
    ]
    return len(births) == len(set(births))


def joins_of(run: Run, keys: list[str]) -> list[Segment]:
    """The segment that follows each join of one of these threads."""
    return [segment for segment, key in run.recording.joins if key in keys]


def _are_joined_together(run: Run, keys: list[str]) -> bool:
    """Either none is joined, or one actor joins them all and does nothing else in between."""
    joins = joins_of(run, keys)
    if not joins:
        return True
    joiner, joined = joins[0].actor, [key for _, key in run.recording.joins if key in keys]
    if set(joined) != set(keys) or any(each.actor is not joiner for each in joins):
        return False
    last = joins[max(map(joined.index, keys))]
    between = {each for each in run.recording.segments[joins[0].index : last.index] if each.actor is joiner}
    for event in run.events:
        for segment, part in event.parts.items():
            is_busy = segment in between and (segment.locks or any(each.writes for each in part.accesses))
            sees_a_twin = segment in between and any(_is_written_by(each.resource, run, keys) for each in part.accesses)
            if is_busy or sees_a_twin:
                return False
    return not any(not between.isdisjoint(each.edges) for each in run.recording.segments if each.actor is not joiner)


def _is_written_by(resource: object, run: Run, keys: list[str]) -> bool:
    return any(
        access.writes and access.resource == resource
        for event in run.events
        if event.process in keys
        for access in event.accesses
    )


def without_mirror_images(run: Run, races: list[Race], twins: list[list[str]]) -> list[Race]:
    """A race between two twins that have done nothing else yet, reversed, gives this run again under other names."""
    group_of = {key: number for number, keys in enumerate(twins) for key in keys}
    firsts = {event for keys in twins for event in _first_effects(run, keys)}
    return [
        race
        for race in races
        if not (race.first in firsts and race.second in firsts)
        or group_of[race.first.process] != group_of[race.second.process]
    ]


def _first_effects(run: Run, keys: list[str]) -> Iterator[Event]:
    """Each twin's events, up to the first that changes something, or that sees what can change."""
    start = next((event.index for event in run.events if event.process in keys), 0)
    users = collections.defaultdict(set)
    for event in run.events[start:]:
        for access in event.accesses:
            users[access.resource].add(event.process)
    changing = {
        access.resource
        for event in run.events[start:]
        for access in event.accesses
        if access.writes and len(users[access.resource]) > 1
    }
    left, started = set(keys), set()
    for event in run.events[start:]:
        if event.process not in left:
            continue
        has_waited = event.segment.kind == "Timer" or (event.process in started and event.causes)
        if not has_waited:  # or else they may have begun to wait at different times
            yield event
        started.add(event.process)
        uses_a_lock = any(use.operation is not Sync.ATTEMPT for use in event.locks)
        if has_waited or uses_a_lock or any(access.resource in changing for access in event.accesses):
            left.remove(event.process)
