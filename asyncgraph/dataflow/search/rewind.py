"""The search for runs that can be rewound: it is the policy of one run, whose machine it restores to try another step.

Steps that race with nothing run at once. The search branches only on the others, skips a state that it has seen, and
takes independent regions one at a time.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.equality import snapshot
from ...core.schedule import Ending
from ...errors import OpError
from ...policies.setting import Setting
from ...search.budget import Budget, Spent
from ...search.exploration import Findings, Partial, uncomparable
from ..analysis.accesses import Resource
from ..analysis.flow import MERGE_ROUTE, PLAIN_ROUTE, Flow, Node, OpStep, written_order
from ..analysis.regions import Region, affected, branching_ranks, independent_regions, whole_region
from ..executor.plan import Work
from ..executor.request import Request
from ..executor.run import Environment, Run
from ..executor.trace import Trace
from ..graph.records import Kind
from ..ops.cells import Cell
from ..ops.queue_state import Queue
from .fingerprint import Fingerprints
from .outcomes import state_facts
from .symmetry import loose_writes, unused_reads

_DOOMED_STEPS = 20_000  # how far it goes past failures, to see which other errors could have come first

Steps = Sequence[OpStep]  # racing steps that are taken together


class _Branch(Exception):
    """Only racing steps are ready, and the search has yet to choose."""


class _Extent(NamedTuple):
    """The part of the machine that some steps can change."""

    slots: list[slice]
    counters: list[slice]
    state: list[Cell | Queue]


class Rewinder:
    def __init__(
        self, request: Request, setting: Setting, environment: Environment, budget: Budget, findings: Findings
    ) -> None:
        conflicts = self._conflicts = setting.conflicts
        store = self._store = environment.store
        self._budget = budget
        self._findings = findings
        makers = conflicts.accesses.makers
        self._state = {r.name: store.state_of(op) for r, op in makers.items() if r.kind is not Kind.OTHER}
        unset = [name for name, cell in store.cells.items() if cell.buffer is None]
        self._races = conflicts.racing.keys() - unused_reads(conflicts, unset) if conflicts.racing else set()
        self._loose = loose_writes(conflicts, self._races) if self._races else {}
        self._commuting = {
            node for node, found in conflicts.by_node.items() if found and found[0].commutes and not node.frame.loops
        }
        self._affected = affected(conflicts) if conflicts.racing else []
        self._ranks = branching_ranks(conflicts, self._affected)
        self._has_ranks = len(set(self._ranks.values())) > 1
        self._harmless: list[OpStep] = []
        self._racing: list[OpStep] = []
        self._chosen: list[OpStep] = []  # the last goes first
        self._path: list[OpStep] = []
        self._unread: frozenset[Resource] = frozenset()  # a loose write has just been made, for some step to read
        self._is_doomed = False  # a step on this path has failed, and is taken as not having run yet
        self._doomed_steps = _DOOMED_STEPS + len(conflicts.flow.nodes)
        self._trace = Trace(setting, "explore", 0)
        self._trace.truncated = True
        self._run = Run(self._trace, request.feeds, lambda _: self, environment)
        self._machine = self._run.machine

    def add(self, task: OpStep) -> None:
        (self._racing if task.node in self._races else self._harmless).append(task)

    def pick(self) -> OpStep:
        if self._harmless:
            task = self._harmless.pop()
            if task.node in self._commuting:
                self._budget.spend_state()
            elif task.node.may_suspend or task.node.work is Work.FUNCTION:
                self._budget.check_clock()
            return task
        if not self._chosen:
            raise _Branch
        task = self._chosen.pop()
        self._racing.remove(task)
        self._path.append(task)
        return task

    def search(self) -> None:
        if not self._take(()):
            return
        whole = whole_region(self._conflicts, sorted({*self._store.cells, *self._store.queues}))
        regions = independent_regions(self._conflicts, self._affected) if self._races and not self._is_doomed else []
        if len(regions) > 1:
            start = self._save(self._extent(self._affected))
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
        steps: list[list[OpStep]] = [[] for _ in regions]
        for task in witness.steps:
            steps[place_of[task.node]].append(task)
        for region, own in zip(regions, steps, strict=True):
            facts = {s: witness.facts[s] for s in (*region.fetches, *region.state) if s in witness.facts}
            option = Partial(facts, tuple(own))
            self._findings.regions.append({option.key(): option})
        self._restore(start)
        self._divide(regions, self._findings.regions, _are_apart(self._conflicts.flow, regions, self._affected))
        return True

    def _divide(self, regions: list[Region], options: list[dict[Hashable, Partial]], are_apart: bool) -> None:
        """Halving shares the work of finishing the other regions, where some step waits for them."""
        if are_apart:
            place_of = {node: place for place, region in enumerate(regions) for node in region.nodes}
            ready: list[list[OpStep]] = [[] for _ in regions]
            for task in self._racing:
                ready[place_of[task.node]].append(task)
            for region, found, self._racing in zip(regions, options, ready, strict=True):
                start = self._search_region(region, found, 0)
                self._restore(start)
        elif len(regions) == 1:
            self._search_region(regions[0], options[0], len(self._path))
        else:
            start, half = (
                self._save(self._extent([node for region in regions for node in region.nodes])),
                len(regions) // 2,
            )
            self._finish(regions[half:])
            self._divide(regions[:half], options[:half], False)
            self._restore(start)
            self._finish(regions[:half])
            self._divide(regions[half:], options[half:], False)

    def _finish(self, regions: list[Region]) -> bool:
        """Run these regions' races in written order."""
        place_of = {node: place for place, region in enumerate(regions) for node in region.nodes}
        waiting: list[list[OpStep]] = [[] for _ in range(len(regions) + 1)]
        for task in self._racing:
            waiting[place_of.get(task.node, -1)].append(task)
        for self._racing in waiting[:-1]:
            while self._racing:
                if not self._take([min(self._racing, key=written_order)]) or self._is_doomed:
                    return False
        self._racing = waiting[-1]
        return True

    def _search_region(self, region: Region, options: dict[Hashable, Partial], own_steps_from: int) -> tuple[Any, ...]:
        """Returns the state that it started from."""
        state = [self._state[name] for name in region.state if name in self._state]
        fingerprints, extent = Fingerprints(self._machine, self._conflicts, region, state), self._extent(region.nodes)
        readers: dict[Resource, list[Node]] = {}
        for node in region.nodes if self._loose else ():
            for access in self._conflicts.by_node[node] if node in self._races else ():
                readers.setdefault(access.resource, []).extend(
                    [node] if not access.writes or not node.operation.record.overwrites else []
                )
        seen: set[Hashable] = set()
        start, is_alive = self._save(extent), True
        stack: list[tuple[tuple[Any, ...], list[Steps]]] = []
        while True:
            while is_alive and len(choices := self._choices(self._racing)) == 1 and not self._loose:
                is_alive = self._take(choices)
            if is_alive:
                fingerprint, distinct = fingerprints.take(self._racing)
                if (key := (fingerprint, self._unread, self._is_doomed)) not in seen:
                    seen.add(key)
                    if self._racing:
                        self._budget.spend_state()
                        stack.append((self._save(extent), self._moves(self._choices(distinct), readers)))
                    elif not self._is_doomed and (option := self._ending(region, own_steps_from)) is not None:
                        options.setdefault(option.key(), option)
            while stack and not stack[-1][1]:
                stack.pop()
            if not stack:
                return start
            saved, untried = stack[-1]
            self._restore(saved)
            is_alive = self._take(untried.pop())

    def _choices(self, ready: list[OpStep]) -> list[OpStep]:
        if not self._has_ranks or not ready:
            return ready.copy()
        lowest = min(self._ranks[task.node] for task in ready)
        return [task for task in ready if self._ranks[task.node] == lowest]

    def _moves(self, choices: list[OpStep], readers: Mapping[Resource, list[Node]]) -> list[Steps]:
        """The last goes first. A loose write goes alone, for a step to read, or after all the others that are ready."""
        choices.sort(key=written_order, reverse=True)
        if not self._loose:
            return [(task,) for task in choices]
        moves: list[Steps] = []
        waiting, ready = self._machine.root.waiting, set(self._racing)
        for task in choices:
            resource = self._loose.get(task.node)
            if resource is None:
                moves.append((task,))
            elif resource not in self._unread:
                others = [each for each in self._racing if each is not task and self._loose.get(each.node) == resource]
                moves.append((*others, task))
                if others and any(
                    node.frame.loops or node in ready or waiting[node.counter] for node in readers[resource]
                ):
                    moves.append(_ToBeRead((task,)))
        return moves

    def _take(self, move: Steps) -> bool:
        """Take racing steps, each followed by the harmless ones that it releases. False if the path ends here."""
        self._chosen = list(reversed(move))
        if type(move) is _ToBeRead:
            self._unread |= {self._loose[move[0].node]}
        elif self._unread:
            self._unread -= {access.resource for task in move for access in self._conflicts.by_node[task.node]}
        while self._harmless or self._chosen:
            self._budget.check_clock()
            self._doomed_steps -= self._is_doomed
            if self._is_doomed and self._doomed_steps < 0:
                return False
            try:
                self._run.advance()
            except _Branch:
                break
            except Spent:
                raise
            except Exception as error:
                if not self._fail(error):
                    return False
        return True

    def _fail(self, error: Exception) -> bool:
        """Record the failure. True if the search can go on without that step, since another error could come first."""
        task = self._trace.failed
        assert task is not None
        if self._path[-1:] == [task]:
            self._path.pop()
        self._findings.add_failure(error, [*self._path, task], Ending.FAILED)
        self._is_doomed = True
        return getattr(error, "op", task.op) is task.op and not (task.node.work is Work.QUEUE and task.op.record.moved)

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
        if machine.plan.functions:
            facts, opaque = snapshot(facts)
            self._findings.evidence.doubt(uncomparable(opaque) if opaque and self._races else None)
        return Partial(facts | state_facts(self._store, region.state), tuple(self._path[own_steps_from:]))

    def _extent(self, nodes: Sequence[Node]) -> _Extent:
        following = self._conflicts.flow.downstream(nodes)
        outer = {node for node in following if not node.frame.loops}
        outer.update(consumer for node in following for _, consumer, _ in node.edges if consumer.index < 0)
        slots = [
            (n.first, n.end if n.may_be_dead or n.index < 0 or n.route is not PLAIN_ROUTE else n.first + len(n.inputs))
            for n in outer
        ]
        names = {access.resource.name for node in following for access in self._conflicts.by_node.get(node, ())}
        return _Extent(
            _spans(slots),
            _spans([(n.counter, n.counter + 1 + (n.route is MERGE_ROUTE)) for n in outer]),
            [self._state[name] for name in names & self._state.keys()],
        )

    def _save(self, extent: _Extent) -> tuple[Any, ...]:
        machine, root = self._machine, self._machine.root
        parts: Sequence[Any] = [*(list(root.descendants())[1:] if root.children else ()), *extent.state]
        lists = [(root.slots, span, root.slots[span]) for span in extent.slots]
        lists += [(root.waiting, span, root.waiting[span]) for span in extent.counters]
        rest = machine.ready, self._unread, self._is_doomed, len(self._path)
        return (
            lists,
            [(part, part.save()) for part in parts],
            dict(root.children),
            tuple(self._racing),
            tuple(machine.waiters),
            rest,
        )

    def _restore(self, saved: tuple[Any, ...]) -> None:
        machine = self._machine
        lists, parts, children, racing, machine.waiters[:], (machine.ready, self._unread, self._is_doomed, length) = (
            saved
        )
        for whole, span, items in lists:
            whole[span] = items
        for part, state in parts:
            part.restore(state)
        machine.root.children, self._racing = dict(children), list(racing)
        self._harmless.clear()
        del self._path[length:]


class _ToBeRead(tuple[OpStep]):
    __slots__ = ()


def _spans(ranges: list[tuple[int, int]]) -> list[slice]:
    """Slices that cover the ranges. Those that lie close are joined."""
    spans: list[slice] = []
    for start, end in sorted(ranges):
        if spans and start <= spans[-1].stop + 16:
            spans[-1] = slice(spans[-1].start, max(end, spans[-1].stop))
        elif start < end:
            spans.append(slice(start, end))
    return spans


def _are_apart(flow: Flow, regions: list[Region], nodes: list[Node]) -> bool:
    """Whether each region can run to its end alone, and all that waits for several does nothing."""
    place_of, members = {node: place for place, region in enumerate(regions) for node in region.nodes}, set(nodes)
    for node in nodes:
        if node not in place_of and (node.inputs or node.operation.outputs):
            return False
        if node in place_of and any(
            source in members and place_of.get(source) != place_of[node] for source in node.sources()
        ):
            return False
    return True
