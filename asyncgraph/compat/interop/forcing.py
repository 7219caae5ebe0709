"""Has real TensorFlow run one race both ways, and says what that changed."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, cast

from ...agent import wire
from ...core.walk import reachable
from ...dataflow.analysis.accesses import Accesses, created_by
from ...dataflow.analysis.flow import Flow, Node
from ...dataflow.check.edges import Solution
from ...dataflow.check.hazards import Hazards, Known
from ...dataflow.check.races import GraphRace
from ...dataflow.check.sequence import Sequenced, sequence
from ...dataflow.graph.messages import GraphDef
from ...dataflow.graph.ops import Operation
from ...dataflow.graph.records import Kind
from .imposing import edges_for, schedule_of
from .live import LiveCall, LiveGraph, encoded
from .loading import split_name

_VARIABLES = (Kind.REF_VARIABLE, Kind.RESOURCE_VARIABLE)
_SECOND, _OURS = "second_call/", "asyncgraph_load/"
_SHOWN = 3

Measure = Callable[[wire.Message], wire.Message]


class Difference(NamedTuple):
    name: str
    size: float
    noise: float  # between two runs of one order
    update: float | None  # how far the step moved it, for a variable

    def __str__(self) -> str:
        if math.isinf(self.size):
            return f"{self.name!r} differs"
        share = f", {self.size / self.update:.0%} of this step's update" if self.update else ""
        return f"{self.name!r} differs by up to {self.size:.2g}{share} (repeating one order: {self.noise:.2g})"


class Measurement(NamedTuple):
    differences: Sequence[Difference] = ()
    errors: Sequence[str | None] = ()  # how each way failed, if one did
    problem: str | None = None  # why the orders could not be forced
    schedules: Sequence[str] = ()

    @property
    def differs(self) -> bool:
        return bool(self.differences) or len(set(self.errors)) > 1

    def lines(self) -> list[str]:
        if self.problem is not None:
            return [f"its orders could not be forced: {self.problem}"]
        if len(set(self.errors)) > 1:
            return [
                "one order {}, and the other {}".format(
                    *(f"raises {each}" if each else "succeeds" for each in self.errors)
                )
            ]
        more = [f"and {len(self.differences) - _SHOWN} more differ"] if len(self.differences) > _SHOWN else []
        return [*map(str, self.differences[:_SHOWN]), *more] or ["both orders were forced, and no difference was seen"]


def force(call: LiveCall, race: GraphRace, setup: Sequence[Flow], measure: Measure) -> Measurement:
    """`setup` are the session's earlier runs, some of which fill the tables that this one reads."""
    if call.is_rewired:
        return Measurement(problem="it is a partial run, or is fed from another tensor")
    if race.function is not None or race.code == "dataset":
        return Measurement(problem="it lies inside a function" + (" of a dataset" if race.code == "dataset" else ""))
    feeds = [(tensor.name, call.number, tensor.name) for tensor in call.flow.feeds]
    return _both_ways(call.live, Hazards(call.flow, call.known), set(race.resources), feeds, setup, measure)


def force_calls(
    first: LiveCall, second: LiveCall, race: GraphRace, setup: Sequence[Flow], measure: Measure
) -> Measurement:
    """Two threads' calls are put side by side in one run, in which they share only their state."""
    if first.is_rewired or second.is_rewired:
        return Measurement(problem="it is a partial run, or is fed from another tensor")
    if race.kind in (Kind.QUEUE, Kind.REORDERING_QUEUE):
        return Measurement(problem="a queue that threads share cannot be copied and restored")
    graph_def = _part_of(second.live, _needed(first.flow) | _needed(second.flow))
    copied = {op.name for op in _needed(second.flow) if (made := created_by(op)) is None or made.kind is Kind.LOCAL}

    def renamed(text: str) -> str:
        return re.sub(r"^\^?", lambda mark: mark[0] + _SECOND, text) if split_name(text)[0] in copied else text

    for node in [copy.deepcopy(node) for node in graph_def.node if node.name in copied]:
        node.name, node.input[:] = _SECOND + node.name, map(renamed, list(node.input))
        if "frame_name" in node.attr:
            node.attr["frame_name"].s = _SECOND.encode() + node.attr["frame_name"].s
        graph_def.node.append(node)
    live = second.live.variant(graph_def)
    calls = (first, str), (second, renamed)
    feeds = [(name(tensor.name), call.number, tensor.name) for call, name in calls for tensor in call.flow.feeds]
    flow = live.flow(
        [name(fetch.name) for call, name in calls for fetch in call.flow.fetches], [name for name, _, _ in feeds]
    )
    truths = tuple(
        (live.graph.get_tensor_by_name(name(t.name)), value) for call, name in calls for t, value in call.known.truths
    )
    measured = _both_ways(live, Hazards(flow, Known(truths)), set(race.resources), feeds, setup, measure, second.live)
    return measured._replace(schedules=())


def _needed(flow: Flow) -> set[Operation]:
    """TensorFlow would not import the flow's ops without those that a feed cuts off."""
    return _ancestors([*flow.last_of, *(tensor.op for tensor in flow.feeds)])


def _ancestors(ops: Iterable[Operation]) -> set[Operation]:
    return set(reachable(ops, lambda op: (*(tensor.op for tensor in op.inputs), *op.controls)))


def _part_of(live: LiveGraph, ops: Collection[Operation]) -> Any:
    names, whole = {op.name for op in ops}, live.graph_def
    part = GraphDef(
        node=[node for node in whole.node if node.name in names], library=whole.library, versions=whole.versions
    )
    for node in part.node:
        node.device = ""
        if "_class" in node.attr:
            del node.attr["_class"]
    return part


def _orders(hazards: Hazards, resources: set[str]) -> list[list[Node]]:
    """With the race's writes as late as they can be; and as early, the last written first."""
    accesses = [access for pair in hazards.pairs() for access in pair[:2] if access.resource.name in resources]
    writes = {access.step.operation for access in accesses if access.writes}
    reads = {access.step.operation for access in accesses} - writes
    ranks: list[Callable[[Node], Any]] = [
        lambda node: (node.operation in writes, node.index),
        lambda node: (
            (2, node.index)
            if node.operation in reads
            else (1, -node.index)
            if node.operation in writes
            else (0, node.index)
        ),
    ]
    return [cast("Sequenced", sequence(hazards.conflicts.accesses, rank, {})).order for rank in ranks]


def _both_ways(
    live: LiveGraph,
    hazards: Hazards,
    resources: set[str],
    feeds: list[tuple[str, int, str]],
    earlier: Sequence[Flow],
    measure: Measure,
    real: LiveGraph | None = None,
) -> Measurement:
    flow, accesses, real = hazards.flow, hazards.conflicts.accesses, real or live
    orders = _orders(hazards, resources)
    solutions = [edges_for(hazards, order) for order in orders]
    makers = {
        r.name: real.graph.get_operation_by_name(op.name) for r, op in accesses.makers.items() if r.kind in _VARIABLES
    }
    reads = {name: read for name, op in makers.items() if (read := real.read_of(op)) is not None}
    if unread := makers.keys() - reads.keys():
        return Measurement(problem=f"the variable {min(unread)!r} cannot be read")
    takers = [
        node
        for node in accesses.by_node
        if node.operation.record.takes and not node.frame.loops and not hazards.conflicts.conditions.of(node)
    ]
    takers = [
        node
        for node in takers
        if all(each.kind is not Kind.LOCAL and each.name not in resources for each in accesses.containers(node))
    ]
    inputs = [(tensor.name, tensor.name.removeprefix(_SECOND)) for node in takers for tensor in node.operation.outputs]
    filled = {
        a.resource.name
        for node, found in accesses.by_node.items()
        if node not in takers
        for a in found
        if a.resource.kind is Kind.OTHER
    }
    setup = list(dict.fromkeys(op for each in earlier if each is not flow for op in _fillers(each, filled)))
    extra = _part_of(real, _ancestors([*setup, *(real.graph.as_operation(read) for read in reads.values())])).node
    graph_def = _part_of(live, _needed(flow))
    present = {node.name for node in graph_def.node}
    graph_def.node.extend(node for node in extra if node.name not in present)
    variables = [{"read": reads[name], **_add_load(graph_def, op)} for name, op in makers.items()]
    fetches = [fetch.name for fetch in flow.fetches]
    ways = [encoded(_with_edges(graph_def, solution)) for solution in solutions]
    answer = measure(
        {
            "ways": ways,
            "fetches": fetches,
            "feeds": feeds,
            "inputs": inputs,
            "variables": variables,
            "setup": [op.name for op in setup],
        }
    )
    names = [
        None
        if place in hazards.known.logged or flow.graph.as_operation(fetch).record.logs_from is not None
        else fetch.name
        for place, fetch in enumerate(flow.fetches)
    ]
    gaps = zip([*names, *makers], answer.get("gaps", ()), strict=False)
    differences = [
        Difference(name, size, noise, update)
        for name, (size, noise, update) in gaps
        if name and size and size > 2 * (noise or 0)
    ]
    differences.sort(key=lambda each: (each.update is None, -each.size / (each.update or 1)))
    measured = Measurement(
        differences,
        answer.get("errors", ()),
        answer.get("problem"),
        [str(schedule_of(hazards, order)) for order in orders],
    )
    if not measured.differs and measured.problem is None:
        if any(pair.first.resource.name in resources for solution in solutions for pair in solution.unsolved):
            return measured._replace(problem="no control edge can order it, as inside a loop")
        if any(measured.errors):
            return measured._replace(problem=f"both raise {measured.errors[0]} on a copy of the session")
    return measured


def _fillers(flow: Flow, names: Collection[str]) -> list[Operation]:
    found = Accesses(flow, ()).by_node if names else {}
    return [
        node.operation
        for node, each in found.items()
        if not node.operation.record.takes and any(a.writes and a.resource.name in names for a in each)
    ]


def _add_load(graph_def: Any, maker: Operation) -> dict[str, str]:
    """Add the ops that give a variable a value from outside."""
    dtype = maker.attrs["dtype"].base_dtype.as_datatype_enum
    value = graph_def.node.add(name=f"{_OURS}{maker.name}/value", op="Placeholder")
    value.attr["dtype"].type = dtype
    load = graph_def.node.add(name=_OURS + maker.name, input=[maker.name, value.name])
    if maker.record.creates is Kind.REF_VARIABLE:
        load.op, load.attr["T"].type, load.attr["validate_shape"].b = "Assign", dtype, False
    else:
        load.op, load.attr["dtype"].type = "AssignVariableOp", dtype
    return {"value": value.name + ":0", "load": load.name}


def _with_edges(graph_def: Any, solution: Solution) -> Any:
    ordered = copy.deepcopy(graph_def)
    nodes = {node.name: node for node in ordered.node}
    for source, target in solution.edges:
        if (edge := "^" + source.operation.name) not in nodes[target.operation.name].input:
            nodes[target.operation.name].input.append(edge)
    return ordered
