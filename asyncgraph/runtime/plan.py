"""A flow made ready to run: a kernel for each step, and a slot for each edge. Plans are cached."""

from __future__ import annotations

import enum
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import UnimplementedError
from ..graph import dtypes, shapes
from ..graph.graph import Graph
from ..graph.ops import Operation, Tensor
from ..graph.values import box
from ..kernels import effects
from ..kernels.aliasing import aliasing_kernel, declared_role
from ..kernels.arrays import identity
from ..kernels.cells import Cell, alias_of, contents, state_name
from ..kernels.effects import EFFECTS, PLAIN, Kind, Role, Take
from ..kernels.randomness import RANDOM_OPS
from ..kernels.table import TABLE, bind
from ..kernels.variables import READ_MODIFY_WRITE, store_patch
from .collector import collector_paused
from .conflicts import Conflicts
from .flow import (
    FEED_ROUTE,
    LOOP_MERGE_ROUTE,
    MERGE_ROUTE,
    PLAIN_ROUTE,
    READ_HALF,
    WRITE_HALF,
    Flow,
    Frame,
    Node,
    Route,
)

CACHED_PLANS = 64  # for each graph
HEAVY_ELEMENTS = 100_000  # a kernel with this much input is worth a worker thread
_SPECIAL_OPS = RANDOM_OPS | effects.TAKING_OPS | {"VariableV2", "Variable", "Print", "PyFunc", "PyFuncStateless"}
_STATEFUL_OPS = _SPECIAL_OPS | EFFECTS.keys()
_cache_lock = threading.Lock()


class Work(enum.Enum):
    """How the machine calls a step's kernel."""

    VALUE = enum.auto()  # it returns the one output, if there is any
    VALUES = enum.auto()  # it returns a sequence of outputs
    STATE = enum.auto()  # the output is the session's variable or queue
    CONTEXT = enum.auto()  # as VALUE, with a Context first
    QUEUE = enum.auto()
    FUNCTION = enum.auto()  # as VALUES, and it is the user's code


_DIRECT_WORK = (Work.VALUE, Work.STATE)


def plan_for(graph: Graph, fetches: tuple[Tensor | Operation, ...], feeds: tuple[Tensor, ...]) -> Plan:
    plan: Plan | None = graph.plans.get((fetches, feeds))
    if plan is None:
        with collector_paused():
            plan = Plan(Flow(graph, fetches, feeds))
        with _cache_lock:
            if len(graph.plans) >= CACHED_PLANS:
                del graph.plans[next(iter(graph.plans))]
            graph.plans[fetches, feeds] = plan
    return plan


class Plan:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.feed_nodes = flow.nodes[: len(flow.feeds)]
        steps = flow.nodes[len(flow.feeds) :]
        self.starters = [node for node in steps if not node.inputs and not node.controls]
        special = [op for op in flow.last_of if op.type in _SPECIAL_OPS]
        self.ref_variables = [state_name(op) for op in special if op.type in ("VariableV2", "Variable")]
        self.counted_ops = [op for op in special if op.type in RANDOM_OPS or op.type == "Print"]
        self.functions = [op.attrs["_function"] for op in special if "_function" in op.attrs]
        self._takes_elements = any(op.type in effects.TAKING_OPS for op in special)
        self._conflicts: dict[tuple[str, ...], tuple[int, Conflicts]] = {}
        self.result_slots = _lay_out(flow)
        holding: set[Node] = set()  # steps whose outputs may be refs or aliases
        alike: dict[tuple[Any, ...], Node] = {}
        for node in steps:
            op = node.operation
            if op.attrs or op.type in _STATEFUL_OPS or not op.outputs or not holding.isdisjoint(node.inputs):
                _equip(node, holding)
            else:  # only its type, and its output's, decide how it runs
                model = alike.setdefault((op.type, op.outputs[0].dtype.name), node)
                if model is node:
                    _equip(node, holding)
                node.work, node.kernel, node.may_suspend = model.work, model.kernel, False
                for tensor in op.inputs:
                    node.may_suspend |= tensor.static_shape != () and _may_be_large(tensor)
            node.direct = node.direct and not node.controls and node.work in _DIRECT_WORK

    def conflicts(self, unset: tuple[str, ...]) -> Conflicts:
        # A later enqueue op can put new aliases into a queue that this plan takes from.
        version = self.flow.graph.version if self._takes_elements else 0
        known = self._conflicts.get(unset)
        if known is None or known[0] != version:
            known = self._conflicts[unset] = version, Conflicts(self.flow, unset)
        return known[1]


def _claim(frame: Frame, node: Node, slots: int, waits: int) -> None:
    node.first, node.counter = frame.slot_count, len(frame.waiting)
    node.end = frame.slot_count = frame.slot_count + slots
    frame.waiting.append(waits)


def _mark_mortal(flow: Flow) -> None:
    """Whatever follows control flow may be dead, so the steps that feed it must check."""
    for node in flow.nodes:
        sources = node.forward_sources()
        node.mortal = any(source.mortal or source.route not in (PLAIN_ROUTE, FEED_ROUTE) for source in sources)
        for source in sources if node.mortal or node.route is MERGE_ROUTE else ():
            source.direct = False


def _lay_out(flow: Flow) -> list[int | None]:
    """Give every edge a slot in its consumer's frame. Return the slot of each fetched tensor."""
    edges: list[list[tuple[int, Node, int]]] = [[] for _ in flow.nodes]
    for node in flow.nodes:
        frame, data, controls = node.frame, len(node.inputs), len(node.controls)
        is_merge = node.route is MERGE_ROUTE or node.route is LOOP_MERGE_ROUTE
        if is_merge:  # two slots, for the winner and its index; a second counter, for undecided inputs
            _claim(frame, node, 2 + controls, 1 + controls)
            frame.waiting.append(data if node.route is MERGE_ROUTE else 1)
        else:
            _claim(frame, node, data + controls, data + controls)
        slot = 0 if is_merge else node.first
        for source, port in zip(node.inputs, node.ports, strict=False):
            edges[source.index].append((slot, node, port))
            slot += 1
        if controls:
            for slot, source in enumerate(node.controls, node.end - controls):
                edges[source.index].append((slot, node, -1))
        node.direct, node.mortal = node.route is PLAIN_ROUTE and frame is flow.root, False
    if any(node.route is not PLAIN_ROUTE and node.route is not FEED_ROUTE for node in flow.nodes):
        _mark_mortal(flow)
    result_slots: list[int | None] = []
    for fetch, result in zip(flow.fetches, flow.results, strict=True):
        if result is not None and flow.output_frame(result[0]) is not flow.root:
            raise ValueError(f"{fetch.name!r} is inside a while loop, so it cannot be fetched.")
        if result is None or result[1] < 0:
            result_slots.append(None)
            continue
        sink = Node(-1, result[0].operation, "", Route.PLAIN, flow.root)
        sink.mortal = False
        _claim(flow.root, sink, 1, -1)  # it never becomes ready
        edges[result[0].index].append((sink.first, sink, result[1]))
        result_slots.append(sink.first)
    for node in reversed(flow.nodes):
        node.edges = tuple(edges.pop())
    return result_slots


def _equip(node: Node, holding: set[Node]) -> None:
    op = node.operation
    definition, effect = TABLE.get(op.type), EFFECTS.get(op.type, PLAIN)
    if definition is None or (op.type.startswith("PyFunc") and "_function" not in op.attrs):
        raise UnimplementedError.because(f"asyncgraph cannot run ops of type {op.type}.", op)
    node.work, node.may_suspend = Work.VALUE, False
    if not node.is_op:
        node.kernel = alias_of
    elif node.part == WRITE_HALF:
        node.kernel = _store_locked
        holding.add(node)
    elif op.type == "Const":
        node.kernel = itertools.repeat(op.attrs["value"]).__next__
    elif effect.creates is not None:
        node.work, node.kernel = Work.STATE, definition.compute
    else:
        outputs = definition.outputs
        if len(outputs) > 1 or (outputs and outputs[0].is_list) or node.part == READ_HALF:
            node.work = Work.VALUES
        kernel = _read_half(op) if node.part == READ_HALF else bind(op)
        if op.type.startswith("Queue"):
            node.work = Work.QUEUE
        elif "_function" in op.attrs:
            node.work = Work.FUNCTION
            node.may_suspend = op.attrs["_function"].is_async or op.attrs["_function"].in_thread
        elif definition.contextual:
            node.work = Work.CONTEXT
        elif effect is PLAIN or effect.role(0) is Role.MAYBE_ALIAS:
            node.may_suspend = any(map(_may_be_large, op.inputs))
        if node.work is Work.VALUE and effect is PLAIN and op.outputs and op.outputs[0].dtype.numpy.kind == "O":
            kernel = _boxing(kernel)
        node.kernel = _dereferencing(node, kernel, holding) if holding or node.route is not Route.PLAIN else kernel
    if effect.creates is Kind.REF_VARIABLE or effect.takes is Take.ALIAS:
        holding.add(node)


def _may_be_large(tensor: Tensor) -> bool:
    if tensor.static_shape == () or tensor.dtype is dtypes.resource:
        return False
    count = shapes.element_count(tensor.static_shape)
    return count is None or count * 4 >= HEAVY_ELEMENTS


def _store_locked(cell: Cell, patch: Any) -> Cell:
    with cell.lock:
        return store_patch(cell, patch)


def _read_half(op: Operation) -> Callable[..., Any]:
    prepare = READ_MODIFY_WRITE[op.type]
    return lambda cell, *operands: (cell, prepare(cell.current().value, *operands))


def _boxing(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy unwraps a scalar of strings or objects; wrap it again."""

    def boxed(*arguments: Any) -> Any:
        result = kernel(*arguments)
        return result if isinstance(result, np.ndarray) else box(result)

    return boxed


def _dereferencing(node: Node, kernel: Callable[..., Any], holding: set[Node]) -> Callable[..., Any]:
    """Wrap the kernel so that each input that may be a ref or an alias arrives as its role demands."""
    op, offset = node.operation, int(node.work is Work.CONTEXT)
    positions: Sequence[int] = [place for place, source in enumerate(node.inputs) if source in holding]
    if node.route in (Route.MERGE, Route.LOOP_MERGE):
        positions = [0] if positions or node.route is Route.LOOP_MERGE else []
    changes = []
    for position in positions:
        role = declared_role(op, position)
        hands_on = role in (Role.ALIAS, Role.MAYBE_ALIAS)
        if hands_on or role is Role.REF or (role is Role.WRITE and EFFECTS[op.type].returns_ref):
            holding.add(node)
        if role is Role.PUT or (hands_on and (kernel is identity or node.route is not Route.PLAIN or offset)):
            changes.append((position + offset, alias_of))
        elif hands_on:
            kernel = aliasing_kernel(op, kernel, position)
        elif role in (Role.READ, Role.SHAPE):
            changes.append((position + offset, contents))
    if not changes:
        return kernel

    def dereferenced(*given: Any) -> Any:
        arguments = list(given)
        for position, change in changes:
            arguments[position] = change(arguments[position])
        return kernel(*arguments)

    return dereferenced
