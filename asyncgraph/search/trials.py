"""Tries one order in this process, and drives a search that asks for many."""

from __future__ import annotations

import abc
import asyncio
import math
import zlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

from .. import policies
from ..core.equality import snapshot
from ..core.schedule import LONE_RUN, ScopeSchedule, parse_schedule
from ..dataflow.executor.signals import is_asyncio
from ..errors import LimitError, ScheduleError, TraceLimitError
from ..policies.adversarial import start_adversary
from ..policies.replay import ScopeReplay
from ..policies.setting import Setting
from ..runtime.clock import real_time
from ..runtime.current import current_scope
from ..runtime.scope import MAX_SECONDS, Scope, awaited, check_faults
from .budget import Budget
from .exploration import OBSERVED, UNRETRIEVED, Exploration, Partial, Subject, uncomparable
from .guide import Guide, Order, step_key
from .rerun import UNREPEATABLE, Reruns, Trial, Trying

T = TypeVar("T")
Hook = Callable[[], Any] | None


def policy_for(order: Order) -> Any:
    if order.schedule is not None:
        schedule = parse_schedule(order.schedule)
        if not isinstance(schedule, ScopeSchedule):
            raise ScheduleError("This schedule is for one run of a graph. Give it to Session.run.")
        return ScopeReplay(schedule)
    return Guide(order) if order.seed is None else Seeded(order.seed)


class Seeded(NamedTuple):
    """The adversary under a seed of its own, whatever the seeds of the program's sessions."""

    seed: int

    def _start(self, setting: Setting) -> Any:
        setting = setting._replace(
            seed=self.seed, run=zlib.crc32(setting.name.encode()) if setting.name != LONE_RUN else 0
        )
        return start_adversary(setting) if setting.plan else policies.start_on_waits(start_adversary, setting)


def set_to_try(scope: Scope, order: Order) -> None:
    """Before it is opened."""
    scope.set_order(policy_for(order), order.faults, order.targets or ())
    scope.cancelled = [] if order.targets is None else None
    if isinstance(scope.order, Guide):
        scope.order.scope = scope


def trial_of(scope: Scope, key: Hashable, outcome: Any, has_failed: bool, doubts: Iterable[str] = ()) -> Trial:
    """What the search needs to know of a scope that has ended."""
    guide, limit = scope.order, str(scope.error).partition("\n")[0] if isinstance(scope.error, LimitError) else None
    try:
        schedule = str(scope.schedule())
    except TraceLimitError:
        schedule = None
    trial = Trial(
        None if limit else key,
        outcome,
        has_failed,
        schedule,
        cancelled=scope.cancelled or (),
        choices=scope.choices,
        doubts=[limit, scope.cut_short, scope.uncontrolled and not_controlled(scope.uncontrolled), *doubts],
        events=scope.story.events,
        notes=scope.story.notes,
    )
    if not isinstance(guide, Guide):
        return trial
    failed = [(trace.setting, trace.failed) for trace in scope.runs if trace.failed is not None]
    decisions = guide.decisions
    if failed and not guide.order.watches_failures:  # the policy may have run on past the failure
        decisions = decisions[: guide.made_at.get(failed[0][1], len(decisions))]
    long = f"a run made over {len(decisions):,} choices" if guide.is_cut_short else None
    return trial._replace(
        decisions=decisions,
        undeclared=guide.undeclared,
        failing=[step_key(*each) for each in failed],
        doubts=[*trial.doubts, long, UNREPEATABLE if guide.has_strayed and scope.choices else None],
        assumptions=guide.assumptions,
    )


def not_controlled(sort: str) -> str:
    return f"the program runs on {sort}, whose waits are not controlled; run it on asyncio's own loop"


class Search(abc.ABC):
    """Something to be searched. Its methods that return `Trying` are given to `play` or `play_async`."""

    def __init__(self, reset: Hook, observe: Hook, faults: str | Iterable[str]) -> None:
        self.base = Order(watches_failures=observe is not None, faults=check_faults(faults))
        self.reset = reset
        self.observe = observe
        self._budget = Budget(None, None, None)

    @abc.abstractmethod
    async def _run(self, scope: Scope) -> dict[Subject, Any]:
        """Run it once, and return the facts of its outcome."""

    def _left_by_failure(self) -> dict[Subject, Any]:
        return {}

    @abc.abstractmethod
    def play(self, trying: Trying[T]) -> T: ...

    @abc.abstractmethod
    def explore(
        self, budget: Budget, sample: int | None = None, is_enough: Callable[[Exploration], bool] | None = None
    ) -> Trying[Exploration]: ...

    async def play_async(self, trying: Trying[T]) -> T:
        async def play() -> T:
            trials: Any = None
            while True:
                try:
                    orders = trying.send(trials)
                except StopIteration as end:
                    return cast("T", end.value)
                trials = [await self._try(order) for order in orders]

        return cast("T", await (backdrop().within(play) if is_asyncio() and self._awaits() else play()))

    def _awaits(self) -> bool:
        return True

    def _scope(self, order: Order) -> Scope:
        left, outer = self._budget.seconds_left(), current_scope()
        scope = Scope(
            policies.DEFAULT,
            0,
            outer.data_seed if outer else 0,
            max_seconds=MAX_SECONDS if left is None else max(min(left, MAX_SECONDS), self._longest),
        )
        scope.is_trial = True
        set_to_try(scope, order)
        return scope

    _longest = 1.0  # seconds that a trial may take even when the budget is spent

    async def _try(self, order: Order) -> Trial:
        if self.reset is not None:
            await awaited(self.reset())
        scope, started = self._scope(order), real_time()
        try:
            facts, error = await self._run(scope), None
        except ScheduleError:
            raise
        except Exception as raised:
            facts, error = self._left_by_failure(), raised
        except asyncio.CancelledError as raised:
            if not is_asyncio() or cast("Any", asyncio.current_task()).cancelling():
                raise
            facts, error = self._left_by_failure(), cast("Exception", raised)  # the program's own
        if not isinstance(error, LimitError):
            self._longest = max(self._longest, 3 * (real_time() - started))
        facts, opaque = snapshot(facts)
        if self.observe is not None:
            facts[OBSERVED], more = snapshot(await awaited(self.observe()))
            opaque += more
        return self._trial(scope, Partial(facts, (), error), opaque)

    def _trial(self, scope: Scope, partial: Partial, opaque: list[str]) -> Trial:
        if lost := sorted([*scope.story.errors, *(type(error).__name__ for error in scope.thread_errors)]):
            partial.facts[UNRETRIEVED] = lost
        has_order = scope.choices or not isinstance(scope.order, Guide) or scope.order.decisions
        return trial_of(
            scope,
            partial.key(),
            partial,
            partial.error is not None or bool(lost),
            [uncomparable(opaque)] if opaque and has_order else (),
        )


def backdrop() -> Scope:
    """A scope around all the trials, so that the threads which they share take turns in each."""
    outer = current_scope()
    scope = Scope("fifo", 0, outer.data_seed if outer else 0, max_steps=math.inf, max_seconds=math.inf)
    scope.is_trial = scope.is_backdrop = True
    scope.story.has_room = False
    return scope


def when_new(
    result: Callable[[Reruns], Exploration], is_enough: Callable[[Exploration], bool] | None
) -> Callable[[Reruns], bool] | None:
    """Asks `is_enough` only when there is a new outcome."""
    counts = {0}

    def ask(reruns: Reruns) -> bool:
        is_new = len(reruns.found) not in counts
        counts.add(len(reruns.found))
        return is_new and is_enough is not None and is_enough(result(reruns))

    return None if is_enough is None else ask
