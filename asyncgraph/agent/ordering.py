"""Finds the run calls of different threads that nothing orders.

A start, a join, an event, a queue and a future order what comes before them and after: each party keeps a vector clock.
A lock keeps calls apart if both hold it. That it happened to be taken in some order proves nothing.
"""

import _thread
import collections
import concurrent.futures
import functools
import itertools
import queue
import sys
import threading
import weakref
from typing import Any, Callable, Dict, FrozenSet, Hashable, List, Optional, Set, Tuple

from .places import is_library

Clock = Dict[int, int]

_KEPT_CALLS, _KEPT_PARTIES = 512, 16


class Party:
    """A thread, a task, or a pool's job."""

    _numbers = itertools.count()

    def __init__(self, clock: Clock) -> None:
        self.number = next(self._numbers)
        self.clock = clock
        self.held: List[int] = []
        self.awaited: List[Tuple[Any, Party]] = []  # tasks and jobs whose end it will have seen

    def awaits(self, future: Any) -> None:
        """The reference is weak, so that a finished task and its result are freed when they would be without us."""
        if hasattr(future, "_party"):
            self.awaited.append((weakref.ref(future), future._party))


class Ordering:
    def __init__(self) -> None:
        self.has_parties = False
        self._local = threading.local()
        self._lock = _thread.allocate_lock()
        self._calls: "collections.OrderedDict[Tuple[Hashable, FrozenSet[int]], Clock]" = collections.OrderedDict()
        self._paired: Set[FrozenSet[Hashable]] = set()

    def me(self) -> Party:
        party: Optional[Party] = getattr(self._local, "party", None)
        if party is not None:
            return party
        thread = vars(threading)["_active"].get(
            _thread.get_ident()
        )  # `current_thread` would make one, and set an event
        return (
            Party({}) if thread is None else vars(thread).get("_party") or vars(thread).setdefault("_party", Party({}))
        )

    def unordered_with(self, call: Hashable) -> List[Hashable]:
        """Note a call, and return the earlier ones that nothing orders before it. Each pair comes once."""
        me = self.me()
        self._catch_up(me)
        held, clock, found = frozenset(me.held), me.clock, []
        with self._lock:
            for (other, locks), times in self._calls.items():
                pair = frozenset((other, call))
                if pair not in self._paired and not locks & held and any(clock.get(n, 0) < t for n, t in times.items()):
                    self._paired.add(pair)
                    found.append(other)
            times = self._calls.pop((call, held), {})
            times = {
                number: time for number, time in list(times.items())[-_KEPT_PARTIES:] if clock.get(number, 0) < time
            }
            times[me.number] = clock[me.number] = clock.get(me.number, 0) + 1
            self._calls[call, held] = times
            if len(self._calls) > _KEPT_CALLS:
                self._calls.popitem(last=False)
        return found

    def _catch_up(self, me: Party) -> None:
        awaited, me.awaited = me.awaited, []
        for reference, party in awaited:
            future = reference()
            if future is None or future.done():
                self._catch_up(party)
                _merge(me.clock, party.clock)
            else:
                me.awaited.append((reference, party))

    def now(self) -> Clock:
        me = self.me()
        self._catch_up(me)
        if len(me.clock) > 4 * _KEPT_PARTIES:
            with self._lock:
                known = {number for times in self._calls.values() for number in times}
            me.clock = {number: time for number, time in me.clock.items() if number in known or number == me.number}
        return dict(me.clock)

    def child(self) -> Party:
        self.has_parties = True
        return Party(self.now())

    def send(self, through: Any) -> None:
        _merge(vars(through).setdefault("_sent", {}), self.now())

    def receive(self, through: Any) -> None:
        _merge(self.me().clock, vars(through).get("_sent", {}))

    def put(self, into: Any) -> None:
        vars(into).setdefault("_senders", collections.deque()).append(self.now())

    def got(self, out_of: Any) -> None:
        if vars(out_of).get("_senders"):
            _merge(self.me().clock, out_of._senders.popleft())

    def acquired(self, lock: Any) -> None:
        self.me().held.append(id(lock))

    def released(self, lock: Any) -> None:
        if id(lock) in self.me().held:
            self.me().held.remove(id(lock))

    def took_permit(self, semaphore: Any) -> None:
        """A semaphore of one is a lock, and any other a signal."""
        (self.acquired if vars(semaphore).get("_is_lock") else self.receive)(semaphore)

    def gives_permit(self, semaphore: Any) -> None:
        (self.released if vars(semaphore).get("_is_lock") else self.send)(semaphore)

    def install(self) -> None:
        """For the rest of the process."""
        before(threading.Thread, "start", lambda thread: vars(thread).update(_party=self.child()))
        after(threading.Thread, "join", self._joined, always=True)
        before(threading.Event, "set", self.send)
        after(threading.Event, "wait", self.receive)
        after(threading.Event, "is_set", self.receive)
        before(threading.Barrier, "wait", self.send)
        after(threading.Barrier, "wait", self.receive, always=True)
        after(threading.Semaphore, "__init__", lambda it: vars(it).update(_is_lock=it._value == 1), always=True)
        for name in ("acquire", "__enter__"):
            after(threading.Semaphore, name, self.took_permit)
        for kind in (threading.Semaphore, threading.BoundedSemaphore):
            before(kind, "release", self.gives_permit)
        before(queue.Queue, "put", self.put)
        after(queue.Queue, "get", self.got, always=True)
        before(queue.Queue, "task_done", self.send)
        after(queue.Queue, "join", self.receive, always=True)
        after(concurrent.futures.Future, "result", self._joined, always=True)
        self._watch_pools()
        self._watch_locks()

    def _joined(self, ended: Any) -> None:
        if hasattr(ended, "_party") and not getattr(ended, "is_alive", bool)():
            _merge(self.me().clock, ended._party.clock)

    def _watch_pools(self) -> None:
        submit, wait = concurrent.futures.ThreadPoolExecutor.submit, concurrent.futures.wait

        def submitting(*given: Any, **keywords: Any) -> Any:
            pool, function, job = given[0], given[1], self.child()

            @functools.wraps(function)
            def as_a_party(*arguments: Any, **named: Any) -> Any:
                worker, self._local.party = self.me(), job
                _merge(job.clock, worker.clock if pool._max_workers == 1 else {})
                try:
                    return function(*arguments, **named)
                finally:
                    self._local.party = None
                    _merge(worker.clock, job.clock)

            future = submit(pool, as_a_party, *given[2:], **keywords)
            vars(future)["_party"] = job
            if sys._getframe(1).f_code.co_name == "run_in_executor":
                self.me().awaits(future)
            return future

        def waiting(*arguments: Any, **options: Any) -> Any:
            result = wait(*arguments, **options)
            for future in result.done:
                self.me().awaits(future)
            return result

        concurrent.futures.ThreadPoolExecutor.submit = submitting  # type: ignore[method-assign]
        concurrent.futures.wait = waiting

    def _watch_locks(self) -> None:
        """Those that the user's code makes. A library's own are left as they are."""
        ordering = self

        class Watched:
            def __init__(self, lock: Any) -> None:
                self._lock = lock

            def acquire(self, *arguments: Any, **options: Any) -> Any:
                is_held = self._lock.acquire(*arguments, **options)
                if is_held:
                    ordering.acquired(self)
                return is_held

            __enter__ = acquire

            def release(self, *details: Any) -> None:
                ordering.released(self)
                self._lock.release()

            __exit__ = release

            def __getattr__(self, name: str) -> Any:
                return getattr(self._lock, name)

        def watching(make: Any) -> Any:
            def made(kind: Any) -> Any:
                frame: Any = sys._getframe(1)
                while frame.f_globals is vars(threading) and frame.f_code.co_name == "__init__":  # a Condition's
                    frame = frame.f_back
                return make() if is_library(frame.f_globals.get("__file__") or "") else Watched(make())

            return type(make.__name__, (), {"__new__": made})  # a class, which annotations and attributes can hold

        vars(threading).update(Lock=watching(threading.Lock), RLock=watching(threading.RLock))


def _merge(clock: Clock, other: Clock) -> None:
    for number, time in list(other.items()):
        if clock.get(number, 0) < time:
            clock[number] = time


def before(kind: Any, name: str, note: Callable[[Any], None]) -> None:
    original = getattr(kind, name)

    @functools.wraps(original)
    def noted(this: Any, *arguments: Any, **options: Any) -> Any:
        note(this)
        return original(this, *arguments, **options)

    setattr(kind, name, noted)


def after(kind: Any, name: str, note: Callable[[Any], None], always: bool = False) -> None:
    """Unless `always`, only when the method returns something true."""
    original = getattr(kind, name)

    @functools.wraps(original)
    def noted(this: Any, *arguments: Any, **options: Any) -> Any:
        result = original(this, *arguments, **options)
        if always or result:
            note(this)
        return result

    setattr(kind, name, noted)
