"""Makes real TensorFlow settle a run's races as a policy says, by running an ordered copy of the ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.schedule import Schedule
from ...dataflow.analysis.conflicts import Conflicts
from ...dataflow.analysis.flow import Flow, Node
from ...dataflow.check.edges import EdgeFinder, Solution
from ...dataflow.check.hazards import Hazards
from ...dataflow.graph.messages import GraphDef
from ...dataflow.policies.adversarial import adversary_for
from ...dataflow.policies.replay import LooseReplay
from ...policies.setting import ReadySet, Setting
from .live import LiveCall, encoded
from .loading import split_name
from .ordered_copy import ordered_copy


class _Unplanned(NamedTuple):
    flow: Flow
    known: Conflicts

    def conflicts(self, unset: tuple[str, ...]) -> Conflicts:
        return self.known

    def adversary(self, setting: Setting) -> ReadySet:
        return adversary_for(setting)

    def guided(self, guide: object, setting: Setting) -> ReadySet:
        raise TypeError("A run on real TensorFlow is not searched by rerunning it.")

    def replay(self, schedule: Schedule, setting: Setting) -> ReadySet:
        return LooseReplay(schedule, setting)


def setting_for(hazards: Hazards, seed: int = 0, run: int = 0) -> Setting:
    return Setting(_Unplanned(hazards.flow, hazards.conflicts), (), seed, run)


def order_of(flow: Flow, ready: ReadySet) -> list[Node]:
    """The order in which a policy would pick the steps, taking both branches and one iteration."""
    waiting, order = [len(node.forward_sources()) for node in flow.nodes], []
    for node in flow.nodes:
        if not waiting[node.index]:
            ready.add(node)
    for _ in flow.nodes:
        order.append(ready.pick().node)
        for consumer in flow.consumers[order[-1].index]:
            waiting[consumer.index] -= 1
            if not waiting[consumer.index]:
                ready.add(consumer)
    return order


def edges_for(hazards: Hazards, order: Sequence[Node]) -> Solution:
    """An op runs whole there, so one of two steps takes the place of its write."""
    places = {node.operation: place for place, node in enumerate(order) if node.is_op}
    return EdgeFinder(hazards, lambda node: places.get(node.operation, -1), may_serialize=False).solve()


def schedule_of(hazards: Hazards, order: Sequence[Node]) -> Schedule:
    return Schedule.of(node for node in order if node in hazards.conflicts.racing and not node.frame.loops)


def impose(call: LiveCall, hazards: Hazards, order: Sequence[Node]) -> Iterator[str]:
    """Set the call to run in this order. Yields what cannot be ordered from outside."""
    solution = edges_for(hazards, order)
    for pair in solution.unsolved:
        op = pair.second.step.operation
        where = "inside a loop " if pair.first.step.frame.loops or pair.second.step.frame.loops else ""
        yield (
            f"the race on {pair.first.resource.name!r} {where}({op.site or op.name}) cannot be ordered from "
            "outside, so the seed does not fix it"
        )
    # Copying all racing ops keeps the graph's size, and so later ops' random seeds, the same for every seed.
    racing = [access.step for pair in hazards.pairs() for access in pair[:2] if access.step.is_op]
    ordered = ordered_copy(call.live.graph_def, call.flow, solution, racing, taken=call.live.prefixes)
    names, inputs, controls = {node.name for node in ordered.nodes}, set[str](), {}
    for node in ordered.nodes:
        sources = [(text, *split_name(text)) for text in node.input]
        inputs |= {f"{name}:{port}" for _, name, port in sources if port >= 0 and name not in names}
        controls[node.name] = [name for _, name, port in sources if port < 0 and name not in names]
        node.input[:] = [text for text, name, port in sources if port >= 0 or name in names]
    fragment = GraphDef(node=ordered.nodes, versions=call.live.graph_def.versions)
    call.copy, call.fetches = (
        {"nodes": encoded(fragment), "inputs": sorted(inputs), "controls": controls},
        ordered.fetches,
    )
