"""Works out which step to hold, and until when, so that a race goes the other way.

A thread can simply be paused. A loop's callbacks run in the order in which they were queued, so the race of two is
followed up through what queued each, until one side is a *delivery* that the policy picked: a timer, a reply, a
thread's result. That is held for just long enough. If no legal delay of a delivery reverses the two, they are no race.
"""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Iterator
from typing import NamedTuple

from ...runtime.timers import JITTER, TOGETHER
from ...watch.segments import CALLBACK, Segment, SwitchPoint
from ..orders import OFFERED, Hold
from .events import Event, Run

LATER = 1 << 62  # the serial of a step that has not happened yet


class Reversal(NamedTuple):
    serial: int  # of the step or the point that is held
    hold: Hold
    delay: float = 0.0  # how much of the `delay` fault it needs
    option: str = ""  # in place of a hold, the choice of that name is made this way


class Refusal(enum.Enum):
    EDGE = enum.auto()  # the second cannot happen before the first
    CLOCK = enum.auto()  # it could, if timers were further apart from their times than they may be


class Target(NamedTuple):
    """A step, or a point in one, that is to go first."""

    segment: Segment
    name: str
    serial: int


def target_at(segment: Segment, point: SwitchPoint | None = None) -> Target:
    if point is not None:
        return Target(segment, point.key, point.serial)
    return Target(segment, segment.head.name, segment.head.serial)


def _queuer(callback: Segment) -> Segment | None:
    parent = callback.parent
    if parent is None:
        return None
    return parent.callback if parent.loop is callback.loop or parent.head.key is None else parent.head


class Reverser:
    def __init__(self, run: Run, most_delay: float | None) -> None:
        self.run, self.recording = run, run.recording
        self.most_delay = most_delay  # None without the `delay` fault
        self.previous: dict[Segment, Segment] = {}  # of the same actor
        self._roots: dict[Segment, Segment] = {}
        last_of: dict[object, Segment] = {}
        for segment in self.recording.segments:
            if segment.actor is not None:
                if segment.actor in last_of:
                    self.previous[segment] = last_of[segment.actor]
                last_of[segment.actor] = segment

    def causes(self, start: Segment, after: int) -> Iterator[Segment]:
        """`start` and what must come before it, as far back as the segment with index `after`."""
        pending, seen = [start], {start}
        for segment in pending:
            yield segment
            sources = [*segment.edges, self.previous.get(segment), segment.head.callback]
            if segment.kind != "Thread" and (segment.edges or segment.kind != CALLBACK):
                sources.append(segment.parent)
            for source in sources:
                if source is not None and source.index >= after and source not in seen:
                    seen.add(source)
                    pending.append(source)

    def root_of(self, segment: Segment) -> Segment:
        """The pick that led to it."""
        path = [segment.callback if segment.loop is not None else segment.head]
        while path[-1] not in self._roots and path[-1].key is None and (parent := _queuer(path[-1])) is not None:
            path.append(parent)
        root = self._roots.get(path[-1], path[-1])
        self._roots.update(dict.fromkeys(path, root))
        return root

    @functools.cached_property
    def cascades(self) -> dict[Segment, list[Event]]:
        """For each delivery, the callbacks that it queues, and those that they queue in their turn."""
        found = collections.defaultdict(list)
        for event in self.run.events if self.run.has_loop else ():
            if event.segment.loop is not None:
                found[self.root_of(event.segment)].append(event)
                if (batch := event.segment.callback.batch) is not None:
                    found[batch[1]].append(event)
        return found

    def reverse(self, first: Event, second: Target) -> Reversal | Refusal:
        """The least delay of `first` that lets `second` go before it."""
        segment, start = first.segment, self.run.start_of_block(first)
        if segment.loop is not None and segment.callback.kind == CALLBACK:
            own = second.segment if second.segment.loop is segment.loop else self._last_on_loop(segment, second.segment)
            if own is not None and own.callback is not segment.callback:
                return self._shift(segment.callback, own.callback, needs_a_later_turn=False)
            is_in_a_turn = start.point is not None or start.segment.kind == "Thread"
            if first.point is None and not (is_in_a_turn and second.segment.actor is not None):
                return self._before_turn(segment.callback, second.segment.head)
        return self.pause(start, second)

    def force(self, first: Event, second: Target) -> Reversal | Refusal:
        """A hold that lasts until `second` itself has gone, and so reverses the two in one run."""
        segment = first.segment
        if segment.loop is not None and (
            first.point is None or second.segment.loop is segment.loop or self._last_on_loop(segment, second.segment)
        ):
            return self.hold(self.root_of(segment), second)
        return self.reverse(first, second)

    def pause(self, event: Event, target: Target) -> Reversal | Refusal:
        if event.point is None:
            return self.hold(event.step.head, target)
        segment, point = event.segment, event.point
        return self._hold(segment, point.key, point.serial, segment.head.pause_limit, segment.loop is None, target)

    def hold(self, step: Segment, target: Target, time: float | None = None) -> Reversal | Refusal:
        if step.key is None or step.kind == "Tick":
            return Refusal.EDGE
        return self._hold(step, step.key, step.serial, step.limit, step.is_delayable, target, time)

    def _hold(
        self,
        step: Segment,
        key: str,
        serial: int,
        limit: float,
        is_delayable: bool,
        target: Target,
        time: float | None = None,
    ) -> Reversal | Refusal:
        if target.serial <= serial:
            return Refusal.EDGE
        wants = []
        # Whether one thread can go before another's event is left to happens-before, which is exact.
        is_among_threads = step.actor is not None and not self.run.has_loop
        for cause in () if is_among_threads else self.causes(target.segment, step.index):
            is_held = cause.head is step.head and (cause.end_point or cause.head).serial >= serial
            if is_held or (step.kind == "Turn" and cause.turn is step):
                return Refusal.EDGE
            if cause.kind == "Fault":
                wants.append(cause.name)
        gaps = sum(seconds for at, seconds in self.recording.gaps if step.serial <= at < target.serial)
        time = (target.segment.time if time is None else time) - gaps
        if wants:  # a fault that expires a deadline moves the clock, however much is held
            time = min(time, limit)
        delay = time - step.when if time > limit + TOGETHER else 0.0
        if delay and (self.most_delay is None or not is_delayable or delay > self.most_delay):
            return Refusal.CLOCK
        takes_time = time > step.time + TOGETHER or target.segment.when - gaps > step.time + TOGETHER
        return Reversal(serial, Hold(key, target.name, tuple(wants), takes_time), delay)

    def _last_on_loop(self, first: Segment, second: Segment) -> Segment | None:
        found = [each for each in self.causes(second, first.index) if each.loop is first.loop]
        later = [each for each in found if each.callback.index > first.callback.index]
        return max(later, key=lambda each: each.index, default=None)

    def _shift(self, first: Segment, second: Segment, needs_a_later_turn: bool) -> Reversal | Refusal:
        """Both are callbacks of one loop. One runs before the other if it was queued before it."""
        if first.batch and second.batch and first.batch[0] is second.batch[0] and not needs_a_later_turn:
            return self.hold(first.batch[1], target_at(second.batch[1]))  # trio's batches have no fixed order
        while first is not second:
            one, other = _queuer(first), _queuer(second)
            if one is None or other is None or one is other:
                break
            if one.key is not None:
                return self.hold(one, target_at(second if needs_a_later_turn else other))
            if other.key is not None:
                if other.kind == "Thread" and not needs_a_later_turn:  # it can call in the middle of a turn
                    return self.reverse(self.run.at(first.parent or one, first.queued_in), target_at(other))
                return self._before_turn(one, other)
            first, second = one, other
        return Refusal.EDGE

    def _before_turn(self, callback: Segment, step: Segment) -> Reversal | Refusal:
        """Have a step that the policy picks go before the turn in which the callback ran."""
        turn = callback.turn
        start = turn.index if turn is not None else callback.index
        while True:
            if step.kind == "Fault":
                offers = [pick for pick in self.recording.fault_offers.get(step.name, ()) if pick.index <= start]
                if offers := [pick for pick in offers if pick.kind != "Tick"]:
                    return inject(step.name, offers[-1])
            cause = step.parent
            if cause is None or cause.index < start:
                if turn is not None and step.when <= turn.limit and step.key is not None:
                    return self.hold(turn, Target(step, step.name, LATER), time=step.when)
                break
            if step.when > callback.time + JITTER:
                break
            if cause.loop is callback.loop and cause.callback.kind == CALLBACK:
                return self._shift(callback, cause.callback, needs_a_later_turn=True)
            if cause.head is step:
                break
            step = cause.head
        # The clock lies between the two, so the delivery that led to the callback must wait for that.
        root = self.root_of(callback)
        name = step.name + OFFERED if step.offered < 0 or step.offered > root.index else step.name
        return self.hold(root, Target(step, name, LATER), time=step.when)


def inject(fault: str, pick: Segment) -> Reversal:
    return Reversal(pick.serial, Hold(pick.name, fault, wants=(fault,)))
