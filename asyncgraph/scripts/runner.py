"""Runs a script in the order that a seed or a schedule gives, on asyncgraph's sessions or on TensorFlow's."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from .. import policies
from ..agent.hosting import flush_streams
from ..core.schedule import Schedule, ScopeSchedule
from ..core.sites import user_site
from ..core.text import listing, printable
from ..policies.setting import Setting
from .host import Host
from .script import Script
from .terminal import remark

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall
    from ..dataflow.analysis.flow import Flow
    from ..dataflow.executor.request import Request
    from ..dataflow.executor.trace import Trace
    from ..dataflow.session import Session

RunKey = tuple[
    int, tuple[str, ...]
]  # calls are told apart by session and fetches, since threads can change their order


class Runner(Host):
    imposes = True
    prints_trace = False

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self.warnings: dict[str, None] = {}
        self._imposed: dict[Hashable, list[str] | None] = {}

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings[text] = None
            remark(f"warning: {text}")

    def schedule_for(self, key: RunKey, number: int, setting: Setting) -> Schedule | ScopeSchedule | None:
        """One that the run call must follow."""
        return None

    def ordered(self, key: RunKey, schedule: Callable[[], str]) -> None:
        """A run call has had its order."""

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | ScopeSchedule | None:
        return self.schedule_for(run_key(session.index, request.plan.flow), self.count_call(), setting)

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        self.ordered(run_key(session.index, request.plan.flow), lambda: trace.schedule)
        if self.prints_trace:
            _print_trace(trace, self.calls)

    def live_call(self, call: LiveCall) -> None:
        """One order serves each set of fetches and feeds, so that the graph does not grow with each call."""
        from ..compat.interop import imposing
        from ..dataflow.check.races import report_on
        from ..dataflow.policies.replay import LooseReplay

        if not call.is_on_main_thread:
            self.warn("the script runs the session from other threads, whose order no seed controls")
        found = report_on(call.flow, call.known)
        if any(race.function or race.code == "dataset" or call.is_rewired for race in found.races):
            self.warn("a race inside a function, a dataset or a partial run cannot be ordered from outside")
        if call.is_rewired or not found._hazards.pairs():
            return
        key, setting = (
            run_key(call.session, call.flow),
            imposing.setting_for(found._hazards, self.scope.seed, len(self._imposed)),
        )
        schedule = self.schedule_for(key, call.total, setting)
        followed = schedule if isinstance(schedule, Schedule) else None
        if (same := (call.flow, call.known, followed)) not in self._imposed:
            order = imposing.order_of(
                call.flow,
                LooseReplay(followed, setting) if followed else policies.resolve(self.scope.policy)[1](setting),
            )
            for problem in imposing.impose(call, found._hazards, order):
                self.warn(problem)
            self._imposed[same] = call.fetches
            self.ordered(key, lambda: str(imposing.schedule_of(found._hazards, order)))
        call.fetches = self._imposed[same]


def run_key(session: int, flow: Flow) -> RunKey:
    return session, tuple(fetch.name for fetch in flow.fetches)


def _print_trace(trace: Trace, number: int) -> None:

    lines = [f"run call {number} at {printable(str(user_site()))}"]
    for place, (task, ready) in enumerate(trace.walk(), 1):
        names = [other.name for other, _ in zip(ready, range(12), strict=False)]
        more = f" and {len(ready) - len(names)} more" if len(ready) > len(names) else ""
        lines.append(f"  {place:>3}  {printable(task.name):<28} ready: {listing(names, 12)}{more}")
    lines.append("  later steps were not kept" if trace.truncated else f"  schedule: {trace.schedule}")
    flush_streams()
    remark("\n".join(lines))
