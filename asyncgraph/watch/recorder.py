"""Records a run as segments: who ran, what queued or woke it, and what it touched."""

from __future__ import annotations

import array
import collections
import math
import zlib
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import stored_attribute
from ..core.sites import Site
from ..core.unpatched import program_frame
from ..policies.waits import FAULT, Actor, Wait
from ..runtime.current import local
from ..runtime.frames import awaited_frames
from ..runtime.loops.asyncio_loop import ControlledTask
from ..runtime.scope import Scope
from ..runtime.story import Story
from ..runtime.threads.caller import DONE, HANDING_OVER, PARKED, SLEEPING, Caller
from ..runtime.timers import HOLD, JITTER, Timer
from .containers import STREAM, sort_of, touch_deeply
from .instrument import REFUSED, code_kinds, watch_the_users_functions
from .known import is_watched
from .log import (
    ID_MASK,
    READ_ALL,
    WORLD,
    WRITE_ALL,
    Entry,
    Hook,
    awaited,
    fresh,
    hook_outside_code,
    keep_running_instructions,
    key_of,
    log,
    made_by,
    note_named,
    stacks,
    state,
    things,
    user_stack,
)
from .operations import START, is_inside
from .segments import CALLBACK, CLOCK, Missed, Place, Recording, Segment, Stop, Window
from .streams import use_stream
from .watcher import Watcher

_MOST_SEGMENTS = 400_000
_LONGEST_NAME = 60
_DELIVERIES = ("Timer", "Socket", "Send", "Task")


def _log_again(caller: Caller) -> None:
    """The accesses of the instructions that it is still inside."""
    for instruction in caller.instructions:
        log.update(dict.fromkeys(instruction.entries))


class StepRecorder(Watcher):
    """The steps and their accesses. `edges.py`, `thread_uses.py` and `links.py` each add to this."""

    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, not is_late, *entry_points)
        scope.task_class = scope.task_class or ControlledTask
        self.recording = Recording(is_detailed=is_detailed)
        self._story = scope.find(Story)
        self.serial = 0  # counts segments and windows
        self.on_step: Callable[[str], None] | None = None  # told each step's name as it begins
        self.last: Segment | None = None
        self._current: Segment | None = None
        self._window: Window | None = None
        self._firsts: dict[Entry, Window | None] = {}
        self._lasts: dict[Entry, Window | None] = {}
        self._published: set[int] = set()
        self._logged_ids: set[int] = set()  # in this segment, among threads
        self._queued: dict[int, tuple[Any, Place, int]] = {}  # each callback, where it was queued, and its number there
        self._queued_in_step = 0
        self._arranged: dict[Wait, Segment] = {}  # a wait's future step, with what is known of it so far
        self._starts: dict[Actor, list[Segment]] = {}  # edges for an actor's next step
        self._jobs: list[Actor] = []
        self._last_of: dict[Actor, Segment] = {}
        self._inside: dict[Caller, Segment] = {}  # the callback that each thread is in the middle of
        self._last_of_job_thread: dict[Caller, Segment] = {}
        self._turns: dict[Caller, tuple[Any, Segment | None]] = {}  # each thread's loop, and the pick of its turn
        self._batches: dict[Actor | None, tuple[object, Segment]] = {}
        self._executor_locks: dict[Caller | None, int] = collections.defaultdict(int)  # that each thread holds
        self._faults: dict[Wait, None] = {}
        self._turns_begun = 0
        self.notes_stops = False  # for the line sweep
        self.blind_tasks: set[Actor] = set()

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
        if not (self.is_watching or self._from_the_start) and self._scope.is_open:
            self._begin()
            if self.is_watching:
                watch_the_users_functions()

    def loop_starts(self, loop: Any) -> None:
        self._begin_if_late()
        super().loop_starts(loop)
        if self.is_watching and state.listener is self and len(self._scheduler.callers) == 1:
            self._note_gap()

    def _note_gap(self) -> None:
        """With one thread and no loop the clock is the real one. In another order, that time need not have passed."""
        self.recording.gaps.append((self.serial, self._scheduler.clock.now - self.current().time))
        self.split().head.pause_limit = self._thread_limit()

    # Segments.

    def _open(self, segment: Segment) -> Segment:
        segments = self.recording.segments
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
        segment.start_window, segment.turns = self._window, self._turns_begun
        if not segment.process and self._holder is not None:
            segment.process = segment.head.process or self._scheduler.actor_of(self._holder).key
        self._current = self.last = segment
        return segment

    def _open_step(self, segment: Segment) -> Segment:
        offers = self._scheduler.offers
        is_in_a_task = segment.actor is not None and segment.loop is not None
        segment.pause_limit = offers.loops_idle_at + JITTER if is_in_a_task else self._thread_limit()
        self._window, self._queued_in_step = None, 0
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
        return Place(self.current(), self._window)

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
        shared, segment.end_window = self.recording.entries.setdefault, self._window
        if state.is_threaded or self._lasts:
            self._end_window()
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
                self._queued[id(callback)] = callback, Place(segment, self._window), self._queued_in_step
                self._queued_in_step += 1

    def _has_new_callbacks(self) -> bool:
        return any((queued := loop.queued()) and id(queued[-1]) not in self._queued for loop in self._scheduler.loops)

    def _end_window(self) -> None:
        if log:
            window, firsts = self._window, self._firsts
            for entry in list(log):  # the watchdog may end this step meanwhile, from its own thread
                if entry not in firsts:
                    firsts[entry] = window
                    self._logged_ids.add(entry & ID_MASK if type(entry) is int else entry[0])  # type: ignore[index,arg-type]
                self._lasts[entry] = window
            log.clear()

    def publish_fresh(self) -> None:
        """From now on these objects' accesses are logged. An id that the segment has used already stays one object."""
        if fresh:
            self._end_window()
            self._published.update(fresh.keys() - self._logged_ids)
            made_by.update(fresh)
            fresh.clear()

    def point_reached(self, actor: Actor, label: str, count: int) -> None:
        if log:
            self._end_window()
        segment = self.current()
        if segment.loop is not None:  # another thread's callback can come before those that it queues from here on
            self._note_queued_by(segment)
        self.serial += 1
        frame, before = program_frame(), self._window
        is_inner = is_inside(frame) and not label.endswith(START)
        is_inner = is_inner or (self._holder is not None and self._holder.is_sending)
        if is_inner or (self._executor_locks[self._holder] and is_library(frame.f_code.co_filename)):
            outer = before.outer if before is not None and before.is_inner else before
            self._window = Window(self.serial, actor, label, count, True, outer)
        else:
            self._window = Window(self.serial, actor, label, count)
        if self._holder is not None and self._holder.instructions:
            keep_running_instructions(self._holder.instructions)
            _log_again(self._holder)
        if self.notes_stops and not is_inner and not is_library(file := frame.f_code.co_filename):
            stop = Stop(self._window.key, self.current().process)
            self.recording.stops.setdefault((Site(file, frame.f_lineno or 0), label), stop)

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

    def runs_unwatched(self, hook: Hook) -> None:
        self.recording.unwatched_calls.add(hook.site)

    def may_call_back(self) -> None:
        self.unseen.trace_call()

    def round_repeated(self) -> None:
        segment = self.current()
        if (segment.firsts is None and not self._lasts) or segment.head.kind == "Timer":
            segment.head.is_repeat = True

    # Picks.

    def process_of(self, wait: Wait) -> str:
        """Who takes the step: a thread, which a loop's turn belongs to as well, the clock, or else the step itself."""
        caller = getattr(getattr(wait, "control", None) if wait.kind == "Turn" else wait, "caller", None)
        if caller is not None:
            return self._scheduler.actor_of(caller).key
        return CLOCK if wait.kind == "Tick" else wait.key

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

    def miss(self, step: Segment, by: Segment, window: Window | None, timer: Timer | None = None) -> None:
        if self._scope.error is None and by.index >= (step.parent.index if step.parent else 0):
            site = self._story.place_of(timer.actor) if timer is not None and self._story else None
            self.recording.missed.append(Missed(step, by, window, site))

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
            segment.key = (
                segment.key if segment.offered >= 0 else None
            )  # the policy was not asked, so it cannot hold it
            due = offers.timers.due
            segment.limit = min(offers.loops_idle_at, next(iter(due)).when if due else math.inf) + JITTER
        else:
            is_in_a_loop = wait.kind == "Task" or (wait.kind == "Thread" and wait.actor.kind != "thread")
            segment.limit = offers.loops_idle_at + JITTER if is_in_a_loop else self._thread_limit()
            segment.is_delayable = not is_in_a_loop and wait.kind not in ("Tick", "Fault") and self._scope.are_faults_on
        if self.notes_stops and offers.ready and wait.kind in _DELIVERIES and self._story is not None:
            self.recording.stops.setdefault((self._story.place_of(wait.actor), wait.kind), Stop(wait.key, ""))
        if wait.kind == "Fault":
            self.recording.struck.append((wait.actor, len(self.recording.segments)))
        if wait.kind == "Task":
            self._batches[wait.actor] = getattr(wait, "batch", None), segment
        for fault in self._faults if segment.key is not None else ():  # or the policy could not have picked one
            self.recording.fault_offers.setdefault(fault.key, []).append(segment)
        self._faults.pop(wait, None)
        if (caller := getattr(wait, "caller", None)) is not None:
            self._resume_in(segment, caller)
        self._open_step(segment)

    def _resume_in(self, segment: Segment, caller: Caller) -> None:
        segment.actor = self._scheduler.actor_of(caller)
        if (inside := self._inside.get(caller)) is not None:
            segment.actor, segment.callback, segment.loop, segment.turn = (
                inside.actor,
                inside.callback,
                inside.loop,
                inside.turn,
            )
            segment.edges = [*segment.edges, inside]
        if caller in self._last_of_job_thread:  # its job is an actor of its own, and comes after all that led to it
            segment.edges = [*segment.edges, self._last_of_job_thread.pop(caller)]
        if caller.pause or not caller.why or caller.why in (SLEEPING, HANDING_OVER):
            # Nothing woke it, so its cause is its own last step, or for a first step, what started it.
            starts = self._starts.get(segment.actor or Actor("", ""))
            own = inside or self._last_of.get(segment.actor or Actor("", "")) or (starts[-1] if starts else None)
            segment.parent = own or segment.parent

    def thread_stops(self, caller: Caller) -> None:
        segment = self._current
        self._close_step()
        if local.place is not None and local.place[1] is caller:  # or else the watchdog has taken its turn
            keep_running_instructions(caller.instructions)
        if segment is not None and caller in self._inside:
            self._inside[caller] = segment
        if segment is not None and hasattr(caller.thread, "has_one_job") and caller.state != DONE:
            self._last_of_job_thread[caller] = segment
        state.set_on(False)
        if caller.state == DONE and self.last is not None:
            self.signal_at(self._last_of.get(self._scheduler.actor_of(caller), self.last), caller.thread)

    def signal_at(self, segment: Segment, thread: Any) -> None:
        raise NotImplementedError

    def thread_resumes(self, caller: Caller, wait: Wait | None) -> None:
        if wait is None:  # an idle worker, or a thread that is being stopped
            self._close_step()
            actor = self._scheduler.actor_of(caller)
            segment = Segment("Thread", f"{actor.key}#{actor.count('#')}", None, self._scheduler.clock.now)
            segment.parent, segment.process = self.last, actor.key
            self._resume_in(segment, caller)
            self._open_step(segment)
        elif wait.kind == "Turn":
            self._turns[caller] = getattr(wait, "control", None), self._current
            self._turns_begun += 1
            self._current = None
        elif wait.kind == "Task":
            self._close_step()
        if wait is not None and wait.kind in ("Thread", "Timer"):
            _log_again(caller)
        super().thread_resumes(caller, wait)

    def job_taken(self, caller: Caller, job: Actor) -> None:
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
        _, (parent, window), number = self._queued.pop(id(callback), None) or (None, (self.last, None), 0)
        assert parent is not None and self._holder is not None
        if actor is not None:
            name = f"{actor.key}#{actor.count('#')}"
        else:
            name = f"{parent.name}'{number}"
            name = name if len(name) < _LONGEST_NAME else f"c{zlib.crc32(name.encode()):x}"
        segment = Segment(CALLBACK, name, actor, self._scheduler.clock.now)
        segment.parent, segment.edges, segment.batch = parent, [parent], self._batches.pop(actor, None)
        segment.queued_in = window
        segment.loop, segment.turn = self._turns.get(self._holder) or (self._scheduler.loops[-1], None)
        self._inside[self._holder] = self._open_step(segment)
        if self.on_step is not None:
            self.on_step(name)
        if actor is not None and actor.counts["#"] == 1:
            self._check_is_watched(task)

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
        ending, window = self._current, self._window
        if self.is_watching and state.listener is self:
            self._read_the_outcome()
        if not self.is_watching:
            return
        last = self.current()
        self._close_step()
        if ending is not None and ending.loop is None and window is not None:
            last, self._window = ending, window
        for wait, segment in self._arranged.items():
            is_pending = isinstance(wait, Timer) and not wait.is_cancelled and wait.when < math.inf
            if is_pending or (wait in self._scheduler.offers.ready and wait.kind != "Turn"):
                self.miss(segment, last, self._window, wait if isinstance(wait, Timer) else None)
        for actor in self._jobs:  # a pool's job comes on offer only once its worker has had a turn
            if (starts := self._starts.get(actor)) and "-" not in actor.counts:
                start = Segment("Thread", f"{actor.key}-1", None, last.time)
                start.key, start.parent, start.edges = start.name, starts[-1], starts
                start.process, start.offered = actor.key, -1
                self.miss(start, last, self._window)
                self.recording.unfinished.append(actor.key)
        for caller in self._scheduler.callers if self._scope.error is None else ():
            if caller.state == PARKED and not caller.is_idle_worker and caller.until is not None and caller.until():
                self.recording.unfinished.append(self._scheduler.actor_of(caller).key)
        for each in (self._queued, self._arranged, self._inside, self._turns, self._faults):
            each.clear()
        self._scope.stop_following_steps(self)
        state.set_on(False)
