"""Replays an outcome step by step, for the page to show."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

from ..core.schedule import Schedule
from ..core.text import show_value
from ..dataflow.analysis.flow import OpStep
from ..dataflow.executor.request import Request
from ..dataflow.executor.run import Environment, Run
from ..dataflow.executor.trace import Trace
from ..dataflow.policies.replay import LooseReplay, Replay
from ..dataflow.search.outcomes import state_facts
from ..policies.setting import Setting

MAX_STEPS = 2000
_READY_SHOWN = 30


class _Spy:
    """Notes the state before each pick, which is the state after the step before it."""

    def __init__(self, replay: Replay, environment: Environment, names: list[str]) -> None:
        self.add = replay.add
        self.changes: list[dict[str, str]] = []
        self._replay = replay
        self._store = environment.store
        self._names = names
        self._shown: dict[str, str] = {}
        self._arrays: dict[str, Any] = {}

    def pick(self) -> OpStep:
        self.look()
        return self._replay.pick()

    def look(self) -> None:
        if len(self.changes) > MAX_STEPS:
            return
        arrays = {name: cell.buffer and cell.buffer.value for name, cell in self._store.cells.items()}
        touched = [name for name in self._names if name not in self._arrays or arrays[name] is not self._arrays[name]]
        facts, self._arrays = state_facts(self._store, touched), arrays
        now = {name: show_value(facts[name]) if name in facts else "uninitialized" for name in touched}
        self.changes.append({name: text for name, text in now.items() if self._shown.get(name) != text})
        self._shown |= now


def play_back(request: Request, environment: Environment, steps_taken: Schedule) -> dict[str, Any]:
    """The state at the start, then each step with what it changed. `environment` is left as it was."""
    plan, environment = request.plan, environment.isolated_copy()
    setting = Setting(plan, environment.store.unset(plan.ref_variables), 0, 0)
    makers = setting.conflicts.accesses.makers
    for op in makers.values():
        environment.store.state_of(op)
    spy, trace = (
        _Spy(LooseReplay(steps_taken, setting), environment, [r.name for r in makers]),
        Trace(setting, "schedule", 0),
    )
    with contextlib.suppress(Exception):  # the outcome may be a failure
        Run(trace, request.feeds, lambda _: spy, environment).finish()
    spy.look()
    steps = [
        {
            "picked": task.name,
            "op": task.op.name,
            "ready": [other.name for other in itertools.islice(ready, _READY_SHOWN)],
            "changes": changes,
        }
        for (task, ready), changes in zip(trace.walk(), spy.changes[1:], strict=False)
    ]
    return {"start": spy.changes[0], "steps": steps, "cut": len(steps) == MAX_STEPS}
