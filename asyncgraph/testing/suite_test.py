"""One test of a suite, which can be run in any order, or as it would be without the flag."""

from __future__ import annotations

import inspect
import types

import pytest

from ..core.stories import tell
from ..errors import ScheduleError
from ..pytest_options import option
from ..runtime.limits import Limits
from ..runtime.patches import virtual_clocks
from ..runtime.scope import Scope
from ..search.diagnostics import race_text
from ..search.explain import race_between
from ..search.orders import Order, Trial
from ..search.rerun import play
from ..search.trials import set_to_try
from ..watch.guessing import function_may_start_threads
from ..watch.instrument import unwatch
from ..watch.patches import watching
from ..web.noting import Requests
from ..web.schedule import parse_request_schedule
from . import overlaps
from .marked import PLAIN_ORDER, marker_of, misfit_warning
from .protocol import Withheld, run_withheld
from .test_runs import ScopedRun, command_for, run_once

_LEAST_RUN_SECONDS = 5.0


class SuiteTest:
    ready: Trial | None = None  # the first run, which a search need not make again
    seconds: float | None = None  # that a run takes

    def __init__(self, item: pytest.Function) -> None:
        self.item, self.marker = item, marker_of(item)
        self.first_run: ScopedRun | None = None
        self.has_run_with_hooks = False
        if item.get_closest_marker("schedules") is not None:
            vars(item)["asyncgraph_seed"] = 0

    def looks_concurrent(self) -> bool:
        """A guess, which only decides whether its first run is worth watching from the start."""
        function = inspect.unwrap(self.item.obj)
        is_marked = self.item.get_closest_marker("schedules") is not None
        return is_marked or inspect.iscoroutinefunction(function) or function_may_start_threads(function, or_tasks=True)

    def run(self, order: Order, is_watched: bool = True, requests: Requests | None = None) -> ScopedRun:
        limits = self.marker.limits
        if self.seconds is not None:
            limits = Limits(limits.steps, min(limits.seconds, _LEAST_RUN_SECONDS + 5 * self.seconds))

        def new_scope() -> Scope:
            scope = Scope(
                "fifo", limits=limits, takes_every_run=is_watched, real_time=bool(option(self.item.config, "real-time"))
            )
            set_to_try(scope, order, is_watched=is_watched)
            return scope

        run = ScopedRun(new_scope, self.item.get_closest_marker("schedules") is not None, requests)
        self.first_run = self.first_run or run
        self.has_run_with_hooks |= order.has_hooks
        return run_once(self.item, run)

    def run_unwatched(self) -> Withheld:
        with watching.lifted(), virtual_clocks.lifted():
            return run_withheld(self.item)

    def try_all(self, orders: list[Order]) -> list[Trial]:
        if self.ready is not None and len(orders) == 1 and orders[0].is_checked:
            ready, self.ready = self.ready, None
            return [ready]
        return [self.run(order).trial(order) for order in orders]

    def command(self, schedule: str | None) -> str:
        if schedule is None:
            return command_for(self.item, "--asyncgraph")
        is_real_time = option(self.item.config, "real-time")
        return command_for(
            self.item, f"--asyncgraph-schedule={schedule}", *(["--asyncgraph-real-time"] if is_real_time else [])
        )

    def replay(self, schedule: str) -> tuple[Withheld, str | None]:
        """Its run, and why the schedule could not be followed."""
        try:
            if (of_requests := parse_request_schedule(schedule)) is None:
                set_to_try(Scope("fifo"), Order(schedule=schedule))
        except ScheduleError as error:
            raise pytest.UsageError(str(error)) from None
        if of_requests is not None:
            return overlaps.replayed(self.item, of_requests, lambda it: self.run(PLAIN_ORDER, requests=it).withheld)
        trial = self._replay_its_own_order(schedule)
        return trial.outcome, misfit_warning(trial)

    def _replay_its_own_order(self, schedule: str) -> Trial:
        """The schedule comes from a run that found pools and caches warm, and all its code watched."""
        order = Order(schedule=schedule)
        (trial,) = self.try_all([order])
        if not trial.has_failed:
            self._warm_up()
            (trial,) = self.try_all([order])
        if trial.has_failed:
            lines = [tell(trial.events, trial.notes), f"Repeat with: {self.command(schedule)}"]
            if not self.item.config.getoption("usepdb", False) and not (usual := self.try_all([Order()])[0]).has_failed:
                race = play(race_between(usual, trial, Order(), None, advises=False), self.try_all)
                lines[:0] = [race_text(race)] if race else []
            trial.outcome.add_section("\n".join(lines))
        return trial

    def _warm_up(self) -> None:
        """As a search begins: code that only C calls gets its hooks, and so its switch points, once it has run."""
        order = Order(is_checked=True)
        while unseen := set(self.try_all([order])[0].analysis.unseen_code) - set(order.unseen_code):
            order = order._replace(unseen_code=(*order.unseen_code, *sorted(unseen)))

    def release_code(self) -> None:
        """A suite may have any number of tests, so their watched code is not kept."""
        function = inspect.getattr_static(self.item.cls or self.item.module, self.item.originalname, None)
        for _ in range(4):  # its decorators' code serves other tests too
            function = getattr(function, "__dict__", {}).get("__wrapped__", function)
        if type(function) is types.FunctionType:
            unwatch(function)
