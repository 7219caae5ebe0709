"""Sends TensorFlow's graphs to asyncgraph, each op once, and adds the ordered copies that come back."""

import base64
import functools
import itertools
import sys
from typing import Any, Dict, List, Optional, Tuple

from . import wire
from .ordering import before
from .places import is_library

_OUTER_FRAMES = 8

Line = Tuple[str, int]


def user_lines(limit: int) -> Tuple[Line, ...]:
    """The user's own lines on the stack, the innermost first."""
    frame: Any = sys._getframe(2)
    lines: List[Line] = []
    while frame is not None and len(lines) < limit:
        if not is_library(frame.f_code.co_filename):
            line = frame.f_code.co_filename, frame.f_lineno
            lines.append(
                _as_written(line, frame) if "ag__" in frame.f_code.co_freevars or "ag__" in frame.f_globals else line
            )
        frame = frame.f_back
    return tuple(lines)


def _as_written(line: Line, frame: Any) -> Line:
    """AutoGraph runs a rewritten copy of a function, and the frame that calls it holds the map back."""
    while frame is not None:
        if frame.f_code.co_name == "converted_call":
            origin = getattr(frame.f_locals.get("converted_f"), "ag_source_map", {}).get(line)
            if origin is not None:
                return origin.loc.filename, origin.loc.lineno
        frame = frame.f_back
    return line


class _Sent:
    """What asyncgraph knows of one graph."""

    _numbers = itertools.count()

    def __init__(self) -> None:
        self.number = next(self._numbers)
        self.version = self.functions = 0
        self.is_stale = False  # an op that was sent has been changed
        self.sites: Dict[str, Tuple[Line, ...]] = {}
        self.fresh: List[Any] = []


def _sent(graph: Any) -> _Sent:
    if not hasattr(graph, "_asyncgraph"):
        graph._asyncgraph = _Sent()
    sent: _Sent = graph._asyncgraph
    return sent


def watch_graphs(tf: Any) -> None:
    name = "_create_op_internal" if hasattr(tf.Graph, "_create_op_internal") else "create_op"
    create = getattr(tf.Graph, name)

    @functools.wraps(create)
    def creating(graph: Any, *arguments: Any, **options: Any) -> Any:
        op, sent = create(graph, *arguments, **options), _sent(graph)
        sent.sites[op.name] = user_lines(_OUTER_FRAMES)
        sent.fresh.append(op)
        return op

    def changing(op: Any) -> None:
        sent = _sent(op.graph)
        sent.is_stale |= 0 < getattr(op, "_id", 0) <= sent.version

    setattr(tf.Graph, name, creating)
    for change in (
        "_add_control_input",
        "_add_control_inputs",
        "_update_input",
        "_remove_all_control_inputs",
        "_set_attr",
    ):
        if hasattr(tf.Operation, change):
            before(tf.Operation, change, changing)


def news_of(tf: Any, graph: Any) -> Optional[wire.Message]:
    """What has not been sent yet, if anything."""
    sent, version = _sent(graph), graph.version
    if version == sent.version and not sent.is_stale:
        return None
    fresh, sent.fresh = sent.fresh, []
    is_whole = (
        sent.is_stale
        or not sent.version
        or len(fresh) != version - sent.version
        or len(graph._functions) != sent.functions
    )
    if is_whole:
        graph_def = graph.as_graph_def(add_shapes=True)
    else:
        graph_def = tf.GraphDef(versions=graph.graph_def_versions)
        graph_def.node.extend([op.node_def for op in fresh])
        for op, node in zip(fresh, graph_def.node):
            node.attr["_output_shapes"].list.shape.extend([output.get_shape().as_proto() for output in op.outputs])
    sent.version, sent.functions, sent.is_stale = version, len(graph._functions), False
    chains: Dict[Tuple[Line, ...], int] = {}
    places = [chains.setdefault(sent.sites.get(node.name, ()), len(chains)) for node in graph_def.node]
    nodes = base64.b64encode(graph_def.SerializeToString()).decode()
    return {"is_whole": is_whole, "nodes": nodes, "chains": list(chains), "places": places}


def number_of(graph: Any) -> int:
    return _sent(graph).number


def parsed(tf: Any, text: str) -> Any:
    return tf.GraphDef.FromString(base64.b64decode(text))


def add_copy(tf: Any, graph: Any, copy: wire.Message) -> None:
    was_finalized = graph.finalized
    graph._unsafe_unfinalize()
    try:
        with graph.as_default(), graph.control_dependencies(None), graph.name_scope(None):
            inputs = {name: graph.get_tensor_by_name(name) for name in copy["inputs"]}
            tf.import_graph_def(parsed(tf, copy["nodes"]), inputs, name="")
        for name, controls in copy["controls"].items():  # input_map cannot name an op that has no outputs
            graph.get_operation_by_name(name)._add_control_inputs([graph.get_operation_by_name(c) for c in controls])
    finally:
        if was_finalized:
            graph.finalize()
