"""A run as a list of events.

An event is what an actor does from one switch point to the next. A whole operation of a primitive is one event. So is
a loop's callback while there is no other thread, and so is a step that runs no Python, such as the end of a timer. Of a
step's later events, only those that touch shared state are listed.

A set of events is an int with a bit for each.
"""

from __future__ import annotations

import bisect
import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ...watch.log import APPEND, INSERT, READ, WRITE, Entry
from ...watch.parts import WRITES, SeenAccess, decoded, shared_accesses
from ...watch.primitives.queue import is_a_tasks
from ...watch.segments import LockUse, Place, Recording, Segment, SwitchPoint

_MOST_EVENTS = 60_000  # each has a clock of as many bits


class Part(NamedTuple):
    """An event is in several parts if an edge arrives in its middle, as the one from a put does in a get."""

    causes: list[Event]
    accesses: list[SeenAccess]


@dataclasses.dataclass(eq=False)
class Event:
    actor: Hashable
    step: Step
    point: SwitchPoint | None  # where its thread could be paused before it, unless it begins its step
    serial: int
    segment: Segment  # in which it begins
    index: int = 0
    next_serial: float = math.inf  # of the next event that is listed
    parts: dict[Segment, Part] = dataclasses.field(default_factory=dict)
    locks: list[LockUse] = dataclasses.field(default_factory=list)
    woken_by: Event | None = None  # which notified it inside a primitive
    waits_on: list[SeenAccess] = dataclasses.field(default_factory=list)  # the queues that it found empty or full

    def part(self, segment: Segment) -> Part:
        if segment not in self.parts:
            self.parts[segment] = Part([], [])
            self.segment = segment if segment.index < self.segment.index else self.segment
        return self.parts[segment]

    @property
    def process(self) -> str:
        return self.step.head.process

    @property
    def key(self) -> str | None:
        """What the policy knows it by. None if it follows the event before it with no chance for another to go."""
        return self.step.head.key if self.point is None else self.point.key

    @property
    def accesses(self) -> list[SeenAccess]:
        return [access for part in self.parts.values() for access in part.accesses]

    @property
    def causes(self) -> list[Event]:
        return [cause for part in self.parts.values() for cause in part.causes]

    @property
    def entries(self) -> list[Entry]:
        """All that it touched, shared or not."""
        return self.step.entries.get(self.serial, [])

    @functools.cached_property
    def writes(self) -> set[Hashable]:
        """What it writes, with the events after it that are not listed, whether or not this run ever reads that."""
        serials = self.step.serials
        own = serials[bisect.bisect_left(serials, self.serial) : bisect.bisect_left(serials, self.next_serial)]
        return written_by([entry for serial in own for entry in self.step.entries[serial]])


@dataclasses.dataclass(eq=False)
class Step:
    """What runs from a pick, or from the start of a callback, until the next."""

    head: Segment
    segments: list[Segment] = dataclasses.field(default_factory=list)

    def start_of(self, point: SwitchPoint | None) -> SwitchPoint | None:
        """The point at which the event that holds this one begins. None for the step's first event."""
        point = point.outer if point is not None and point.is_inner else point
        return None if point is None or point.key == self.head.key else point

    @functools.cached_property
    def entries(self) -> dict[int, list[Entry]]:
        """By the serial of each event that made them."""
        found = collections.defaultdict(list)
        for segment in self.segments:
            firsts, lasts = segment.firsts or {}, segment.lasts or {}
            for entry in segment.entries:
                for point in {self.start_of(firsts.get(entry)), self.start_of(lasts.get(entry))}:
                    found[(point or self.head).serial].append(entry)
        return found

    @functools.cached_property
    def serials(self) -> list[int]:
        return sorted(self.entries)


def written_by(entries: list[Entry]) -> set[Hashable]:
    found: set[Hashable] = set()
    for thing, part, action, mark, hook in map(decoded, entries):
        if action in WRITES and not hook.is_soft and mark != "adds":
            found.add((thing, part))
            found.update([(thing, None)] if action in (INSERT, APPEND) else [])
    return found


def members(events: int) -> Iterator[int]:
    """The latest first."""
    while events:
        yield (index := events.bit_length() - 1)
        events ^= 1 << index


def earliest(events: int) -> int:
    return (events & -events).bit_length() - 1


class Run:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._step_of: dict[Segment, Step] = {}
        self._by_serial: dict[int, Event] = {}
        segments = recording.segments[: recording.stopped_at]
        self.has_loop = any(segment.loop is not None for segment in segments)
        self._add_steps(segments)
        self._add_edges(segments)
        self._add_accesses()
        self._add_locks(segments)
        places = [each[0] for each in (*recording.gets, *recording.barrier_uses)]
        places += [Place(each.parent, each.queued_in) for each in segments if each.parent and each.queued_in]
        for place in (*places, *(Place(each.by, each.point) for each in recording.missed)):
            if place.segment in self._step_of:
                self.at(*place)
        self.is_cut_short = recording.is_cut_short or len(self._by_serial) > _MOST_EVENTS
        self._serials = sorted(self._by_serial)
        self.events = [self._by_serial[serial] for serial in self._serials]
        for index, event in enumerate(self.events):
            event.index = index
        for event, following in itertools.pairwise(self.events):
            event.next_serial = following.serial
        del self.events[_MOST_EVENTS:]
        self.end = self.events[-1] if self.events and recording.stopped_at is None and not self.is_cut_short else None

    def __contains__(self, segment: Segment) -> bool:
        return segment in self._step_of and self.at(segment.head, None).index < len(self.events)

    def at(self, segment: Segment, point: SwitchPoint | None) -> Event:
        step = self._step_of[segment]
        point = step.start_of(point)
        serial = (point or step.head).serial
        if serial not in self._by_serial:
            self._by_serial[serial] = Event(step.head.actor or step, step, point, serial, segment)
        return self._by_serial[serial]

    def index_after(self, serial: int) -> int:
        return min(bisect.bisect_right(self._serials, serial), len(self.events))

    def start_of_block(self, event: Event) -> Event:
        """The latest event, up to this one, before which the policy could have had another go."""
        while event.key is None and event.index:
            event = self.events[event.index - 1]
        return event

    def block_from(self, event: Event) -> list[Event]:
        """The event, and those that follow it with no chance for another to go."""
        end = event.index + 1
        while end < len(self.events) and self.events[end].key is None:
            end += 1
        return self.events[event.index : end]

    def _add_steps(self, segments: list[Segment]) -> None:
        for segment in segments:
            if segment.head is segment:
                self._step_of[segment] = Step(segment)
                self.at(segment, None)
            step = self._step_of[segment] = self._step_of[segment.head]
            step.segments.append(segment)
        for segment, following in itertools.zip_longest(segments, segments[1:]):
            if following is None or (following.head is following and following.key is None):
                self.at(segment, segment.end_point)  # the last chance for another to go before what follows

    def _add_edges(self, segments: list[Segment]) -> None:
        for segment in segments:
            for cause in [*segment.edges, segment.batch[1]] if segment.batch else segment.edges:
                is_own = cause.actor is not None and cause.actor is segment.actor
                if cause in self._step_of and not is_own and cause.head is not segment.head:
                    source = self.at(cause, cause.end_point)
                    self.at(segment, segment.start_point).part(segment).causes.append(source)
        for waker, woken in self.recording.wakes:
            # A thread whose timeout has ended would have gone on anyway.
            if waker.segment in self._step_of and woken.segment in self._step_of and woken.segment.kind != "Timer":
                self.at(*woken).woken_by = self.at(*waker)

    def _add_accesses(self) -> None:
        for access in shared_accesses(self.recording):
            if (
                access.last is not None
                and access.last.is_inner
                and access.hook.function.qualname.startswith("Condition.")
            ):
                continue  # it is how a primitive waits, and the primitive's own state says whether it must
            for point in {access.first, access.last} if access.step in self._step_of else ():
                self.at(access.step, point).part(access.step).accesses.append(access)
        last_uses = {
            (event.actor, access.resource): serial
            for serial, event in (sorted(self._by_serial.items()) if self.recording.waiters else ())
            for access in event.accesses
        }
        for (segment, point), queue, end, hook in self.recording.waiters:
            if segment not in self._step_of:
                continue
            is_a_task, event = is_a_tasks(hook), self.at(segment, point)
            action = READ if is_a_task else WRITE
            access = SeenAccess(segment, (queue, end), not is_a_task, hook, None, end, action, None, None, False)
            if not is_a_task:  # threads are served in order, so an attempt that must wait takes its place in the line
                event.part(segment).accesses.append(access)
                event.waits_on.append(access)
            elif last_uses.get((event.actor, access.resource), 0) < event.serial:  # it waits to the end
                event.part(segment).accesses.append(access)

    def _add_locks(self, segments: list[Segment]) -> None:
        uses = [(segment, use) for segment in segments for use in segment.locks if not use.is_inner]
        holders = collections.defaultdict(set)
        for _, use in uses:
            holders[use.lock].add(use.holder)
        for segment, use in uses:
            if len(holders[use.lock]) > 1:
                self.at(segment, use.point).locks.append(use)
                self.at(segment, use.point).part(segment)
