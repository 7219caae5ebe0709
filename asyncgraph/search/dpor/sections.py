"""An extension: two critical sections commute if their contents do, so most orders of a lock need no run.

A section commutes with no other if its own actor does not end it, if it nests locks in a cycle, or if it waits for
somebody who needs a lock. A semaphore has no effect on the order while all its sections commute. Otherwise each use of
it conflicts with every other.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Hashable, Iterable

from ...core.walk import reachable
from ...runtime.observer import Sync
from ...runtime.timers import TOGETHER
from ...watch.log import READ, WRITE
from ...watch.parts import SeenAccess
from ...watch.segments import LockUse, Segment
from .events import Event, Run, members

Accesses = tuple[SeenAccess, SeenAccess]


@dataclasses.dataclass(eq=False)
class Section:
    """From the taking of a lock until its release. One that is never taken has only its attempt."""

    use: LockUse
    attempt: Event
    taken: Event | None = None
    released: Event | None = None
    depth: int = 0
    commutes: bool = True
    around: tuple[Section, ...] = ()  # those that its actor was in at the attempt
    follows: dict[Section, Accesses] = dataclasses.field(default_factory=dict)  # those that its contents conflict with

    @property
    def start(self) -> Event:
        """The event that settles its place among the others: a fair lock goes to whoever asked first."""
        return self.attempt if self.use.is_fair or self.taken is None else self.taken

    def is_asked_for_in(self, segment: Segment) -> bool:
        return any(use.lock == self.use.lock and use.operation is not Sync.RELEASE for use in segment.locks)

    @property
    def access(self) -> SeenAccess:
        return lock_access(self.use, self.start, "taken", writes=True)

    @property
    def seconds(self) -> float:
        return self.released.segment.time - self.taken.segment.time if self.taken and self.released else 0.0


def lock_access(use: LockUse, event: Event, part: str, writes: bool, commutes: Hashable = None) -> SeenAccess:
    action, resource = WRITE if writes else READ, (use.lock, part)
    return SeenAccess(
        event.segment, resource, writes, use.hook, None, part, action, None, None, False, commutes=commutes
    )


class Sections:
    def __init__(self, run: Run, commute: bool) -> None:
        self.all: list[Section] = []
        self.open_at: dict[Event, tuple[Section, ...]] = {}  # of every actor, at any time in the event
        self.retries: dict[Event, LockUse] = {}  # where a thread that waits for a semaphore is woken
        self.semaphores = run.recording.permits
        self.ordered: set[Hashable] = set()  # the semaphores whose uses all conflict
        self._open: dict[Section, None] = {}
        self._released_in: dict[Segment, list[Section]] = collections.defaultdict(list)  # by callback
        self._waiting: dict[object, Section] = {}  # by holder
        events = run.events if any(event.locks for event in run.events) else []
        for event in events:
            self._visit(event)
        self._drop_roomy_semaphores()
        self._find_cycles()
        self._find_what_waits(events)
        self.stop_commuting(
            each for each in self.all if not commute or each.released is None or each.released.actor != each.start.actor
        )

    def stop_commuting(self, sections: Iterable[Section]) -> bool:
        """A section that takes the lock of one of these may have to wait for it too. Returns whether any changed."""
        pending = [each for each in sections if each.commutes]
        locks = {each.use.lock for each in pending} | self.ordered
        locks = set(reachable(locks, lambda lock: self._outer.get(lock, ())))
        pending += [outer for each in self.all if each.use.lock in locks for outer in each.around if outer.commutes]
        for section in pending:
            section.commutes = False
            self.ordered.update({section.use.lock} & self.semaphores.keys())
        return bool(pending)

    def awaited_at(self, event: Event) -> list[Section]:
        """The sections that are open there, and keep another actor waiting."""
        waiting = [each for each in self.all if each.attempt.index < event.index <= (each.taken or event).index]
        locks = {each.use.lock for each in waiting}
        return [each for each in self.open_at.get(event, ()) if each.use.lock in locks]

    def slow(self) -> list[Section]:
        """Those in which time passes, so that their order decides when the others go."""
        return [each for each in self.all if each.seconds > TOGETHER]

    def _visit(self, event: Event) -> None:
        were_open = dict(self._open)
        # No other task can take a lock until the callback that released it has ended.
        for section in self._released_in.get(event.segment.callback, ()):
            section.released, were_open[section] = event, None
        if event.woken_by is not None and (waiting := self._waiting.get(event.actor)) is not None:
            self.retries.update({event: waiting.use} if waiting.use.lock in self.semaphores else {})
        for use in event.locks:
            held = [each for each in self._open if each.use.lock == use.lock]
            own = [each for each in held if each.use.holder is use.holder]
            if use.operation is Sync.RELEASE:
                self._release(event, use, own[-1:] or ([] if use.lock in self.semaphores else held))
            elif use.operation is Sync.ACQUIRE and own and use.lock not in self.semaphores:
                own[0].depth += 1
            elif use.operation is not Sync.PEEK:
                were_open[self._attempt(event, use)] = None
        if were_open:
            self.open_at[event] = tuple(each for each in were_open if each.taken is not None)

    def _attempt(self, event: Event, use: LockUse) -> Section:
        section = self._waiting.get(use.holder)
        if section is None or section.use.lock != use.lock or use.operation is Sync.ATTEMPT:
            around = tuple(each for each in self._open if each.use.holder is use.holder)
            section = self._waiting[use.holder] = Section(use, event, around=around)
            self.all.append(section)
        if use.operation is Sync.ACQUIRE:
            section.taken, section.depth = event, 1
            self._open[self._waiting.pop(use.holder)] = None
        return section

    def _release(self, event: Event, use: LockUse, sections: list[Section]) -> None:
        if not sections and use.lock in self.semaphores:  # it serves as a signal
            self.ordered.add(use.lock)
        for section in sections[:1]:
            section.depth -= 1
            if not section.depth:
                section.released = event
                del self._open[section]
                if event.segment.loop is not None and use.is_fair:
                    self._released_in[event.segment.callback].append(section)

    def _drop_roomy_semaphores(self) -> None:
        """Nobody can ever wait for one that has a permit for each of its users."""
        holders: dict[Hashable, set[object]] = collections.defaultdict(set)
        tight = set(self.ordered)
        for section in self.all:
            holders[section.use.lock].add(section.use.holder)
            if section.released is None or any(each.use.lock == section.use.lock for each in section.around):
                tight.add(section.use.lock)
        roomy = {lock for lock, permits in self.semaphores.items() if len(holders[lock]) <= permits} - tight
        self.all = [each for each in self.all if each.use.lock not in roomy]
        for section in self.all if roomy else ():
            section.around = tuple(each for each in section.around if each.use.lock not in roomy)
        for event, sections in self.open_at.items() if roomy else ():
            self.open_at[event] = tuple(each for each in sections if each.use.lock not in roomy)

    def _find_cycles(self) -> None:
        # A lock that one takes and another releases is a signal, as a condition's are, and guards nothing.
        signals = {each.use.lock for each in self.all if each.released and each.released.actor != each.attempt.actor}
        signals -= self.semaphores.keys()
        self._outer: dict[Hashable, set[Hashable]] = collections.defaultdict(set)  # the locks that each is taken in
        for section in self.all:
            section.around = tuple(each for each in section.around if each.use.lock not in signals)
            self._outer[section.use.lock].update(each.use.lock for each in section.around)
        behind = {lock: set(reachable(outer, self._outer.__getitem__)) for lock, outer in list(self._outer.items())}
        # Each is a section, and one inside it whose lock is elsewhere held while the outer one is taken.
        self.cycles = [
            (outer, inner) for inner in self.all for outer in inner.around if inner.use.lock in behind[outer.use.lock]
        ]
        self.stop_commuting(outer for outer, _ in self.cycles)

    def _find_what_waits(self, events: list[Event]) -> None:
        """A section may wait for what it has started itself, or for somebody who uses no lock."""
        clocks: list[int] = []
        latest: dict[Hashable, int] = {}
        for event in events:
            clock = latest.get(event.actor, 0) | 1 << event.index
            for cause in (*event.causes, event.woken_by if event not in self.retries else None):
                clock |= clocks[cause.index] if cause is not None and cause.index < event.index else 0
            clocks.append(clock)
            latest[event.actor] = clock
        attempts, waiting = sum({1 << each.attempt.index for each in self.all}), []
        for section in self.all:
            if section.taken is not None and section.released is not None:
                awaited = clocks[section.released.index] & ~clocks[section.attempt.index] & attempts
                if any(events[index].actor != section.attempt.actor for index in members(awaited)):
                    waiting.append(section)
        self.stop_commuting(waiting)
