"""Which state each step may read or write, found by following refs, aliases and handles along edges.

Two steps conflict when they access one resource and at least one writes. This is the only definition.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from ..graph import dtypes
from ..graph.ops import Operation
from ..kernels import effects
from ..kernels.aliasing import sharpened_role
from ..kernels.cells import state_name
from ..kernels.effects import EFFECTS, PLAIN, Kind, Role, Take
from .flow import READ_HALF, WRITE_HALF, Flow, Node, Route


class Resource(NamedTuple):
    name: str
    kind: Kind
    facet: str = ""  # a part of it that can change without the rest

    @property
    def buffer(self) -> Resource:
        return Resource(self.name, Kind.BUFFER)


class Access(NamedTuple):
    node: Node
    resource: Resource
    writes: bool
    position: int = -1  # the input that it goes through
    side: int | None = None  # it happens only when input 0 has this truth value
    assumed: bool = False  # the op's type is unknown, so the write is a guess
    on_behalf: bool = False  # the step makes it while serving a waiting queue op
    commutes: Hashable = None  # accesses with equal marks give one result in either order


class Held(NamedTuple):
    """The state that a tensor may stand for."""

    refs: tuple[Resource, ...] = ()  # ref variables themselves, and handles
    aliases: tuple[Resource, ...] = ()  # buffers of ref variables

    def joined(self, other: Held) -> Held:
        if self is NOTHING or self == other:
            return other
        return Held(_union(self.refs, other.refs), _union(self.aliases, other.aliases))

    def variables(self) -> tuple[Resource, ...]:
        if not self.refs:
            return self.aliases
        return _union([ref for ref in self.refs if ref.kind is Kind.REF_VARIABLE], self.aliases)

    def dereferenced(self) -> Held:
        if not any(ref.kind is Kind.REF_VARIABLE for ref in self.refs):
            return self
        return Held(tuple(ref for ref in self.refs if ref.kind is not Kind.REF_VARIABLE), self.variables())


NOTHING = Held()


def _union(first: Iterable[Resource], second: Iterable[Resource]) -> tuple[Resource, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def role_of(node: Node, position: int) -> Role:
    if not node.is_op:
        return Role.ALIAS
    if node.part == READ_HALF:
        return Role.READ
    return Role.READ if node.part == WRITE_HALF and position else sharpened_role(node.operation, position)


def created_by(op: Operation) -> Resource | None:
    kind = EFFECTS.get(op.type, PLAIN).creates
    if kind is None and op.type not in effects.STAGING_OPS:
        is_handle_argument = op.type == "Placeholder" and op.attrs.get("dtype") is dtypes.resource
        if is_handle_argument or (op.type not in EFFECTS and "shared_name" in op.attrs and not op.inputs):
            kind = Kind.OTHER
    return None if kind is None else Resource(state_name(op), kind)


class Accesses:
    """The accesses of a flow. `unset` names the ref variables that start with no buffer."""

    def __init__(self, flow: Flow, unset: Collection[str], look_outside: bool = True) -> None:
        self.flow = flow
        self.makers: dict[Resource, Operation] = {}
        self.stored: dict[Resource, Held] = {}  # what each container's elements may alias
        self.by_node: dict[Node, list[Access]] = {}
        self._unset = unset
        self._outputs: dict[Node, Held] = {}
        self._by_port: dict[Node, dict[int, Held]] = {}
        self._copied_out: set[Resource] = set()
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
        if any(op.type in effects.TAKING_OPS for op in flow.last_of):
            adding = [op for op in flow.graph.get_operations() if op.type in effects.ADDING_OPS]
            if any(op not in flow.last_of for op in adding):
                self.stored = Accesses(Flow(flow.graph, adding, ()), (), look_outside=False).stored

    def held(self, node: Node, port: int) -> Held:
        if node in self._by_port:
            return self._by_port[node].get(port, NOTHING)
        return self._outputs.get(node, NOTHING)

    def held_by_input(self, node: Node, position: int) -> Held:
        return self.held(node.inputs[position], node.ports[position])

    def containers(self, node: Node) -> tuple[Resource, ...]:
        op = node.operation
        if op.type in effects.STAGING_OPS:
            return (Resource(state_name(op), effects.STAGING_OPS[op.type]),)
        return self.held_by_input(node, 0).refs if node.inputs else ()

    def _visit(self, node: Node) -> None:
        op, outputs = node.operation, self._outputs
        found: list[Access] = []
        if op.attrs and "_calls" in op.attrs:
            self._visit_call(node, found)
        else:
            passed = NOTHING
            for position, source in enumerate(node.inputs):
                if source in outputs and (held := self.held(source, node.ports[position])) is not NOTHING:
                    handed_on = self._use(node, position, held, found)
                    passed = passed if handed_on is NOTHING else passed.joined(handed_on)
                    if op.type == "IdentityN":
                        self._by_port[node] = {**self._by_port.get(node, {}), position: handed_on}
            if node.is_op and (op.attrs or op.type in EFFECTS or op.type in effects.OUTSIDE_WRITERS):
                passed = self._own_effects(node, passed, found)
            if passed is not NOTHING:
                outputs[node] = passed
                if node.part == READ_HALF or node.route in (Route.MERGE, Route.LOOP_MERGE):
                    self._by_port[node] = {0: passed}
        if found:
            self.by_node[node] = [access for access in found if access.resource.kind is not Kind.LOCAL]

    def _use(self, node: Node, position: int, held: Held, found: list[Access]) -> Held:
        """Record what the step does through one input; return what it hands on."""
        op, role = node.operation, role_of(node, position)
        if role is Role.READ and not held.refs:
            found += [Access(node, variable, False, position) for variable in held.aliases]
            return NOTHING
        ref_variables = [ref for ref in held.refs if ref.kind is Kind.REF_VARIABLE]
        handles = [ref for ref in held.refs if ref.kind is not Kind.REF_VARIABLE]
        if role in (Role.READ, Role.MAYBE_ALIAS):
            found += [Access(node, variable, False, position) for variable in held.variables()]
        if role is Role.READ:
            unknown = op.type not in EFFECTS
            found += [Access(node, handle, unknown, position, assumed=unknown) for handle in handles]
            return held if node.part == READ_HALF and position == 0 else NOTHING
        if role is Role.WRITE:
            found += [Access(node, resource, True, position) for resource in _union(held.refs, held.aliases)]
            for variable in ref_variables if op.type == "Assign" else ():
                if variable.name in self._unset or not op.attrs.get("validate_shape", True):
                    found.append(Access(node, variable.buffer, True, position))
            return held if position == 0 and EFFECTS[op.type].returns_ref else NOTHING
        if role is Role.REF:
            return held
        if role is not Role.IGNORE:
            found += [Access(node, variable.buffer, False, position) for variable in ref_variables]
        if role in (Role.EXISTS, Role.SHAPE):
            found += [Access(node, handle, False, position) for handle in handles]
        if role is Role.PUT:
            for container in self.containers(node):
                self.stored[container] = self.stored.get(container, NOTHING).joined(held.dereferenced())
        return held.dereferenced() if role in (Role.ALIAS, Role.MAYBE_ALIAS) else NOTHING

    def _own_effects(self, node: Node, passed: Held, found: list[Access]) -> Held:
        """Record what the step does whatever its inputs hold."""
        op = node.operation
        if (resource := created_by(op)) is not None:
            self.makers.setdefault(resource, op)
            return Held((resource,))
        if (function := op.attrs.get("_function")) is not None:
            found += [Access(node, Resource(name, Kind.OUTSIDE), False) for name in function.reads]
            found += [Access(node, Resource(name, Kind.OUTSIDE), True) for name in function.writes]
        elif op.type in effects.OUTSIDE_WRITERS:
            found.append(Access(node, Resource(effects.PYTHON_STATE, Kind.OUTSIDE), True))
        elif op.type in effects.STAGING_OPS:
            found.append(Access(node, self.containers(node)[0], not op.type.endswith(("Size", "Peek"))))
        takes = EFFECTS.get(op.type, PLAIN).takes
        for container in self.containers(node) if self.stored else ():
            elements = self.stored.get(container, NOTHING)
            if takes is Take.ALIAS and elements is not NOTHING:
                passed = passed.joined(elements)
            elif takes is Take.COPY:
                self._copied_out.add(container)
                found += [Access(node, variable, False, 0) for variable in elements.aliases]
            if takes is not Take.COPY and container in self._copied_out and container.kind is not Kind.LOCAL:
                found += [Access(node, variable, False, 0, on_behalf=True) for variable in elements.aliases]
        return passed

    def _visit_call(self, node: Node, found: list[Access]) -> None:
        ports: dict[int, Held] = {}
        calls: list[effects.Call] = node.operation.attrs["_calls"]
        for position in range(len(node.inputs)):
            held = self.held_by_input(node, position)
            found += [Access(node, variable, False, position) for variable in held.variables()]
            for call in calls if held is not NOTHING else ():
                if position in call.reads or position in call.writes:
                    found += [
                        Access(node, ref, position in call.writes, position, call.side, position in call.assumed)
                        for ref in held.refs
                        if ref.kind is not Kind.REF_VARIABLE
                    ]
                for port in sorted(output for output, source in call.returns if source == position):
                    ports[port] = ports.get(port, NOTHING).joined(held.dereferenced())
        outside = Resource(effects.PYTHON_STATE, Kind.OUTSIDE)
        found += [Access(node, outside, True, side=call.side) for call in calls if call.outside]
        if ports:
            self._outputs[node], self._by_port[node] = NOTHING, ports
