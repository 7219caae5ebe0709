"""Makes real TensorFlow settle a run's races as a policy says, by running an ordered copy of the ops."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import policies
from ..check.edges import EdgeFinder
from ..check.hazards import Hazards
from ..graph.ops import Operation
from ..policies.setting import Setting
from ..program.conflicts import Conflicts
from ..program.flow import Flow, Node
from .loading import split_name
from .ordered_copy import OrderedCopy, ordered_copy
from .real_tensorflow import LiveRun


class _Unplanned(NamedTuple):
    flow: Flow
    known: Conflicts

    def conflicts(self, unset: tuple[str, ...]) -> Conflicts:
        return self.known


def _policy_order(hazards: Hazards, start: policies.Start, seed: int, run: int) -> dict[Operation, int]:
    """The order in which the policy would pick the ops, taking both branches and one iteration."""
    flow = hazards.flow
    ready = start(Setting(_Unplanned(flow, hazards.conflicts), (), seed, run))
    waiting = {node: len(node.forward_sources()) for node in flow.nodes}
    consumers: dict[Node, list[Node]] = {node: [] for node in flow.nodes}
    for node in flow.nodes:
        for source in node.forward_sources():
            consumers[source].append(node)
        if not waiting[node]:
            ready.add(node)
    order: dict[Operation, int] = {}
    for _ in flow.nodes:
        node = ready.pick().node
        order.setdefault(node.operation, len(order))
        for consumer in consumers[node]:
            waiting[consumer] -= 1
            if not waiting[consumer]:
                ready.add(consumer)
    return order


class Imposer:
    """Chooses one order for each set of fetches and feeds, so the graph does not grow with each call."""

    def __init__(self, tf: Any, policy: Any, seed: int, warn: Callable[[str], None]) -> None:
        self._tf = tf
        self._start = policies.resolve(policy)[1]
        self._seed = seed
        self._warn = warn
        self._warned: set[str] = set()
        self._redirects: dict[Flow, list[Any] | None] = {}
        self._ordered = 0

    def fetches_for(self, run: LiveRun) -> list[Any] | None:
        if threading.current_thread() is not threading.main_thread():
            self._warn_once("the script runs the session from input threads, whose order no seed controls")
        if run.flow not in self._redirects:
            self._redirects[run.flow] = self._impose(run)
        return self._redirects[run.flow]

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def _impose(self, run: LiveRun) -> list[Any] | None:
        if any(call.is_parallel for op in run.flow.graph.get_operations() for call in op.attrs.get("_calls", ())):
            self._warn_once("a dataset uses input threads, whose order no seed controls")
        hazards = Hazards(run.flow)
        pairs = hazards.pairs()
        if not pairs:
            return None
        order = _policy_order(hazards, self._start, self._seed, self._ordered)
        self._ordered += 1
        solution = EdgeFinder(hazards, lambda node: order[node.operation], may_serialize=False).solve()
        for pair in solution.unsolved:
            op = pair.second.node.operation
            where = "inside a loop " if pair.first.node.frame.loops or pair.second.node.frame.loops else ""
            self._warn_once(
                f"the race on {pair.first.resource.name!r} {where}({op.site or op.name}) cannot be ordered "
                "from outside, so the seed does not fix it"
            )
        if any("_calls" in op.attrs for op in run.flow.last_of):
            self._warn_about_functions(run.flow)
        # Copying all racing ops keeps the graph's size, and so later ops' random seeds, the same for every seed.
        racing = [access.node for pair in pairs for access in pair[:2] if access.node.is_op]
        return self._add_to_graph(run, ordered_copy(run.graph_def, run.flow, solution, racing))

    def _warn_about_functions(self, flow: Flow) -> None:
        from ..check.races import RaceReport

        for race in RaceReport(flow).races:
            if race.function is not None:
                self._warn_once(f"a race inside the function {race.function!r} cannot be ordered from outside")

    def _add_to_graph(self, run: LiveRun, copy: OrderedCopy) -> list[Any]:
        graph, fragment = run.graph, self._tf.GraphDef(versions=run.graph_def.versions)
        names = {node.name for node in copy.nodes}
        input_map: dict[str, Any] = {}
        outside_controls = {}
        for node in copy.nodes:
            sources = [(text, *split_name(text)) for text in node.input]
            input_map |= {
                f"{n}:{p}": graph.get_tensor_by_name(f"{n}:{p}") for _, n, p in sources if p >= 0 and n not in names
            }
            # input_map cannot name an op without outputs, so those edges are added afterwards.
            outside_controls[node.name] = [name for _, name, port in sources if port < 0 and name not in names]
            node.input[:] = [text for text, name, port in sources if port >= 0 or name in names]
        fragment.node.extend(copy.nodes)
        was_finalized = graph.finalized
        graph._unsafe_unfinalize()
        try:
            with graph.as_default(), graph.control_dependencies(None), graph.name_scope(None):
                self._tf.import_graph_def(fragment, input_map, name="")
            for name, controls in outside_controls.items():
                graph.get_operation_by_name(name)._add_control_inputs(
                    [graph.get_operation_by_name(c) for c in controls]
                )
        finally:
            if was_finalized:
                graph.finalize()
        return [graph.as_graph_element(name) for name in copy.fetches]
