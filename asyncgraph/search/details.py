"""What a report needs from a recorded run: the accesses to the state that races, and who holds which lock."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Mapping
from typing import Any

from ..agent.places import is_library
from ..core.sites import Site
from ..policies.waits import Actor
from ..runtime.observer import Sync
from ..watch.log import READ, WRITE, Hook
from ..watch.names import is_outside, lock_name, made_at, state_name
from ..watch.parts import SeenAccess
from ..watch.segments import Recording, Segment
from .conflicts import Conflicts
from .orders import Held, Precedence, Touch

_MOST_TOUCHES = 4_000
_MOST_SECTIONS = 2_000
_MOST_NOTES = 5


def _actor_of(segment: Segment) -> Actor | None:
    """A request's step, or a plain callback, is told as the task that led to it."""
    step: Segment | None = segment
    while step is not None and segment.kind in ("Send", "Op") and step.actor is None:
        step = step.head.parent
    return step.actor if step is not None else None


def _stack_of(segment: Segment, hook: Hook) -> tuple[Site, ...]:
    """A library's thread has no line of the user's, so it gets those of the step that gave it its work."""
    stack = (segment.stacks or {}).get(hook, ())
    step: Segment | None = segment
    for _ in range(20 if not stack else 0):
        sources = [each for each in (step.edges if step else ()) if each.actor is not segment.actor]
        step = sources[-1] if sources else step.head if step and step.head is not step else None
        if step is None or (stack := max((step.stacks or {}).values(), key=len, default=())):
            break
    return stack


def touches(conflicts: Conflicts, names: Mapping[Actor, str]) -> list[Touch]:
    racing: dict[Hashable, tuple[str, int]] = {}
    rivals: dict[Hashable, set[str]] = collections.defaultdict(set)
    by_key = {actor.key: actor for actor in names}

    def told_as(segment: Segment) -> Actor | None:
        """A task that a library starts for a moment is told as the user's task that it works for."""
        actor = _actor_of(segment)
        if actor is not None and not actor.label and actor.kind == "task":
            maker = by_key.get(actor.key.rpartition(".")[0])
            return maker if maker is not None and maker.label else actor
        return actor

    for race in conflicts.races:
        one, other = race.accesses
        keys = [actor.key if (actor := told_as(each.segment)) else "" for each in (race.first, race.second)]
        for own, rival in (keys, keys[::-1]):
            rivals[one.resource, own].add(rival)
        if one.hook.kind != "lock" and one.resource not in racing:
            racing[one.resource] = state_name(one, other), len(racing)
    found: dict[Hashable, Touch] = {}
    for moment in conflicts.moments:
        actor = told_as(moment.segment)
        for access in moment.accesses:
            if (
                (access.resource, actor.key if actor else "") not in rivals
                or access.resource not in racing
                or len(found) > _MOST_TOUCHES
            ):
                continue
            name, number = racing[access.resource]
            stack, site = _stack_of(moment.segment, access.hook), access.hook.site
            site = site if site.file else stack[-1] if stack else site
            found.setdefault(
                (moment.number, name, site, access.writes, access.hook.details if is_outside(access) else None),
                Touch(
                    name,
                    number,
                    actor.key if actor else "",
                    names[actor] if actor and actor.kind != "socket" else "a callback",
                    moment.segment.loop is None and moment.segment.kind not in ("Send", "Op", "Fault"),
                    access.writes,
                    site,
                    stack,
                    moment.segment.moment,
                    is_outside(access) or (bool(site.file) and not is_library(site.file)),
                    made_at(access),
                    access.hook.details if access.hook.kind == "statement" else "",
                    _kind_of(access),
                    access.hook.name if access.hook.kind == "statement" else "",
                    frozenset(rivals[access.resource, actor.key if actor else ""]),
                ),
            )
    return list(found.values())


def _kind_of(access: SeenAccess) -> str:
    identity: Any = access.resource[0]
    return str(identity[0]) if is_outside(access) else "state"


def lock_table(recording: Recording, names: Mapping[Actor, str]) -> list[Held]:
    """Each critical section. One that has no end is held, or waited for, when the run stops."""
    table: list[Held] = []
    open_sections: dict[Hashable, tuple[int, int]] = {}  # each one's place in the table, and how deeply it is held
    for segment in recording.segments[: recording.stopped_at]:
        for use in segment.locks:
            key = use.holder, use.lock
            place, depth = open_sections.get(key, (None, 0))
            if use.operation in (Sync.ATTEMPT, Sync.ACQUIRE) and place is None and segment.actor is not None:
                stack, name = _stack_of(segment, use.hook), lock_name(use.hook)
                place = len(table)
                table.append(
                    Held(use.lock[1], name, names[segment.actor], segment.loop is None, use.hook.site, stack, True)
                )
            if place is None:
                continue
            if use.operation is Sync.ACQUIRE:
                table[place], depth = (
                    table[place]._replace(is_waiting=False, since=table[place].since or segment.moment),
                    depth + 1,
                )
            elif use.operation is Sync.RELEASE:
                depth -= 1
            open_sections[key] = place, depth
            if use.operation is Sync.RELEASE and depth <= 0:
                table[place] = table[place]._replace(until=segment.moment)
                del open_sections[key]
    return [each for place, each in enumerate(table) if each.until is None or place >= len(table) - _MOST_SECTIONS]


def lost_updates(conflicts: Conflicts) -> list[tuple[str, Site, Site, Site]]:
    """In the user's own code: a value was read, changed by another, and then overwritten by the reader."""
    reads: dict[Hashable, dict[Any, tuple[SeenAccess, SeenAccess | None]]] = collections.defaultdict(dict)
    found = {}
    for moment in conflicts.moments:
        actor = moment.segment.actor
        for access in sorted(moment.accesses, key=lambda each: each.writes):
            if (
                access.action not in (READ, WRITE)
                or access.resource[1] != access.part
                or is_library(access.hook.function.file)
            ):
                continue
            readers = reads[access.resource]
            if not access.hook.function.file or actor is None:
                continue
            if not access.writes:
                readers[actor] = access, None
                continue
            read, between = readers.pop(actor, (None, None))
            if (
                read is not None
                and between is not None
                and read.hook.function is access.hook.function
                and not access.commutes == between.commutes is not None
            ):
                found[state_name(access)] = read.hook.site, between.hook.site, access.hook.site
            readers.update({other: (pair[0], access) for other, pair in readers.items()} if len(readers) < 50 else {})
    return [(name, *sites) for name, sites in found.items()][:_MOST_NOTES]


def breaks_precedence(conflicts: Conflicts, precedence: Precedence) -> bool:
    for moment in conflicts.moments:
        actor = _actor_of(moment.segment)
        for access in moment.accesses:
            place = actor.key if actor else "", access.hook.site
            if place in precedence:
                return place == precedence.then
    return False
