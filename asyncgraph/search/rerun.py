"""The search for runs that cannot be rewound: it runs the graph from the start for each order.

Sleep sets (Godefroid, 1996) keep it from trying two orders that differ only in steps that commute.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Hashable
from typing import Any

from ..engine.request import Request
from ..engine.run import Environment, Run
from ..engine.trace import Trace
from ..engine.waking import Traffic
from ..program.conflicts import Conflicts
from ..program.flow import Node, Task
from ..program.schedule import Ending
from .budget import Budget, Spent
from .exploration import Findings, Partial, state_facts
from .regions import affected, branching_ranks
from .rewind import written_order

Key = tuple[Node, tuple[int, ...]]
_UNREPEATABLE = (
    "one order gave two results, so the run depends on something else: time, chance, "
    "or state outside the graph that reset= does not restore"
)


@dataclasses.dataclass
class _Choice:
    options: list[Key]  # the first is being tried
    asleep: list[Key]  # tried here already, or covered by an order tried before


class _Guide:
    """A policy that follows `choices`, and adds to them where they end."""

    def __init__(self, conflicts: Conflicts, ranks: dict[Node, tuple[int, int]], choices: list[_Choice]) -> None:
        self.steps: list[Task] = []
        self.strayed = False
        self._conflicts = conflicts
        self._ranks = ranks
        self._choices = choices
        self._asleep: list[Key] = []
        self._harmless: list[Task] = []
        self._racing: dict[Key, Task] = {}
        self.made_at: dict[Task, int] = {}  # how many choices came before each pick

    def add(self, task: Task) -> None:
        if task.node in self._ranks:
            self._racing[task.node, task.path] = task
        else:
            self._harmless.append(task)

    def pick(self) -> Task:
        task = self._harmless.pop() if self._harmless else self._pick_racing()
        if task.node in self._ranks:
            self.steps.append(task)
        self.made_at[task] = len(self.steps)
        return task

    def _pick_racing(self) -> Task:
        if len(self.steps) == len(self._choices):
            lowest = min(self._ranks[node] for node, _ in self._racing)
            ready = [key for key, task in sorted(self._racing.items(), key=lambda item: written_order(item[1]))]
            awake = [key for key in ready if self._ranks[key[0]] == lowest and key not in self._asleep]
            # With all asleep the order is a repeat: just finish it.
            self._choices.append(_Choice(awake or ready[:1], self._asleep if awake else ready + self._asleep))
        choice = self._choices[len(self.steps)]
        key = choice.options[0]
        if key not in self._racing:
            self.strayed, key = True, next(iter(self._racing))
        self._asleep = [other for other in choice.asleep if not self._conflicts.conflict(other[0], key[0])]
        return self._racing.pop(key)


class Rerunner:
    def __init__(
        self, request: Request, environment: Environment, unset: tuple[str, ...], budget: Budget, findings: Findings
    ) -> None:
        self._request = request
        self._environment = environment._replace(store=environment.store.copy(), stall_timeout=0, quiet=True)
        self._unset = unset
        self._conflicts = request.plan.conflicts(unset)
        self._ranks = branching_ranks(self._conflicts, affected(self._conflicts))
        self._budget = budget
        self._findings = findings
        self._choices: list[_Choice] = []
        findings.regions.append({})
        for op in self._conflicts.accesses.makers.values():
            self._environment.store.state_of(op)

    async def search(self, reset: Callable[[], Any] | None) -> None:
        choices = self._choices
        while True:
            self._budget.spend_state()
            first = await self._run(reset, record=True)
            if first != await self._run(reset, record=False):
                raise Spent(_UNREPEATABLE)
            while choices and len(choices[-1].options) == 1:
                choices.pop()
            if not choices:
                return
            choices[-1].asleep = [*choices[-1].asleep, choices[-1].options.pop(0)]

    async def _run(self, reset: Callable[[], Any] | None, record: bool) -> Hashable:
        if reset is not None and inspect.isawaitable(resetting := reset()):
            await resetting
        shared = self._environment
        environment = shared._replace(store=shared.store.copy(), traffic=Traffic(shared.traffic.max_concurrency))
        guide = _Guide(self._conflicts, self._ranks, self._choices)
        trace = Trace(self._request.plan, self._unset, "explore", 0)
        try:
            values = await Run(
                trace, self._request.feeds, guide, environment, self._budget.seconds_left()
            ).finish_async()
        except Exception as error:
            self._budget.check_clock()
            steps = guide.steps
            if trace.failed is not None:  # the policy may have run on past it
                del self._choices[guide.made_at[trace.failed] :]
                steps = list(dict.fromkeys([*steps[: guide.made_at[trace.failed]], trace.failed]))
            if record:
                self._findings.add_failure(error, steps, trace.ending)
            return type(error).__qualname__
        if guide.strayed or trace.ending is not Ending.FINISHED:
            raise Spent(_UNREPEATABLE)
        store = environment.store
        option = Partial(dict(enumerate(values)), tuple(guide.steps))
        option.facts.update(state_facts(store, sorted({*store.cells, *store.queues})))
        if record:
            self._findings.regions[0].setdefault(option.key(), option)
        return option.key()
