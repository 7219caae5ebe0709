"""Narrows two outcomes of a run down to the one swap of steps that tells them apart."""

from __future__ import annotations

from collections.abc import Callable

from ...core.schedule import LONE_RUN, Ending, Schedule, ScopeSchedule, StepName
from ...search.exploration import Findings, Outcome
from ...search.orders import Order, Trying
from ..analysis.conflicts import Conflicts
from ..analysis.flow import Node, OpStep
from .graphs import GraphSearch
from .outcomes import GraphExploration


def closest_pair(
    search: GraphSearch, first: Outcome, second: Outcome, alike: Callable[[Outcome, Outcome], bool]
) -> Trying[tuple[Outcome, Outcome]]:
    """Two outcomes that differ, and whose orders are one swap apart: bisect the way from one to the other."""
    local_names = search.request.plan.flow.local_names
    names = [[StepName.of(task, local_names) for task in outcome._steps] for outcome in (first, second)]
    start, goal = list(dict.fromkeys(names[0] + names[1])), list(dict.fromkeys(names[1] + names[0]))

    def outcome_of(order: list[StepName]) -> Trying[Outcome]:
        (trial,) = yield [
            Order(schedule=str(ScopeSchedule({}, {}, {LONE_RUN: Schedule(tuple(order), Ending.FINISHED)})))
        ]
        return GraphExploration(search.request, Findings(), 0)._outcome(trial.outcome.facts, [trial.outcome])

    def with_prefix(length: int) -> list[StepName]:
        return list(dict.fromkeys(goal[:length] + start))

    def last_alike(order_at: Callable[[int], list[StepName]], low: int, high: int) -> Trying[int]:
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if alike(first, (yield from outcome_of(order_at(middle)))) else (low, middle)
        return low

    if not goal:
        return first, second
    length = yield from last_alike(with_prefix, 0, len(goal))
    others = with_prefix(length)
    place = others.index(goal[length])
    del others[place]

    def moved_up(distance: int) -> list[StepName]:
        return [*others[: place - distance], goal[length], *others[place - distance :]]

    distance = yield from last_alike(moved_up, 0, place - length)
    near = yield from outcome_of(moved_up(distance))
    far = yield from outcome_of(moved_up(min(distance + 1, place)))
    return (first, second) if alike(near, far) else (near, far)


def reorderings(conflicts: Conflicts, first: Outcome, second: Outcome) -> list[tuple[OpStep, OpStep]]:
    """The pairs that may conflict, and run as listed in `first` and the other way round in `second`."""
    places = {StepName.of(task): place for place, task in enumerate(second._steps)}
    placed = [(task, places.get(StepName.of(task), len(places))) for task in first._steps]
    known = set(map(StepName.of, first._steps))
    placed += [(task, place) for place, task in enumerate(second._steps) if StepName.of(task) not in known]

    def may_conflict(*nodes: Node) -> bool:
        return conflicts.conflict(*nodes) or all(node.function and node.function.is_undeclared for node in nodes)

    return [
        (earlier, later)
        for index, (later, later_place) in enumerate(placed)
        for earlier, earlier_place in placed[:index]
        if later_place < earlier_place and may_conflict(earlier.node, later.node)
    ]
