"""A run of threads as a list of events.

An event is what one thread does from one switch point to the next, and a whole operation of a queue, an event or a
future is one event. Only those that touch shared state are listed, and the first of each step, which is where another
order could have begun with that thread.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

from ...runtime.timers import HOLD, JITTER
from ...watch.log import APPEND, INSERT, READ, WRITE, Entry
from ...watch.parts import WRITES, SeenAccess, decoded, shared_accesses
from ...watch.segments import CALLBACK, LockUse, Recording, Segment, Window

_MOST_EVENTS = 20_000  # each has a clock of as many bits

Footprint = frozenset[tuple[str, bool]]  # the names that an event uses, and whether it writes them, alike in any run


class Part(NamedTuple):
    """An event is in several parts if an edge arrives in its middle, as the one from a put does in a get."""

    causes: list[Event]
    accesses: list[SeenAccess]


@dataclasses.dataclass(eq=False)
class Event:
    actor: str
    step: Step
    point: Window | None  # where the thread could be paused before it, unless it begins its step
    serial: int
    index: int = 0
    next_serial: float = math.inf  # of the next event that is listed
    parts: dict[Segment, Part] = dataclasses.field(default_factory=dict)
    locks: list[LockUse] = dataclasses.field(default_factory=list)
    waits: bool = False  # it found a queue empty or full

    def part(self, segment: Segment) -> Part:
        return self.parts.setdefault(segment, Part([], []))

    @functools.cached_property
    def entries(self) -> list[Entry]:
        """All that it touched, shared or not."""
        serial = 0 if self.point is None else self.serial
        return [entry for entry, start in self.step.entries if start == serial]

    @functools.cached_property
    def writes(self) -> set[Hashable]:
        """What it writes, and the events after it that are not listed, whether or not this run ever reads that."""
        first = 0 if self.point is None else self.serial
        return written_by([entry for entry, start in self.step.entries if first <= start < self.next_serial])

    @functools.cached_property
    def footprint(self) -> Footprint:
        names = {("a lock", True)} if self.locks else set()
        for _, part, action, _, hook in map(decoded, self.entries):
            if not hook.is_soft:
                names.add((str(part) if type(part) is str or type(part) is int else "", action in WRITES))
        for access in (access for part in self.parts.values() for access in part.accesses if self.waits):
            names |= {(str(access.part), False), (str(access.part), True)} if access.hook.kind == "primitive" else set()
        if not self.waits:  # one that waits changes no size, so it cannot stand for one that would not have waited
            names.add(("goes through", False))
        return frozenset(names)


@dataclasses.dataclass(eq=False)
class Step:
    """What a thread does from when it gets the turn until it gives that up."""

    head: Segment
    segments: list[Segment] = dataclasses.field(default_factory=list)

    @property
    def key(self) -> str | None:
        """None if the policy did not pick it, as for a pool's worker that takes its next job."""
        return self.head.key

    @property
    def pause(self) -> str:
        """The key of the point at which it was paused, if that is how it ended."""
        return self.segments[-1].paused_at

    def start_of(self, window: Window | None) -> Window | None:
        """The point at which the window's event begins. None for the step's first event."""
        point = window.outer if window is not None and window.is_inner else window
        return None if point is None or point.key == self.key else point

    @functools.cached_property
    def entries(self) -> list[tuple[Entry, int]]:
        """Each with the serial of an event that made it, or 0 for the first."""
        found = []
        for segment in self.segments:
            for entry in segment.entries:
                windows = (
                    (segment.firsts.get(entry), segment.lasts.get(entry)) if segment.firsts and segment.lasts else ()
                )
                for point in {self.start_of(window) for window in windows or (None,)}:
                    found.append((entry, 0 if point is None else point.serial))
        return found


def written_by(entries: list[Entry]) -> set[Hashable]:
    """What these write, whether or not this run ever reads it."""
    found: set[Hashable] = set()
    for thing, part, action, mark, hook in map(decoded, entries):
        if action in WRITES and not hook.is_soft and mark != "adds":
            found.add((thing, part))
            found.update([(thing, None)] if action in (INSERT, APPEND) else [])
    return found


def is_modelled(recording: Recording) -> bool:
    """Whether the run is one of threads alone, in which time decides nothing."""
    if recording.has_other_waits or recording.counting_locks or recording.is_cut_short:
        return False
    if recording.shortest_timeout <= HOLD + JITTER:
        return False
    segments = recording.segments[: recording.stopped_at]
    return all(each.kind in (CALLBACK, "Thread") and each.loop is None and not each.is_repeat for each in segments)


class Run:
    """`events` is empty if there are too many to follow."""

    def __init__(self, recording: Recording) -> None:
        self.steps: list[Step] = []
        self._step_of: dict[Segment, Step] = {}
        self._events: dict[int, Event] = {}
        self._tail: dict[Segment, Window | None] = {}  # for a segment that goes on from the step before, its window
        segments = recording.segments[: recording.stopped_at]
        self._find_steps(segments)
        self._add_edges(recording, segments)
        self._add_accesses(recording)
        self._add_locks(segments)
        self.end = self._at(segments[-1], segments[-1].end_window) if recording.stopped_at is None else None
        self.events = [self._events[serial] for serial in sorted(self._events)]
        for index, event in enumerate(self.events):
            event.index = index
        for event, following in itertools.pairwise(self.events):
            event.next_serial = following.serial
        if len(self.events) > _MOST_EVENTS:
            self.events = []

    def _find_steps(self, segments: list[Segment]) -> None:
        for segment in segments:
            if segment.head is segment and (segment.kind != CALLBACK or not self.steps):
                self.steps.append(Step(segment))
                self._step_of[segment] = self.steps[-1]
                self._at(segment, None)
            elif segment.head.kind == CALLBACK and segment.head is not self.steps[-1].head:
                # The recorder has begun a new segment for the scope's end, but the thread has kept the turn.
                last = self.steps[-1].segments[-1]
                self._tail[segment] = last.end_window or self._tail.get(last)
            self._step_of[segment] = self.steps[-1]
            self.steps[-1].segments.append(segment)

    def _at(self, segment: Segment, window: Window | None) -> Event:
        step = self._step_of[segment]
        point = step.start_of(window or self._tail.get(segment))
        serial = step.head.serial if point is None else point.serial
        if serial not in self._events:
            assert step.head.actor is not None
            self._events[serial] = Event(step.head.actor.key, step, point, serial)
        return self._events[serial]

    def _add_edges(self, recording: Recording, segments: list[Segment]) -> None:
        edges = [
            (cause, cause.end_window, segment, segment.start_window) for segment in segments for cause in segment.edges
        ]
        for cause, its_window, segment, window in (*edges, *recording.wakes):
            if cause in self._step_of and segment in self._step_of and cause.actor is not segment.actor:
                self._at(segment, window).part(segment).causes.append(self._at(cause, its_window))

    def _add_accesses(self, recording: Recording) -> None:
        for access in shared_accesses(recording):
            for window in {access.first, access.last} if access.step in self._step_of else ():
                self._at(access.step, window).part(access.step).accesses.append(access)
        # Waiters are served in order, so an attempt that must wait takes its place in the line.
        for waiter in recording.waiters:
            if (segment := waiter.segment) in self._step_of:
                resource, event = (waiter.queue, waiter.end), self._at(segment, waiter.window)
                access = SeenAccess(segment, resource, True, waiter.hook, None, waiter.end, WRITE, None, None, False)
                event.part(segment).accesses.append(access)
                event.waits = True

    def _add_locks(self, segments: list[Segment]) -> None:
        uses = [(segment, use) for segment in segments for use in segment.locks if not use.is_inner]
        holders = collections.defaultdict(set)
        for _, use in uses:
            holders[use.lock].add(use.holder)
        for segment, use in uses:
            if len(holders[use.lock]) > 1:
                self._at(segment, use.window).locks.append(use)


def lock_access(use: LockUse, segment: Segment, writes: bool) -> SeenAccess:
    """Whether a lock is taken, as state. Only a try or a look reads that, so the writes commute."""
    action, mark = (WRITE, "taken") if writes else (READ, None)
    return SeenAccess(
        segment, (use.lock, "taken"), writes, use.hook, None, "taken", action, None, None, False, commutes=mark
    )
