"""Single runs on a copy of a session's state: samples, and the search for the reordering that matters."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from typing import Any

from ..engine.request import Request
from ..engine.run import Environment, Run
from ..engine.trace import Trace
from ..engine.waking import Traffic
from ..policies.adversarial import start_adversary
from ..policies.setting import ReadySet, Setting
from ..program.flow import Task
from ..program.schedule import StepName
from ..search.exploration import Exploration, Findings, Outcome, Partial, state_facts


class _ByRank:
    """Runs racing steps in the order of a list, as far as the edges allow."""

    def __init__(self, setting: Setting, order: Sequence[StepName]) -> None:
        self._racing_nodes = setting.conflicts.racing
        self._ranks = {name: rank for rank, name in enumerate(order)}
        self._heap: list[tuple[int, int, Task]] = []
        self._added = 0

    def add(self, task: Task) -> None:
        rank = self._ranks.get(StepName.of(task), len(self._ranks)) if task.node in self._racing_nodes else -1
        self._added += 1
        heapq.heappush(self._heap, (rank, self._added, task))

    def pick(self) -> Task:
        return heapq.heappop(self._heap)[2]


class Trials:
    def __init__(self, request: Request, environment: Environment, reset: Callable[[], Any] | None) -> None:
        self._request = request
        self._environment = environment._replace(stall_timeout=0, quiet=True)
        self._reset = reset
        self._setting = Setting(request.plan, environment.store.unset(request.plan.ref_variables), 0, 0)

    def sample(self, seeds: int) -> Exploration:
        return self._explore([start_adversary(self._setting._replace(seed=seed)) for seed in range(seeds)])

    def _explore(self, orders: Sequence[ReadySet]) -> Exploration:
        findings, conflicts = Findings(), self._setting.conflicts
        findings.stopped_because = f"only {len(orders)} orders were sampled"
        findings.regions.append({})
        for ready in orders:
            if self._reset is not None:
                self._reset()
            store, trace = self._environment.store.copy(), Trace(self._request.plan, self._setting.unset, "sample", 0)
            environment = self._environment._replace(store=store, traffic=Traffic(None))
            try:
                values = Run(trace, self._request.feeds, ready, environment, None).finish()
            except Exception as error:
                findings.add_failure(error, trace.named_steps(), trace.ending)
                continue
            option = Partial(dict(enumerate(values)), tuple(trace.named_steps()))
            option.facts.update(state_facts(store, sorted({*store.cells, *store.queues})))
            findings.regions[0].setdefault(option.key(), option)
        return Exploration(self._request, conflicts, findings, len(orders))

    def _outcome(self, order: Sequence[StepName]) -> Outcome:
        outcome: Outcome = self._explore([_ByRank(self._setting, order)]).outcomes[0]
        return outcome

    def closest_pair(
        self, first: Outcome, second: Outcome, alike: Callable[[Outcome, Outcome], bool]
    ) -> tuple[Outcome, Outcome]:
        """Two outcomes that differ, and whose orders are one swap apart: bisect the way from one to the other."""
        names = [[StepName.of(task) for task in outcome._steps] for outcome in (first, second)]
        start, goal = list(dict.fromkeys(names[0] + names[1])), list(dict.fromkeys(names[1] + names[0]))

        def with_prefix(length: int) -> list[StepName]:
            return list(dict.fromkeys(goal[:length] + start))

        def last_alike(order_at: Callable[[int], list[StepName]], low: int, high: int) -> int:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if alike(first, self._outcome(order_at(middle))) else (low, middle)
            return low

        if not goal:
            return first, second
        length = last_alike(with_prefix, 0, len(goal))
        others = with_prefix(length)
        place = others.index(goal[length])
        del others[place]

        def moved_up(distance: int) -> list[StepName]:
            return [*others[: place - distance], goal[length], *others[place - distance :]]

        distance = last_alike(moved_up, 0, place - length)
        near, far = self._outcome(moved_up(distance)), self._outcome(moved_up(min(distance + 1, place)))
        return (first, second) if alike(near, far) else (near, far)

    def reorderings(self, first: Outcome, second: Outcome) -> list[tuple[Task, Task]]:
        """The conflicting pairs that run as listed in `first`, and the other way round in `second`."""
        places = {StepName.of(task): place for place, task in enumerate(second._steps)}
        placed = [(task, places.get(StepName.of(task), len(places))) for task in first._steps]
        placed += [(task, place) for place, task in enumerate(second._steps) if not _is_among(task, first._steps)]
        return [
            (earlier, later)
            for index, (later, later_place) in enumerate(placed)
            for earlier, earlier_place in placed[:index]
            if later_place < earlier_place and self._setting.conflicts.conflict(earlier.node, later.node)
        ]


def _is_among(task: Task, steps: Sequence[Task]) -> bool:
    return any(task.node is other.node and task.path == other.path for other in steps)
