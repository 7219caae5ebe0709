"""Searches one run of a graph: by rewinding where it can, and else by running it again."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from ...core.outcome import Subject
from ...core.race import Race
from ...core.schedule import LONE_RUN
from ...core.walk import reachable
from ...errors import DeadlineExceededError, LimitError
from ...policies.setting import Setting
from ...runtime.clock import real_time
from ...runtime.control import within
from ...runtime.current import current_place, is_asyncio
from ...runtime.scope import Scope
from ...search.budget import Budget, Spent
from ...search.explain import explain
from ...search.exploration import Exploration, Findings, Partial
from ...search.orders import Order, Trial, Trying
from ...search.rerun import Reruns
from ...search.searching import Hook, Search, when_new
from ..analysis.collector import collector_paused
from ..analysis.flow import Node
from ..check.notes import undeclared_ops
from ..executor.bridge import run_to_end
from ..executor.plan import Plan
from ..executor.request import Request
from ..executor.run import Environment, Run
from ..executor.trace import Trace
from ..graph.records import Kind
from .outcomes import GraphExploration, state_facts
from .rewind import Rewinder

T = TypeVar("T")

_ON_TRIO = "the awaits inside ops do not race, since a graph's search on trio does not control them"


def must_rerun(plan: Plan) -> bool:
    """Outside state cannot be rewound, and ops that suspend may need each other to finish."""
    if any(function.keys or function.suspends or function.mapping for function in plan.functions):
        return True
    undeclared = [node for node in plan.stateful if node.function and node.function.is_undeclared]

    def leads_to(first: Node, second: Node) -> bool:
        return first in reachable([second], lambda node: node.forward_sources() if node.index > first.index else ())

    is_looped = any(loop.parallel_iterations > 1 for node in undeclared for loop in node.frame.loops)
    return is_looped or not all(leads_to(*pair) for pair in itertools.pairwise(undeclared))


class GraphSearch(Search):
    watched: Sequence[str] = ()  # the variables that count after a failure, too

    def __init__(
        self,
        request: Request,
        environment: Environment,
        reset: Hook = None,
        observe: Hook = None,
        faults: str | Iterable[str] = (),
    ) -> None:
        super().__init__(reset, observe, faults)
        self.request = request
        self.environment = environment.isolated_copy()
        self.setting = Setting(request.plan, environment.store.unset(request.plan.ref_variables), 0, 0, name=LONE_RUN)
        for op in self.setting.conflicts.accesses.makers.values():
            if op.record.creates is not Kind.OTHER:
                self.environment.store.state_of(op)
        self._store = self.environment.store

    def explore(
        self, budget: Budget, sample: int | None = None, is_enough: Callable[[Exploration], bool] | None = None
    ) -> Trying[Exploration]:
        self._budget, plan = budget, self.request.plan
        if not (
            must_rerun(plan) or sample or self.observe or self.base.schedule or inspect.iscoroutinefunction(self.reset)
        ):
            findings = self._rewind()
            if not (findings.failures and self.watched):
                return GraphExploration(self.request, findings, budget.states)
        self.base = self.base._replace(watches_failures=bool(self.observe or self.watched))

        def result(reruns: Reruns) -> Exploration:
            findings = Findings.of(reruns, needs_waits=plan.suspends and (reruns.has_branched_on_waits or bool(sample)))
            findings.evidence.assume(undeclared_ops(plan.flow))
            findings.races = list(races)
            return GraphExploration(self.request, findings, budget.states)

        races: Sequence[Race] = ()
        reruns = Reruns(self.base, budget, when_new(result, is_enough))
        yield from reruns.search(sample)
        if (
            plan.suspends
            and reruns.has_branched_on_waits
            and len(reruns.found) > 1
            and not self.setting.conflicts.racing
        ):
            races = yield from explain(reruns, advises=False)
        return result(reruns)

    def _rewind(self) -> Findings:
        findings = Findings()
        findings.evidence.assume(undeclared_ops(self.request.plan.flow))
        if self.reset is not None:
            self.reset()
        try:
            with collector_paused():
                Rewinder(self.request, self.setting, self.environment.isolated_copy(), self._budget, findings).search()
        except Spent as limit:
            findings.evidence.doubt(str(limit))
        return findings

    def _awaits(self) -> bool:
        return self.request.plan.suspends

    def _entry_points(self) -> list[Any]:
        return [function.call for function in self.request.plan.functions]

    def play(self, trying: Trying[T]) -> T:
        try:
            first = next(trying)
        except StopIteration as end:
            return cast("T", end.value)
        return run_to_end(
            lambda: Search.play_async(self, _resumed(trying, first)), self.environment.backend, self._awaits()
        )

    async def play_async(self, trying: Trying[T]) -> T:
        if self.request.plan.functions or self.reset or self.observe or current_place():
            return await super().play_async(trying)
        import anyio.to_thread

        return await anyio.to_thread.run_sync(self.play, trying)  # it may compute for long, and needs no loop

    async def _run(self, scope: Scope) -> dict[Subject, Any]:
        environment, trace = self.environment.isolated_copy(), Trace(self.setting, "explore", 0)
        self._store = environment.store
        scope.keep_run(trace)

        def run(timeout: float | None = None) -> Awaitable[list[Any]]:
            return Run(trace, self.request.feeds, scope.start, environment, timeout).finish_async()

        if self._awaits() and is_asyncio():
            values = await within(scope, run)
        else:
            scope.evidence.assume(_ON_TRIO if self._awaits() else None)
            started = real_time()
            try:
                values = await run(scope.allowance.limits.seconds)
            except DeadlineExceededError:
                if real_time() - started >= scope.allowance.limits.seconds:
                    scope.error = LimitError(f"it reached the limit of {scope.allowance.limits.seconds:.3g} s")
                raise
        return dict(enumerate(values)) | state_facts(self._store, sorted({*self._store.cells, *self._store.queues}))

    def _left_by_failure(self) -> dict[Subject, Any]:
        return state_facts(self._store, self.watched)

    def _trial(self, scope: Scope, order: Order, partial: Partial, opaque: list[str]) -> Trial:
        trace = scope.runs[0]
        also = [node for node in trace.plan.stateful if node.function and node.function.is_undeclared]
        if partial.error is not None and self.base.watches_failures:
            also += trace.setting.conflicts.by_node
        steps = tuple(trace.named_steps(set(also) if len(also) > 1 else ()))
        return super()._trial(scope, order, partial._replace(steps=steps, ending=trace.ending), opaque)


def _resumed(trying: Trying[T], orders: list[Order]) -> Trying[T]:
    while True:
        trials = yield orders
        try:
            orders = trying.send(trials)
        except StopIteration as end:
            return cast("T", end.value)
