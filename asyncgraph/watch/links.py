"""Adds to a recording what locks, queues, futures, threads and sockets do: edges, and accesses that stand for them."""

from __future__ import annotations

import asyncio
import collections
import itertools
import re
import threading
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a, name_of, stored_attribute
from ..core.sites import Site
from ..core.unpatched import getframe, program_frame
from ..core.walk import reachable
from ..policies.waits import Actor, Wait
from ..runtime.connections import Connection
from ..runtime.current import local
from ..runtime.frames import module_of, running_frames, site_of
from ..runtime.loops.asyncio_loop import END_SLEEP
from ..runtime.observer import Sync
from ..runtime.scope import Scope
from ..runtime.threads.caller import A_LOCK, PRIMITIVES, Caller
from ..runtime.timers import Timer
from .futures import STATE
from .known import is_watched, known
from .log import (
    READ,
    WRITE,
    WRITE_ALL,
    Action,
    Entry,
    Hook,
    Thing,
    hook_outside_code,
    log,
    made_by,
    mark_of,
    note_named,
    stacks,
    state,
    things,
    user_stack,
)
from .operations import is_inside, note_wait_given_up
from .primitives.executor import is_in_an_executor
from .primitives.future import is_done
from .recorder import StepRecorder
from .segments import BarrierUse, Get, LockUse, Place, Segment, Waiter, Window

_OF_A_TASK = hook_outside_code("task", "", None)
_WAKES = hook_outside_code("task", "", None, is_soft=True)
_SEEN_LATER = hook_outside_code("seen later", "", None, is_soft=True)
_Thread = threading.Thread
_has_weak_references = vars(type)["__weakrefoffset__"].__get__
_MOST_LOCK_USES = 300_000
_WRAPPERS = ("asyncgraph.", "threading", "asyncio.locks", "anyio.", "trio.", "contextlib")


class Recorder(StepRecorder):
    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, *entry_points, is_detailed=is_detailed, is_late=is_late)
        self._tokens: dict[int, tuple[Any, tuple[str, int]]] = {}
        self._numbers = itertools.count()
        self._signals: dict[Hashable, list[Segment]] = {}
        self._items: dict[Hashable, collections.deque[Segment]] = {}
        self._threads: dict[Hashable, str] = {}  # the key of each, by its token
        self._attempting: set[Actor | None] = set()
        self._on_timeout: dict[Caller | None, Callable[[], None]] = {}
        self._alarms: dict[Any, Timer] = {}
        self._unread: dict[Connection, list[Segment]] = {}  # the sends that have reached each socket
        self._socket_causes: dict[Connection, Segment] = {}
        self._closes: dict[Connection, Segment] = {}
        self._last_job: dict[Hashable, Actor] = {}
        self._submitting: dict[Caller | None, Actor] = {}  # the job that each thread is about to queue
        self._jobs_before: dict[Actor | None, Actor] = {}  # on a pool with one worker
        self._socket_actors: dict[Segment, Actor] = {}
        self._releases: dict[int, Place] = {}  # by the id of a lock inside a primitive
        self._woken: set[Caller | None] = set()  # the threads that have waited for a lock, and are about to take it
        self._last_releases: dict[Segment, Window | None] = {}  # where each step last woke another thread

    def token_of(self, thing: Any) -> tuple[str, int]:
        """A name for the object that no later one shares, although it may get the same id."""
        found = self._tokens.get(key := id(thing))
        if found is None or (found[0] is not None and found[0]() is not thing):
            try:
                reference = weakref.ref(thing)
            except TypeError:
                reference = None
            found = self._tokens[key] = reference, (name_of(type(thing)), next(self._numbers))
        return found[1]

    def note_on(self, thing: Any, part: Hashable, action: Action, hook: Hook) -> None:
        token = self.token_of(thing)
        log[token, part, action, None, hook] = None
        if action != READ and hook is not _OF_A_TASK:
            things[token] = Thing("primitive", token[0], made_by.get(id(thing)))
            if state.is_threaded:
                self.publish_fresh()
        if state.is_detailed and hook not in stacks:
            stacks[hook] = user_stack()

    # Edges.

    def _mark(self) -> Segment:
        """The segment to draw an edge from. Among threads, what follows in the step is no part of it."""
        segment = self.current()
        if state.is_threaded:
            self.split()
        return segment

    def signal(self, thing: Any, part: str = "", replaces: bool = False) -> None:
        key = self.token_of(thing), part
        if replaces:
            self._signals.pop(key, None)
        self._signals.setdefault(key, []).append(self._mark())

    def signal_again(self, thing: Any) -> None:
        signals = self._signals.get((self.token_of(thing), ""))
        if signals and state.is_threaded and signals[-1].head is self.current().head:
            signals[-1] = self._mark()

    def follow(self, thing: Any, part: str = "", empties: bool = False) -> None:
        key = self.token_of(thing), part
        if sources := self._signals.pop(key, None) if empties else self._signals.get(key):
            self.split(*sources)

    def signal_at(self, segment: Segment, thread: Any) -> None:
        token = self.token_of(thread)
        self._signals[token, ""] = [segment]
        self._note_afterwards(segment, self._window, (token, "alive", WRITE, None, _OF_A_TASK))

    def _note_afterwards(self, segment: Segment, window: Window | None, entry: Entry) -> None:
        segment.entries = (*segment.entries, self.recording.entries.setdefault(entry, entry))
        if segment.firsts is not None and segment.lasts is not None:
            segment.firsts[entry] = segment.lasts[entry] = window

    def must_wait(self, queue: Any, end: str, hook: Hook) -> None:
        self.recording.waiters.append(Waiter(self.here(), self.token_of(queue), end, hook))

    def asks_for_item(self, queue: Any) -> None:
        if self.current().process in self.recording.calls:
            frames = [frame for frame in running_frames(program_frame()) if not _is_plumbing(frame)]
            self.recording.gets.append(Get(self.here(), self.token_of(queue), tuple(map(site_of, frames))))

    def has_permits(self, semaphore: Any, count: float) -> None:
        self.recording.permits.setdefault(self.token_of(semaphore), count)

    def at_barrier(self, barrier: Any, parties: float, arrives_from: Site | None) -> None:
        self.recording.barrier_uses.append(BarrierUse(self.here(), self.token_of(barrier), parties, arrives_from))

    def thread_identified(self) -> None:
        self.recording.identified.add(self.current().process)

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

    def item_put(self, queue: Any, item: Any) -> None:
        self._items.setdefault((self.token_of(queue), id(item)), collections.deque()).append(put := self._mark())
        if state.is_detailed:
            put.handed_from = user_stack()

    def item_taken(self, queue: Any, item: Any) -> None:
        if puts := self._items.get(key := (self.token_of(queue), id(item))):
            self.split(puts.popleft())
            if not puts:
                del self._items[key]

    def on_timeout(self, seconds: float, note: Callable[[], None]) -> None:
        self._note_timeout(seconds)
        self._on_timeout[self._holder] = note

    def _note_timeout(self, seconds: float) -> None:
        self.recording.shortest_timeout = min(self.recording.shortest_timeout, seconds)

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

    # Futures and tasks.

    def future_completes(self, future: Any, hook: Hook) -> None:
        super().future_completes(future, hook)
        self.note_on(future, STATE, READ, hook)
        self.note_on(future, STATE, WRITE, hook)
        self._signals[self.token_of(future), ""] = [self.current()]

    def future_cancelled(self, future: Any, hook: Hook) -> None:
        """A task passes its cancel on to the future that it awaits."""
        state.changes += 1
        while future is not None:
            self.note_on(future, STATE, READ, hook)
            if is_done(future):
                return
            if not is_a(future, asyncio.Task):
                self.future_completes(future, hook)
                return
            self.note_on(future, "cancel", WRITE, hook)
            note_wait_given_up(future)
            if self.recording.struck:
                self.recording.struck.append((self._scope.actors.of(future, "task"), len(self.recording.segments)))
            future = stored_attribute(future, "_fut_waiter")

    def future_awaited(self, future: Any, hook: Hook) -> None:
        self.note_on(future, STATE, READ, _WAKES)
        if is_done(future):
            self.follow(future)
        else:
            self.note_on(future, "waiters", WRITE, _WAKES)

    def callback_added(self, future: Any, callback: Any) -> None:
        self.note_on(future, STATE, READ, _WAKES)
        self._signals[self.token_of(future), id(callback)] = [self.current()]

    def callback_begins(self, actor: Actor | None, callback: Any, task: Any) -> None:
        super().callback_begins(actor, callback, task)
        segment, arguments = self.current(), getattr(callback, "_args", None)
        if task is not None:
            self.note_on(task, "cancel", READ, _OF_A_TASK)
            if actor in self._attempting:  # whoever released the lock need not have come first
                segment.edges = []
                return
        elif is_a(callback, asyncio.Handle):
            self.note_on(callback, "called off", READ, _OF_A_TASK)
            if getattr(callback, "_callback", None) is END_SLEEP and arguments:
                self.future_completes(arguments[0], _OF_A_TASK)
                state.changes -= 1
                return
            if segment.parent is not None and segment.parent.kind == "Socket":  # one socket's events come in order
                segment.actor = self._socket_actors.pop(segment.parent, None)
        if task is None and is_a(callback, asyncio.Handle) and not callback.cancelled():
            self.first_call(getattr(callback, "_callback", None), arguments or (), {})
        if arguments and is_a(arguments[0], asyncio.Future):
            token = self.token_of(arguments[0])
            adders = self._signals.pop((token, id(callback._callback)), ())
            segment.edges = [
                *segment.edges,
                *(each.head.tail for each in (*self._signals.get((token, ""), ()), *adders)),
            ]

    def callback_ends(self, actor: Actor | None, task: Any) -> None:
        if is_a(task, asyncio.Task) and is_done(task) and self._current is not None:
            self.note_on(task, STATE, WRITE, _OF_A_TASK)
            self._signals[self.token_of(task), ""] = [self._current]
        super().callback_ends(actor, task)

    # Picks.

    def timer_set(self, timer: Timer) -> None:
        super().timer_set(timer)
        if not timer.is_of_a_loop and self.is_watching:
            self._alarms[getattr(timer, "caller", None)] = timer
            if not timer.is_sleep:
                self._note_timeout(timer.when - self._scheduler.clock.now)

    def offered(self, wait: Wait) -> None:
        super().offered(wait)
        if wait.kind == "Socket":
            connection, segment = getattr(wait, "connection"), self.step_of(wait)  # noqa: B009
            causes = [*self._unread.get(connection, ())[:1], self._socket_causes.get(connection)]
            if not self._unread.get(connection):
                causes.append(self._closes.get(connection))
            segment.edges = [each.head.tail if each.firsts is None else each for each in causes if each is not None]
            segment.parent = max(segment.edges, key=lambda each: each.index, default=None)

    def taken(self, wait: Wait) -> None:
        super().taken(wait)
        segment = self.current()
        if wait.kind == "Socket":
            self._socket_actors[segment] = wait.actor
        elif wait.kind == "Op":
            for resource, writes, commutes in getattr(wait, "accesses", ()):
                hook = hook_outside_code("op", wait.name, getattr(wait, "site", None))
                note_named(("variable", resource), None, WRITE if writes else READ, hook, commutes)
                note_named(("variable", resource), None, READ, _SEEN_LATER)
            self._starts.setdefault(wait.actor, []).append(segment)
        elif (actor := segment.actor) in self._jobs_before and (
            earlier := self._last_of.get(self._jobs_before.pop(actor))
        ):
            segment.edges = [*segment.edges, earlier]

    def thread_resumes(self, caller: Caller, wait: Wait | None) -> None:
        super().thread_resumes(caller, wait)
        waited_for_a_lock = caller.why == A_LOCK or caller.why in PRIMITIVES.values()
        (self._woken.add if waited_for_a_lock and not caller.is_idle_worker else self._woken.discard)(caller)
        alarm = self._alarms.pop(caller, None)
        if alarm is None:
            return
        note = self._on_timeout.get(caller)
        if wait is alarm and note is not None and not alarm.is_sleep:
            note()
        elif wait is not alarm and (missed := self._arranged.pop(alarm, None)) is not None:
            waker = self.current().parent
            if waker is not None:
                windows = [window for window in (waker.lasts or {}).values() if window is not None]
                self.miss(missed, waker, self._last_releases.get(waker.head) or max(windows, default=None), alarm)

    # What the runtime reports.

    def synchronized(self, operation: Sync, thing: Any) -> None:
        if local.place is not None and local.place[1].is_collecting:
            return  # a finalizer can run in the middle of our own bookkeeping
        if is_a(thing, Connection):
            self._socket_used(operation, thing)
        elif operation is Sync.CLEAR:
            if (missed := self._arranged.pop(thing, None)) is not None:
                self.miss(missed, self.current(), self._window, thing)
        elif operation is Sync.ARRANGE:
            self.current()
            self.step_of(thing).edges = [self._mark()]
        elif operation is Sync.HAND_OVER:
            self._note_queued_by(self._mark())
        elif name_of(type(thing)) == "CancelScope":  # trio's
            self.note_on(thing, "cancelled", WRITE if operation is Sync.CANCEL else READ, _OF_A_TASK)
            statuses = [thing._cancel_status] if operation is Sync.CANCEL and thing._cancel_status else []
            for status in reachable(statuses, lambda status: status._children):
                for task in status._tasks:
                    note_wait_given_up(task)
        elif name_of(type(thing)) == "Nursery":
            (self.signal if operation is Sync.PUT else self.follow)(thing)
        elif operation is Sync.CANCEL:
            self.future_cancelled(thing, self._hook_of_caller("cancel") or _OF_A_TASK)
        elif not state.is_on:
            return
        elif is_a(thing, threading.Thread):
            key = self._threads.get(self.token_of(thing), "")
            if operation is Sync.JOIN:
                self.follow(thing)
                self.recording.joins.append((self.current(), key))
            else:
                self.recording.identified.add(key)
                self.note_on(thing, "alive", READ, self._hook_of_caller("thread") or _OF_A_TASK)
        else:
            self._raw_lock_used(operation, thing)

    def _raw_lock_used(self, operation: Sync, thing: Any) -> None:
        frame, hook = program_frame(), self._hook_of_caller("lock")
        is_inner = is_inside(frame) or is_in_an_executor(frame)
        has_timed_out = self._holder in self._woken and self.current().kind == "Timer"
        if has_timed_out and hook is not None and operation in (Sync.ACQUIRE, Sync.GET):  # but it found what it awaited
            self._raw_lock_used(Sync.PEEK, thing)
        if is_inner and not is_inside(frame) and operation in (Sync.ACQUIRE, Sync.RELEASE):
            self._executor_locks[self._holder] += 1 if operation is Sync.ACQUIRE else -1
        if hook is None or is_inner:
            self._note_wake(operation, thing, is_in_a_wait=frame.f_code.co_qualname == "Condition.wait")
        if hook is None:
            if operation is Sync.RELEASE:
                self._last_releases[self.current().head] = self._window
            elif operation is Sync.PUT:  # unwatched code hands something over, as `submit` does its future
                self.publish_fresh()
                if (job := self._submitting.pop(self._holder, None)) is not None:
                    self._starts[job].append(self._mark())
        elif name_of(type(thing)) == "SimpleQueue":
            self._simple_queue_used(operation, thing, hook)
        else:
            self.lock_used(operation, thing, hook, is_raw=True, is_inner=is_inner)

    def _note_wake(self, operation: Sync, lock: Any, is_in_a_wait: bool) -> None:
        """A primitive wakes a thread by releasing a lock that the thread waits for."""
        if operation is Sync.RELEASE:
            self._releases[id(lock)] = self.here()
        elif operation is Sync.ACQUIRE and self._holder in self._woken:
            self._woken.discard(self._holder)
            if is_in_a_wait and id(lock) in self._releases:
                self.recording.wakes.append((self._releases.pop(id(lock)), self.here()))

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
        segment.locks.append(LockUse(operation, token, hook, self._window, holder, is_inner, not is_raw))  # type: ignore[attr-defined]
        if operation is Sync.RELEASE:
            self._last_releases[segment.head] = self._window
        if len(segment.locks) > _MOST_LOCK_USES:
            segment.locks, self.recording.is_cut_short = (), True

    # Sockets and servers.

    def _socket_used(self, operation: Sync, connection: Connection) -> None:
        hook, peer = hook_outside_code("socket", "", None), connection.peer
        if operation is Sync.LISTEN:
            self._socket_causes[connection] = self.current()
        elif operation in (Sync.REQUEST, Sync.RESUME):
            self._request_arrives(operation, connection)
        elif operation in (Sync.PUT, Sync.GET):  # a call to a listening socket, and its acceptance
            for action in (READ, WRITE):
                self.note_on(connection, "tail" if operation is Sync.PUT else "head", action, hook)
            if operation is Sync.PUT:
                self._unread.setdefault(connection, []).append(self._mark())
            elif self._unread.get(connection):
                self.split(self._unread[connection].pop(0))
        elif operation is Sync.RELEASE:
            if peer is not None:
                self._closes[peer] = self._mark()
        elif operation is Sync.SEND:
            self.note_on(peer or connection, "bytes", WRITE, hook)
            if peer is not None:
                self._unread.setdefault(peer, []).append(self._mark())
        else:
            self._socket_read(operation, connection, hook)

    def _socket_read(self, operation: Sync, connection: Connection, hook: Hook) -> None:
        """A read must follow the first send that it sees. Whether it also sees the later ones is a race."""
        causes = self._unread.get(connection, [])[:1]
        if not causes and connection.peer is None and connection in self._socket_causes:
            causes = [self._socket_causes[connection]]
        elif not causes and connection in self._closes and not connection.peek():
            causes = [self._closes[connection]]
        if causes:
            self.split(*causes)
        if operation is Sync.RECEIVE:
            if connection.protocol is None and "split" not in self._scope.faults:
                self.assume("a read of a socket gets all that has been sent (the fault split tries otherwise)")
            self._unread.pop(connection, None)
            self.note_on(connection, "bytes" if connection.peer else "replies", READ, hook)
            self.note_on(connection, "bytes" if connection.peer else "replies", WRITE, hook)

    def _request_arrives(self, operation: Sync, connection: Connection) -> None:
        """A request that has waited for a lock does its work again when it is set free."""
        if self._current is None and (last := self.last) is not None and not state.is_on:
            rest = Segment(last.kind, last.name, None, last.time)
            rest.head, rest.edges, rest.callback, rest.loop = last.head, [last], last.callback, last.loop
            self._open(rest)
        if connection.protocol is not None:
            connection.protocol.note()
        else:
            address = connection.address if connection.address is not None else connection.peer_name()
            note_named(("server", str(address)), None, WRITE_ALL, hook_outside_code("request", "", None))
        self._socket_causes[connection] = self._mark() if state.is_on else self.current()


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
