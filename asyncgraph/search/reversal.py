"""Works out which step to hold, and until when, so that a race goes the other way.

A thread can simply be paused. A loop's callbacks run in the order in which they were queued, so the race of two is
followed up through what queued each, until one side is a *delivery* that the policy picked: a timer, a reply, a
thread's result. That is held for just long enough. If no legal delay of a delivery reverses the two, they are no race.

A held step is in the *sleep set* of its branch, and wakes when the other side has gone.
"""

from __future__ import annotations

import bisect
import enum
from collections.abc import Iterator
from typing import NamedTuple

from ..runtime.timers import JITTER, TOGETHER
from ..watch.segments import CALLBACK, Recording, Segment, Window
from .guide import OFFERED, Guide
from .orders import Deviation

_MOST_ANCESTORS = 2_000
_LATER = 1 << 62  # the position of a step that has not happened yet


class Hold(NamedTuple):
    position: int  # the recorder's serial, just before the step was taken
    deviation: Deviation
    delay: float = 0.0  # how much of the `delay` fault it needs


class Refusal(enum.Enum):
    EDGE = enum.auto()  # the second cannot happen before the first
    CLOCK = enum.auto()  # it could, if timers were further apart from their times than they may be
    COVERED = enum.auto()  # this branch holds the second until the first has gone, so another has tried it


class _Target(NamedTuple):
    """A step, or a window in one, and what to call it."""

    segment: Segment
    name: str
    position: int


def _target(segment: Segment, window: Window | None = None) -> _Target:
    if window is not None:
        return _Target(segment, window.key, window.serial)
    return _Target(segment.head, segment.head.name, segment.head.serial)


class Reverser:
    def __init__(self, recording: Recording, guide: Guide | None, most_delay: float | None) -> None:
        self._recording = recording
        self._most_delay = most_delay  # None without the `delay` fault
        self._overruled = guide.overruled if guide else {}
        self._released_at = guide.released_at if guide else {}
        self._previous: dict[Segment, Segment] = {}
        self._times = sorted(recording.timers, key=lambda timer: timer.when)
        last_of: dict[object, Segment] = {}
        segments = recording.segments
        for segment in segments:
            if segment.actor is not None:
                if segment.actor in last_of:
                    self._previous[segment] = last_of[segment.actor]
                last_of[segment.actor] = segment
            if (
                guide is not None
                and segment.key in guide.released_by
                and guide.released_by[segment.key] < segment.index
            ):
                segment.released_by = segments[guide.released_by[segment.key]]

    def causes(self, start: Segment, after: int, releases_from: int | None = None) -> Iterator[Segment]:
        """`start` and what must come before it, as far back as the segment with index `after`.

        With `releases_from`, a step that was held follows what released it, if that was at this serial or later.
        """
        pending, seen = [start], {start}
        for segment in pending:
            yield segment
            sources = [*segment.edges, self._previous.get(segment), segment.head.callback]
            if segment.kind != "Thread" and (segment.edges or segment.kind != CALLBACK):
                sources.append(segment.parent)
            if releases_from is not None and self._released_at.get(segment.key or "", -1) >= releases_from:
                sources.append(segment.released_by)
            for source in sources:
                if source is not None and source.index >= after and source not in seen:
                    seen.add(source)
                    pending.append(source)

    def reverse(self, first: Segment, window: Window | None, second: Segment, later: Window | None) -> Hold | Refusal:
        """The least delay of `first`, or of its window, that lets `second` go before it."""
        loop = first.loop
        if loop is not None and first.kind in (CALLBACK, "Thread", "Timer") and first.callback.kind == CALLBACK:
            own = second if second.loop is loop else self._last_on_loop(first, second)
            if own is not None and own.callback is not first.callback:
                return self._shift(first.callback, own.callback, needs_a_later_turn=False)
            if window is None:
                return self._before_turn(first.callback, second.head)
        if window is not None:
            is_delayable = loop is None
            return self._hold(
                first, window.key, window.serial, first.head.pause_limit, is_delayable, _target(second, later)
            )
        return self._hold_step(first.head, _target(second, later))

    def force(self, first: Segment, window: Window | None, second: Segment, later: Window | None) -> Hold | Refusal:
        """A hold that lasts until `second` itself has gone, and so reverses the two in one run."""
        if window is not None and (
            first.loop is None or (second.loop is not first.loop and not self._last_on_loop(first, second))
        ):
            return self.reverse(first, window, second, later)
        return self._hold_step(self.root_of(first), _target(second, later))

    def overtake(self, winner: Segment, window: Window | None, loser: str) -> Hold | Refusal:
        """The loser's step could have gone at that very moment, so only an earlier hold can stand in the way."""
        key, serial = (winner.key, winner.serial) if window is None else (window.key, window.serial)
        if key is None or key in self._overruled:
            return Refusal.EDGE
        if self._released_at.get(loser, -1) >= serial - 1:
            return Refusal.COVERED
        return Hold(serial - 1, Deviation(key, (loser,)))

    def _last_on_loop(self, first: Segment, second: Segment) -> Segment | None:
        found = [
            each
            for each in self.causes(second, first.index)
            if each.loop is first.loop and each.callback is not first.callback
        ]
        return max(
            (each for each in found if each.callback.index > first.callback.index),
            key=lambda each: each.index,
            default=None,
        )

    def _queuer(self, callback: Segment) -> Segment | None:
        parent = callback.parent
        if parent is None:
            return None
        return parent.callback if parent.loop is callback.loop or parent.head.key is None else parent.head

    def root_of(self, segment: Segment) -> Segment:
        """The pick that led to it."""
        step = segment.callback if segment.loop is not None else segment.head
        while step.key is None and (parent := self._queuer(step)) is not None:
            step = parent
        return step

    def _shift(self, first: Segment, second: Segment, needs_a_later_turn: bool) -> Hold | Refusal:
        """Both are callbacks of one loop. One runs before the other if it was queued before it."""
        if first.batch and second.batch and first.batch[0] is second.batch[0] and not needs_a_later_turn:
            return self._hold_step(first.batch[1], _target(second.batch[1]))  # trio's batches have no fixed order
        while first is not second:
            one, other = self._queuer(first), self._queuer(second)
            if one is None or other is None or one is other:
                break
            if one.key is not None:
                return self._hold_step(one, _target(second if needs_a_later_turn else other))
            if other.key is not None:
                if other.kind == "Thread" and not needs_a_later_turn:  # it can call in the middle of a turn
                    return self.reverse(one, one.first_window, other, None)
                return self._before_turn(one, other)
            first, second = one, other
        return Refusal.EDGE

    def _before_turn(self, callback: Segment, step: Segment) -> Hold | Refusal:
        """Have a step that the policy picks go before the turn in which the callback ran."""
        turn = callback.turn
        start = turn.index if turn is not None else callback.index
        while True:
            if step.kind == "Fault":
                offers = [pick for pick in self._recording.fault_offers.get(step.name, ()) if pick.index <= start]
                if offers and step.released_by is None:
                    return self._hold_step(offers[-1], _target(step)._replace(segment=offers[-1]), wants=(step.name,))
            cause = step.released_by or step.parent
            if cause is None or cause.index < start:
                if turn is not None and step.when <= turn.limit and step.key is not None:
                    return self._hold_step(turn, _target(step)._replace(position=_LATER), time=step.when)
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
        return self._hold_step(root, _Target(step, name, _LATER), time=step.when)

    def _hold_step(
        self, step: Segment, target: _Target, wants: tuple[str, ...] = (), time: float | None = None
    ) -> Hold | Refusal:
        if step.key is None or step.kind == "Tick":
            return Refusal.EDGE
        if wants:
            return Hold(step.serial - 1, Deviation(step.key, (target.name,), wants))
        return self._hold(step, step.key, step.serial, step.limit, step.is_delayable, target, time)

    def _hold(
        self,
        step: Segment,
        key: str,
        serial: int,
        limit: float,
        is_delayable: bool,
        target: _Target,
        time: float | None = None,
    ) -> Hold | Refusal:
        if target.position <= serial and target.segment.index:
            return Refusal.EDGE
        wants = []
        for cause in self.causes(target.segment, step.index):
            if cause.head is step.head or (step.kind == "Turn" and cause.turn is step):
                return Refusal.EDGE
            if cause.kind == "Fault":
                wants.append(cause.name)
        if any(cause.head is step.head for cause in self.causes(target.segment, step.index, serial - 1)):
            return Refusal.COVERED
        if key in self._overruled:
            return Refusal.EDGE
        time = target.segment.time if time is None else time
        if wants:  # a fault that expires a deadline moves the clock, however much is held
            time = min(time, limit)
        delay = 0.0
        if time > limit + TOGETHER:
            delay = time - step.when
            if self._most_delay is None or not is_delayable or delay > self._most_delay:
                return Refusal.CLOCK
        return Hold(serial - 1, Deviation(key, (target.name,), tuple(wants)), delay)

    # Where holding the last delivery is not enough.

    def _ancestors(self, segment: Segment) -> Iterator[Segment]:
        step: Segment | None = segment
        for _ in range(_MOST_ANCESTORS):
            if step is None:
                return
            yield step.head
            own = step.head
            step = self._previous.get(own) if own.kind == "Thread" and own in self._previous else own.parent
            if step is not None and own.kind == "Thread" and own.parent is not None and own.parent.time > step.time:
                step = own.parent

    def by_delay(self, first: Segment, second: Segment, later: Window | None) -> Hold | None:
        """With the `delay` fault, the nearest sleep or reply that led to `first` can be as late as it takes."""
        for step in self._ancestors(first) if self._most_delay is not None else ():
            if (
                step is not first.head
                and (choice := step.tail.zero_sleep) is not None
                and not any(
                    cause.head is step and cause.index > step.tail.index for cause in self.causes(second, step.index)
                )
            ):
                return Hold(step.serial, Deviation(choice, choice="on"), max(second.time - first.time, 0))
            if step.is_delayable and isinstance(hold := self._hold_step(step, _target(second, later)), Hold):
                return hold
        return None

    def by_earlier_delay(self, first: Segment, second: Segment, later: Window | None) -> Hold | None:
        """A deadline would cut the nearest delay short, and so change `first`. One from before it does not."""
        is_nearest = True
        for step in self._ancestors(first) if self._most_delay is not None and self._recording.missed else ():
            if not step.is_delayable:
                continue
            if not self._would_time_out(step, second.time):
                hold = None if is_nearest else self._hold_step(step, _target(second, later))
                return hold if isinstance(hold, Hold) else None
            is_nearest = False
        return None

    def _would_time_out(self, step: Segment, until: float) -> bool:
        """Whether holding it until then ends a timer that was pending at the step, and was called off later."""
        return any(
            timer.kind == "Timer" and timer.parent is not None and timer.parent.index < step.index <= by.index
            for timer, by, _, _ in self._recording.missed
            if timer.when < until
        )

    def by_drift(self, first: Segment, needed: float) -> list[Hold]:
        """Each delivery on the way to `first` can be a little late, if another timer moves the clock meanwhile."""
        steps = [step for step in self._ancestors(first) if step.key is not None and step.kind != "Fault"]
        turns = {
            step.turn for step in self._ancestors(first) if step.turn is not None and step.turn.index < first.index
        }
        if sum(max(step.limit - step.time, 0) for step in steps) + JITTER < needed:
            return []
        holds = []
        for step in [*steps, *sorted(turns, key=lambda turn: turn.index)]:
            start = bisect.bisect_right(self._times, step.time + TOGETHER, key=lambda timer: timer.when)
            end = bisect.bisect_right(self._times, step.limit, key=lambda timer: timer.when)
            enough = bisect.bisect_left(self._times, step.time + needed, key=lambda timer: timer.when)
            for timer in [*self._times[enough:end][:1], *reversed(self._times[max(start, end - 3) : end])]:
                if 0 <= timer.offered <= step.index:
                    continue
                hold = self._hold_step(step, _Target(timer, timer.name + OFFERED, _LATER), time=timer.when)
                if isinstance(hold, Hold):
                    holds.append(hold)
                    break
        return holds
