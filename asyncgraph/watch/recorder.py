"""Records a run as segments, each with what it touched and the switch points that it passed."""

from __future__ import annotations

import array
import collections
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.sites import Site
from ..core.unpatched import program_frame
from ..policies.waits import Actor
from ..runtime.current import local
from ..runtime.loops.asyncio_loop import ControlledTask
from ..runtime.scope import Scope
from ..runtime.story import Story
from ..runtime.threads.controlled import ControlledThread
from ..runtime.timers import HOLD, JITTER
from .instrument import watch_the_users_functions
from .log import (
    ID_MASK,
    Entry,
    Hook,
    awaited,
    fresh,
    keep_running_instructions,
    key_of,
    log,
    made_by,
    stacks,
    state,
    things,
)
from .operations import START, is_inside
from .segments import CALLBACK, Place, Recording, Segment, Stop, SwitchPoint
from .watcher import Watcher

_MOST_SEGMENTS = 400_000


def log_again(thread: ControlledThread) -> None:
    """The accesses of the instructions that it is still inside."""
    for instruction in thread.instructions:
        log.update(dict.fromkeys(instruction.entries))


class SegmentRecorder(Watcher):
    """Cuts the log into segments. `steps.py`, `edges.py`, `thread_uses.py` and `links.py` each add to this."""

    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, not is_late, *entry_points)
        scope.task_class = scope.task_class or ControlledTask
        self.recording = Recording(is_detailed=is_detailed)
        self._story = scope.find(Story)
        self.serial = 0  # counts segments and switch points
        self.last: Segment | None = None
        self._current: Segment | None = None
        self._point: SwitchPoint | None = None
        self._firsts: dict[Entry, SwitchPoint | None] = {}
        self._lasts: dict[Entry, SwitchPoint | None] = {}
        self._published: set[int] = set()
        self._logged_ids: set[int] = set()  # in this segment, among threads
        self._queued: dict[int, tuple[Any, Place, int]] = {}  # each callback, where it was queued, and its number there
        self._queued_in_step = 0
        self._starts: dict[Actor, list[Segment]] = {}  # edges for an actor's next step
        self._last_of: dict[Actor, Segment] = {}
        # How many each thread holds. A `Counter` would run Python code that the program may use too.
        self._executor_locks: dict[ControlledThread | None, int] = collections.defaultdict(int)
        self._turns_begun = 0
        self._real_seconds = 0.0
        self.notes_stops = False  # for the line sweep

    @classmethod
    def from_the_start(cls, scope: Scope) -> Watcher:
        return cls(scope)

    def _begin(self) -> None:
        super()._begin()
        if self.is_watching:
            state.is_detailed = self.recording.is_detailed
            state.set_on(True)
            self.current()
            for wait in self._scheduler.offers.ready:
                self.offered(wait)

    def _begin_if_late(self) -> None:
        """The frames that are running have no hooks to discover what they call, so all the user's code is watched."""
        if not self.is_watching and not (self._from_the_start and self.has_hooks) and self._scope.is_open:
            self._begin()
            if self.is_watching:
                watch_the_users_functions()

    def loop_starts(self, loop: Any) -> None:
        self._begin_if_late()
        super().loop_starts(loop)
        if self.is_watching and state.listener is self and len(self._scheduler.threads) == 1:
            self._note_gap()

    def _note_gap(self) -> None:
        """With one thread and no loop the clock is the real one. In another order, that time need not have passed."""
        self.recording.gaps.append((self.serial, self._scheduler.clock.now - self.current().time))
        self.split().head.pause_limit = self._thread_limit()

    def _note_long_calls(self, step: Segment) -> None:
        """Threads make those side by side, so the time that one has taken puts nothing of another's after it."""
        total = self._scheduler.clock.real_seconds
        seconds, self._real_seconds = total - self._real_seconds, total
        if seconds and self.last is not None:
            self.recording.gaps.append((self.serial, seconds))
            if step is self.last.head:
                step.pause_limit += seconds

    # Segments.

    def _open(self, segment: Segment) -> Segment:
        segments = self.recording.segments
        self._note_long_calls(segment.head)
        self.serial += 1
        segment.index, segment.serial = len(segments), self.serial
        segment.moment = self._story.moment if self._story else 0
        if len(segments) < _MOST_SEGMENTS:
            segments.append(segment)
        else:
            self.recording.is_cut_short = True
        if (actor := segment.actor) is not None:
            if actor in self._starts:
                segment.edges = [*segment.edges, *self._starts.pop(actor)]
            self._last_of[actor] = segment
        segment.start_point, segment.turns = self._point, self._turns_begun
        if not segment.process and self._holder is not None:
            segment.process = segment.head.process or self._scheduler.actor_of(self._holder).key
        self._current = self.last = segment
        return segment

    def _open_step(self, segment: Segment) -> Segment:
        offers = self._scheduler.offers
        is_in_a_task = segment.actor is not None and segment.loop is not None
        segment.pause_limit = offers.loops_idle_at + JITTER if is_in_a_task else self._thread_limit()
        self._point, self._queued_in_step = None, 0
        return self._open(segment)

    def _thread_limit(self) -> float:
        """However long the steps before it took, a thread can be held while others that are ready run."""
        return max(self._scheduler.offers.idle_at + HOLD, self._scheduler.clock.now + JITTER)

    def current(self) -> Segment:
        """Between a loop's callbacks, and after its last, the thread that runs it goes on as itself."""
        if self._current is not None:
            return self._current
        assert self._holder is not None
        actor, last = self._scheduler.actor_of(self._holder), self.last
        segment = Segment(CALLBACK, f"{actor.key}#{actor.count('#')}", actor, self._scheduler.clock.now)
        if last is not None:
            segment.parent, segment.edges, segment.loop, segment.turn = last, [last], last.loop, last.turn
        return self._open_step(segment)

    def here(self) -> Place:
        return Place(self.current(), self._point)

    def split(self, *edges: Segment) -> Segment:
        """What the step does from here on comes after these, and what it has done so far does not."""
        before = self.current()
        if log or self._lasts or before.locks or not edges:
            self._close_segment(before, ends_step=False)
            head, after = before.head, Segment(before.kind, before.name, before.actor, self._scheduler.clock.now)
            after.head, head.tail, after.edges = head, after, [] if before.actor else [before]
            after.loop, after.callback, after.turn = before.loop, before.callback, before.turn
            before = self._open(after)
        # A step on a loop is atomic among tasks, so an edge from a part of one is an edge from all of it.
        whole = [each.head.tail if each.firsts is None and each.head is not before.head else each for each in edges]
        before.edges = [*before.edges, *whole]
        return before

    def _close_segment(self, segment: Segment, ends_step: bool) -> None:
        shared, segment.end_point = self.recording.entries.setdefault, self._point
        if state.is_threaded or self._lasts:
            self._file_under_point()
            self.publish_fresh()
            segment.firsts, segment.lasts, self._firsts, self._lasts = self._firsts, self._lasts, {}, {}
            segment.entries = tuple(map(shared, segment.lasts, segment.lasts))
            segment.born_before = array.array("Q", self._published) if self._published else ()
            self._published.clear()
            self._logged_ids.clear()
        elif log:
            segment.entries = tuple(map(shared, log, log))
            log.clear()
        if things:
            segment.things = things.copy()
            things.clear()
        if stacks:
            segment.stacks = stacks.copy()
            stacks.clear()
        if ends_step and fresh:
            segment.born_after = array.array("Q", fresh)
            made_by.update(fresh)
            fresh.clear()

    def _close_step(self) -> None:
        if self._current is None and not (log or self._lasts or self._has_new_callbacks()):
            return
        segment = self.current()
        self._close_segment(segment, ends_step=True)
        self._current = None
        awaited.clear()
        self._note_queued_by(segment)

    def _note_queued_by(self, segment: Segment) -> None:
        for loop in self._scheduler.loops:
            new = []
            for callback in reversed(loop.queued()):
                if id(callback) in self._queued:
                    break
                new.append(callback)
            for callback in reversed(new):
                self._queued[id(callback)] = callback, Place(segment, self._point), self._queued_in_step
                self._queued_in_step += 1

    def _has_new_callbacks(self) -> bool:
        return any((queued := loop.queued()) and id(queued[-1]) not in self._queued for loop in self._scheduler.loops)

    def _file_under_point(self) -> None:
        if log:
            point, firsts = self._point, self._firsts
            for entry in list(log):  # the watchdog may end this step meanwhile, from its own thread
                if entry not in firsts:
                    firsts[entry] = point
                    self._logged_ids.add(entry & ID_MASK if type(entry) is int else entry[0])  # type: ignore[index,arg-type]
                self._lasts[entry] = point
            log.clear()

    def publish_fresh(self) -> None:
        """From now on these objects' accesses are logged. An id that the segment has used already stays one object."""
        if fresh:
            self._file_under_point()
            self._published.update(fresh.keys() - self._logged_ids)
            made_by.update(fresh)
            fresh.clear()

    def point_reached(self, actor: Actor, label: str, count: int) -> None:
        if log:
            self._file_under_point()
        segment = self.current()
        if segment.loop is not None:  # another thread's callback can come before those that it queues from here on
            self._note_queued_by(segment)
        self.serial += 1
        frame, before = program_frame(), self._point
        is_inner = is_inside(frame) and not label.endswith(START)
        is_inner = is_inner or (self._holder is not None and self._holder.is_sending)
        if is_inner or (self._executor_locks[self._holder] and is_library(frame.f_code.co_filename)):
            outer = before.outer if before is not None and before.is_inner else before
            self._point = SwitchPoint(self.serial, actor, label, count, True, outer)
        else:
            self._point = SwitchPoint(self.serial, actor, label, count)
        if self._holder is not None and self._holder.instructions:
            keep_running_instructions(self._holder.instructions)
            log_again(self._holder)
        if self.notes_stops and not is_inner and not is_library(file := frame.f_code.co_filename):
            stop = Stop(self._point.key, self.current().process)
            self.recording.stops.setdefault((Site(file, frame.f_lineno or 0), label), stop)

    def processes_begin(self, group: Any) -> None:
        if group.is_root:
            self._begin_if_late()
        super().processes_begin(group)

    def threads_begin(self) -> None:
        super().threads_begin()
        if local.place is not None:  # only the thread that has the turn may touch the log
            self.publish_fresh()
            if self.is_watching and state.listener is self and self.current().loop is None:
                self._note_gap()

    def suspend(self) -> None:
        self._close_segment(self.current(), ends_step=True)
        self.split()

    def assume(self, limit: str) -> None:
        self.recording.limits[limit] = None

    def same_state(self, owner: Any, names: dict[str, Any]) -> None:
        if (key := key_of(names)) not in fresh:
            fresh.pop(id(owner), None)
            self.recording.same_state[id(owner)] = self.recording.same_state.get(key, key)

    def doubt(self, reason: str) -> None:
        self.recording.doubts[reason] = None

    def store_called(self, call: Any) -> None:
        self.recording.uses_the_outside = True

    def runs_unwatched(self, hook: Hook) -> None:
        self.recording.unwatched_calls.add(hook.site)

    def may_call_back(self) -> None:
        self.unseen.trace_call()

    def round_repeated(self) -> None:
        segment = self.current()
        if (segment.firsts is None and not self._lasts) or segment.head.kind == "Timer":
            segment.head.is_repeat = True
