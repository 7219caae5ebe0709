"""The conditions under which each step runs. Steps with opposite guards never both run."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..graph.ops import Tensor
from ..graph.records import Route
from .accesses import NOTHING, Accesses, OpAccess
from .flow import Node


class Guard(NamedTuple):
    """Output `port` of `source` has the truth value `side`."""

    source: Node
    port: int
    side: int

    def opposite(self) -> Guard:
        return Guard(self.source, self.port, 1 - self.side)


Guards = frozenset[Guard]
ALWAYS: Guards = frozenset()
_OWN = -1  # a port for conditions that belong to one Switch or Merge and match no other


class Conditions:
    """Guards for a flow. Switches in `distrusted` may disagree with others on the same predicate."""

    def __init__(
        self, accesses: Accesses, distrusted: Collection[Node] = (), truths: Iterable[tuple[Tensor, bool]] = ()
    ) -> None:
        self._accesses = accesses
        self._distrusted = distrusted
        self._of: dict[Node, Guards] = {}
        self._roots: dict[tuple[Node, int], Guard] = {}
        self.open_merges: list[Node] = []  # those that may see two live inputs
        self._refuted = {Guard(*end, int(not truth)) for t, truth in truths if (end := accesses.flow.endpoint(t))}
        nodes = accesses.flow.nodes
        if any(node.route is Route.SWITCH for node in nodes):
            for node in nodes:
                if guards := self._work_out(node):
                    self._of[node] = guards
        else:
            self.open_merges = [node for node in nodes if node.route is Route.MERGE and len(node.inputs) > 1]

    def of(self, node: Node) -> Guards:
        return self._of.get(node, ALWAYS)

    def cannot_hold(self, guards: Guards) -> bool:
        """A predicate whose value is known contradicts them."""
        return not self._refuted.isdisjoint(guards)

    def is_dead(self, node: Node) -> bool:
        return self.cannot_hold(self.of(node))

    def of_output(self, node: Node, port: int) -> Guards:
        if node.route is Route.SWITCH and port in (0, 1):
            guard = self.predicate(node, 1, port)
            return self.of(node) if guard.opposite() in self._refuted else self.of(node) | {guard}
        if node.route is Route.EXIT:
            depth = len(node.frame.loops)
            return frozenset(guard for guard in self.of(node) if self.depth(guard) < depth)
        return self.of(node)

    def of_access(self, access: OpAccess) -> Guards:
        own = self.of(access.step)
        if access.side is None or self._accesses.held_by_input(access.step, 0) is not NOTHING:
            return own
        return own | {self.predicate(access.step, 0, access.side)}

    def depth(self, guard: Guard) -> int:
        """How many loops the condition lies in: it is fixed within an iteration of those."""
        return len(self._accesses.flow.output_frame(guard.source).loops)

    def predicate(self, node: Node, position: int, side: int) -> Guard:
        """The guard for an input's truth value, traced back past ops that only hand it on."""
        if node in self._distrusted:
            return Guard(node, _OWN, side)
        start = source, port = node.inputs[position], node.ports[position]
        if start not in self._roots:
            flipped = 0
            while source.inputs and self._hands_on(source):
                flipped ^= source.operation.record.truth is False
                source, port = source.inputs[0], source.ports[0]
            self._roots[start] = Guard(source, port, flipped)
        root = self._roots[start]
        return root._replace(side=root.side ^ side)

    def _hands_on(self, node: Node) -> bool:
        op = node.operation
        if op.record.truth is False:
            return self._accesses.held_by_input(node, 0) is NOTHING
        is_invariant = node.route is Route.ENTER and bool(op.attrs.get("is_constant"))
        return op.record.truth or node.route is Route.SWITCH or is_invariant

    def _work_out(self, node: Node) -> Guards:
        if node.operation.record.runs_when_dead:
            return ALWAYS
        incoming = [
            self.of_output(source, port)
            for source, port in zip(node.inputs, node.ports, strict=True)
            if source.route is not Route.NEXT
        ]
        if node.route is Route.MERGE:
            return self._merged(node, incoming)
        if node.route is not Route.LOOP_MERGE:
            incoming += [self.of_output(source, -1) for source in node.controls]
        guards = ALWAYS
        for more in incoming:
            if not more <= guards:
                guards = more if guards <= more else guards | more
        return guards

    def _merged(self, node: Node, incoming: list[Guards]) -> Guards:
        incoming = [guards for guards in incoming if not self.cannot_hold(guards)] or incoming
        shared = frozenset.intersection(*incoming)
        extras = [guards - shared for guards in incoming]
        exclusive = all(
            any(guard.opposite() in second or guard.opposite() in first for guard in first | second)
            for place, first in enumerate(incoming)
            for second in incoming[:place]
        )
        if not exclusive:
            self.open_merges.append(node)
        complementary = len(extras) == 2 and len(extras[0]) == 1 and {g.opposite() for g in extras[0]} == extras[1]
        return shared if complementary or not all(extras) else shared | {Guard(node, _OWN, 1)}
