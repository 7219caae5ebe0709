"""Reversals for a race that the clock orders, where holding the last delivery is not enough."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterator

from ...runtime.timers import HOLD, JITTER, TOGETHER
from ...watch.segments import Segment
from ..orders import OFFERED, Hold
from .deliveries import LATER, Reversal, Reverser, Target


class Delays:
    def __init__(self, reverser: Reverser) -> None:
        self._reverser, self._recording = reverser, reverser.recording
        self._timers = sorted(self._recording.timers, key=lambda timer: timer.when)

    def _ancestors(self, segment: Segment) -> Iterator[Segment]:
        """The steps whose lateness would make it late, the nearest first."""
        step: Segment | None = segment
        while step is not None:
            yield (own := step.head)
            step = self._reverser.previous.get(own, own.parent) if own.kind == "Thread" else own.parent
            if step is not None and own.kind == "Thread" and own.parent is not None and own.parent.time > step.time:
                step = own.parent

    def by_delay(self, first: Segment, second: Target) -> Reversal | None:
        """With the `delay` fault, the nearest sleep or reply that led to `first` can be as late as it takes."""
        reverser = self._reverser
        for step in self._ancestors(first) if reverser.most_delay is not None else ():
            if step is not first.head and (choice := step.tail.zero_sleep) is not None:
                causes = reverser.causes(second.segment, step.index)
                if not any(cause.head is step and cause.index > step.tail.index for cause in causes):
                    return Reversal(step.serial + 1, Hold(choice), max(second.segment.time - first.time, 0), "on")
            if step.is_delayable and isinstance(reversal := reverser.hold(step, second), Reversal):
                return reversal
        return None

    def by_earlier_delay(self, first: Segment, second: Target) -> Reversal | None:
        """A deadline would cut the nearest delay short, and so change `first`. One from before it does not."""
        is_nearest = True
        for step in self._ancestors(first) if self._reverser.most_delay is not None and self._recording.missed else ():
            if not step.is_delayable:
                continue
            if not self._would_time_out(step, second.segment.time):
                reversal = None if is_nearest else self._reverser.hold(step, second)
                return reversal if isinstance(reversal, Reversal) else None
            is_nearest = False
        return None

    def _would_time_out(self, step: Segment, until: float) -> bool:
        """Whether holding it until then ends a timer that was pending at the step, and was called off later."""
        return any(
            timer.kind == "Timer" and timer.parent is not None and timer.parent.index < step.index <= by.index
            for timer, by, _, _ in self._recording.missed
            if timer.when < until
        )

    def by_drift(self, first: Segment, needed: float) -> list[Reversal]:
        """Each delivery on the way to `first` can be a little late, if another timer moves the clock meanwhile."""
        if not self._has_close_timers:
            return []
        ancestors, reversals = list(self._ancestors(first)), []
        steps = [step for step in ancestors if step.key is not None and step.kind != "Fault"]
        turns = {step.turn for step in ancestors if step.turn is not None and step.turn.index < first.index}
        if sum(max(step.limit - step.time, 0) for step in steps) + JITTER < needed:
            return []
        for step in [*steps, *sorted(turns, key=lambda turn: turn.index)]:
            start, enough, end = map(self._timers_until, (step.time + TOGETHER, step.time + needed, step.limit))
            for timer in [*self._timers[enough:end][:1], *reversed(self._timers[max(start, end - 3) : end])]:
                if 0 <= timer.offered <= step.index:
                    continue
                reversal = self._reverser.hold(step, Target(timer, timer.name + OFFERED, LATER), time=timer.when)
                if isinstance(reversal, Reversal):
                    reversals.append(reversal)
                    break
        return reversals

    @functools.cached_property
    def _has_close_timers(self) -> bool:
        picks = (step for step in self._recording.segments if step.key is not None)
        return any(self._timers_until(step.time + TOGETHER) < self._timers_until(step.limit) for step in picks)

    def _timers_until(self, time: float) -> int:
        return bisect.bisect_right(self._timers, time, key=lambda timer: timer.when)

    def until_a_fault(self, deadline: Segment, by: Segment, faults: tuple[str, ...]) -> list[Reversal]:
        """No fault is offered for a deadline whose body never leaves the loop idle. So what ended its wait is held."""
        if deadline.parent is None:
            return []
        causes, segments = self._reverser.causes, self._recording.segments
        start = bisect.bisect_left(segments, deadline.parent.time - HOLD, key=lambda each: each.time)
        before_it = set(causes(deadline.parent, start))
        return [
            Reversal(cause.serial, Hold(cause.key, fault, wants=(fault,)))
            for cause in causes(by, start)
            if cause.key is not None and cause.kind not in ("Turn", "Tick", "Fault") and cause not in before_it
            for fault in faults[:1]
        ]
