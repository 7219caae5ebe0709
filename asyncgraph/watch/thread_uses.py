"""Adds to a recording what threads do with locks, queues, barriers, pools, timeouts and each other."""

from __future__ import annotations

import re
import threading
import types
from collections.abc import Callable, Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a, name_of, stored_text
from ..core.sites import Site
from ..core.unpatched import getframe, program_frame
from ..policies.waits import Actor, Wait
from ..runtime.frames import module_of, running_frames, site_of
from ..runtime.observer import Sync
from ..runtime.scope import Scope
from ..runtime.threads.controlled import A_LOCK, PRIMITIVES, ControlledThread
from ..runtime.timers import Timer
from .edges import OF_A_TASK, EdgeRecorder
from .known import is_watched, known
from .log import (
    READ,
    WRITE,
    Hook,
    hook_outside_code,
    mark_of,
    note_write,
    stacks,
    state,
    user_stack,
)
from .operations import is_inside
from .primitives.executor import is_in_an_executor
from .primitives.future import part_that_changes
from .primitives.queue import is_a_tasks
from .segments import BarrierUse, Get, LockUse, Place, Segment, Waiter

_Thread = threading.Thread
_has_weak_references = vars(type)["__weakrefoffset__"].__get__
_MOST_LOCK_USES = 300_000
_WRAPPERS = ("asyncgraph.", "threading", "asyncio.locks", "anyio.", "trio.", "contextlib")


class ThreadRecorder(EdgeRecorder):
    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, *entry_points, is_detailed=is_detailed, is_late=is_late)
        self._threads: dict[Hashable, str] = {}  # the key of each, by its token
        self._attempting: set[Actor | None] = set()
        self._on_timeout: dict[ControlledThread | None, Callable[[], None]] = {}
        self._alarms: dict[Any, Timer] = {}
        self._last_job: dict[Hashable, Actor] = {}
        self._submitting: dict[ControlledThread | None, Actor] = {}  # the job that each thread is about to queue
        self._jobs_before: dict[Actor | None, Actor] = {}  # on a pool with one worker
        self._releases: dict[int, Place] = {}  # by the id of a lock or a queue, the first since a wait for it began
        self._woken: set[ControlledThread | None] = (
            set()
        )  # the threads that have waited for a lock, and are about to take it
        self._called_off: dict[
            ControlledThread | None, tuple[Segment, Timer]
        ] = {}  # the timeout of each, until its waker is known

    # Threads and jobs.

    def actor_made(self, actor: Actor, thing: Any) -> None:
        self._begin_if_late()
        pool = thing[1] if is_a(thing, tuple) else None
        if self.is_watching and pool is not None:
            # Jobs start in the order of their submission. That matters if they must wait for a worker.
            is_serial = pool._max_workers == 1
            hook = hook_outside_code("primitive", "submit", None, is_soft=not is_serial)
            for action in (READ, WRITE):
                self.note_on(pool, "tail", action, hook)
            if is_serial and (earlier := self._last_job.get(self.token_of(pool))) is not None:
                self._jobs_before[actor] = earlier
            self._last_job[self.token_of(pool)] = self._submitting[self._holder] = actor
        if self.is_watching and is_a(thing, _Thread):
            self._note_call_of(thing, actor.key)
        super().actor_made(actor, thing)

    def _note_call_of(self, thread: threading.Thread, key: str) -> None:
        """Threads that begin with the same call may be interchangeable."""
        self._threads[self.token_of(thread)], given = key, vars(thread)
        target, arguments = given.get("_target"), given.get("_args")
        if (
            type(thread) is not _Thread
            or "run" in given
            or given.get("_kwargs")
            or type(arguments) not in (tuple, list)
        ):
            return
        call = (target.__func__, target.__self__) if type(target) is types.MethodType else (target,)
        self.recording.calls[key] = given.get("_daemonic") is True, *map(self._name_of, (*call, *(arguments or ())))

    def _name_of(self, value: Any) -> Hashable:
        """A bare id is for an object that cannot be followed, so a later one may have it too."""
        return mark_of(value) or (self.token_of(value) if _has_weak_references(type(value)) else id(value))

    def future_changes(self, future: Any) -> None:
        """The pool's own code is not watched, so this stands for the future's operation."""
        if state.is_on and state.listener is self:
            hook = hook_outside_code("pool", "_state", None, is_soft=True)
            note_write(future, part_that_changes(future), WRITE, hook)
            if stored_text(future, "_state") == "RUNNING":
                self.signal(future, replaces=True)

    def thread_identified(self) -> None:
        self.recording.identified.add(self.current().process)

    def _thread_used(self, operation: Sync, thread: threading.Thread) -> None:
        key = self._threads.get(self.token_of(thread), "")
        if operation is Sync.JOIN:
            self.follow(thread)
            self.recording.joins.append((self.current(), key))
        else:
            self.recording.identified.add(key)
            self.note_on(thread, "alive", READ, self._hook_of_caller("thread") or OF_A_TASK)

    def taken(self, wait: Wait) -> None:
        super().taken(wait)
        segment = self.current()
        if segment.actor in self._jobs_before and (earlier := self._last_of.get(self._jobs_before.pop(segment.actor))):
            segment.edges = [*segment.edges, earlier]

    # Waits.

    def must_wait(self, queue: Any, end: str, hook: Hook) -> None:
        # This makes the queue count as shared, also if the waiter is never served.
        self.note_on(queue, "waiters" if is_a_tasks(hook) else end, READ, hook)
        self.recording.waiters.append(Waiter(self.here(), self.token_of(queue), end, hook))

    def asks_for_item(self, queue: Any) -> None:
        if self.current().process in self.recording.calls:
            frames = [frame for frame in running_frames(program_frame()) if not _is_plumbing(frame)]
            self.recording.gets.append(Get(self.here(), self.token_of(queue), tuple(map(site_of, frames))))

    def has_permits(self, semaphore: Any, count: float) -> None:
        self.recording.permits.setdefault(self.token_of(semaphore), count)

    def at_barrier(self, barrier: Any, parties: float, arrives_from: Site | None) -> None:
        self.recording.barrier_uses.append(BarrierUse(self.here(), self.token_of(barrier), parties, arrives_from))

    def on_timeout(self, seconds: float, note: Callable[[], None]) -> None:
        self._note_timeout(seconds)
        self._on_timeout[self._holder] = note

    def _note_timeout(self, seconds: float) -> None:
        self.recording.shortest_timeout = min(self.recording.shortest_timeout, seconds)

    def timer_set(self, timer: Timer) -> None:
        super().timer_set(timer)
        if not timer.is_of_a_loop and self.is_watching:
            self._alarms[getattr(timer, "thread", None)] = timer
            if not timer.is_sleep:
                self._note_timeout(timer.when - self._scheduler.clock.now)

    def thread_resumes(self, thread: ControlledThread, wait: Wait | None) -> None:
        super().thread_resumes(thread, wait)
        waited_for_a_lock = thread.why == A_LOCK or thread.why in PRIMITIVES.values()
        (self._woken.add if waited_for_a_lock and not thread.is_idle_worker else self._woken.discard)(thread)
        alarm = self._alarms.pop(thread, None)
        if alarm is None:
            return
        note = self._on_timeout.get(thread)
        if wait is alarm and note is not None and not alarm.is_sleep:
            note()
        elif wait is not alarm and (missed := self._arranged.pop(alarm, None)) is not None:
            if waited_for_a_lock:
                self._called_off[thread] = missed, alarm
            elif (waker := self.current().parent) is not None:
                points = [point for point in (waker.lasts or {}).values() if point is not None]
                self.miss(missed, waker, max(points, default=None), alarm)

    # Locks.

    def _raw_lock_used(self, operation: Sync, thing: Any) -> None:
        frame, hook = program_frame(), self._hook_of_caller("lock")
        is_inner = is_inside(frame) or is_in_an_executor(frame)
        has_timed_out = self._holder in self._woken and self.current().kind == "Timer"
        if has_timed_out and hook is not None and operation in (Sync.ACQUIRE, Sync.GET):  # but it found what it awaited
            self._raw_lock_used(Sync.PEEK, thing)
        if is_inner and not is_inside(frame) and operation in (Sync.ACQUIRE, Sync.RELEASE):
            self._executor_locks[self._holder] += 1 if operation is Sync.ACQUIRE else -1
        self._note_wake(operation, thing, (hook is None or is_inner) and frame.f_code.co_qualname == "Condition.wait")
        if hook is None:
            if operation is Sync.PUT:  # unwatched code hands something over, as `submit` does its future
                self.publish_fresh()
                if (job := self._submitting.pop(self._holder, None)) is not None:
                    self._starts[job].append(self._mark())
        elif name_of(type(thing)) == "SimpleQueue":
            self._simple_queue_used(operation, thing, hook)
        else:
            self.lock_used(operation, thing, hook, is_raw=True, is_inner=is_inner)

    def _note_wake(self, operation: Sync, awaited: Any, is_in_a_primitive: bool) -> None:
        """A primitive wakes a thread by releasing a lock that the thread waits for."""
        if operation in (Sync.RELEASE, Sync.PUT):
            self._releases.setdefault(id(awaited), self.here())
        elif self._holder not in self._woken:
            if operation in (Sync.ATTEMPT, Sync.PEEK):
                self._releases.pop(id(awaited), None)
        elif operation in (Sync.ACQUIRE, Sync.GET):
            waker, timeout = self._releases.get(id(awaited)), self._called_off.pop(self._holder, None)
            if waker is not None and timeout is not None:
                self.miss(timeout[0], *waker, timeout[1])
            if waker is not None and is_in_a_primitive:
                self.recording.wakes.append((waker, self.here()))
            if operation is Sync.ACQUIRE:
                self._woken.discard(self._holder)

    def _hook_of_caller(self, kind: str) -> Hook | None:
        """None inside a primitive that is known by what it does, or in code that is not watched."""
        frame: Any = getframe(2)
        while frame is not None and module_of(frame).startswith(("asyncgraph.runtime", "asyncgraph.watch")):
            frame = frame.f_back
        while frame is not None:
            module, name = module_of(frame), frame.f_code.co_qualname
            meaning = known(module, name)
            if not is_watched(module, name, False) or (meaning is not None and meaning.is_soft):
                return None
            if meaning is None:
                return _hook_at(kind, frame)
            frame = frame.f_back
        return None

    def _simple_queue_used(self, operation: Sync, queue: Any, hook: Hook) -> None:
        if operation in (Sync.ATTEMPT, Sync.GET) and self._holder not in self._woken:
            self.asks_for_item(queue)
        self._woken.discard(self._holder)
        if operation is Sync.ATTEMPT:
            self.must_wait(queue, "head", hook)
            return
        for part in {Sync.PUT: ["tail"], Sync.GET: ["head"]}.get(operation, ["head", "tail"]):
            self.note_on(queue, part, READ, hook)
            if operation is not Sync.PEEK:
                self.note_on(queue, part, WRITE, hook)
        if operation is Sync.PUT:
            self.item_put(queue, None)
        elif operation is Sync.GET:
            self.item_taken(queue, None)

    def lock_used(self, operation: Sync, lock: Any, hook: Hook, is_raw: bool = False, is_inner: bool = False) -> None:
        is_a_new_attempt = operation is not Sync.RELEASE and self.current().actor not in self._attempting
        if is_a_new_attempt and not is_raw and self.current().loop is not None:
            self.split()  # a task has no switch point here, to set apart what it did before
        segment, token = self.current(), self.token_of(lock)
        if operation is Sync.ACQUIRE:
            self._woken.discard(self._holder)
        if not is_raw:
            frame: Any = getframe(1)
            while frame.f_back is not None and module_of(frame).startswith(_WRAPPERS):
                frame = frame.f_back
            hook = _hook_at("lock", frame)
            (self._attempting.add if operation is Sync.ATTEMPT else self._attempting.discard)(segment.actor)
        if state.is_detailed:
            stacks[hook] = user_stack()
        if not segment.locks:
            segment.locks = []
        holder = segment.actor or self._holder
        segment.locks.append(LockUse(operation, token, hook, self._point, holder, is_inner, not is_raw))  # type: ignore[attr-defined]
        if len(segment.locks) > _MOST_LOCK_USES:
            segment.locks, self.recording.is_cut_short = (), True


def _is_plumbing(frame: Any) -> bool:
    return module_of(frame).partition(".")[0] in ("asyncgraph", "threading", "queue")


def _hook_at(kind: str, frame: Any) -> Hook:
    hook = hook_outside_code(kind, _lock_name(site := site_of(frame)), site)
    hook.function.module, hook.function.qualname = module_of(frame), frame.f_code.co_qualname
    return hook


def _lock_name(site: Site) -> str:
    """What the source calls it. The hook of a `with` has its expression, and a call has only its line."""
    if state.entered is not None and state.entered.line == site.line:
        return state.entered.name
    found = re.search(r"([\w.\[\]'\"]+)\.(acquire|release)\b", site.source) if state.is_detailed else None
    return found[1] if found else ""
