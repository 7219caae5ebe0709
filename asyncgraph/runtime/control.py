"""Opens and closes a scope: around a block of code, or around an await on a loop that is already running."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..errors import InternalFailure
from ..policies.waits import Actor
from .current import current_place, current_scope, local, schedulers
from .faults.cancel import Cancel
from .faults.delay import Delay
from .faults.timeout import Timeout
from .frames import awaited_frames, own_frames
from .limits import CLEANUP_SECONDS, NO_LIMITS
from .loops.asyncio_loop import adopt, lose_control
from .observer import Observer
from .patches import patched
from .replacing import replaced
from .scheduler import Scheduler
from .scope import Scope
from .threads.controlled import DONE, PARKED, ControlledThread, Hides, at_once
from .watchdog import dismiss, watch_over

_FAULTS: dict[str, list[Callable[[Scheduler], Observer]]] = {
    "delay": [Delay],
    "timeout": [Timeout],
    "cancel": [Cancel, Timeout],
}


@contextlib.contextmanager
def controlling(scope: Scope, on_running_loop: bool = False) -> Iterator[Scheduler]:
    """With `on_running_loop`, the block is part of the current task, whose loop is adopted for as long."""
    with contextlib.ExitStack() as stack:
        stack.callback(raise_failure_in, scope)
        scope.outer, place = current_scope(), current_place()
        scope.rules.scope_opens()
        if place is None:
            scheduler = Scheduler(scope, watch_over)
            stack.enter_context(patched)
            stack.callback(setattr, local, "place", local.place)
            stack.callback(schedulers.remove, scheduler)
            stack.callback(dismiss, scheduler)
            stack.callback(scheduler.close)
            schedulers.append(scheduler)
            place = local.place = scheduler, scheduler.first
        else:
            scheduler = place[0]
            stack.callback(scheduler.switch_to, scheduler.scope)
            scheduler.switch_to(scope)
        scheduler.owners[scope] = place[1], None
        stack.callback(scheduler.owners.pop, scope)
        scope.is_open = True
        scope.allowance.start_clock()
        scope.actors.known[place[1]] = Actor(scope.actors.main_key, "thread")
        if scope.is_self_contained:
            scheduler.engage()
        if scope.is_trial:
            watch_over(scheduler)
        for kind in dict.fromkeys(kind for name in scope.faults for kind in _FAULTS.get(name, ())):
            scope.observe(kind(scheduler), first=True)
        if on_running_loop:
            _join_loop(scheduler, place[1], stack)
        for observer in scope.observers:
            observer.scope_opens(stack)
        was_interrupted = False
        try:
            yield scheduler
        except KeyboardInterrupt:
            was_interrupted = True
            raise
        finally:
            scheduler.finish_processes(scope, was_interrupted)
            if not scheduler.is_closed:
                scheduler.world.note_limits()
            for observer in scope.observers:
                observer.scope_closes()
            scope.is_open = False
            if (scope.is_trial and not scope.is_parent) or scope.error is not None:
                _end_threads(scheduler, place[1])


def raise_failure_in(scope: Scope) -> None:
    """An error in our own code takes the place of whatever the program returned or raised."""
    failure, scope.failure = scope.failure, None
    if failure is not None:
        raise InternalFailure(f"asyncgraph failed with {failure!r}, which is no fault of the program's.") from failure


async def within(scope: Scope, function: Callable[[], Any]) -> Any:
    """Call `function` in the scope and on the running loop, then cancel the user's tasks that it left."""
    __tracebackhide__ = True
    with controlling(scope, on_running_loop=True) as scheduler:
        task = scheduler.owners[scope][1]
        if task is None:
            return await awaited(function())
        earlier = asyncio.all_tasks()
        try:
            await asyncio.sleep(0)  # so that its first step is in a turn of this scope's
            return await awaited(function())
        except BaseException as error:
            if scope.error is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            raise scope.error from None
        finally:
            while scope.error is not None and task.cancelling():
                task.uncancel()
            if not scheduler.is_closed and not scope.is_parent:
                await _cancel_tasks(scope, earlier)


async def _cancel_tasks(scope: Scope, earlier: set[Any]) -> None:
    """A library's task may belong to a fixture's connection, and is left alone unless the user's code started it."""
    for _ in range(3):  # cleanup can start more
        made = [each for each, actor in scope.actors.known.items() if actor.kind == "task" and each not in earlier]
        left = [task for task in made if not task.done() and (scope.error or _is_the_users(scope, task))]
        for observer in scope.observers:
            observer.tasks_left(left)
        if not left:
            return
        earlier = earlier.union(left)
        for task in left:
            task.cancel()
        _, stuck = await asyncio.wait(left, timeout=CLEANUP_SECONDS)
        for task in stuck if scope.error is not None else ():  # the error names them already
            task._log_destroy_pending, task.get_loop()._has_stuck_tasks = False, True


def _is_the_users(scope: Scope, task: Any) -> bool:
    frames = awaited_frames(task)
    return bool(own_frames(frames)) or (bool(frames) and frames[0].f_globals["__name__"].startswith("asyncio."))


def _end_threads(scheduler: Scheduler, me: ControlledThread) -> None:
    """Those in the user's code, or about to begin it, would keep the process alive or disturb the next trial."""
    scope = scheduler.scope
    has_next_trial = scope.outer is not None and scope.outer.is_parent
    left = [
        thread
        for thread, actor in list(scope.actors.known.items())
        if isinstance(thread, ControlledThread)
        and thread.state == PARKED
        and "." in actor.key
        and not thread.is_adopted
        if ((thread.site or thread.pause or (scope.error and not thread.is_idle_worker)) and not thread.is_in_a_loop)
        or (thread.is_in_a_loop and scope.is_self_contained)
        or thread.hides is Hides.MEMORY
        or (has_next_trial and not thread.has_begun and actor.origin is not None and actor.origin.is_own)
    ]
    for thread in left:
        is_between_jobs = thread.is_pooled and thread.site is None and scope.error is None
        if thread.hides is not Hides.MEMORY or thread.site is not None:  # a queue's own thread ends by itself
            thread.error, thread.until = None if is_between_jobs else SystemExit(), at_once
    if left and not scheduler.is_closed:
        # They release their locks as they unwind, which must happen before the next trial takes those.
        scheduler.switch_to(ending := Scope("fifo", is_trial=True))
        scheduler.owners[ending] = me, None
        ending.stop(scope.error or RuntimeError())
        with contextlib.suppress(Exception):
            scheduler.block(me, lambda: all(each.state == DONE or each.is_idle_worker for each in left), "", 0.1)
        del scheduler.owners[ending]
        scheduler.switch_to(scope)


def _join_loop(scheduler: Scheduler, me: ControlledThread, stack: contextlib.ExitStack) -> None:
    loop: Any = asyncio._get_running_loop()
    if loop is None or not adopt(loop, scheduler):
        if loop is not None or not any(control.thread is me for control in scheduler.loops):
            lose_control(scheduler, "trio" if loop is None else f"a loop of {type(loop).__module__.partition('.')[0]}")
        return
    control, clock = loop._control, scheduler.clock
    scheduler.owners[scheduler.scope] = me, asyncio.current_task()
    # The time that passes in here is no concern of the deadlines around it.
    outer = [timer for timer in control.timers.values() if timer.is_deadline]
    for timer in outer:
        scheduler.timers.cancel(control.timers.pop(id(timer.handle)))

    def set_again(started: float) -> None:
        for timer in outer:
            if not timer.handle._cancelled:
                timer.handle._when += clock.now - started
                control.set_timer(timer.handle)

    stack.callback(set_again, clock.now)
    scheduler.current_actor(me)
    # Threads that were there before take no turns, so the loop gets a new pool for as long.
    stack.enter_context(replaced(loop, "_default_executor", None))
    stack.callback(lambda: loop._default_executor and loop._default_executor.shutdown(wait=False))


def parent_scope() -> Scope:
    """A scope around all the trials of a search."""
    outer = current_scope()
    return Scope("fifo", 0, outer.data_seed if outer else 0, limits=NO_LIMITS, is_trial=True, is_parent=True)


async def awaited(result: Any) -> Any:
    """What a function gave, whether it was async or not."""
    __tracebackhide__ = True
    return await result if inspect.isawaitable(result) else result
