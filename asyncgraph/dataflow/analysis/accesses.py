"""Which state each step may read or write, found by following refs, aliases and handles along edges."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ...core.access import Access
from ...core.walk import reachable
from ..graph import dtypes
from ..graph.ops import Operation
from ..graph.records import Kind, Move, Role, Route, Take
from ..ops.cells import state_name
from ..ops.keys import PYTHON_STATE, KeySpace
from .calls import Call
from .flow import READ_HALF, WRITE_HALF, Flow, Node


class Resource(NamedTuple):
    name: str
    kind: Kind
    facet: str = ""  # a part of it that can change without the rest

    @property
    def buffer(self) -> Resource:
        return Resource(self.name, Kind.BUFFER)


@dataclasses.dataclass(slots=True, unsafe_hash=True)
class OpAccess(Access):
    step: Node
    resource: Resource
    position: int = -1  # the input that it goes through
    side: int | None = None  # it happens only when input 0 has this truth value
    assumed: bool = False  # the op's type is unknown, so the write is a guess
    on_behalf: bool = False  # the step makes it while serving a waiting queue op


class Held(NamedTuple):
    """The state that a tensor may stand for."""

    refs: tuple[Resource, ...] = ()  # ref variables themselves, and handles
    aliases: tuple[Resource, ...] = ()  # buffers of ref variables, and what a dataset's functions read
    changes: tuple[Resource, ...] = ()  # what a dataset's functions write

    def joined(self, other: Held) -> Held:
        return other if self is NOTHING or self == other else Held(*map(_union, self, other))

    def variables(self) -> tuple[Resource, ...]:
        if not self.refs:
            return self.aliases
        return _union([ref for ref in self.refs if ref.kind is Kind.REF_VARIABLE], self.aliases)

    def dereferenced(self) -> Held:
        if not any(ref.kind is Kind.REF_VARIABLE for ref in self.refs):
            return self
        return Held(tuple(r for r in self.refs if r.kind is not Kind.REF_VARIABLE), self.variables(), self.changes)


NOTHING = Held()

PYTHON = Resource(PYTHON_STATE, Kind.OUTSIDE)

AHEAD = Resource("", Kind.OTHER)  # among what a dataset reads, it says that the dataset works ahead of its taker


def _union(first: Iterable[Resource], second: Iterable[Resource]) -> tuple[Resource, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def role_of(node: Node, position: int) -> Role:
    if not node.is_op:
        return Role.ALIAS
    record = node.operation.record
    if node.part == READ_HALF or (node.part == WRITE_HALF and position >= len(record.roles)):
        return Role.READ
    return record.role(node.operation, position)


def created_by(op: Operation) -> Resource | None:
    record, kind = op.record, op.record.creates
    if kind is None and op.attrs:
        is_handle_argument = record.is_placeholder and op.attrs.get("dtype") is dtypes.resource
        if is_handle_argument or (not record.is_known and "shared_name" in op.attrs):
            kind = Kind.OTHER
    return None if kind is None else Resource(state_name(op), kind)


class Accesses:
    """The accesses of a flow. `unset` names the ref variables that start with no buffer.

    `is_dead` says which outputs are known to carry nothing.
    """

    def __init__(
        self,
        flow: Flow,
        unset: Collection[str],
        look_outside: bool = True,
        is_dead: Callable[[Node, int], bool] | None = None,
    ) -> None:
        self.flow = flow
        self.makers: dict[Resource, Operation] = {}
        self.stored: dict[Resource, Held] = {}  # what each container's elements may alias
        self.by_node: dict[Node, list[OpAccess]] = {}
        self.deferred: dict[Node, list[OpAccess]] = {}  # those of each dataset's own functions
        self._unset = unset
        self._is_dead = is_dead
        self._outputs: dict[Node, Held] = {}
        self._by_port: dict[Node, dict[int, Held]] = {}
        self._copied_out: set[Resource] = set()
        self._overwritten = {_origin(node) for op, node in flow.last_of.items() if op.record.in_place}
        if look_outside:
            self._find_elements_from_other_runs()
        repeats = bool(flow.frames)
        while True:  # back edges and containers lead backwards, so go round until nothing is new
            before = (dict(self._outputs), dict(self._by_port)) if repeats else None, dict(self.stored)
            copied = len(self._copied_out)
            for node in flow.nodes:
                if node.route is not Route.FEED:
                    self._visit(node)
            now = (self._outputs, self._by_port) if repeats else None, self.stored
            if before == now and copied == len(self._copied_out):
                break

    def _find_elements_from_other_runs(self) -> None:
        flow = self.flow
        if any(op.record.takes for op in flow.last_of):
            ops = flow.graph.get_operations()
            adding = [op for op in ops if op.record.move is Move.ADD or op.record.container]
            if any(op not in flow.last_of for op in adding):
                self.stored = Accesses(Flow(flow.graph, adding, ()), (), look_outside=False).stored

    @functools.cached_property
    def _keys(self) -> KeySpace:
        return KeySpace([key for node in self.flow.nodes if node.function for key in node.function.keys])

    @functools.cached_property
    def _named_iterators(self) -> Held:
        """Those that a string handle from elsewhere may stand for."""
        makers = [op.inputs[0].op for op in self.flow.graph.get_operations() if op.record.names_iterator and op.inputs]
        return Held(_union(filter(None, map(created_by, makers)), [Resource("iterator by handle", Kind.OTHER)]))

    def held(self, node: Node, port: int) -> Held:
        if node in self._by_port:
            return self._by_port[node].get(port, NOTHING)
        return self._outputs.get(node, NOTHING)

    def held_by_input(self, node: Node, position: int) -> Held:
        return self.held(node.inputs[position], node.ports[position])

    def carrying(self, node: Node, name: str) -> list[int]:
        """The positions of the step's inputs that may stand for the named state."""
        inputs = (self.held_by_input(node, position) for position in range(len(node.inputs)))
        return [position for position, held in enumerate(inputs) if any(r.name == name for part in held for r in part)]

    def containers(self, node: Node) -> tuple[Resource, ...]:
        record = node.operation.record
        if record.named_container is not None:
            return (Resource(state_name(node.operation), record.named_container),)
        return self.held_by_input(node, record.container).refs if len(node.inputs) > record.container else ()

    def _visit(self, node: Node) -> None:
        op, outputs = node.operation, self._outputs
        record = op.record
        found: list[OpAccess] = []
        if op.attrs and "_calls" in op.attrs:
            self._visit_call(node, found)
        else:
            passed = NOTHING
            for position, source in enumerate(node.inputs):
                if source in outputs and (held := self.held(source, node.ports[position])) is not NOTHING:
                    if self._is_dead is not None and self._is_dead(source, node.ports[position]):
                        continue
                    handed_on = self._use(node, position, held, found)
                    passed = passed if handed_on is NOTHING else passed.joined(handed_on)
                    if record.pairs_ports or node.part == READ_HALF:
                        self._by_port[node] = {**self._by_port.get(node, {}), position: handed_on}
            if node.is_op and (op.attrs or record.kernel is None or record.move):
                passed = self._own_effects(node, passed, found)
            if self._overwritten and node in self._overwritten and passed is NOTHING:
                passed = Held(aliases=(Resource(op.name, Kind.TENSOR),))
            if passed is not NOTHING:
                outputs[node] = passed
                if record.route is Route.MERGE:
                    self._by_port[node] = {0: passed}
        if found:
            self.by_node[node] = [access for access in found if access.resource.kind is not Kind.LOCAL]

    def _use(self, node: Node, position: int, held: Held, found: list[OpAccess]) -> Held:
        """Record what the step does through one input; return what it hands on."""
        op, role = node.operation, role_of(node, position)
        if role is Role.READ and not held.refs:
            found += _reading(node, position, held)
            return NOTHING
        ref_variables = [ref for ref in held.refs if ref.kind is Kind.REF_VARIABLE]
        handles = [ref for ref in held.refs if ref.kind is not Kind.REF_VARIABLE]
        if role in (Role.READ, Role.MAYBE_ALIAS):
            found += [OpAccess(node, variable, False, position) for variable in held.variables()]
        if role is Role.READ:
            unknown = not op.record.is_known
            found += [OpAccess(node, handle, unknown, position, assumed=unknown) for handle in handles]
            return held if node.part == READ_HALF and position < len(op.record.roles) else NOTHING
        if role is Role.WRITE:
            rule = None if node.part else op.record.commutes
            mark = rule(op, node.constant_input(-1)) if rule else None
            found += [OpAccess(node, r, True, position, commutes=mark) for r in _union(held.refs, held.aliases)]
            for variable in ref_variables if op.record.overwrites else ():
                if variable.name in self._unset or not op.attrs.get("validate_shape", True):
                    found.append(OpAccess(node, variable.buffer, True, position))
            return held if position == 0 and op.record.returns_ref else NOTHING
        if role is Role.REF:
            return held
        if role is not Role.IGNORE:
            found += [OpAccess(node, variable.buffer, False, position) for variable in ref_variables]
        if role in (Role.EXISTS, Role.SHAPE):
            found += [OpAccess(node, handle, False, position) for handle in handles]
        if role is Role.PUT:
            for container in self.containers(node):
                self.stored[container] = self.stored.get(container, NOTHING).joined(held.dereferenced())
        return held.dereferenced() if role in (Role.ALIAS, Role.MAYBE_ALIAS) else NOTHING

    def _own_effects(self, node: Node, passed: Held, found: list[OpAccess]) -> Held:
        """Record what the step does whatever its inputs hold."""
        op, record = node.operation, node.operation.record
        if not found and (resource := created_by(op)) is not None:
            self.makers.setdefault(resource, op)
            return Held((resource,))
        if "_prefetches" in op.attrs and passed is not NOTHING:
            return passed.joined(Held(aliases=(AHEAD,)))
        if record.finds_iterator and passed is NOTHING:
            return self._named_iterators
        if (function := op.attrs.get("_function")) is not None:
            mark = "declared" if function.commutes else None
            found += [
                OpAccess(node, Resource(name, Kind.OUTSIDE), key.writes, assumed=key.is_open, commutes=mark)
                for key in function.keys
                for name in self._keys.touched_by(key)
            ]
        elif record.prints or record.calls_python:
            found.append(OpAccess(node, PYTHON, True))
        elif record.named_container is not None:
            found.append(OpAccess(node, self.containers(node)[0], record.move is not Move.COUNT))
        for container in self.containers(node) if self.stored else ():
            elements = self.stored.get(container, NOTHING)
            if record.takes is Take.ALIAS and elements is not NOTHING:
                passed = passed.joined(elements)
            elif record.takes is Take.COPY:
                self._copied_out.add(container)
                found += _reading(node, 0, elements)
            if record.takes is not Take.COPY and container in self._copied_out and record.move is not None:
                found += [OpAccess(node, variable, False, 0, on_behalf=True) for variable in elements.aliases]
        return passed

    def _visit_call(self, node: Node, found: list[OpAccess]) -> None:
        ports: dict[int, Held] = {}
        calls: list[Call] = node.operation.attrs["_calls"]
        inputs = [self.held_by_input(node, position) for position in range(len(node.inputs))]
        for position, held in enumerate(inputs):
            found += _reading(node, position, held.dereferenced())
            for call in calls if held is not NOTHING else ():
                if position in call.reads or position in call.writes:
                    found += [
                        OpAccess(node, ref, position in call.writes, position, call.side, position in call.assumed)
                        for ref in held.refs
                        if ref.kind is not Kind.REF_VARIABLE
                    ]
                for port in sorted(output for output, source in call.returns if source == position):
                    ports[port] = ports.get(port, NOTHING).joined(held.dereferenced())
        found += [OpAccess(node, PYTHON, True, side=call.side) for call in calls if call.prints or call.calls_python]
        if calls[0].is_deferred:  # the dataset carries its accesses to whatever takes an element
            reads, writes = (
                [a.resource for a in found if a.writes is w and a.resource != PYTHON] for w in (False, True)
            )
            ports = (
                {0: Held((), _union(reads, ([AHEAD] if calls[0].is_parallel else [])), _union(writes, ()))}
                if reads or writes
                else {}
            )
            self.deferred[node] = [a for a in found if a.position and a.resource != PYTHON]
            found.clear()
        if ports:
            self._outputs[node], self._by_port[node] = NOTHING, ports


def _reading(node: Node, position: int, held: Held) -> list[OpAccess]:
    found = [OpAccess(node, resource, False, position) for resource in held.aliases]
    return found + [OpAccess(node, resource, True, position) for resource in held.changes] if held.changes else found


def _origin(node: Node) -> Node:
    """The step that made the buffer of a step's first input."""
    chain = reachable(
        node.inputs[:1], lambda n: n.inputs[:1] if n.is_op and n.inputs and role_of(n, 0) is Role.ALIAS else ()
    )
    return [node, *chain][-1]
