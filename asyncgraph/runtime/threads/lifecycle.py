"""A thread's start, sleeps and end, and the jobs of thread pools, as steps."""

from __future__ import annotations

import _thread
import concurrent.futures.thread
import contextlib
import contextvars
import functools
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary, ref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a, stored_attribute, stored_text
from ...core.unpatched import getframe
from ...policies.waits import Actor
from ..clock import real_sleep, real_time
from ..current import current_place, local, program_place, suspended
from ..frames import module_of
from ..observer import Sync
from ..outside import start_real_thread
from ..replacing import Patch, Redirect, replaced, when_imported
from ..scheduler import Scheduler
from .adoption import adopt_this_thread
from .controlled import A_THREAD, AWAY, DONE, PARKED, SLEEPING, STARTING, ControlledThread, Hides, at_once
from .locks import POOLS, wait_until

_ARRIVAL_SECONDS = 0.5
_start, _join, _is_alive = threading.Thread.start, threading.Thread.join, threading.Thread.is_alive
_submit = concurrent.futures.ThreadPoolExecutor.submit
_WorkItem = vars(concurrent.futures.thread)["_WorkItem"]
_run_item = _WorkItem.run
_Thread = threading.Thread
_yield_finished = vars(concurrent.futures._base)["_yield_finished_futures"]
_submitted: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # the futures of jobs, numbered
_numbers = itertools.count(1)


def sleep(seconds: float, /) -> None:
    place = program_place()
    if place is not None and place[0].is_engaged and seconds >= 0:
        scheduler, me = place
        ends = scheduler.clock.now + seconds
        scheduler.block(me, None if seconds else at_once, SLEEPING, seconds or None, is_sleep=True)
        if not scheduler.is_closed:
            return
        seconds = max(ends - scheduler.clock.now, 0)
    real_sleep(seconds)


def start(native: threading.Thread) -> None:
    place = program_place()
    if place is None or native.ident is not None:
        return _start(native)
    (scheduler, me), run = place, native.run
    thread = ControlledThread(native, PARKED)
    thread.is_pooled = thread.is_idle_worker = stored_text(stored_attribute(native, "_target"), "__module__") == POOLS
    if me.hides is Hides.EVERYTHING:  # it serves a pool of processes, or a manager
        thread.hides, thread.is_idle_worker = me.hides, True
    scheduler.scope.add_actor(
        thread, scheduler.scope.actors.child_of(scheduler.current_actor(me), ".h", "thread"), native
    )

    def take_turns() -> None:
        scheduler.await_first_turn(thread)
        local.place, thread.has_begun = (scheduler, thread), True
        try:
            scheduler.raise_error_in(thread)
            given = vars(native)
            for observer in scheduler.scope.step_observers if given.get("_target") is not None else ():
                observer.first_call(given["_target"], given["_args"], given["_kwargs"])
            run()
        except BaseException as error:
            if isinstance(error, Exception):
                scheduler.scope.error_lost(error, "a thread")
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            thread.is_picking = True  # printing the error is no step of the program's
            if scheduler.scope.error is None:
                native._invoke_excepthook(native)  # type: ignore[attr-defined]
        finally:
            vars(native).pop("run", None)
            scheduler.leave(thread, DONE)
            local.place = None

    native.run = take_turns  # type: ignore[method-assign]
    me.is_picking = True
    try:
        _start(native)
    finally:
        me.is_picking = False
    thread.until = at_once
    scheduler.admit(thread)
    if scheduler.is_closed and thread.gate.locked():
        thread.gate.release()
    if not (thread.is_idle_worker or me.hides):
        scheduler.block(me, at_once, STARTING)


def start_new_thread(*given: Any) -> int:
    """A bare thread gets a `Thread` around it, so that it takes turns as any other."""
    padded: list[Any] = [*given, {}] if len(given) in (2, 3) else [None] * 3
    function, arguments, keywords = padded[:3]
    is_valid = callable(function) and is_a(arguments, tuple) and is_a(keywords, dict)
    if not is_valid or program_place() is None or module_of(getframe(1)) == "threading":
        ident: int = start_real_thread(*given)
        return ident
    thread = _Thread(target=function, args=arguments, kwargs=keywords, name="bare thread", daemon=True)
    start(thread)
    return thread.ident or 0


def _controlled(scheduler: Scheduler, thread: threading.Thread) -> ControlledThread | None:
    return next((each for each in scheduler.threads if each.native is thread), None)


def join(thread: threading.Thread, timeout: float | None = None) -> None:
    if (place := program_place()) is None:
        return _join(thread, timeout)
    scheduler, me = place
    other = _controlled(scheduler, thread)
    if timeout is not None and not scheduler.is_closed:  # in another order, one that has ended may not have
        scheduler.scope.synchronized(Sync.PEEK, thread)
    if other is not None and other is not me and not (other.is_adopted and other.state == AWAY):

        def has_ended() -> bool:
            return other.state == DONE or other.has_ended

        left = wait_until(has_ended, has_ended, A_THREAD, timeout)
        if left is False or other.has_ended:
            return None
        timeout = None if left is True else left
    if not scheduler.is_closed:
        scheduler.scope.synchronized(Sync.JOIN, thread)
    if other is None and _is_alive_for_real(thread) and scheduler.is_engaged and scheduler.scope.rules.orders_all_waits:
        # A thread from before the scope may need one of the program's to go on before it can end.
        def is_over() -> bool:
            return not _is_alive_for_real(thread)

        if thread is not me.native and wait_until(is_over, is_over, A_THREAD, timeout) is False:
            return None
    with suspended():
        return _join(thread, timeout)


def _is_alive_for_real(thread: threading.Thread) -> bool:
    with suspended():
        return _is_alive(thread)


def is_alive(thread: threading.Thread) -> bool:
    if (place := program_place()) is None:
        return _is_alive(thread)
    scheduler, me = place
    scheduler.switch_point(me, "is_alive")
    scheduler.scope.synchronized(Sync.PEEK, thread)
    other = _controlled(scheduler, thread)
    return not (other is not None and other.has_ended) and _is_alive_for_real(thread)


def as_a_job(function: Callable[..., Any], shown: Any, pool: Any) -> Callable[..., Any]:
    """A function that waits for the policy before it starts, and is an actor of its own whichever worker runs it."""
    place = current_place()
    assert place is not None
    scheduler, submitter = place
    scope = scheduler.scope
    job = scope.actors.child_of(scheduler.current_actor(submitter), ".j", "thread")
    for observer in scope.observers:
        observer.actor_made(job, (shown, pool))

    def when_picked(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        place = program_place()
        if place is not None or not scheduler.is_closed:
            worker, me = place or (scheduler, adopt_this_thread(scheduler))
            worker.scope.actors.known[me] = job
            me.is_idle_worker, me.is_pooled = False, me.is_pooled or pool is not None
            worker.block(me, at_once, "")
            if local.place is None:
                worker.leave(me, AWAY)
            for observer in worker.scope.step_observers if local.place is not None else ():
                observer.first_call(function, arguments, keywords)
        how = "raises an error"
        try:
            result, how = function(*arguments, **keywords), "ends"
            return result
        finally:
            if (place := program_place()) is not None:
                for observer in place[0].scope.step_observers:
                    observer.actor_ends(job, how)
            if pool is not None:
                _before_the_future_changes("worker.done")

    vars(when_picked)["job"] = job
    return when_picked


def _before_the_future_changes(label: str) -> None:
    """Tell observers that a worker will change its job's future.

    The pool's own code is not watched, since that would rename the switch points that stored schedules use.
    """
    if (place := program_place()) is None:
        return
    scheduler, me = place
    if me.future is not None and (future := me.future()) is not None:
        scheduler.switch_point(me, label)
        for observer in scheduler.scope.step_observers:
            observer.future_changes(future)


def run_item(item: Any, *arguments: Any) -> Any:
    """A worker has taken a job. Until it marks that as running, the job can still be cancelled."""
    __tracebackhide__ = True
    place, function = program_place(), item.fn if hasattr(item, "fn") else item.task[0]  # Python 3.14 has a task
    job = stored_attribute(function, "job") if type(function) is FunctionType else None
    if type(job) is Actor and place is not None and place[0].scope.rules.has_switch_points:
        scheduler, me = place
        was_idle, me.future = me.is_idle_worker, ref(item.future)
        if was_idle:
            for observer in scheduler.scope.step_observers:
                observer.job_taken(me, job)
            scheduler.scope.actors.known[me], me.is_idle_worker = job, False
        _before_the_future_changes("worker.job")
        me.is_idle_worker = was_idle
    return _run_item(item, *arguments)


def submit(pool: Any, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """The policy says when a job starts. A worker that has taken one may still be slow to begin it."""
    place = program_place()
    if place is None or type(pool).__module__.endswith("futures.interpreter"):  # which must pickle the function
        return _submit(pool, function, *arguments, **keywords)
    scheduler, me = place
    for native in pool._threads - {thread.native for thread in scheduler.threads}:
        worker = scheduler.adopt(native)  # now, so that a wait for the job gives up the turn
        worker.is_pooled = worker.is_idle_worker = scheduler.scope.rules.has_switch_points
    scheduler.switch_point(me, "submit")
    job = as_a_job(function, _innermost(function, arguments), pool)
    with _awaiting_free_workers(pool, scheduler):
        future = _submit(pool, job, *arguments, **keywords)
    note_submitted(future)
    for observer in scheduler.scope.observers:
        observer.job_submitted(vars(job)["job"], future)
    scheduler.switch_point(me, "submitted")
    return future


def note_submitted(future: Any) -> None:
    _submitted[future] = next(_numbers)


def yield_finished(futures: list[Any], waiter: Any, ref_collect: Sequence[Any]) -> Any:
    """`as_completed` first gives those that were already done, in the order of a set, which no seed could repeat."""
    if len(ref_collect) == 1 and (place := program_place()) is not None:
        futures.sort(key=lambda future: _submitted.get(future, 0), reverse=not place[0].scope.has_other_hashes)
    return _yield_finished(futures, waiter, ref_collect)


def _awaiting_free_workers(pool: Any, scheduler: Scheduler) -> Patch:
    """A worker from before the scope takes its first job in real time, so no step may go until it waits for its turn.

    A pool adjusts its number of threads straight after it has queued a job, which makes that the place to wait.
    """
    free = [each for each in scheduler.threads if each.state == AWAY and each.is_idle_worker]
    free = [each for each in free if each.native in pool._threads]
    if not free:
        return contextlib.nullcontext()
    adjust = pool._adjust_thread_count

    def wait_and_adjust() -> None:
        deadline = real_time() + _ARRIVAL_SECONDS
        while all(each.state == AWAY for each in free) and real_time() < deadline:
            real_sleep(0.0002)
        if all(each.state == AWAY for each in free):  # they are busy with work from outside the scope
            for each in free:
                each.is_idle_worker = False
        adjust()

    return replaced(pool, "_adjust_thread_count", wait_and_adjust)


def _innermost(function: Any, arguments: Sequence[Any]) -> Any:
    """`asyncio.to_thread` hands over a partial of `Context.run`."""
    if type(function) is functools.partial:
        function, arguments = function.func, [*function.args, *arguments]
    is_in_a_context = type(function) is BuiltinFunctionType and type(function.__self__) is contextvars.Context
    return arguments[0] if arguments and is_in_a_context else function


def _with_jobs(run_sync: Any) -> Any:
    """anyio and trio have pools of their own, which are given the function as the first argument."""

    @functools.wraps(run_sync)
    async def run_as_a_job(function: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        place = program_place()
        if place is not None and place[0].scope.rules.has_switch_points:
            function = as_a_job(function, _innermost(function, ()), None)
        return await run_sync(function, *arguments, **options)

    return run_as_a_job


_SLEEP = Redirect(time.sleep, sleep)
_START_NEW_THREAD = Redirect(_thread.start_new_thread, start_new_thread)


def patches() -> list[Patch]:
    return [
        _SLEEP,
        _START_NEW_THREAD,
        replaced(concurrent.futures._base, "_yield_finished_futures", yield_finished),
        replaced(threading.Thread, "start", start),
        replaced(threading.Thread, "join", join),
        replaced(threading.Thread, "is_alive", is_alive),
        replaced(concurrent.futures.ThreadPoolExecutor, "submit", submit),
        replaced(_WorkItem, "run", run_item),
        when_imported("anyio.to_thread", lambda module: [replaced(module, "run_sync", _with_jobs(module.run_sync))]),
        when_imported("trio.to_thread", lambda module: [replaced(module, "run_sync", _with_jobs(module.run_sync))]),
    ]
