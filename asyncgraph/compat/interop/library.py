"""Loads a GraphDef for analysis, with a summary of what each call of a library function does."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...dataflow.analysis.accesses import Accesses
from ...dataflow.analysis.calls import Call
from ...dataflow.analysis.flow import Flow
from ...dataflow.check.hazards import is_seeded
from ...dataflow.check.reach import FETCH, NOWHERE, Reach
from ...dataflow.graph import dtypes
from ...dataflow.graph.graph import Graph
from ...dataflow.graph.ops import Operation, Tensor
from ...dataflow.graph.records import RECORDS, UNKNOWN, Kind
from ...dataflow.graph.shapes import TensorShape
from ...errors import GraphFileError
from .loading import ANALYSIS_ELEMENTS, SavedNode, load_nodes, saved_nodes, split_name

# For each calling op: the attr that names a function, the op's input that is its first argument, and the
# value of input 0 for which it is called.
_CALLERS: dict[str, list[tuple[str, int, int | None]]] = {
    "If": [("then_branch", 1, 1), ("else_branch", 1, 0)],
    "Case": [("branches", 1, None)],
    "While": [("cond", 0, None), ("body", 0, None)],
    "For": [("body", 2, None)],
    "PartitionedCall": [("f", 0, None)],
    "RemoteCall": [("f", 1, None)],
    "OneShotIterator": [("dataset_factory", 0, None)],
}

# The attrs that name a dataset's functions, in the order of the inputs that they capture.
_DATASET_FUNCTIONS = "f predicate key_func init_func next_func reduce_func finalize_func window_size_func".split()


def load_for_analysis(graph_def: Any, wanted: Iterable[str] = ()) -> Graph:
    return Library(graph_def).load(graph_def.node, wanted)


class Library:
    """The functions of a GraphDef. A random op whose graph seed is `unseeded` counts as having none."""

    def __init__(self, graph_def: Any, unseeded: int | None = None) -> None:
        self._producer = graph_def.versions.producer
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._summaries: dict[str, Call] = {}
        self._unseeded = unseeded

    def load(self, node_defs: Iterable[Any], wanted: Iterable[str] = (), graph: Graph | None = None) -> Graph:
        functions, summaries = self._functions, self._summaries
        nodes = self._as_written(saved_nodes(node_defs, self._producer, ANALYSIS_ELEMENTS))
        bodies: dict[str, list[SavedNode]] = {}
        pending = _callees(nodes, functions)
        while pending:
            if (name := pending.pop()) not in bodies and name not in summaries:
                bodies[name] = self._as_written(_body_nodes(functions[name], self._producer))
                pending += _callees(bodies[name], functions)
        try:
            order = list(
                graphlib.TopologicalSorter({n: _callees(body, functions) for n, body in bodies.items()}).static_order()
            )
        except graphlib.CycleError as error:
            raise GraphFileError(f"The library function {error.args[1][0]!r} calls itself.") from None
        for name in order:
            if name not in summaries:
                summaries[name] = _summarize(functions[name], _with_calls(bodies[name], summaries))
        return load_nodes(_with_calls(nodes, summaries), wanted, graph)

    def _as_written(self, nodes: Iterable[SavedNode]) -> list[SavedNode]:
        listed = list(nodes)
        for node in listed:
            if "seed2" in node.attrs and node.attrs.get("seed") == self._unseeded:
                node.attrs.update(seed=0, seed2=0)
        return listed


def _calls(node: SavedNode, known: Mapping[str, Any]) -> Iterator[tuple[str, str, int, int | None]]:
    if node.type in known:
        yield node.type, "", 0, None
    callers = _CALLERS.get(node.type.removeprefix("Stateless").removeprefix("Stateful"), [])
    if "Dataset" in node.type:
        callers = [(attr, 0, None) for attr in _DATASET_FUNCTIONS if attr in node.attrs]
    for attr, offset, side in callers:
        value = node.attrs.get(attr)
        for name in value if isinstance(value, list) else [value]:
            if not isinstance(name, str) or name not in known:
                raise GraphFileError(f"Op {node.name!r} calls the function {name!r}, which the file lacks.")
            yield name, attr, offset, side


def _callees(nodes: list[SavedNode], known: Mapping[str, Any]) -> list[str]:
    return [name for node in nodes for name, *_ in _calls(node, known)]


def _with_calls(nodes: list[SavedNode], summaries: Mapping[str, Call]) -> list[SavedNode]:
    constants = {node.name: node.attrs.get("value") for node in nodes if node.type == "Const"}
    for node in nodes:
        calls = []
        is_dataset = "Dataset" in node.type
        captured_end = (node.type != "GeneratorDataset") + len(node.attrs.get("Tstate") or ())
        for name, attr, offset, side in _calls(node, summaries):
            call = summaries[name]
            if is_dataset:  # its function takes an element, then the captured inputs
                lists = ("Targuments", f"T{attr}_other_arguments", f"T{attr}_args")
                captured_end += max(len(node.attrs.get(key) or ()) for key in lists)
                offset = captured_end - len(call.felt)
            returns = {(output, source + offset) for output, source in call.returns if attr != "cond"}
            if node.type.endswith("While"):  # with no iterations, each input comes straight out
                returns |= {(position, position) for position in range(len(node.inputs))}
            reads, writes, assumed = (frozenset(p + offset for p in group) for group in call[1:4])
            # What one iteration hands the next can be felt anywhere in it.
            repeats = is_dataset or node.type.endswith(("While", "For"))
            felt = {p + offset: max(FETCH, *call.felt.values()) if repeats else v for p, v in call.felt.items()}
            widths = [constants.get(source) for source, _ in node.inputs[captured_end:]]
            is_parallel = bool(re.search("Parallel|MapAndBatch", node.type)) and not _is_one_at_a_time(node, widths)
            calls.append(
                Call(
                    name, reads, writes, assumed, frozenset(returns), *call[5:8], felt, call.presence, call.body
                )._replace(side=side, is_deferred=is_dataset and node.type != "ReduceDataset", is_parallel=is_parallel)
            )
        if calls:
            node.attrs["_calls"] = calls
    return nodes


def _is_one_at_a_time(node: SavedNode, widths: list[Any]) -> bool:
    return node.type.startswith("ParallelMap") and len(widths) == 1 and np.array_equal(widths[0], 1)


def _endpoint(text: str, types: Mapping[str, str]) -> tuple[str, int]:
    """Inside a function an input reads `op:output_name:index`."""
    name, index = split_name(text)
    op, _, output = name.partition(":")
    names = [argument.name for argument in RECORDS.get(types.get(op, ""), UNKNOWN).outputs]
    return op, index + (names.index(output) if output and output in names else 0)


def _body_nodes(function: Any, producer: int) -> Iterator[SavedNode]:
    for argument in function.signature.input_arg:
        # A tensor argument is shown as a variable, so that the analysis sees where its buffer is handed on.
        dtype = dtypes.from_number(argument.type)
        kind = "Placeholder" if dtype is dtypes.resource else "VariableV2"
        yield SavedNode(argument.name, kind, [], {"dtype": dtype, "shape": TensorShape(None)}, [])
    types = {node.name: node.op for node in function.node_def}
    for node, saved in zip(function.node_def, saved_nodes(function.node_def, producer, ANALYSIS_ELEMENTS), strict=True):
        # Without a signature, an output's name does not say which of several shapes is its own.
        is_sure = len(saved.shapes) < 2 or RECORDS.get(node.op, UNKNOWN).outputs
        yield saved._replace(
            inputs=[_endpoint(text, types) for text in node.input], shapes=saved.shapes if is_sure else []
        )


def _summarize(function: Any, nodes: list[SavedNode]) -> Call:
    signature = function.signature
    types = {node.name: node.type for node in nodes}
    returned = [_endpoint(function.ret.get(output.name, ""), types) for output in signature.output_arg]
    names = [f"{op}:{port}" for op, port in returned]
    graph = load_nodes(nodes, names)
    try:
        results = [graph.get_tensor_by_name(name) for name in names]
    except (KeyError, ValueError):
        raise GraphFileError(f"The library function {signature.name!r} returns a tensor that it lacks.") from None
    body: tuple[Tensor | Operation, ...] = (*results, *graph.get_operations())
    flow = Flow(graph, body, ())
    accesses = Accesses(flow, ())
    positions = {argument.name: position for position, argument in enumerate(signature.input_arg)}
    found = [access for each in accesses.by_node.values() for access in each]
    own = [
        (positions[a.resource.name], a) for a in found if a.resource.name in positions and a.resource.kind is Kind.OTHER
    ]
    returns = {
        (output, positions[resource.name])
        for output, result in enumerate(flow.results[: len(results)])
        if result is not None
        for held in accesses.held(*result)
        for resource in held
        if resource.name in positions
    }
    inner = [each for op in flow.last_of for each in op.attrs.get("_calls", (op.record,))]
    reach = Reach(accesses)
    return Call(
        signature.name,
        frozenset(position for position, access in own if not access.writes),
        frozenset(position for position, access in own if access.writes),
        frozenset(position for position, access in own if access.assumed),
        frozenset(returns),
        any(each.prints for each in inner),
        any(each.calls_python for each in inner),
        any(map(is_seeded, flow.last_of)) or any(isinstance(each, Call) and each.is_seeded for each in inner),
        {place: reach.of_output(flow.last_of[graph.get_operation_by_name(name)]) for name, place in positions.items()},
        max(map(reach.of_running, flow.nodes), default=NOWHERE),
        body,
    )
