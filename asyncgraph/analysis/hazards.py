"""The conflicts that can change a result: the run's conflicts, less those that are known to be harmless."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..graph.dtypes import DType
from ..graph.ops import Operation
from ..kernels import effects
from ..kernels.cells import state_name
from ..kernels.effects import Kind, Role
from ..runtime.accesses import Access, Resource, role_of
from ..runtime.conflicts import Conflicts
from ..runtime.flow import Flow, Frame, Node, Route
from ..runtime.precedence import Precedence, bits
from .equality import exact_key
from .reach import FETCH, NOWHERE, STATE, SUMMARY, Reach

_ATOMIC_ADDS = frozenset("AssignAddVariableOp AssignSubVariableOp ResourceScatterAdd ResourceScatterSub".split())
_LOCKABLE_ADDS = frozenset("AssignAdd AssignSub ScatterAdd ScatterSub".split())
_ASSIGNS = ("Assign", "AssignVariableOp")
LOG = Resource("the printed output", Kind.OUTSIDE)


class Pair(NamedTuple):
    first: Access
    second: Access
    severity: int
    loop: Frame | None  # set if they race from different iterations of this loop


def is_initializer(op: Operation) -> bool:
    if op.type not in _ASSIGNS or not op.inputs:
        return False
    variable = op.inputs[0].op.name
    return op.name in (variable + "/Assign", variable + "/AssignVariableOp")


class Hazards:
    """Assumes that a variable is initialized, unless its initializer is in the run."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.initializers = {state_name(op.inputs[0].op): op for op in flow.last_of if is_initializer(op)}
        self.conflicts = Conflicts(flow, self.initializers)
        self._severities: dict[Access, int] = {}
        self.by_node: dict[Node, list[Access]] = {}
        writers: dict[str, set[Operation]] = {}
        for node, found in self.conflicts.by_node.items():
            for access in found:
                if access.writes:
                    writers.setdefault(access.resource.name, set()).add(node.operation)
        if not writers:
            return
        self._reach = Reach(self.conflicts)
        self._only_initialized = {name for name, op in self.initializers.items() if writers.get(name) == {op}}
        for node, found in self.conflicts.by_node.items():
            kept = [kept for access in found if access.resource.name in writers for kept in self._refine(access)]
            if kept:
                self.by_node[node] = kept

    def _refine(self, access: Access) -> Iterator[Access]:
        resource, op = access.resource, access.node.operation
        if access.on_behalf:
            return
        if resource.name == effects.PYTHON_STATE:
            called = {kind for call in op.attrs.get("_calls", ()) for kind in call.outside}
            is_print = (called or {op.type}) <= effects.PRINT_OPS
            yield self._rated(access._replace(resource=LOG, writes=is_print), SUMMARY)
            if not is_print:
                yield access
        elif access.writes and resource.kind is Kind.QUEUE:
            yield from (access._replace(resource=resource._replace(facet=end)) for end in _queue_ends(op))
        elif access.writes:
            yield access._replace(commutes=_commutes(op))
        elif (severity := self._read_severity(access)) > NOWHERE:
            for facet in _queue_ends(op) if resource.kind is Kind.QUEUE else ("",):
                yield self._rated(
                    access._replace(resource=resource._replace(facet=facet)) if facet else access, severity
                )

    def _rated(self, access: Access, severity: int) -> Access:
        self._severities[access] = severity
        return access

    def _read_severity(self, access: Access) -> int:
        node, name = access.node, access.resource.name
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
        if access.position < 0:
            return (
                STATE if node.operation.type.startswith("PyFunc") and self._acts(node) else self._reach.of_output(node)
            )
        if node.route is Route.SWITCH and access.position == 1:
            return STATE  # two Switches of one cond may then disagree
        return self._reach.of_input(node, access.position)

    def _acts(self, node: Node) -> bool:
        """A function that reads outside state may fail on it, or act on it."""
        return any(a.writes for a in self.conflicts.by_node[node]) or self._reach.of_output(node) < FETCH

    def _sees_only_initial_value(self, access: Access, role: Role) -> bool:
        """`initialized_value()` gives the initial value, whether it runs before the initializer or after."""
        name = access.resource.name
        if role is Role.EXISTS:
            return access.node in self._initial_value_tests
        accesses, stack, seen = self.conflicts.accesses, [(access.node, access.position)], set()
        while stack:
            node, position = stack.pop()
            if node.route is Route.SWITCH and position == 0:
                test = self.conflicts.conditions.predicate(node, 1, 1).source
                if self._initial_value_tests.get(test) == name:
                    continue
            source = node.inputs[position]
            if source.operation is self.initializers[name].inputs[0].op or not source.inputs:
                return False
            if source not in seen:
                seen.add(source)
                for place in range(len(source.inputs)):
                    held = accesses.held_by_input(source, place)
                    if any(resource.name == name for resource in held.refs + held.aliases):
                        stack.append((source, place))
        return True

    @functools.cached_property
    def _initial_value_tests(self) -> dict[Node, str]:
        """The is-initialized tests whose cond falls back on the variable's initial value."""
        tests = {}
        for node in self.flow.nodes:
            if node.route is Route.SWITCH:
                test = self.conflicts.conditions.predicate(node, 1, 1).source
                if test.operation.type in ("IsVariableInitialized", "VarIsInitializedOp") and test.inputs:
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
        for rivalry in precedence.rivalries():
            for loop, mask in ((None, rivalry.unordered), *rivalry.across):
                if mask:
                    nearest = {mask.bit_length() - 1, (mask & writes).bit_length() - 1} - {-1}
                    for bit in sorted(nearest.union(bits(mask & ~paired))):
                        first, second = accesses[bit], accesses[rivalry.bit]
                        pairs.append(Pair(first, second, self._severity(first, second), loop))
                    paired |= mask
        return [pair for pair in pairs if pair.severity > NOWHERE]

    def _severity(self, first: Access, second: Access) -> int:
        rated = [self._severities[access] for access in (first, second) if access in self._severities]
        if rated:
            return max(rated)
        if first.resource.kind is Kind.MERGE:
            merge = self.flow.last_of[self.flow.graph.get_operation_by_name(first.resource.name)]
            return self._reach.of_output(merge)
        nodes = first.node, second.node
        if all(node.operation.type in ("QueueDequeue", "QueueDequeueV2", "IteratorGetNext") for node in nodes):
            # The same elements go either way; only who gets which differs.
            onward = max(map(self._reach.of_output, nodes))
            return onward if onward >= FETCH else STATE
        return STATE


def _queue_ends(op: Operation) -> tuple[str, ...]:
    """A FIFO queue's two ends commute: a dequeue gets the same element whether or not it had to wait."""
    if op.type in effects.ADDING_OPS:
        return ("back",)
    if op.type in effects.TAKING_OPS:
        return ("front",)
    if op.type in effects.CLOSING_OPS:
        return "back", "closed"
    return ("closed",) if op.type.startswith("QueueIsClosed") else ("front", "back")


def _commutes(op: Operation) -> Hashable:
    if op.type in _ATOMIC_ADDS or (op.type in _LOCKABLE_ADDS and op.attrs.get("use_locking")):
        dtype = op.attrs.get("T", op.attrs.get("dtype", op.inputs[-1].dtype))
        return "integer add" if isinstance(dtype, DType) and dtype.is_integer else None
    if op.type in _ASSIGNS and op.inputs[-1].op.type == "Const" and op.inputs[-1].op.attrs.get("value") is not None:
        return exact_key(op.inputs[-1].op.attrs["value"], signed_zeros=True)
    return None
