"""Runners that record the order of a script, or follow a recorded one."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..agent.hosting import flush_streams
from ..core import schedule as schedules
from ..core.schedule import Schedule, ScopeSchedule, parse_schedule
from ..core.sites import user_site
from ..errors import ScheduleError, TraceLimitError
from ..policies.setting import Setting
from ..search.orders import Order
from ..search.trials import set_to_try
from . import recording as recordings
from .runner import RunKey, Runner
from .script import Script
from .terminal import remark

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall


class RecordingRunner(Runner):
    def __init__(
        self, script: Script, schedule: Schedule | ScopeSchedule | None, call: int | None, records: bool
    ) -> None:
        super().__init__(script)
        self.recorded: dict[RunKey, list[str | None]] = {}
        self.misfit: str | None = schedule and "The script made no such run call."  # None once the schedule has fitted
        self._has_marked = False
        self._schedule, self._call, self._records = schedule, call, records

    def schedule_for(self, key: RunKey, number: int, setting: Setting) -> Schedule | ScopeSchedule | None:
        from ..dataflow.policies.replay import misfit, misfit_of_lone_run

        schedule = self._schedule
        if schedule is None or self._call not in (number, None):
            return None
        problem = misfit(schedule, setting) if isinstance(schedule, Schedule) else misfit_of_lone_run(schedule, setting)
        self.misfit = self.misfit and problem
        if not problem and not self._has_marked:
            self._has_marked = True
            flush_streams()
            remark(
                f"run call {number} follows the schedule"
                + ("" if self._call else ", as will each later one that it fits")
            )
        return None if problem else schedule

    def live_call(self, call: LiveCall) -> None:
        super().live_call(call)
        call.ask_at = call.count + 1 if self._call and call.total <= self._call else 0

    def ordered(self, key: RunKey, schedule: Callable[[], str]) -> None:
        if self._records:
            try:
                self.recorded.setdefault(key, []).append(schedule())
            except TraceLimitError:
                self.recorded[key].append(None)
                self.warn(f"run call {self.calls} is too long to record; replay will repeat it by seed")


def set_waits(runner: Runner, schedule: str | None) -> None:
    script = runner.script
    if schedule is not None:
        set_to_try(runner.scope, Order(schedule=schedule))
    elif script.faults:
        targets: Sequence[str] = ()
        if "cancel" in script.faults:
            from .pools import probe_once

            targets = probe_once(script)
        runner.scope.set_order(runner.scope.policy, script.faults, targets)


def waits_of(runner: Runner) -> str | None:
    try:
        return str(runner.scope.schedule()) if runner.has_waits and not runner.scope.uncontrolled else None
    except TraceLimitError:
        runner.warn("the waits are too many to record; replay will repeat them by seed")
        return None


class ReplayingRunner(Runner):
    def __init__(self, recording: recordings.Recording) -> None:
        super().__init__(recording.script)
        self.left = {key: collections.deque(each) for key, each in recording.runs.items()}
        self._is_by_own_policy = recording.is_by_own_policy

    def schedule_for(self, key: RunKey, number: int, setting: Setting) -> Schedule | ScopeSchedule | None:
        left = self.left.get(key)
        if not left:
            if not setting.conflicts.racing or self.scope.order is not self.scope.policy:
                return None
            raise ScheduleError(
                f"Run call {number}{'' if self.script.tensorflow else f', at {user_site()},'} can race but is "
                "not in the recording."
            )
        text = left[0] if self.script.tensorflow else left.popleft()
        if setting.name and self.scope.order is not self.scope.policy:  # the schedule of the waits has this run's too
            return None
        if text is None and self._is_by_own_policy:
            self.warn(
                f"run call {number} was too long to record, and its policy is not imported, so its order may differ"
            )
        schedule = None if text is None else parse_schedule(text)
        # Where a timeout cut a run short is no part of its order.
        is_empty = isinstance(schedule, Schedule) and schedule.ending is schedules.Ending.STOPPED and not schedule.steps
        return None if is_empty else schedule
