"""One call of `run`: settles who orders it, and whether the machine or the prepared kernels carry it out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ... import policies
from ...core.schedule import LONE_RUN, Schedule, ScopeSchedule
from ...errors import ScheduleError
from ...policies.replay import ScopeReplay
from ...policies.setting import Setting, Start
from ...runtime.current import current_place, is_asyncio
from ..graph.ops import Operation
from ..policies.replay import Replay, misfit, misfit_of_lone_run
from .request import Request
from .run import Environment, Run
from .straight import Seen, note_machine_run, straight_for, with_core
from .trace import Trace

if TYPE_CHECKING:
    from ...runtime.scope import Scope

_BUILT_IN = frozenset(policies.BUILT_IN.values())


def _named_in(scope: Scope, setting: Setting, request: Request, is_async: bool) -> Setting:
    """The setting has a name if the run is part of the scope's schedule."""
    place, functions = current_place(), request.plan.functions
    if place is None or not (scope.takes_every_run or functions or place[0].is_engaged):
        return setting
    for function in functions:
        scope.will_call(function.call)
    if scope.first_run_name:
        name, scope.first_run_name = scope.first_run_name, ""
        return setting._replace(name=name, is_gated=False)
    scheduler, me = place
    return setting._replace(
        name=scheduler.current_actor(me).next_key("-r"), is_gated=scheduler.has_company(me, is_async)
    )


class Call:
    """`policy` is a name and what starts it. A scope with an order of its own overrules that, and so does `follow`."""

    _counts: dict[Operation, int] | None = None  # how often its random ops have run, once that has been counted

    def __init__(
        self,
        request: Request,
        setting: Setting,
        policy: tuple[str, Start],
        environment: Environment,
        timeout: float | None,
        scope: Scope | None,
        is_async: bool,
    ) -> None:
        if scope is not None:
            setting = _named_in(scope, setting, request, is_async)
            if setting.name and scope.order is not scope.policy:
                policy = scope.order_name, scope.start
        self.trace, self._start = Trace(setting, policy[0], setting.seed), policy[1]
        self.followed: Schedule | ScopeSchedule | None = None
        self._request = request
        self._environment = environment
        self._timeout = timeout
        self._scope = scope if setting.name else None
        self._replays: Sequence[Replay] = ()

    def follow(self, schedule: Schedule | ScopeSchedule) -> None:
        self.followed, self.trace.policy = schedule, "schedule"
        if isinstance(schedule, ScopeSchedule):
            problem = misfit_of_lone_run(schedule, self.trace.setting)
        else:
            problem, replays = misfit(schedule, self.trace.setting), list[Replay]()

            def start(setting: Setting) -> Replay:
                replays.append(Replay(schedule, setting))
                return replays[-1]

            self._start, self._replays = start, replays
        if problem is not None:
            raise ScheduleError(problem)

    def finish(self) -> list[Any]:
        if type(self.followed) is ScopeSchedule:
            from .bridge import run_to_end

            return run_to_end(self.finish_async, self._environment.backend)
        values = self._go_straight(False)
        if values is None:
            with self as run:
                values = run.finish()
        return values

    async def finish_async(self) -> list[Any]:
        if type(self.followed) is ScopeSchedule:
            return await self._in_own_scope(self.followed)
        values = self._go_straight(True)
        if values is None:
            with self as run:
                values = await run.finish_async()
        return values

    async def _in_own_scope(self, schedule: ScopeSchedule) -> list[Any]:
        from ...runtime.control import within
        from ...runtime.scope import Scope
        from ...search.trials import follow

        scope = Scope(policies.DEFAULT)
        scope.set_order(ScopeReplay(schedule))
        follow(scope, *(function.call for function in self._request.plan.functions), watches_from_the_start=True)
        scope.first_run_name, self.trace.setting = LONE_RUN, self.trace.setting._replace(name=LONE_RUN, is_gated=False)
        self._start, self._scope, self.followed = scope.start, scope, None
        try:
            values: list[Any] = await (within(scope, self.finish_async) if is_asyncio() else self.finish_async())
        finally:
            self.followed = schedule
        return values

    def _go_straight(self, is_async: bool) -> list[Any] | None:
        plan, setting, feeds = self._request.plan, self.trace.setting, self._request.feeds
        if self._scope is not None:
            self._scope.keep_run(self.trace)
        if (
            not plan.prepared
            or setting.unset
            or setting.is_gated
            or self._timeout is not None
            or self._start not in _BUILT_IN
        ):
            return None
        if (straight := straight_for(plan, feeds, is_async)) is None:
            return None
        self._counts = self._environment.store.count_run(plan.counted_ops) if plan.counted_ops else {}
        return straight.run(self.trace, feeds, self._start, self._environment, self._counts)

    def __enter__(self) -> Run:
        (plan, _, feeds), place = self._request, current_place() if self.trace.setting.is_gated else None
        company = place[0] if place is not None else None
        self._feed_size = sum([feed.size for feed in feeds])
        self._run = Run(
            self.trace, feeds, with_core(self._start, plan), self._environment, self._timeout, company, self._counts
        )
        feeds.clear()  # so that they, too, are freed at their last use
        return self._run

    def __exit__(self, kind: object, *details: object) -> None:
        plan = self._request.plan
        if kind is None:
            for replay in self._replays:
                if replay.remaining:
                    raise replay.strayed()
            if plan.is_static and not self._run.may_gain_from_threads():
                note_machine_run(plan, Seen(self._feed_size, self._run.met_heavy_kernel))
