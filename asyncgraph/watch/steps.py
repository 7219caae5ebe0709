"""Records where each step of a run comes from: a pick of the policy, a pool's job, or a loop's callback."""

from __future__ import annotations

import math
import zlib
from asyncio import Future
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a, stored_attribute
from ..policies.waits import FAULT, Actor, Wait
from ..runtime.current import local
from ..runtime.frames import awaited_frames
from ..runtime.scope import Scope
from ..runtime.threads.controlled import DONE, HANDING_OVER, PARKED, SLEEPING, ControlledThread
from ..runtime.timers import JITTER, Timer
from .containers import touch_deeply
from .instrument import REFUSED, code_kinds
from .known import is_watched
from .log import (
    READ_ALL,
    WORLD,
    WRITE_ALL,
    hook_outside_code,
    keep_running_instructions,
    note_named,
    state,
    user_stack,
)
from .recorder import SegmentRecorder, log_again
from .segments import CALLBACK, Missed, Segment, Stop, SwitchPoint
from .sorts import STREAM, sort_of
from .streams import use_stream

_LONGEST_NAME = 60
_DELIVERIES = ("Timer", "Socket", "Send", "Task")


def _is_a_futures(callback: Any) -> bool:
    """A future queues its callbacks in the order in which other steps have added them."""
    arguments: Any = getattr(callback, "_args", None) or ()
    return len(arguments) == 1 and is_a(arguments[0], Future)


class StepRecorder(SegmentRecorder):
    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        self._arranged: dict[Wait, Segment] = {}  # a wait's future step, with what is known of it so far
        self._jobs: list[Actor] = []
        self._inside: dict[ControlledThread, Segment] = {}  # the callback that each thread is in the middle of
        self._last_of_job_thread: dict[ControlledThread, Segment] = {}
        # Each thread's loop, and the pick of its turn.
        self._turns: dict[ControlledThread, tuple[Any, Segment | None]] = {}
        self._last_plain_callback: Segment | None = None
        self._batches: dict[Actor | None, tuple[object, Segment]] = {}
        self._faults: dict[Wait, None] = {}
        self.on_step: Callable[[str], None] | None = None  # told each step's name as it begins
        self.blind_tasks: set[Actor] = set()
        super().__init__(scope, *entry_points, is_detailed=is_detailed, is_late=is_late)

    # Picks.

    def process_of(self, wait: Wait) -> str:
        return self._scheduler.process_of(wait)

    def step_of(self, wait: Wait) -> Segment:
        """Its cause is the step that is running when it is first heard of."""
        if (segment := self._arranged.get(wait)) is None:
            segment = self._arranged[wait] = Segment(wait.kind, wait.key, None, self._scheduler.clock.now)
            segment.key, segment.parent, segment.offered = wait.key, self._current or self.last, -1
            segment.process = self.process_of(wait)
        return segment

    def timer_set(self, timer: Timer) -> None:
        if self.is_watching and state.listener is self:
            self.current()
            segment = self.step_of(timer)
            segment.when, segment.edges = timer.when, [self.current()]
            self.recording.timers.append(segment)
            if timer.is_deadline and self._scope.are_faults_on:
                self.recording.deadlines.add(segment)

    def offered(self, wait: Wait) -> None:
        self._close_step()
        self.step_of(wait).offered = len(self.recording.segments)
        if wait.rank == FAULT and wait.kind == "Fault":
            self._faults[wait] = None
            segment = self.step_of(wait)  # it waits only for its task's own step, whatever else that turn has run
            segment.parent = self._last_of.get(wait.actor, segment.parent)

    def withdrawn(self, wait: Wait) -> None:
        self._faults.pop(wait, None)
        if wait.kind not in ("Timer", "Fault"):
            segment = self._arranged.pop(wait, None)
            if wait.kind == "Socket" and segment is not None and self.last is not None:
                self.miss(segment, self._last_of.get(wait.actor.user or wait.actor, self.last), None)

    def miss(self, step: Segment, by: Segment, point: SwitchPoint | None, timer: Timer | None = None) -> None:
        if self._scope.error is None and by.index >= (step.parent.index if step.parent else 0):
            site = self._story.place_of(timer.actor) if timer is not None and self._story else None
            self.recording.missed.append(Missed(step, by, point, site))

    def taken(self, wait: Wait) -> None:
        is_by_a_fault = self._current is not None and self._current.kind == "Fault" and wait.kind == "Timer"
        if is_by_a_fault:
            self._arranged.pop(wait, None)
            return
        self._close_step()
        segment, offers = self.step_of(wait), self._scheduler.offers
        del self._arranged[wait]
        segment.time = max(self._scheduler.clock.now, segment.when)
        if isinstance(wait, Timer):
            # A fault that moves the clock past a sleep leaves it as free to wait as one that is due then.
            segment.limit = max(segment.when, offers.timers.jumped_at) + JITTER
            segment.is_delayable = wait.may_be_delayed
        elif wait.kind == "Turn":
            if segment.offered < 0:  # the policy was not asked, so it cannot hold it
                segment.key = None
            due = offers.timers.due
            segment.limit = min(offers.loops_idle_at, next(iter(due)).when if due else math.inf) + JITTER
        else:
            is_in_a_loop = wait.kind == "Task" or (wait.kind == "Thread" and wait.actor.kind != "thread")
            segment.limit = offers.loops_idle_at + JITTER if is_in_a_loop else self._thread_limit()
            segment.is_delayable = not is_in_a_loop and wait.kind not in ("Tick", "Fault") and self._scope.are_faults_on
        if self.notes_stops and offers.ready and wait.kind in _DELIVERIES and self._story is not None:
            self.recording.stops.setdefault((self._story.place_of(wait.actor), wait.kind), Stop(wait.key, ""))
        if wait.kind == "Fault":
            self.recording.faulted.append((wait.actor, len(self.recording.segments)))
        if wait.kind == "Task":
            self._batches[wait.actor] = getattr(wait, "batch", None), segment
        for fault in self._faults if segment.key is not None else ():  # or the policy could not have picked one
            self.recording.fault_offers.setdefault(fault.key, []).append(segment)
        self._faults.pop(wait, None)
        if (thread := getattr(wait, "thread", None)) is not None:
            self._resume_in(segment, thread)
        self._open_step(segment)

    def _resume_in(self, segment: Segment, thread: ControlledThread) -> None:
        segment.actor = self._scheduler.actor_of(thread)
        if (inside := self._inside.get(thread)) is not None:
            segment.actor, segment.callback, segment.loop, segment.turn = (
                inside.actor,
                inside.callback,
                inside.loop,
                inside.turn,
            )
            segment.edges = [*segment.edges, inside]
        if thread in self._last_of_job_thread:  # its job is an actor of its own, and comes after all that led to it
            segment.edges = [*segment.edges, self._last_of_job_thread.pop(thread)]
        if thread.pause or not thread.why or thread.why in (SLEEPING, HANDING_OVER):
            # Nothing woke it, so its cause is its own last step, or for a first step, what started it.
            starts = self._starts.get(segment.actor or Actor("", ""))
            own = inside or self._last_of.get(segment.actor or Actor("", "")) or (starts[-1] if starts else None)
            segment.parent = own or segment.parent

    def thread_stops(self, thread: ControlledThread) -> None:
        segment = self._current
        self._close_step()
        if local.place is not None and local.place[1] is thread:  # or else the watchdog has taken its turn
            keep_running_instructions(thread.instructions)
        if segment is not None and thread in self._inside:
            self._inside[thread] = segment
        if segment is not None and hasattr(thread.native, "has_one_job") and thread.state != DONE:
            self._last_of_job_thread[thread] = segment
        state.set_on(False)
        if thread.state == DONE and self.last is not None:
            self.signal_at(self._last_of.get(self._scheduler.actor_of(thread), self.last), thread.native)

    def signal_at(self, segment: Segment, thread: Any) -> None:
        raise NotImplementedError

    def thread_resumes(self, thread: ControlledThread, wait: Wait | None) -> None:
        if wait is None:  # an idle worker, or a thread that is being stopped
            self._close_step()
            actor = self._scheduler.actor_of(thread)
            segment = Segment("Thread", f"{actor.key}#{actor.count('#')}", None, self._scheduler.clock.now)
            segment.parent, segment.process = self.last, actor.key
            self._resume_in(segment, thread)
            self._open_step(segment)
        elif wait.kind == "Turn":
            self._turns[thread] = getattr(wait, "control", None), self._current
            self._turns_begun += 1
            self._current = None
        elif wait.kind == "Task":
            self._close_step()
        if wait is not None and wait.kind in ("Thread", "Timer"):
            log_again(thread)
        if self._current is not None and self._story is not None:  # the story has only now counted this step
            self._current.moment = self._story.moment
        super().thread_resumes(thread, wait)

    def job_taken(self, thread: ControlledThread, job: Actor) -> None:
        self._close_step()
        segment = Segment("Thread", f"{job.key}#{job.count('#')}", job, self._scheduler.clock.now)
        segment.parent = self._starts[job][-1] if self._starts.get(job) else self.last
        segment.process = job.key
        self._open_step(segment)

    def turn_begins(self, loop: Any) -> None:
        assert self._holder is not None
        self._close_step()
        self._turns[self._holder] = loop, None
        self._turns_begun += 1

    def actor_made(self, actor: Actor, thing: Any) -> None:
        super().actor_made(actor, thing)
        if self.is_watching and state.listener is self and actor.kind == "thread":
            self._starts.setdefault(actor, []).append(self.current())
            if stored_attribute(thing, "_daemonic") is True:
                self.recording.daemons.add(actor.key)
            if type(thing) is tuple:  # a pool's job
                self._jobs.append(actor)
                self.recording.jobs.add(actor.key)
                if state.is_detailed:
                    self.current().handed_from = user_stack()
            self.publish_fresh()
            self.split()

    # Callbacks.

    def callback_begins(self, actor: Actor | None, callback: Any, task: Any) -> None:
        self._close_step()
        super().callback_begins(actor, callback, task)
        _, (parent, point), number = self._queued.pop(id(callback), None) or (None, (self.last, None), 0)
        assert parent is not None and self._holder is not None
        if actor is not None:
            name = f"{actor.key}#{actor.count('#')}"
        else:
            name = f"{parent.name}'{number}"
            name = name if len(name) < _LONGEST_NAME else f"c{zlib.crc32(name.encode()):x}"
        segment = Segment(CALLBACK, name, actor, self._scheduler.clock.now)
        segment.parent, segment.edges, segment.batch = parent, [parent], self._batches.pop(actor, None)
        segment.queued_in = point
        segment.loop, segment.turn = self._turns.get(self._holder) or (self._scheduler.loops[-1], None)
        if actor is None and not _is_a_futures(callback):
            self._follow_its_sibling(segment)
        self._inside[self._holder] = self._open_step(segment)
        if self.on_step is not None:
            self.on_step(name)
        if actor is not None and actor.counts["#"] == 1:
            self._check_is_watched(task)

    def _follow_its_sibling(self, callback: Segment) -> None:
        """Callbacks that one step queues run in that order, as the three do that start a transport."""
        earlier, self._last_plain_callback = self._last_plain_callback, callback
        parent = callback.parent
        if earlier is None or parent is None or earlier.parent is not parent:
            return
        if earlier.loop is callback.loop and parent.loop is callback.loop:
            callback.edges = [*callback.edges, earlier.tail]

    def _check_is_watched(self, task: Any) -> None:
        """A coroutine that was made before its function was watched runs with no hooks, and may touch anything."""
        if task is self._scheduler.owners[self._scope][1] or not self._from_the_start:
            return
        for frame in awaited_frames(task)[:1]:
            code, module = frame.f_code, str(frame.f_globals.get("__name__"))
            if code_kinds.get(id(code), REFUSED) == REFUSED and is_watched(module, code.co_qualname, False):
                self.unseen.modules[code] = module
                self.blind_tasks.add(self._scope.actors.of(task, "task"))

    def callback_ends(self, actor: Actor | None, task: Any) -> None:
        if self._current is None or self._holder not in self._inside:  # the scope began inside this callback
            self._close_step()
            return
        if actor in self.blind_tasks:
            note_named(WORLD, None, WRITE_ALL, hook_outside_code("unseen", "", None))
        if actor is not None and "-z" in actor.counts and actor.counts["-z"] != actor.counts.get("seen -z"):
            actor.counts["seen -z"] = actor.counts["-z"]
            self._current.zero_sleep = f"delay:{actor.key}-z{actor.counts['-z']}"
        del self._inside[self._holder]
        self._close_step()

    def program_stopped(self, error: Exception) -> None:
        self.recording.stopped_at = len(self.recording.segments)

    def _read_the_outcome(self) -> None:
        self.recording.is_all_read = self.outcome_is_everything
        self.recording.compared_directory = self.outcome_directory
        hook = hook_outside_code("seen later", "", None)
        self._close_step()
        touch_deeply(self.outcome, hook, writes=False)
        for each in self.outcome:
            if sort_of(type(each)) == STREAM:
                use_stream(each, READ_ALL, hook)
        self.outcome.clear()

    def scope_closes(self) -> None:
        # A thread's last switch point is the last chance for what has not yet happened.
        ending, point = self._current, self._point
        if self.is_watching and state.listener is self:
            self._read_the_outcome()
        if not self.is_watching:
            return
        last = self.current()
        self._close_step()
        if ending is not None and ending.loop is None and point is not None:
            last, self._point = ending, point
        for wait, segment in self._arranged.items():
            is_pending = isinstance(wait, Timer) and not wait.is_cancelled and wait.when < math.inf
            if getattr(getattr(wait, "thread", None), "hides", False):
                continue
            if is_pending or (wait in self._scheduler.offers.ready and wait.kind != "Turn"):
                self.miss(segment, last, self._point, wait if isinstance(wait, Timer) else None)
        for actor in self._jobs:  # a pool's job comes on offer only once its worker has had a turn
            if (starts := self._starts.get(actor)) and "-" not in actor.counts:
                start = Segment("Thread", f"{actor.key}-1", None, last.time)
                start.key, start.parent, start.edges = start.name, starts[-1], starts
                start.process, start.offered = actor.key, -1
                self.miss(start, last, self._point)
                self.recording.unfinished.append(actor.key)
        for thread in self._scheduler.threads if self._scope.error is None else ():
            if thread.state == PARKED and not thread.is_idle_worker and thread.until is not None and thread.until():
                self.recording.unfinished.append(self._scheduler.actor_of(thread).key)
        for each in (self._queued, self._arranged, self._inside, self._turns, self._faults):
            each.clear()
        self._scope.stop_following_steps(self)
        state.set_on(False)
