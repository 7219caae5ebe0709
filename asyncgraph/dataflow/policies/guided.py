"""Orders the ops of a run in a search that reruns: as they were written, but for the search's departures."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, cast

from ...core.schedule import StepName
from ...policies.setting import Setting
from ...search.orders import ALL_LATE
from ..analysis.flow import Item, Node, OpStep, written_order
from ..analysis.regions import affected, branching_ranks
from ..check.notes import undeclared_ops
from .history import History

if TYPE_CHECKING:
    from ...search.guide import Guide
    from ..executor.plan import Plan

_PYTHON, _FAILURE = "python", "failure"  # stand for resources


class GuidedRuns:
    """What all the runs of one trial share."""

    def __init__(self, guide: Guide) -> None:
        self.history = History()
        self.undeclared: list[tuple[str, int]] = []  # as they ran, each with a mask of those that it had to follow
        self.assumptions: list[str | None] = []
        self.failing: list[str] = []
        self.made_at: dict[OpStep, int] = {}  # how many choices there had been when each step was picked
        self._guide = guide

    def conclude(self, traces: Sequence[Any]) -> None:
        failed = [trace for trace in traces if trace.failed is not None]
        self.failing = [step_key(trace.setting, trace.failed) for trace in failed]
        choices = self._guide.choices
        if failed and not self._guide.order.watches_failures:  # the policy may have run on past the failure
            del choices[self.made_at.get(failed[0].failed, len(choices)) :]


class GuidedSteps:
    """Takes the steps whose order cannot matter, and then decides among the others."""

    def __init__(self, guide: Guide, setting: Setting) -> None:
        self._guide = guide
        self._ops = guide.ops = guide.ops or GuidedRuns(guide)
        self._setting = setting
        self._conflicts = conflicts = setting.conflicts
        self._may_fail = any(name.startswith(setting.name + " ") for name in guide.order.failing)
        self._is_watched = (
            setting.is_gated or guide.order.undeclared_ops_race or (self._may_fail and guide.order.watches_failures)
        )
        if "ranks" not in conflicts.memo:
            conflicts.memo["ranks"] = branching_ranks(conflicts, affected(conflicts))
        self._harmless: collections.deque[OpStep] = collections.deque()
        self._undeclared: list[OpStep] = []
        self._options: dict[OpStep, bool] = {}  # with whether it has been passed over
        self._follows: dict[Node, int] = {}
        if not setting.is_gated and not setting.lane:
            self._ops.assumptions.append(undeclared_ops(setting.flow))

    def add(self, task: OpStep) -> None:
        node, function = task.node, task.node.function
        is_call = function is not None and not (node.is_mapped and type(task.iteration) is not Item)
        is_undeclared = is_call and function is not None and function.is_undeclared
        may_fail = self._may_fail and step_key(self._setting, task) in self._guide.order.failing
        is_seen = self._is_watched and (is_undeclared or self._is_seen_by_others(task, is_call))
        if self._conflicts.is_racing(task) or may_fail or is_seen:
            self._options[task] = False
        else:
            (self._undeclared if is_undeclared else self._harmless).append(task)

    def _is_seen_by_others(self, task: OpStep, is_call: bool) -> bool:
        if task.node.function is None:
            return task.node in cast("Plan", self._setting.plan).shared(self._setting.unset)
        return is_call and bool(task.node.function.keys) and (self._may_fail or not task.node.may_suspend)

    def pick(self) -> OpStep:
        task = self._harmless.popleft() if self._harmless else self._pick_undeclared() or self._decide()
        self._ops.made_at[task] = len(self._guide.choices)
        if self._follows:
            for source in task.node.sources():
                self._follows[task.node] = self._follows.get(task.node, 0) | self._follows.get(source, 0)
        return task

    def _pick_undeclared(self) -> OpStep | None:
        guide, tasks = self._guide, self._undeclared
        if not tasks:
            return None
        tasks.sort(key=written_order, reverse=guide.order.late != ALL_LATE)
        if step_key(self._setting, tasks[-1]) == guide.order.late:
            tasks.insert(0, tasks.pop())
            if len(tasks) == 1 and self._options:
                return None
        task, follows = tasks.pop(), 0
        for source in task.node.sources():
            follows |= self._follows.get(source, 0)
        self._follows[task.node] = self._follows.get(task.node, 0) | 1 << len(self._ops.undeclared)
        self._ops.undeclared.append((step_key(self._setting, task), follows))
        return task

    def _uses(self, task: OpStep) -> list[tuple[Hashable, bool]]:
        uses: list[tuple[Hashable, bool]] = [(a.resource, a.writes) for a in self._conflicts.by_node.get(task.node, ())]
        if task.node.function is not None and task.node.function.is_undeclared:
            uses.append((_PYTHON, True))
        if self._may_fail:
            uses.append((_FAILURE, step_key(self._setting, task) in self._guide.order.failing))
        return [((self._setting.name, resource), writes) for resource, writes in uses]

    def _decide(self) -> OpStep:
        guide, ready, ranks = self._guide, self._options, self._conflicts.memo["ranks"]
        options = sorted(ready, key=lambda task: (ready[task], written_order(task)))
        if not self._is_watched and not self._may_fail:
            lowest = min(ranks[task.node] for task in options)
            options = [task for task in options if ranks[task.node] == lowest]
        keys, place = [step_key(self._setting, task) for task in options], 0
        history = self._ops.history

        def state_after(place: int | None) -> int:
            return int(history.total + (0 if place is None else history.term(keys[place], self._uses(options[place]))))

        if len(options) > 1:
            name = f"{self._setting.name} {self._setting.lane}"
            place = guide.decide(name, keys, state_after)
        history.note(keys[place], self._uses(options[place]))
        ready.update(dict.fromkeys(options[:place], True))
        del ready[options[place]]
        return options[place]


def step_key(setting: Setting, task: OpStep) -> str:
    return f"{setting.name} {StepName.of(task, setting.flow.local_names)}"
