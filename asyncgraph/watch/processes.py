"""Adds to a recorder its part among several processes.

Each process records its own steps. They number them alike, since the counts travel with the turn, and each keeps a
blank segment for every step of another's. A child hands its segments to the root at its end: see `merging.py`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..runtime.observer import Observer
from ..runtime.processes.notes import Kernel
from ..runtime.scope import Scope
from ..runtime.threads.controlled import Hides
from ..runtime.timers import Timer
from . import merging
from .log import Entry
from .parts import WRITES, decoded
from .process_state import IDENTITY
from .segments import Missed, Segment, SwitchPoint
from .system_calls import RecordedNotes
from .thread_uses import ThreadRecorder

_ELSEWHERE = "elsewhere"  # the name of a blank segment


class ProcessRecorder(ThreadRecorder):
    _group: Any = None
    # In a worker, a read of the order in which its pool's workers get free. It is made only if that order matters.
    first_free: tuple[Segment, SwitchPoint | None, Entry] | None = None

    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, *entry_points, is_detailed=is_detailed, is_late=is_late)
        self.is_recording = True
        self._begun_steps: list[str] = []  # since a child's last message
        self._has_company = False  # in its own process
        self._parcel: bytes | None = None

    @property
    def process_key(self) -> str:
        return self._scope.actors.process_key

    def token_of(self, thing: Any) -> Any:
        return ("shared", thing.identity) if type(thing) is Kernel else super().token_of(thing)

    def mark(self) -> Segment:
        return self._mark()

    def for_a_child(self, is_forked: bool) -> Callable[[Scope], Observer]:
        make = super().for_a_child(is_forked)
        return functools.partial(_in_a_child, make, self.recording.is_detailed, self.notes_stops)

    def processes_begin(self, group: Any) -> None:
        self._group, group.notes = group, RecordedNotes(self, group.shared)
        if not group.is_root:
            self._numbers, self.on_step = itertools.count(group.number << 32), self._begun_steps.append
            self.turn_arrives(group.shared)
        super().processes_begin(group)

    def threads_begin(self) -> None:
        self._has_company = True
        super().threads_begin()

    def loop_starts(self, loop: Any) -> None:
        self._has_company = True
        super().loop_starts(loop)

    def turn_leaves(self, shared: Any) -> None:
        if self.is_watching and self.is_recording and self._scheduler.holder is None:
            self._close_step()
        shared["recorded"] = self.serial, len(self.recording.segments), self._turns_begun

    def turn_arrives(self, shared: Any) -> None:
        self.serial, count, self._turns_begun = shared.get("recorded", (0, 0, 0))
        segments = self.recording.segments
        for index in range(len(segments), count):
            segments.append(blank := Segment("Thread", _ELSEWHERE, None, shared.get("time")[0]))
            blank.index, blank.serial, self.last = index, self.serial, blank

    def miss(self, step: Segment, by: Segment, point: SwitchPoint | None, timer: Timer | None = None) -> None:
        super().miss(step, by, point, timer)
        self.recording.missed_elsewhere.update([step] if by.name is _ELSEWHERE else [])

    def miss_the_rest(self, by: Segment | None, start: Segment | None) -> None:
        """The child is killed by that step, or with None is left at the root's end. It might have got further."""
        ready = self._scheduler.offers.ready
        for wait, segment in self._arranged.items():
            is_pending = isinstance(wait, Timer) and not wait.is_cancelled and wait.when < math.inf
            thread = getattr(wait, "thread", None)
            if (is_pending or wait in ready) and (thread is None or thread.hides is not Hides.EVERYTHING):
                cause = self._last_of.get(wait.actor, start)
                segment.parent, segment.offered = cause, -1
                segment.edges = [] if cause is None else [cause]
                self.recording.missed.append(Missed(segment, by or segment, None, None))
                self.recording.missed_elsewhere.add(segment)
        self._arranged.clear()

    def scope_closes(self) -> None:
        if not self.is_recording:
            return
        if self._group is not None and self._group.is_root and self.is_watching:
            self._settle_missed_steps()
        super().scope_closes()
        self.is_recording = False
        if self._group is not None and not self._group.is_root and self.is_watching:
            self._pack()

    def _settle_missed_steps(self) -> None:
        """Only the process that took a step knows the last switch point in it."""
        for place, missed in enumerate(self.recording.missed):
            if missed.by is missed.step:
                self.recording.missed[place] = missed._replace(by=self.current(), point=self._point)
            elif missed.point is None and missed.step in self.recording.missed_elsewhere:
                self.recording.missed[place] = missed._replace(point=missed.by.end_point)
        if any(segment.name is _ELSEWHERE for segment in self.recording.segments) and self._scope.error is None:
            self._scope.evidence.doubt("a child process left no record of its steps")

    def _pack(self) -> None:
        own = [segment for segment in self.recording.segments if segment.name is not _ELSEWHERE]
        if self.first_free is not None and self._carries_between_jobs(own):
            self._note_afterwards(*self.first_free)
        if self._has_company and self.unseen.modules:
            self.doubt("a child's threads or tasks ran Python that only unwatched code calls")
        self.recording.unfinished.clear()  # a child's end is not the program's
        self._parcel = merging.pack(self.recording, own, self._group.number, self._has_company, self._scope.actors)

    def _carries_between_jobs(self, segments: list[Segment]) -> bool:
        """Whether a job asks which worker it is in, or its own code changes an object that the next could see."""
        born: set[Any] = set()
        is_carried = False
        for segment in (each for each in segments if each.actor is not None and each.actor.key in self.recording.jobs):
            born.update(segment.born_before, segment.born_after)
            for key, _, action, _, hook in map(decoded, segment.entries):
                if action in WRITES and type(key) is int and key not in born and not hook.is_soft:
                    if is_library(hook.function.file):
                        self.assume("what libraries keep in a pool's worker, from job to job, changes no result")
                    else:
                        is_carried = True
                is_carried |= key == IDENTITY or hook.function.qualname == "current_process"
        return is_carried

    def update_for_root(self) -> Any:
        steps, parcel, self._parcel = self._begun_steps[:], self._parcel, None
        self._begun_steps.clear()
        return steps, parcel, super().update_for_root()

    def take_update(self, update: Any) -> None:
        steps, parcel, rest = update
        super().take_update(rest)
        for name in steps if self.on_step is not None else ():
            self.on_step(name)  # type: ignore[misc]
        if parcel is not None:
            merging.unpack(parcel, self.recording, self._scope.actors)


def _in_a_child(make: Callable[[Scope], Any], is_detailed: bool, notes_stops: bool, scope: Scope) -> Any:
    recorder = make(scope)
    recorder.recording.is_detailed, recorder.notes_stops = is_detailed, notes_stops
    return recorder
