"""Happens-before, and the races of one run. Two events *race* if they conflict, and nothing else orders them."""

from __future__ import annotations

import collections
import heapq
from collections.abc import Hashable
from typing import NamedTuple

from ...core.access import conflict
from ...runtime.observer import Sync
from ...watch.log import ADDS
from ...watch.names import is_machinery, is_own
from ...watch.parts import SeenAccess
from ...watch.segments import LockUse
from .events import Event, Run, earliest, members
from .sections import Accesses, Section, Sections, lock_access

_MOST_RACES = 50_000


class Race(NamedTuple):
    """If `second` is the earlier, it began a wait for something that `first` then took."""

    first: Event
    second: Event
    before_second: int  # what must come before the second, when the two go the other way
    accesses: Accesses


def _is_soft(access: SeenAccess) -> bool:
    """Among threads, the order in which jobs are submitted is always tried."""
    return access.is_soft and (access.hook.kind != "primitive" or access.step.loop is not None)


class _History:
    """The events that have accessed one resource."""

    def __init__(self) -> None:
        self._events: dict[tuple[bool, bool], int] = {}  # by whether the access writes, and whether it is soft
        self._marked: dict[Hashable, int] = {}  # the events whose writes all have one mark
        self._marks: dict[int, Hashable] = {}
        self.accesses: dict[int, SeenAccess] = {}

    def conflicting(self, access: SeenAccess, softly: bool = False) -> int:
        """Two soft accesses conflict only softly."""
        found, is_soft = 0, _is_soft(access)
        for (writes, soft), events in self._events.items():
            if conflict(writes, access.writes) and (soft and is_soft) == softly:
                may_commute = writes and access.writes and access.commutes is not None and soft == is_soft
                found |= events & ~self.alike(access) if may_commute else events
        return found

    def alike(self, access: SeenAccess) -> int:
        return self._marked.get(access.commutes, 0)

    def nearest_soft(self, access: SeenAccess, before: int) -> int:
        """Back to the latest write, since the earlier ones come before that."""
        rivals = self.conflicting(access, softly=True) & ~before
        start = max((rivals & self._events.get((True, True), 0)).bit_length() - 1, 0)
        return rivals >> start << start

    def add(self, index: int, access: SeenAccess) -> None:
        kind, bit = (access.writes, _is_soft(access)), 1 << index
        self._events[kind] = self._events.get(kind, 0) | bit
        if access.writes and (mark := self._marks.setdefault(index, access.commutes)) is not None:
            if mark == access.commutes:
                self._marked[mark] = self._marked.get(mark, 0) | bit
            else:
                self._marked[mark], self._marks[index] = self._marked[mark] & ~bit, None
        if access.writes or index not in self.accesses:
            self.accesses[index] = access


class HappensBefore:
    """Without `sections`, locks order nothing. That is how a report sees a run.

    Two requests that race on a row also meet in their framework's caches, before and after. Those conflicts order the
    two statements, which are then no race. With `only_own`, a library's accesses are left out, and the race shows.
    """

    def __init__(self, run: Run, sections: Sections | None, only_own: bool = False) -> None:
        self._run, self._events, self._sections, self._only_own = run, run.events, sections, only_own
        self._starting: dict[Event, list[Section]] = collections.defaultdict(list)
        for section in sections.all if sections else ():
            for event in {section.attempt, section.taken or section.attempt}:
                self._starting[event] += [] if sections and section.use.lock in sections.semaphores else [section]
        self._looked_at = {use.lock for event in run.events for use in event.locks if use.operation is Sync.PEEK}
        self._follow()
        while sections is not None and self._order_sections(sections):
            self._follow()

    @property
    def is_cut_short(self) -> bool:
        return self._run.is_cut_short or len(self.races) >= _MOST_RACES

    def _follow(self) -> None:
        self.races: list[Race] = []
        self.soft_races: list[Race] = []  # these decide only how long a wait takes
        self.unordered: list[Accesses] = []  # for a report: every conflict of two events that race, and not just one
        self.clocks: list[int] = []  # for each event, itself and all that happens before it
        self.caused_by: list[int] = []  # the same, by edges alone
        self.depends_on: list[int] = []  # the events that it conflicts with, unless edges order all uses of that state
        self.relies_on_the_gil = False
        self._histories: dict[Hashable, _History] = {}
        # Edges alone order all the accesses to most resources. Those need no history, whose sets are large.
        self._chains: dict[Hashable, list[tuple[int, SeenAccess]]] = collections.defaultdict(list)
        self._started: dict[Hashable, list[Section]] = collections.defaultdict(list)  # in order, for each lock
        self._strict: dict[Hashable, list[Section]] = collections.defaultdict(list)  # those that do not commute
        self._waiting: dict[Hashable, dict[Section, None]] = collections.defaultdict(dict)
        self._awaiting_items: dict[Hashable, Event] = {}  # by actor, where any waiter may get an item
        self._timed_waiters: dict[Hashable, tuple[Event, LockUse]] = {}  # by actor
        latest: dict[Hashable, int] = {}
        on_lock: dict[Hashable, int] = collections.defaultdict(int)
        for event in self._events:
            bit, previous = 1 << event.index, latest.get(event.actor)
            self._clock = 0 if previous is None else self.clocks[previous]
            self._caused = 0 if previous is None else self.caused_by[previous]
            self._depends, latest[event.actor] = 0, event.index
            self._timed_waiters.pop(event.actor, None)
            self._visit(event)
            # A wait with a timeout begins as a look. A try that fails ends with a second one.
            if [use.operation for use in event.locks[-2:]].count(Sync.PEEK) == 1 and event.locks[
                -1
            ].operation is Sync.PEEK:
                self._timed_waiters[event.actor] = event, event.locks[-1]
            for use in event.locks:
                self._depends |= on_lock[use.lock]
                on_lock[use.lock] |= bit
            self.clocks.append(self._clock | bit)
            self.caused_by.append(self.clocks[-1] if self._caused == self._clock else self._caused | bit)
            self.depends_on.append(self._depends)

    def _visit(self, event: Event) -> None:
        segments = sorted(event.parts, key=lambda each: each.index)
        for cause in event.parts[segments[0]].causes if segments else ():
            self._follow_edge(cause, event)
        retry = self._sections.retries.get(event) if self._sections else None
        if event.woken_by is not None and (retry is None or (self._sections and retry.lock in self._sections.ordered)):
            self._follow_edge(event.woken_by, event)
        of_locks = self._accesses_to_locks(event)
        self._access(event, [each for each in of_locks if not each.writes])
        starting = self._starting.get(event, [])
        for section in [each for each in starting if not each.use.is_fair]:
            self._acquire(event, section)
        self._access(event, [each for each in of_locks if each.writes])
        of_tasks = [each for each in starting if each.use.is_fair]  # these start in the middle of an event
        for segment in segments:
            for cause in event.parts[segment].causes:
                self._follow_edge(cause, event)
            for section in [each for each in of_tasks if each.is_asked_for_in(segment)]:
                of_tasks.remove(section)
                self._acquire(event, section)
            self._access(event, self._counted(event.parts[segment].accesses))
        for access in (*of_locks, *self._counted(event.accesses)):
            if (history := self._histories.get(access.resource)) is None:
                self._chains[access.resource].append((event.index, access))
            else:
                history.add(event.index, access)
        if event.waits_on or self._awaiting_items:
            self._overtake_waiters(event)
        if event is self._run.end:
            self._cut_daemons_short(event)

    def _counted(self, accesses: list[SeenAccess]) -> list[SeenAccess]:
        return [each for each in accesses if is_own(each)] if self._only_own else accesses

    def _accesses_to_locks(self, event: Event) -> list[SeenAccess]:
        """Whether a lock is taken is state, which a try or a look reads. So is the count of an ordered semaphore."""
        if self._sections is None:
            return []
        found = [
            lock_access(use, event, "taken", writes=use.operation is not Sync.PEEK, commutes="taken")
            for use in event.locks
            if use.lock in self._looked_at and use.operation is not Sync.ATTEMPT
        ]
        for use in (*event.locks, *filter(None, [self._sections.retries.get(event)])):
            if use.lock in self._sections.ordered:
                found.append(lock_access(use, event, "count", writes=True))
        return found

    def _follow_edge(self, cause: Event, event: Event, is_certain: bool = True) -> None:
        if cause.index < event.index:
            self._clock |= self.clocks[cause.index]
            self._caused |= self.caused_by[cause.index] if is_certain else 0

    def _race(self, first: Event, second: Event, accesses: Accesses) -> None:
        if len(self.races) < _MOST_RACES:
            self.races.append(Race(first, second, self._clock, accesses))
        self._clock |= self.clocks[first.index]

    def _history_of(self, resource: Hashable) -> _History | None:
        """None if all its accesses so far are causes of the present event."""
        if (chain := self._chains.get(resource)) and not self._caused >> chain[-1][0] & 1:
            history = self._histories[resource] = _History()
            for index, access in self._chains.pop(resource):
                history.add(index, access)
        return self._histories.get(resource)

    def _access(self, event: Event, accesses: list[SeenAccess]) -> None:
        conflicts, rivals = [], 0
        for access in accesses:
            if (history := self._history_of(access.resource)) is None:
                continue
            if events := history.conflicting(access):
                conflicts.append((access, history, events))
                rivals |= events
            for index in members(history.nearest_soft(access, self._clock)) if access.is_soft else ():
                self.soft_races.append(Race(self._events[index], event, self._clock, (history.accesses[index], access)))
            if access.commutes == ADDS and history.alike(access) & ~self._clock:
                self._note_the_gil(event)
        self._depends |= rivals
        if not rivals & ~self._clock:
            return
        for access, history, events in conflicts if self._sections is None else ():
            for index in members(events & ~self._clock) if len(self.unordered) < _MOST_RACES else ():
                self.unordered.append((history.accesses[index], access))
        # Of several conflicts with one event, the race is known by the one that says most to a reader.
        conflicts.sort(key=lambda each: (is_machinery(each[0]), not is_own(each[0])))
        while rivals := rivals & ~self._clock:
            first = self._events[rivals.bit_length() - 1]
            access, history, _ = next(each for each in conflicts if each[2] >> first.index & 1)
            self._race(first, event, (history.accesses[first.index], access))
            if not self.relies_on_the_gil and len({each.hook for each in first.accesses}) > 1:
                self._note_the_gil(first)

    def _note_the_gil(self, event: Event) -> None:
        """Without it, another thread could come between two of the event's accesses."""
        held = self._sections.open_at.get(event, ()) if self._sections else ()
        is_locked = any(section.attempt.actor == event.actor for section in held)
        self.relies_on_the_gil |= event.point is not None and not is_locked

    def _acquire(self, event: Event, section: Section) -> None:
        """It races with the start of an earlier section, and not with the release that lets it go on."""
        started, waiting = self._started[section.use.lock], self._waiting[section.use.lock]
        # One that commutes is ordered only with a few, and a lock may have thousands of sections.
        strict, follows = self._strict[section.use.lock], sorted(section.follows, key=_start_of, reverse=True)
        rivals = heapq.merge(reversed(strict), follows, key=_start_of, reverse=True)
        for earlier in rivals if section.commutes else reversed(started):
            if earlier is section or earlier.start.index > event.index:
                continue
            is_unordered = earlier.start is not event and not self._clock >> earlier.start.index & 1
            if event is section.attempt and is_unordered:
                self._race(earlier.start, event, section.follows.get(earlier) or (earlier.access, section.access))
            if earlier.released is not None and (event is section.taken or not section.use.is_fair):
                self._follow_edge(earlier.released, event, is_certain=False)
            if not earlier.commutes and earlier.taken is not None and earlier.start.index < section.start.index:
                break  # it follows all before it
        if event is section.start and (section.taken is not None or section.use.is_fair):
            started.append(section)
            strict += [] if section.commutes else [section]
        if event is section.taken:
            waiting.pop(section, None)
            is_seen = section.use.lock in self._looked_at  # a try would have failed, had a waiter gone first
            for other in [each for each in waiting if is_seen or _are_ordered(section, each)]:
                accesses = other.follows.get(section) or (section.access, other.access)
                self.races.append(Race(event, other.attempt, 0, accesses))
            for waiter, use in self._timed_waiters.values():
                if use.lock == section.use.lock:
                    self.races.append(Race(event, waiter, 0, (section.access, lock_access(use, waiter, "taken", True))))
        elif not section.use.is_fair:
            waiting[section] = None

    def _overtake_waiters(self, event: Event) -> None:
        """Any thread that waits for an item of a `SimpleQueue` could have had it."""
        self._awaiting_items.pop(event.actor, None)
        for waiter in self._awaiting_items.values() if not event.waits_on else ():
            theirs = waiter.waits_on[0]
            for access in [each for each in event.accesses if each.writes and each.resource == theirs.resource][:1]:
                self.races.append(Race(event, waiter, 0, (access, theirs)))
        if any(access.hook.kind == "lock" for access in event.waits_on):
            self._awaiting_items[event.actor] = event

    def _cut_daemons_short(self, end: Event) -> None:
        """The program may end before a daemon thread has made its last change."""
        daemons = self._run.recording.daemons
        for event in reversed(self._events[: end.index]) if daemons else ():
            if event.process in daemons and not (self._clock >> event.index & 1 or event.waits_on):
                for write in [each for each in event.accesses if each.writes and not each.is_soft][:1]:
                    self._race(event, end, (write, write))

    def _order_sections(self, sections: Sections) -> bool:
        """A race cannot be reversed while its first event holds a lock that the second needs on its way.

        The two sections are then ordered, and race in its place. Returns whether any were.
        """
        taken: dict[Hashable, dict[int, Section]] = collections.defaultdict(dict)
        for section in sections.all:
            if section.taken is not None:
                taken[section.use.lock][section.taken.index] = section
        masks = {lock: sum(1 << index for index in by_index) for lock, by_index in taken.items()}
        has_ordered, crowded = False, []
        for first, second, before, accesses in self.races:
            is_a_try = any(use.operation is Sync.PEEK for use in second.locks)
            needed = before | (0 if is_a_try else 1 << second.index)
            for held in sections.open_at.get(first, ()) if first.index < second.index else ():
                if held.released is None or not self.clocks[held.released.index] >> first.index & 1:
                    continue
                theirs = needed & masks[held.use.lock] & ~self.clocks[held.attempt.index]
                if held.use.lock in sections.semaphores:
                    crowded += [held] if theirs else []
                elif theirs := theirs >> held.released.index + 1 << held.released.index + 1:
                    later = taken[held.use.lock][earliest(theirs)]
                    has_ordered |= not _are_ordered(held, later)
                    later.follows.setdefault(held, accesses)
        return sections.stop_commuting(crowded) or has_ordered


def _start_of(section: Section) -> int:
    return section.start.index


def _are_ordered(earlier: Section, later: Section) -> bool:
    return earlier in later.follows or not (earlier.commutes and later.commutes)
