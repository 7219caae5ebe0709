"""Happens-before, and the races of one run.

Two events *race* if they conflict, and nothing else orders them. A set of events is an int with a bit for each.

One extension spares most orders of a lock: two critical sections commute if their contents do. A section that waits,
is never ended by its own thread, or nests locks in a cycle commutes with no other.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ...core.access import conflict
from ...core.walk import reachable
from ...runtime.observer import Sync
from ...watch.names import is_machinery, is_own
from ...watch.parts import SeenAccess
from ...watch.segments import LockUse
from .events import Event, Run, lock_access

Accesses = tuple[SeenAccess, SeenAccess]


class Race(NamedTuple):
    first: Event
    second: Event
    before_second: int  # what must come before the second, when the two go the other way
    accesses: Accesses


@dataclasses.dataclass(eq=False)
class Section:
    """From the taking of a lock until its release. One whose thread waits for ever has only its attempt."""

    use: LockUse
    attempt: Event
    taken: Event | None = None
    released: Event | None = None
    depth: int = 0
    commutes: bool = True
    inside: set[Hashable] = dataclasses.field(default_factory=set)  # the locks that it takes meanwhile
    follows: dict[Section, Accesses] = dataclasses.field(default_factory=dict)  # those that its contents conflict with

    @property
    def start(self) -> Event:
        return self.taken or self.attempt

    @property
    def access(self) -> SeenAccess:
        return lock_access(self.use, self.start.step.head, writes=True)


def members(events: int) -> Iterator[int]:
    """The latest first."""
    while events:
        yield (index := events.bit_length() - 1)
        events ^= 1 << index


class _History:
    """The events that have accessed one resource. Those inside a primitive conflict only with those outside."""

    def __init__(self) -> None:
        self._events: dict[tuple[bool, bool], int] = collections.defaultdict(int)  # by (writes, is soft)
        self._marked: dict[Hashable, int] = collections.defaultdict(int)
        self._unlike: dict[int, Hashable] = {}  # for each event that writes, the mark that all its writes share
        self.accesses: dict[int, SeenAccess] = {}

    def conflicting(self, access: SeenAccess) -> int:
        found, is_soft = 0, _is_soft(access)
        for (writes, soft), events in self._events.items():
            if conflict(writes, access.writes) and not (soft and is_soft):
                is_alike = writes and access.writes and access.commutes is not None and not soft
                found |= events & ~self._marked.get(access.commutes, 0) if is_alike else events
        return found

    def add(self, index: int, access: SeenAccess) -> None:
        self._events[access.writes, _is_soft(access)] |= 1 << index
        if access.writes and not _is_soft(access):
            mark = self._unlike.setdefault(index, access.commutes)
            if mark == access.commutes:
                self._marked[mark] |= 1 << index
            else:
                self._marked[mark] &= ~(1 << index)
                self._unlike[index] = object()
        if access.writes or index not in self.accesses:
            self.accesses[index] = access


def _is_soft(access: SeenAccess) -> bool:
    return access.is_soft and access.hook.kind != "primitive"


def _sections_of(events: list[Event], commute: bool) -> list[Section]:
    sections: list[Section] = []
    holding: dict[Hashable, Section] = {}
    waiting: dict[tuple[str, Hashable], Section] = {}
    for event in events:
        own = [each for each in holding.values() if each.start.actor == event.actor]
        for use in event.locks:
            held = holding.get(use.lock)
            if use.operation is Sync.RELEASE and held is not None:
                held.depth -= 1
                if not held.depth:
                    held.released = event
                    del holding[use.lock]
            elif use.operation is Sync.ACQUIRE and held is not None:
                held.depth += 1
            elif use.operation in (Sync.ATTEMPT, Sync.ACQUIRE):
                if (section := waiting.get((event.actor, use.lock))) is None:
                    sections.append(section := Section(use, event))
                    waiting[event.actor, use.lock] = section
                for outer in own:
                    outer.inside.add(use.lock)
                if use.operation is Sync.ACQUIRE:
                    section.taken, section.depth = event, 1
                    holding[use.lock] = waiting.pop((event.actor, use.lock))
                    own.append(section)
        if any(
            part.causes or any(each.hook.kind == "primitive" for each in part.accesses) for part in event.parts.values()
        ):
            for section in own:
                section.commutes = False
    _find_what_may_wait(sections, commute)
    return sections


def _find_what_may_wait(sections: list[Section], commute: bool) -> None:
    inside: dict[Hashable, set[Hashable]] = collections.defaultdict(set)
    for section in sections:
        inside[section.use.lock] |= section.inside
        if not commute or section.released is None or section.released.actor != section.start.actor:
            section.commutes = False
    slow = {section.use.lock for section in sections if not section.commutes}
    behind = {lock: set(reachable([lock], lambda each: inside.get(each, ()))) for lock in inside}
    for section in sections:
        if any(section.use.lock in behind[lock] or not slow.isdisjoint(behind[lock]) for lock in section.inside):
            section.commutes = False


class HappensBefore:
    def __init__(self, run: Run, daemons: set[str], sections_commute: bool) -> None:
        self._events, self._end, self._daemons = run.events, run.end, daemons
        self._sections = _sections_of(run.events, sections_commute)
        self._attempted_at: dict[Event, list[Section]] = collections.defaultdict(list)
        for section in self._sections:
            for event in {section.attempt, section.start}:
                self._attempted_at[event].append(section)
        self._looked_at = {use.lock for event in run.events for use in event.locks if use.operation is Sync.PEEK}
        self._follow()
        while self._order_sections():
            self._follow()

    def _follow(self) -> None:
        self.races: list[Race] = []
        self.clocks: list[int] = []  # for each event, itself and all that happens before it
        self.depends_on: list[int] = []  # the events that it conflicts with, or that have an edge to it
        self._histories: dict[Hashable, _History] = collections.defaultdict(_History)
        self._taken: dict[Hashable, list[Section]] = collections.defaultdict(list)
        latest: dict[str, int] = {}
        on_lock: dict[Hashable, int] = collections.defaultdict(int)
        for event in self._events:
            self._clock, self._depends = latest.get(event.actor, 0), 0
            self._visit(event)
            for use in event.locks:
                self._depends |= on_lock[use.lock]
                on_lock[use.lock] |= 1 << event.index
            latest[event.actor] = self._clock | 1 << event.index
            self.clocks.append(latest[event.actor])
            self.depends_on.append(self._depends)

    def _visit(self, event: Event) -> None:
        parts = [event.parts[segment] for segment in sorted(event.parts, key=lambda each: each.index)]
        for cause in parts[0].causes if parts else ():
            self._follow_edge(cause, event)
        looks = [
            lock_access(use, event.step.head, writes=use.operation is not Sync.PEEK)
            for use in event.locks
            if use.lock in self._looked_at and use.operation is not Sync.ATTEMPT
        ]
        self._access(event, [each for each in looks if not each.writes])
        for section in self._attempted_at.get(event, ()):
            self._acquire(event, section)
        self._access(event, [each for each in looks if each.writes])
        for part in parts:
            for cause in part.causes:
                self._follow_edge(cause, event)
            self._access(event, part.accesses)
        for access in (*looks, *(each for part in parts for each in part.accesses)):
            self._histories[access.resource].add(event.index, access)
        if event is self._end:
            self._cut_daemons_short(event)

    def _follow_edge(self, cause: Event, event: Event) -> None:
        if cause.index < event.index:
            self._clock |= self.clocks[cause.index]
            self._depends |= 1 << cause.index

    def _race(self, first: Event, second: Event, accesses: Accesses) -> None:
        self.races.append(Race(first, second, self._clock, accesses))
        self._clock |= self.clocks[first.index]

    def _access(self, event: Event, accesses: list[SeenAccess]) -> None:
        # Of several conflicts with one event, the race is known by the one that says most to a reader.
        ranked = sorted(accesses, key=lambda each: (is_machinery(each), not is_own(each)))
        conflicts = [(access, self._histories[access.resource].conflicting(access)) for access in ranked]
        rivals = 0
        for _, events in conflicts:
            rivals |= events
        self._depends |= rivals
        while rivals := rivals & ~self._clock:
            index = rivals.bit_length() - 1
            access = next(access for access, events in conflicts if events >> index & 1)
            self._race(self._events[index], event, (self._histories[access.resource].accesses[index], access))

    def _acquire(self, event: Event, section: Section) -> None:
        """It races with the taking of the lock, and not with the release that let it go on."""
        taken = self._taken[section.use.lock]
        for earlier in reversed(taken):
            if earlier in section.follows or not (earlier.commutes and section.commutes):
                if not self._clock >> earlier.start.index & 1 and earlier.start is not event:
                    self._race(earlier.start, event, section.follows.get(earlier) or (earlier.access, section.access))
                if earlier.released is not None:
                    self._follow_edge(earlier.released, event)
                if not earlier.commutes:  # it follows all before it
                    break
        if event is section.taken:
            taken.append(section)

    def _cut_daemons_short(self, end: Event) -> None:
        """The program may end before a daemon thread has made its last change."""
        for event in reversed(self._events[: end.index]):
            if event.actor in self._daemons and not self._clock >> event.index & 1:
                writes = [
                    each for part in event.parts.values() for each in part.accesses if each.writes and not each.is_soft
                ]
                if writes and not event.waits:
                    self._race(event, end, (writes[0], writes[0]))

    def _order_sections(self) -> bool:
        """A race cannot be reversed while its first event holds a lock that the second needs on its way.

        The two sections are then ordered, and race in its place. Returns whether any were.
        """
        has_ordered = False
        for first, second, before, accesses in self.races:
            needed = before | 1 << second.index
            for held in self._sections:
                if (
                    held.taken is None
                    or held.released is None
                    or not held.taken.index <= first.index <= held.released.index
                ):
                    continue
                if not self.clocks[held.released.index] >> first.index & 1:
                    continue
                for later in self._taken[held.use.lock]:
                    is_needed = later.start.index > held.released.index and needed >> later.start.index & 1
                    is_a_try = later.start is second and any(use.operation is Sync.PEEK for use in second.locks)
                    if is_needed and not is_a_try and later.start.actor != held.start.actor:
                        has_ordered |= held not in later.follows and held.commutes and later.commutes
                        later.follows.setdefault(held, accesses)
        return has_ordered
