"""The search for runs that can be rewound: it steps the machine, and restores it to try another step.

Steps that race with nothing run at once. The search branches only on the others, skips a state that it
has seen, and takes independent regions one at a time.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from ..engine.failures import WaiterFailed, blame
from ..engine.machine import Machine
from ..engine.plan import Work
from ..engine.request import Request
from ..engine.store import Store
from ..engine.waking import Signal
from ..errors import OpError
from ..graph.records import Kind
from ..ops.cells import Cell
from ..ops.queue_state import Queue
from ..program.conflicts import Conflicts
from ..program.flow import Task
from ..program.schedule import Ending
from .budget import Budget
from .exploration import Findings, Partial, state_facts
from .fingerprint import Fingerprints
from .regions import Region, affected, branching_ranks, independent_regions, whole_region

_STEPS_BETWEEN_CLOCK_CHECKS = 64


def written_order(task: Task) -> tuple[tuple[int, ...], int]:
    return task.path, task.node.index


class Rewinder:
    def __init__(
        self, request: Request, store: Store, conflicts: Conflicts, budget: Budget, findings: Findings
    ) -> None:
        self._store = store
        self._conflicts = conflicts
        self._races = conflicts.racing
        self._budget = budget
        self._findings = findings
        self._harmless: list[Task] = []
        self._racing: list[Task] = []
        self._path: list[Task] = []
        forget = collections.deque[Task](maxlen=0).append
        self._machine = Machine(request.plan, store, request.feeds, self._on_ready, Signal(), forget, quiet=True)
        makers = conflicts.accesses.makers
        self._state = {r.name: store.state_of(op) for r, op in makers.items() if r.kind is not Kind.OTHER}
        self._names = sorted({*store.cells, *store.queues})
        self._affected = affected(conflicts) if self._races else []
        self._ranks = branching_ranks(conflicts, self._affected)
        self._has_ranks = len(set(self._ranks.values())) > 1

    def _on_ready(self, task: Task) -> None:
        (self._racing if task.node in self._races else self._harmless).append(task)

    def search(self) -> None:
        if not self._run_harmless():
            return
        regions = independent_regions(self._conflicts, self._affected) if self._races else []
        whole = whole_region(self._conflicts, self._names)
        if len(regions) > 1:
            start = self._save(self._state.values())
            if self._try_factoring(regions, whole, start):
                return
            self._restore(start)
        # With nothing to vary outside the affected steps, only they need a fingerprint.
        self._findings.regions.append({})
        self._search_region(Region(self._affected, whole.fetches, whole.state), self._findings.regions[0], 0)

    def _try_factoring(self, regions: list[Region], whole: Region, start: tuple[Any, ...]) -> bool:
        """Each region is searched with the others finished, which needs one order of theirs that succeeds."""
        if not self._finish(regions) or (witness := self._ending(whole, 0)) is None:
            return False
        owned = {subject for region in regions for subject in (*region.fetches, *region.state)}
        self._findings.fixed = {subject: value for subject, value in witness.facts.items() if subject not in owned}
        place_of = {node: place for place, region in enumerate(regions) for node in region.nodes}
        steps: list[list[Task]] = [[] for _ in regions]
        for task in witness.steps:
            steps[place_of[task.node]].append(task)
        for region, own in zip(regions, steps, strict=True):
            facts = {s: witness.facts[s] for s in (*region.fetches, *region.state) if s in witness.facts}
            option = Partial(facts, tuple(own))
            self._findings.regions.append({option.key(): option})
        self._restore(start)
        self._divide(regions, self._findings.regions)
        return True

    def _divide(self, regions: list[Region], options: list[dict[Hashable, Partial]]) -> None:
        """Halving shares the work of finishing the other regions."""
        if len(regions) == 1:
            self._search_region(regions[0], options[0], len(self._path))
            return
        start, half = self._save(self._state.values()), len(regions) // 2
        self._finish(regions[half:])
        self._divide(regions[:half], options[:half])
        self._restore(start)
        self._finish(regions[:half])
        self._divide(regions[half:], options[half:])

    def _finish(self, regions: list[Region]) -> bool:
        """Run these regions' races in written order."""
        place_of = {node: place for place, region in enumerate(regions) for node in region.nodes}
        waiting: list[list[Task]] = [[] for _ in range(len(regions) + 1)]
        for task in self._racing:
            waiting[place_of.get(task.node, -1)].append(task)
        for self._racing in waiting[:-1]:
            while self._racing:
                self._budget.check_clock()
                if not self._take(min(self._racing, key=written_order)):
                    return False
        self._racing = waiting[-1]
        return True

    def _search_region(self, region: Region, options: dict[Hashable, Partial], own_steps_from: int) -> None:
        state = [self._state[name] for name in region.state if name in self._state]
        changing = list(self._state.values())  # steps after a barrier may write outside the region
        fingerprints = Fingerprints(self._machine, self._conflicts, region, state)
        seen: set[bytes] = set()
        stack: list[tuple[tuple[Any, ...], list[Task]]] = []
        is_alive = True
        while True:
            while is_alive and len(choices := self._choices()) == 1:
                self._budget.check_clock()
                is_alive = self._take(choices[0])
            if is_alive and (fingerprint := fingerprints.take(self._racing) if stack else b"") not in seen:
                seen.add(fingerprint)
                if choices:
                    self._budget.spend_state()
                    choices.sort(key=written_order, reverse=True)
                    stack.append((self._save(changing), choices))
                elif (option := self._ending(region, own_steps_from)) is not None:
                    options.setdefault(option.key(), option)
            while stack and not stack[-1][1]:
                stack.pop()
            if not stack:
                return
            saved, untried = stack[-1]
            self._restore(saved)
            is_alive = self._take(untried.pop())

    def _choices(self) -> list[Task]:
        if not self._has_ranks or not self._racing:
            return self._racing.copy()
        lowest = min(self._ranks[task.node] for task in self._racing)
        return [task for task in self._racing if self._ranks[task.node] == lowest]

    def _take(self, task: Task) -> bool:
        """Step a racing task, then all that it releases. False if the run failed."""
        self._racing.remove(task)
        self._path.append(task)
        try:
            self._machine.step(task)
        except Exception as error:
            self._path.pop()
            self._fail(task, error)
            return False
        return not self._harmless or self._run_harmless()

    def _run_harmless(self) -> bool:
        harmless, step = self._harmless, self._machine.step
        while True:
            for _ in range(_STEPS_BETWEEN_CLOCK_CHECKS):
                if not harmless:
                    return True
                task = harmless.pop()
                if any(access.commutes for access in self._conflicts.by_node.get(task.node, ())):
                    self._budget.spend_state()
                try:
                    step(task)
                except Exception as error:
                    self._fail(task, error)
                    return False
                if task.node.may_suspend or task.node.work is Work.FUNCTION:
                    self._budget.check_clock()
            self._budget.check_clock()

    def _fail(self, task: Task, error: Exception) -> None:
        """Record the failure; then go on a little without that step, since another error could come first."""
        self._findings.add_failure(blame(task, error), [*self._path, task], Ending.FAILED)
        for _ in range(len(self._conflicts.flow.nodes)):
            if isinstance(error, WaiterFailed) or not (self._harmless or self._racing):
                break
            task = (self._harmless or self._racing).pop(0)
            try:
                self._machine.step(task)
                self._path += [task] * (task.node in self._races)
            except Exception as another:
                error = another
                self._findings.add_failure(blame(task, error), [*self._path, task], Ending.FAILED)
        self._harmless.clear()

    def _ending(self, region: Region, own_steps_from: int) -> Partial | None:
        """The region's result once nothing is ready, or None if the run has failed after all."""
        machine = self._machine
        if machine.waiters:
            self._findings.add_failure(machine.deadlock(), self._path, Ending.STOPPED)
            return None
        try:
            facts: dict[Any, Any] = {position: machine.result(position) for position in region.fetches}
        except OpError as error:
            self._findings.add_failure(error, self._path, Ending.FINISHED)
            return None
        return Partial(facts | state_facts(self._store, region.state), tuple(self._path[own_steps_from:]))

    def _save(self, state: Iterable[Cell | Queue]) -> tuple[Any, ...]:
        root = self._machine.root
        parts: Sequence[Any] = [*(root.descendants() if root.children else (root,)), *state]
        saved = [(part.restore, part.save()) for part in parts]
        return saved, tuple(self._racing), tuple(self._machine.waiters), len(self._path)

    def _restore(self, snapshot: tuple[Any, ...]) -> None:
        saved, racing, self._machine.waiters[:], length = snapshot
        for restore, part in saved:
            restore(part)
        self._racing = list(racing)
        del self._path[length:]
