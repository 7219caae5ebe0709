"""A controlled scope: a block in which one policy orders every run, wait and thread."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import itertools
import math
import threading
import weakref
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .. import policies
from ..core.schedule import Schedule, ScopeSchedule
from ..dataflow.executor.trace import Trace
from ..errors import LimitError, TraceLimitError
from ..policies.replay import ScopeReplay, departures
from ..policies.setting import Setting
from ..policies.waits import FAULT, OWNER, Actor, Wait
from ..search.history import History, task_of
from .clock import real_sleep, real_time
from .current import current_caller, current_scope, local, outermost
from .faults import Faults, watch_cancels
from .loops.asyncio_loop import Loop, LoopControl, adopt
from .patches import patched, replaced
from .scheduler import AWAY, PARKED, Caller, Scheduler, at_once
from .story import Story, awaited_frames, own_frames
from .timers import Timer

if TYPE_CHECKING:
    from ..dataflow.executor.request import Request

FAULTS = ("delay", "timeout", "cancel")
MAX_STEPS, MAX_SECONDS = 500_000, 60.0
_CLEANUP_STEPS, _CLEANUP_SECONDS = 10_000, 2.0  # what a program that has been stopped gets, to wind down
_KEPT_EVENTS, _KEPT_RUNS, _WIDEST_PICK = 300_000, 2_000, 2_000  # past these a scope has no schedule
_OFFERED, _WITHDRAWN, _PICKED = range(3)
_LONGEST_KEY = 40
_CANCELS = 20  # a task that ignores so many has its loop stopped


class _Logged(NamedTuple):
    key: str
    rank: int


def check_faults(faults: str | Iterable[str]) -> tuple[str, ...]:
    listed = (faults,) if isinstance(faults, str) else tuple(faults)
    if unknown := [fault for fault in listed if fault not in FAULTS]:
        raise ValueError(f"Unknown fault {unknown[0]!r}. Choose from {', '.join(FAULTS)}.")
    return listed


class Scope:
    """`policy` orders everything, unless `order` is given: that takes the waits, and the runs made among them.

    Subclasses watch runs by overriding the hooks.
    """

    is_trial = False  # a search is rehearsing the program, so the scopes around this one are told nothing
    is_backdrop = False  # it only holds other scopes, so what they leave running stays
    takes_every_run = True  # or else only those that have waits, or are made among some
    first_run_name = ""  # if it is about that one run

    def __init__(
        self,
        policy: Any,
        seed: int = 0,
        data_seed: int = 0,
        *,
        order: Any = None,
        faults: Collection[str] = (),
        targets: Collection[str] = (),
        max_steps: float = MAX_STEPS,
        max_seconds: float = MAX_SECONDS,
    ) -> None:
        self.policy, self.seed, self.data_seed = policy, seed, data_seed
        self.max_steps, self.max_seconds = max_steps, max_seconds
        self.how_to_repeat: str | None = None  # for errors, in place of the session's own policy and seed
        self.session_indices = itertools.count()
        self.story = Story(self)
        self.task_class: Any = None
        self.cancelled: list[str] | None = None  # if it is a list, what the program cancels is added
        self.actors: weakref.WeakKeyDictionary[Any, Actor] = weakref.WeakKeyDictionary()
        self.socket_actors: dict[Hashable, Actor] = {}
        self.is_open = False
        self.picks = self.choices = 0  # steps taken, and those of them that had an alternative
        self.error: Exception | None = None  # why the scheduler stopped the program
        self.cut_short: str | None = None  # why some orders could not be tried
        self.uncontrolled: str | None = None  # the sort of event loop that the program ran
        self.has_engaged = False
        self.lone_runs = 0  # in progress, with no other task or thread that could act
        self.concurrent: set[Actor] = set()  # the ops whose functions have had two things going at once
        self.thread_errors: list[BaseException] = []
        self._root = Actor("", "scope")
        self._log: list[tuple[int, str, int]] = []
        self.runs: list[Trace] = []
        self._outer: Scope | None = None
        self._task: Any = None
        self._deadline, self._last_step = math.inf, max_steps
        self._stops = 0
        self.set_order(policy if order is None else order, faults, targets)

    def set_order(self, order: Any, faults: Collection[str], targets: Collection[str]) -> None:
        if isinstance(order, ScopeReplay):
            faults = order.schedule.faults
            targets = [key.partition(":")[2] for key in order.schedule.takes if key.startswith("cancel:")]
        self.order = order
        self.order_name, self.start = policies.resolve(order)
        self.faults = Faults(self, faults, targets) if faults else None
        self.history: History | None = getattr(order, "history", None)
        self._ready_set = self.new_ready_set()

    @contextlib.contextmanager
    def controlling(self, on_running_loop: bool = False) -> Iterator[Self]:
        """With `on_running_loop`, the block is part of the current task, whose loop is adopted for as long."""
        with contextlib.ExitStack() as stack:
            self._outer, me = current_scope(), current_caller()
            if me is None:
                self.scheduler = Scheduler(self)
                stack.enter_context(patched())
                stack.callback(setattr, local, "caller", local.caller)
                stack.callback(outermost.remove, self)
                stack.callback(self.scheduler.close)
                outermost.append(self)
                me = local.caller = self.scheduler.first
            else:
                self.scheduler = me.scheduler
                stack.callback(self.scheduler.switch_to, self.scheduler.scope)
                self.scheduler.switch_to(self)
            self._owner, self.is_open, self._deadline = me, True, real_time() + self.max_seconds
            self.actors[me] = Actor("main", "thread")
            self.actors[me].label = "main"
            if on_running_loop:
                self._join_loop(stack)
            if self.faults is not None:
                self.faults.patch(stack)
            if self.cancelled is not None:
                watch_cancels(self, stack, self.cancelled)
            try:
                yield self
            finally:
                self.is_open = False
                self.look_for_unretrieved()
                if (self.is_trial and not self.is_backdrop) or self.error is not None:
                    self._end_threads()

    async def within(self, function: Callable[[], Any]) -> Any:
        """Call `function` in this scope and on the running loop, then cancel the user's tasks that it left."""
        with self.controlling(on_running_loop=True):
            if self._task is None:
                return await awaited(function())
            try:
                await asyncio.sleep(0)  # so that its first step is in a turn of this scope's
                return await awaited(function())
            except BaseException as error:
                if self.error is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
                    raise
                raise self.error from None
            finally:
                while self._stops and self._task.cancelling():
                    self._task.uncancel()
                if not self.scheduler.is_closed and not self.is_backdrop:
                    await self._cancel_tasks()

    async def _cancel_tasks(self) -> None:
        made = [
            each for each, actor in self.actors.items() if actor.kind == "task" and actor.key.startswith(("t1.", "r-"))
        ]
        left = [task for task in made if not task.done() and (own_frames(awaited_frames(task)) or self.error)]
        self.cleans_up(left)
        for task in left:
            task.cancel()
        if left:
            await asyncio.wait(left, timeout=_CLEANUP_SECONDS)

    def _end_threads(self) -> None:
        """Those that wait in the user's own code would otherwise keep the process alive, or disturb the next trial."""
        for caller, actor in list(self.actors.items()):
            if (
                isinstance(caller, Caller)
                and caller.state == PARKED
                and caller.site
                and actor.key != "main"
                and "." in actor.key
            ):
                caller.error, caller.until = SystemExit(), at_once

    def _join_loop(self, stack: contextlib.ExitStack) -> None:
        loop: Any = asyncio._get_running_loop()
        if loop is None or not adopt(loop, self.scheduler):
            self.lose_control("trio" if loop is None else f"a loop of {type(loop).__module__.partition('.')[0]}")
            return
        self._task, control, clock = asyncio.current_task(), loop._control, self.scheduler.clock
        # The time that passes in here is no concern of the deadlines around it.
        outer = [timer for timer in control.timers.values() if timer.is_deadline]
        for timer in outer:
            loop._timer_handle_cancelled(timer.handle)

        def set_again(started: float) -> None:
            for timer in outer:
                if not timer.handle._cancelled:
                    timer.handle._when += clock.now - started
                    control.set_timer(timer.handle)

        stack.callback(set_again, clock.now)
        self.current_actor()
        # Threads that were there before take no turns, so the loop gets a new pool for as long.
        stack.enter_context(replaced(loop, "_default_executor", None))
        stack.callback(lambda: loop._default_executor and loop._default_executor.shutdown(wait=False))

    def look_for_unretrieved(self) -> None:
        for each in list(self.actors):
            if getattr(each, "_log_traceback", False):
                self.story.unretrieved(each._exception)

    def lose_control(self, sort: str) -> None:
        scope: Scope | None = self
        while scope is not None:
            scope.uncontrolled, scope = sort, scope._outer
        self.scheduler.close()

    # Runs.

    def before_run(self, session: Any, request: Request, setting: Setting) -> Schedule | ScopeSchedule | None:
        """May return a schedule for the run to follow."""
        return None if self._outer is None or self.is_trial else self._outer.before_run(session, request, setting)

    def after_run(self, session: Any, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        """`result` is the flat list of fetched values, or the error."""
        if self._outer is not None and not self.is_trial:
            self._outer.after_run(session, request, trace, result)

    def background_run(self, session: Any, request: Request) -> None:
        """A queue runner is about to make one."""

    def has_company(self, is_async: bool) -> bool:
        """Whether another thread or task could act while the calling one is in a run."""
        if len(self.scheduler.callers) > 1 or not is_async:
            return len(self.scheduler.callers) > 1
        loop: Any = asyncio._get_running_loop()
        if type(loop) is not Loop:
            return False
        is_busy = loop._ready or loop._control.timers or loop._control.has_io()
        return bool(is_busy or len(self.actors) > 20 or len(asyncio.all_tasks(loop)) > 1)

    def take_run(self, setting: Setting, has_functions: bool, is_async: bool) -> Setting:
        """The setting has a name if the run is part of this scope's schedule."""
        if current_caller() is None or not (self.takes_every_run or has_functions or self.scheduler.is_engaged):
            return setting
        name, self.first_run_name = self.first_run_name, ""
        return setting._replace(
            name=name or self.current_actor().next_key("-r"), is_gated=not name and self.has_company(is_async)
        )

    def keep_run(self, trace: Trace) -> None:
        if not self.is_trial and self.error is None:  # training may take any time, so each run renews the limits
            self._deadline, self._last_step = real_time() + self.max_seconds, self.picks + self.max_steps
        if len(self.runs) <= _KEPT_RUNS:
            self.runs.append(trace)

    # Who is who.

    def current_actor(self) -> Actor:
        loop: Any = asyncio._get_running_loop()
        if type(loop) is Loop:
            return self.actor_of(asyncio.current_task(loop) or loop._control)
        return self.actor_of(local.caller or self._owner)

    def actor_of(self, thing: Any) -> Actor:
        """`thing` is a task, a caller, a loop's control or a socket's identity."""
        if isinstance(thing, tuple | int):
            return self.socket_actors.get(thing) or self.socket_actors.setdefault(thing, self._unknown("s", "socket"))
        if (actor := self.actors.get(thing)) is None:
            is_loop = isinstance(thing, LoopControl)
            mark, kind = (
                ("loop", "loop") if is_loop else ("h", "thread") if isinstance(thing, Caller) else ("t", "task")
            )
            actor = self.actors[thing] = self._unknown(mark, kind)
            self.has_engaged = True
        return actor

    def _unknown(self, mark: str, kind: str) -> Actor:
        return Actor(self._root.next_key(mark), kind)

    def new_actor(self, mark: str, kind: str) -> Actor:
        """Named after its maker, so that the name holds when other tasks go in another order."""
        maker, owner = self.current_actor(), OWNER.get()
        self.has_engaged = True
        if kind == "task" and maker.kind != "task":
            return Actor(self._root.next_key("t"), kind, owner)
        key = maker.next_key(mark)
        if owner is not None and (kind == "task" or maker.counts[mark] > 1):
            self.concurrent.add(owner)
        # A plain thread may come to serve other ops than the one that starts it.
        return Actor(
            key if len(key) < _LONGEST_KEY else f"x{zlib.crc32(key.encode()):x}", kind, None if mark == ".h" else owner
        )

    def task_made(self, task: Any, actor: Actor) -> None:
        actor = self.actors.setdefault(task, actor)
        if self.faults is not None:
            self.faults.task_made(task, actor)

    def socket_watched(self, identity: Hashable) -> None:
        actor, user = self.actor_of(identity), self.current_actor()
        actor.owner, actor.label = OWNER.get(), self.story.name(user) if user.label else actor.label

    def timer_set(self, timer: Timer) -> None:
        if not timer.is_sleep and timer.actor.owner is not None:
            self.concurrent.add(timer.actor.owner)
        if self.faults is not None:
            self.faults.timer_set(timer)

    # What happens.

    def run_callback(self, handle: Any, queued: Sequence[Any]) -> None:
        task, history = task_of(handle), self.history
        if history is not None:
            history.callback_runs(handle, history.name_callbacks([handle], self.actor_of)[0])
        if task is not None and self.story.has_room:
            self.story.task_starts(task, self.actor_of(task))
        handle._run()
        if task is not None and self.story.has_room:
            self.story.task_ran(task, self.actor_of(task))
        if history is not None:
            history.name_callbacks(queued, self.actor_of)

    def thread_resumes(self, step: Wait) -> None:
        if self.history is not None and step.kind != "Turn":
            self.history.python_runs((step.actor.key, step.kind))

    def thread_failed(self, thread: threading.Thread, error: BaseException) -> None:
        if isinstance(error, Exception):
            self.thread_errors.append(error)

    def cleans_up(self, tasks: Iterable[Any]) -> None:
        """The tasks that are left are about to be cancelled. The story ends here."""
        for task in sorted(tasks, key=lambda task: self.actor_of(task).key) if not self.error else ():
            self.story.note_left_running(task)
        self.look_for_unretrieved()

    # Picking.

    def new_ready_set(self, lane: int = 0) -> Any:
        return policies.start_on_waits(self.start, Setting(None, (), self.seed, 1 << 62, lane))

    def offer(self, wait: Wait) -> None:
        self._ready_set.add(wait)
        if len(self._log) < _KEPT_EVENTS:
            self._log.append((_OFFERED, wait.key, wait.rank))

    def withdraw(self, wait: Wait) -> None:
        self._ready_set.discard(wait)
        if len(self._log) < _KEPT_EVENTS:
            self._log.append((_WITHDRAWN, wait.key, 0))

    def pick(self, ready: Collection[Wait]) -> Wait:
        picked: Wait = self._ready_set.pick()
        if len(self._log) < _KEPT_EVENTS:
            self._log.append((_PICKED, picked.key, 0))
        if len(ready) > 1:
            self.choices += 1
            first = next((wait for wait in ready if not wait.rank), picked)
            if first is not picked and picked.rank != FAULT:
                self.story.reordered(picked, first)
        return picked

    def choose(self, ready_set: Any, usual: Wait, fault: Wait) -> Wait:
        """A pick between two steps alone."""
        ready_set.add(usual)
        ready_set.add(fault)
        picked: Wait = ready_set.pick()
        ready_set.discard(usual if picked is fault else fault)
        self.choices += 1
        if picked is fault:
            self._log.append((-1, fault.key, FAULT))
        return picked

    def count_step(self) -> None:
        self.picks += 1
        if self.picks > self._last_step:
            raise LimitError(f"The program passed the limit of {self.max_steps:,} steps, so it may never end.")
        if not self.picks % 256:
            self.check_time()

    def check_time(self) -> None:
        # Without a loop, a program that never ends takes steps; one that takes none is at work, or waits for input.
        if real_time() > self._deadline and (self.scheduler.loops or self.is_trial or self.error):
            raise LimitError(f"The program passed the limit of {self.max_seconds:.3g} s, so it may never end.")

    def restart_clock(self) -> None:
        """The time limit is for waits, so it counts from when a loop first runs."""
        if not self.is_trial and self.error is None:
            self._deadline = real_time() + self.max_seconds

    def check_time_in(self, me: Caller) -> None:
        try:
            self.check_time()
        except LimitError as error:
            if self.stop(error) is me:
                me.error = None
                raise

    def stop(self, error: Exception) -> Caller | None:
        """Raise the error where the scope was opened. Returns the thread that must run for that."""
        self.error = self.error or error
        self.story.has_room = False
        self._last_step = self.picks + _CLEANUP_STEPS
        self._deadline = real_time() + _CLEANUP_SECONDS
        self._stops += 1
        if self._task is not None and self._stops < _CANCELS:
            self._task.cancel()
            return None
        self._owner.error = error
        if self._owner.state == AWAY:
            real_sleep(0.01)
        return self._owner

    def schedule(self) -> ScopeSchedule:
        """What repeats the order so far."""
        if len(self._log) >= _KEPT_EVENTS or len(self.runs) > _KEPT_RUNS or any(trace.truncated for trace in self.runs):
            raise TraceLimitError("The program was too long for its schedule to be kept. Repeat it by seed.")
        holds, takes = departures(self._picks_made())
        takes |= {key: 1 for what, key, _ in self._log if what < 0}
        runs = {trace.setting.name: trace.among_others() for trace in self.runs}
        return ScopeSchedule(holds, takes, {name: run for name, run in runs.items() if len(run.steps) > 1})

    def _picks_made(self) -> Iterator[tuple[Any, Collection[Any]]]:
        ready: dict[str, _Logged] = {}
        for what, key, rank in self._log:
            if what == _OFFERED:
                ready[key] = _Logged(key, rank)
            elif what == _PICKED and len(ready) > _WIDEST_PICK:
                raise TraceLimitError("Too many waits were ready at once for a schedule to be kept. Repeat it by seed.")
            elif what == _PICKED:
                yield ready[key], ready.values()
            if what > _OFFERED:
                del ready[key]


async def awaited(result: Any) -> Any:
    """What a function gave, whether it was async or not."""
    return await result if inspect.isawaitable(result) else result
