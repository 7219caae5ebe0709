"""Finds the conflicting accesses that no path orders.

Each access has a bit. A step's state is the set of accesses that surely end before it starts:

- plane 0 holds those in the same iteration of every loop that the two share;
- plane k holds those whose instances in all *earlier* iterations of the step's k-th loop do.

An ordinary step unites its sources' states. A cond's Merge intersects them, since it waits for one input
only; an access that cannot run beside an input counts as before it. A loop's Merge intersects what enters
with what comes round, which takes a few passes to settle.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..graph.records import Route
from .accesses import OpAccess, Resource
from .flow import Flow, Frame, Node
from .guards import Conditions, Guard, Guards


class Standing(NamedTuple):
    """How one access stands to the others, as masks over `Precedence.accesses`."""

    bit: int
    unordered: int  # earlier conflicting accesses that it may run before
    across: tuple[tuple[Frame, int], ...]  # for each loop, conflicting accesses of earlier iterations
    before: int  # all accesses that surely precede it


class Precedence:
    """`extra` adds control edges, by target; `serial` names loops to treat as `parallel_iterations=1`.

    The bodies of the loops in `entered` are taken to run at least once.
    """

    def __init__(
        self,
        flow: Flow,
        by_node: Mapping[Node, Sequence[OpAccess]],
        conditions: Conditions,
        order: Sequence[Node] | None = None,
        extra: Mapping[Node, Sequence[Node]] | None = None,
        serial: Collection[Frame] = (),
        entered: Collection[Frame] = (),
    ) -> None:
        self._entered = entered
        self._conditions = conditions
        self._order = order or flow.nodes
        self._extra = extra or {}
        self._serial = {f for f in flow.frames.values() if f.parallel_iterations == 1 or f in serial}
        self.accesses: list[OpAccess] = []
        self._spans: dict[Node, range] = {}
        shared = _shared_resources(by_node)
        for node in self._order if shared else ():
            start = len(self.accesses)
            self.accesses += [access for access in by_node.get(node, ()) if access.resource in shared]
            if len(self.accesses) > start:
                self._spans[node] = range(start, len(self.accesses))
        self._width = len(self.accesses)
        self._plane = (1 << self._width) - 1
        self._depth = max((len(frame.loops) for frame in flow.frames.values()), default=0)
        self._everything = (1 << self._width * (self._depth + 1)) - 1
        self._excluded_by: dict[Guards, int] = {}
        self._index()

    def _index(self) -> None:
        groups: dict[Hashable, list[int]] = collections.defaultdict(list)
        for bit, access in enumerate(self.accesses):
            groups[access.resource, "any"].append(bit)
            if access.writes:
                groups[access.resource, "write"].append(bit)
            if access.commutes is not None:
                groups[access.resource, "commutes", access.commutes].append(bit)
            for key in (*access.step.frame.loops, *self._conditions.of_access(access)):
                groups[key].append(bit)
        # Masks are kept shifted down, so many resources with a few nearby accesses stay small.
        self._masks = {key: (members[0], _mask(members)) for key, members in groups.items()}

    def _group(self, key: Hashable) -> int:
        shift, mask = self._masks.get(key, (0, 0))
        return mask << shift

    def _excluded(self, guards: Guards) -> int:
        """In each plane, the accesses that cannot run where `guards` hold."""
        if not guards:
            return 0
        if guards not in self._excluded_by:
            self._excluded_by[guards] = 0
            for guard in guards:
                self._excluded_by[guards] |= self._opposed(guard)
        return self._excluded_by[guards]

    def _opposed(self, guard: Guard) -> int:
        opposed = self._group(guard.opposite())
        invariant_in = range(self._conditions.depth(guard) + 1, self._depth + 1)
        return sum(opposed << plane * self._width for plane in (0, *invariant_in))

    def standings(self) -> Iterator[Standing]:
        if not self.accesses:
            return
        carried = {node: -1 for node in self._order if node.route is Route.NEXT}
        settled = None
        while carried and carried != settled:
            settled = dict(carried)
            collections.deque(self._states(carried), maxlen=0)
        for node, state in self._states(carried):
            span = self._spans[node]
            for bit in span:
                yield self._standing(bit, span.start, state)

    def _standing(self, bit: int, first_own: int, state: int) -> Standing:
        access = self.accesses[bit]
        lowest, conflicting = self._masks.get((access.resource, "any" if access.writes else "write"), (0, 0))
        if lowest >= first_own and not access.step.frame.loops:
            return Standing(bit, 0, (), state)
        conflicting <<= lowest
        if access.commutes is not None:
            conflicting &= ~self._group((access.resource, "commutes", access.commutes))
        safe = state | excluded if (excluded := self._excluded(self._conditions.of_access(access))) else state
        across = [
            (loop, mask)
            for plane, loop in enumerate(access.step.frame.loops, 1)
            if loop not in self._serial and (mask := conflicting & self._group(loop) & ~(safe >> plane * self._width))
        ]
        earlier = conflicting & ((1 << first_own) - 1)
        return Standing(bit, earlier ^ (earlier & safe), tuple(across), state)

    def _states(self, carried: dict[Node, int]) -> Iterator[tuple[Node, int]]:
        """One pass. States leave out the step's own bits, so that a fan-out shares one integer."""
        extra, spans = self._extra, self._spans
        uses = [0] * len(self._order)
        for node in self._order:
            for source in (*node.forward_sources(), *extra.get(node, ())):
                uses[source.index] += 1
        states = [0] * len(self._order)

        def leaving(source: Node) -> int:
            state = states[source.index]
            uses[source.index] -= 1
            if not uses[source.index]:
                states[source.index] = 0
            if source in spans:
                span = spans[source]
                state |= ((1 << len(span)) - 1) << span.start
            return self._exited(source, state) if source.route is Route.EXIT else state

        for node in self._order:
            state, sources = 0, node.inputs + node.controls
            if node.route is Route.MERGE:
                state, sources = -1, node.controls
                for source, port in zip(node.inputs, node.ports, strict=True):
                    guards, before = self._conditions.of_output(source, port), leaving(source)
                    state &= (
                        self._everything if self._conditions.cannot_hold(guards) else before | self._excluded(guards)
                    )
            elif node.route is Route.LOOP_MERGE:
                state, sources = -1, node.controls
                for source in node.inputs:
                    state &= (
                        self._come_round(node, carried[source])
                        if source in carried
                        else self._enter(node, leaving(source))
                    )
            for source in (*sources, *extra[node]) if node in extra else sources:
                more = leaving(source)
                state = state | more if state and more and more is not state else state or more
            if node.route is Route.EXIT and node.frame in self._entered:
                state |= self._from_the_body(node, carried)
            states[node.index] = state
            if node.route is Route.NEXT:
                carried[node] = state
            if node in spans:
                yield node, state

    def _enter(self, merge: Node, state: int) -> int:
        """Iteration 0 has no earlier iterations, and nothing of the loop precedes its Merge."""
        inside = self._group(merge.frame)
        return state & ~inside | inside << len(merge.frame.loops) * self._width

    def _come_round(self, merge: Node, state: int) -> int:
        if merge.frame in self._serial:
            return -1
        shift = len(merge.frame.loops) * self._width
        return state & ((1 << shift) - 1) | (state & state >> shift & self._plane) << shift

    def _from_the_body(self, exit: Node, carried: Mapping[Node, int]) -> int:
        """What precedes the value that came round last, from outside the loop."""
        outside = (1 << len(exit.frame.loops) * self._width) - 1 & ~self._group(exit.frame)
        back = [source for merge in exit.inputs[0].inputs[:1] for source in merge.inputs if source in carried]
        return carried[back[0]] & outside if len(back) == 1 else 0

    def _exited(self, exit: Node, state: int) -> int:
        """An access in the loop precedes what follows it only if all its instances do."""
        inside, shift = self._group(exit.frame), len(exit.frame.loops) * self._width
        whole = inside & state >> shift & (state | self._excluded(self._conditions.of(exit)))
        return state & ((1 << shift) - 1) & ~inside | whole


def _mask(members: list[int]) -> int:
    packed = bytearray((members[-1] - members[0]) // 8 + 1)
    for bit in members:
        packed[(bit - members[0]) >> 3] |= 1 << ((bit - members[0]) & 7)
    return int.from_bytes(packed, "little")


def _shared_resources(by_node: Mapping[Node, Sequence[OpAccess]]) -> set[Resource]:
    """Those that are written, and accessed by more than one step."""
    written, shared = set(), set()
    first_user: dict[Resource, Node] = {}
    for node, accesses in by_node.items():
        for access in accesses:
            if access.writes:
                written.add(access.resource)
            if first_user.setdefault(access.resource, node) is not node or node.frame.loops:
                shared.add(access.resource)
    return written & shared
