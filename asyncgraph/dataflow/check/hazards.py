"""The conflicts that can change a result: the run's conflicts, less those that are known to be harmless."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...core.clocks import bits
from ...core.walk import reachable
from ..analysis.accesses import AHEAD, PYTHON, OpAccess, Resource, role_of
from ..analysis.conflicts import Conflicts
from ..analysis.flow import Flow, Frame, Node
from ..analysis.precedence import Precedence
from ..graph.ops import Operation, Tensor
from ..graph.records import Kind, Move, Role, Route, Take
from ..ops.cells import state_name
from ..ops.recalling import loop_gone_back_through
from .reach import FETCH, NOWHERE, STATE, SUMMARY, Reach

LOG = Resource("the printed output", Kind.OUTSIDE)


class Pair(NamedTuple):
    first: OpAccess
    second: OpAccess
    severity: int
    loop: Frame | None  # set if they race from different iterations of this loop


class Known(NamedTuple):
    """What a live call shows that its graph does not."""

    truths: tuple[tuple[Tensor, bool], ...] = ()  # the values of its boolean placeholders
    logged: tuple[int, ...] = ()  # the positions of fetches that TensorFlow's own hooks make, and allow to be stale


NOTHING_KNOWN = Known()


def is_seeded(op: Operation) -> bool:
    return op.record.is_random and bool(op.attrs.get("seed") or op.attrs.get("seed2"))


def is_initializer(op: Operation) -> bool:
    if not op.record.overwrites or not op.inputs:
        return False
    variable = op.inputs[0].op.name
    return op.name in (variable + "/Assign", variable + "/AssignVariableOp")


class Hazards:
    """Assumes that a variable is initialized, unless its initializer is in the run."""

    def __init__(self, flow: Flow, known: Known = NOTHING_KNOWN, written_elsewhere: Collection[str] = ()) -> None:
        self.flow = flow
        self.known = known
        self.initializers = {state_name(op.inputs[0].op): op for op in flow.last_of if is_initializer(op)}
        self.conflicts = Conflicts(flow, self.initializers, known.truths)
        self._severities: dict[OpAccess, int] = {}
        self.by_node: dict[Node, list[OpAccess]] = {}
        writers: dict[str, set[Operation]] = {name: set() for name in written_elsewhere}
        for node, found in self.conflicts.by_node.items():
            for access in found:
                if access.writes:
                    writers.setdefault(access.resource.name, set()).add(node.operation)
        self.written = {name for name, ops in writers.items() if ops}
        self._only_initialized = {name for name, op in self.initializers.items() if writers.get(name) == {op}}
        for node, found in self.conflicts.by_node.items() if writers else ():
            kept = [kept for access in found if access.resource.name in writers for kept in self._refine(access)]
            if kept:
                self.by_node[node] = kept
        # TensorFlow's iterations share one stream for each seeded op, though the executor's do not.
        for node in flow.nodes if flow.frames else ():
            if node.frame.loops and is_seeded(node.operation) and not self.conflicts.conditions.is_dead(node):
                draw = OpAccess(node, Resource(node.operation.name, Kind.GENERATOR), True)
                self.by_node.setdefault(node, []).append(self._rated(draw, self._reach.of_output(node)))

    @functools.cached_property
    def _reach(self) -> Reach:
        return Reach(self.conflicts.accesses, self.known.logged)

    @functools.cached_property
    def _for_loops(self) -> set[Node]:
        return set(reachable([node for node in self.flow.nodes if node.frame.loops], lambda node: node.inputs))

    def _refine(self, access: OpAccess) -> Iterator[OpAccess]:
        resource, op = access.resource, access.step.operation
        if access.on_behalf:
            return
        # A FIFO queue's two ends commute: a dequeue gets the same element whether or not it had to wait.
        facets = (op.record.move or Move.COUNT).value if resource.kind is Kind.QUEUE else ()
        parts = [dataclasses.replace(access, resource=resource._replace(facet=facet)) for facet in facets] or [access]
        if resource == PYTHON:
            is_print = not any(each.calls_python for each in op.attrs.get("_calls", (op.record,)))
            yield self._rated(dataclasses.replace(access, resource=LOG, writes=is_print), SUMMARY)
            if not is_print:
                yield access
        elif access.writes:
            yield from parts
        elif (severity := self._read_severity(access)) > NOWHERE:
            yield from (self._rated(part, severity) for part in parts)

    def _rated(self, access: OpAccess, severity: int) -> OpAccess:
        self._severities[access] = severity
        return access

    def _read_severity(self, access: OpAccess) -> int:
        node, name = access.step, access.resource.name
        role = role_of(node, access.position) if access.position >= 0 else Role.READ
        if name in self.initializers:
            if name in self._only_initialized and self._sees_only_initial_value(access, role):
                return NOWHERE
            if role is not Role.EXISTS:
                return STATE  # it may come before the initializer, and fail
        elif role is Role.EXISTS:
            return NOWHERE
        if access.resource.kind is Kind.BUFFER and role is not Role.EXISTS:
            return max(self._reach.of_output(node), FETCH)  # which buffer it gets decides shapes as well
        if role is Role.SHAPE:
            return self._reach.of_shape(node, access.position)
        if node.operation.record.move is Move.COUNT and node.operation.record.takes is None:
            return self._reach.of_output(node)  # a queue's size
        if access.position < 0:
            return STATE if "_function" in node.operation.attrs and self._acts(node) else self._reach.of_output(node)
        if node.route is Route.SWITCH and access.position == 1:
            return STATE  # two Switches of one cond may then disagree
        if node.operation.record.takes is Take.COPY and access.resource not in self.conflicts.accesses.containers(node):
            return max(self._reach.of_output(node), FETCH)  # an element, or what a dataset makes it from
        return self._reach.of_input(node, access.position)

    def _acts(self, node: Node) -> bool:
        """A function that reads outside state may fail on it, or act on it."""
        return any(a.writes for a in self.conflicts.by_node[node]) or self._reach.of_output(node) < FETCH

    def _sees_only_initial_value(self, access: OpAccess, role: Role) -> bool:
        """`initialized_value()` gives the initial value, whether it runs before the initializer or after."""
        name = access.resource.name
        if role is Role.EXISTS:
            return access.step in self._initial_value_tests

        def is_guarded(node: Node, position: int) -> bool:
            is_data = node.route is Route.SWITCH and position == 0
            return (
                is_data
                and self._initial_value_tests.get(self.conflicts.conditions.predicate(node, 1, 1).source) == name
            )

        def carriers(use: tuple[Node, int]) -> list[tuple[Node, int]]:
            source = use[0].inputs[use[1]]
            return [] if is_guarded(*use) else [(source, p) for p in self.conflicts.accesses.carrying(source, name)]

        uses = reachable([(access.step, access.position)], carriers)
        return all(is_guarded(node, position) or node.inputs[position].inputs for node, position in uses)

    @functools.cached_property
    def _initial_value_tests(self) -> dict[Node, str]:
        """The is-initialized tests whose cond falls back on the variable's initial value."""
        tests = {}
        for node in self.flow.nodes:
            if node.route is Route.SWITCH:
                test = self.conflicts.conditions.predicate(node, 1, 1).source
                if Role.EXISTS in test.operation.record.roles and test.inputs:
                    name = state_name(test.operation.inputs[0].op)
                    if name in self.initializers and node.operation.inputs[0] is self.initializers[name].inputs[-1]:
                        tests[test] = name
        return tests

    def pairs(
        self,
        order: Sequence[Node] | None = None,
        extra: Mapping[Node, Sequence[Node]] | None = None,
        serial: Collection[Frame] = (),
    ) -> list[Pair]:
        """Racing pairs: not all, which can be quadratic, but some for every access that races."""
        precedence = Precedence(self.flow, self.by_node, self.conflicts.conditions, order, extra, serial)
        accesses = precedence.accesses
        writes = int("".join("01"[access.writes] for access in reversed(accesses)) or "0", 2)
        pairs, paired = [], 0

        @functools.cache
        def unordered_in(loops: tuple[Frame, ...]) -> list[int]:
            supposing = Precedence(self.flow, self.by_node, self.conflicts.conditions, order, extra, serial, loops)
            return [standing.unordered for standing in supposing.standings()]

        def is_harmless(bit: int, other: int) -> bool:
            ordering = (loops for loops in self._loops_in_step if not unordered_in(loops)[bit] >> other & 1)
            return self._is_unused_if_late(accesses[bit], accesses[other], extra, ordering)

        for standing in precedence.standings():
            for loop, mask in ((None, standing.unordered), *standing.across):
                if mask and loop is None and self.flow.frames:
                    mask ^= sum(1 << bit for bit in bits(mask) if is_harmless(standing.bit, bit))
                if mask:
                    nearest = {mask.bit_length() - 1, (mask & writes).bit_length() - 1} - {-1}
                    for bit in sorted(nearest.union(bits(mask & ~paired))):
                        first, second = accesses[bit], accesses[standing.bit]
                        pairs.append(Pair(first, second, self.severity(first, second), loop))
                    paired |= mask
        return [pair for pair in pairs if pair.severity > NOWHERE]

    @functools.cached_property
    def _loops_in_step(self) -> dict[tuple[Frame, ...], set[Node]]:
        """Each outermost loop with those of its gradients, which run as often, and the steps of their bodies."""
        tests = {node.operation: node for node in self.flow.nodes if node.operation.record.ends_loop}
        families: dict[Node, list[Node]] = {}
        for op, node in tests.items():
            if len(node.frame.loops) == 1 and (forward := loop_gone_back_through(op)) in tests:
                families.setdefault(tests[forward], [tests[forward]]).append(node)
        conditions, found = self.conflicts.conditions, {}
        for family in families.values():
            switches = [node for node in self.flow.nodes if node.route is Route.SWITCH and node.inputs[1] in family]
            going_on = {conditions.predicate(node, 1, 1) for node in switches}
            bodies = {node for node in self.flow.nodes if not going_on.isdisjoint(conditions.of(node))}
            found[tuple(node.frame for node in family)] = bodies
        return found

    def _is_unused_if_late(
        self,
        first: OpAccess,
        second: OpAccess,
        extra: Mapping[Node, Sequence[Node]] | None,
        ordering: Iterable[tuple[Frame, ...]],
    ) -> bool:
        """A read for a loop can outlast the loop's results. If so, and they precede the write, nothing uses it.

        `ordering` has the loops whose bodies, if they run at all, order the two.
        """
        read, write = (second, first) if first.writes else (first, second)
        if read.writes or read.position < 0 or read.step not in self._for_loops or write.step.frame.loops:
            return False
        if read.resource.kind is Kind.BUFFER or read.resource.name in self.initializers:
            return False

        def awaited(node: Node) -> Sequence[Node]:
            return (
                *(node.controls if node.route is Route.MERGE else node.forward_sources()),
                *(extra or {}).get(node, ()),
            )

        @functools.cache
        def before() -> set[Node]:
            return {node for node in reachable(awaited(write.step), awaited) if not self.flow.output_frame(node).loops}

        return any(
            read.step in bodies or self._reach.is_felt_only_through(read.step, read.position, before() | bodies)
            for bodies in itertools.chain(map(self._loops_in_step.__getitem__, ordering), [set[Node]()])
        )

    def dataset_pairs(self) -> Iterator[Pair]:
        """Races of a dataset's functions, with each other or ahead of the run. No control edge can order them."""
        for node, found in self.conflicts.accesses.deferred.items():
            for call in node.operation.attrs["_calls"]:
                draws = [OpAccess(node, Resource(call.name, Kind.GENERATOR), True)] if call.is_seeded else []
                yield from (Pair(a, a, STATE, None) for a in (*found, *draws) if a.writes and call.is_parallel)
        for node, found in self.conflicts.by_node.items():
            for early in found if any(access.resource == AHEAD for access in found) else ():
                others = (a for other, each in self.by_node.items() if other is not node for a in each)
                if early.resource not in self.conflicts.accesses.containers(node):
                    yield from (Pair(early, a, STATE, None) for a in others if early.conflicts_with(a))

    def severity(self, first: OpAccess, second: OpAccess, other: Hazards | None = None) -> int:
        """`other` holds the second access, if that belongs to another run."""
        sides = (self, first), (other or self, second)
        rated = [hazards._severities[access] for hazards, access in sides if access in hazards._severities]
        if rated:
            return max(rated)
        if first.resource.kind is Kind.MERGE:
            merge = self.flow.last_of[self.flow.graph.get_operation_by_name(first.resource.name)]
            return self._reach.of_output(merge)
        if all(_takes_one(access.step.operation) for _, access in sides):
            # The same elements go either way; only who gets which differs.
            onward = max(hazards._reach.of_output(access.step) for hazards, access in sides)
            return onward if onward >= FETCH else STATE
        return STATE


def _takes_one(op: Operation) -> bool:
    return op.record.takes is not None and op.record.moved is None and op.record.roles == (Role.WRITE,)
