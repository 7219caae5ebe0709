"""A flow made ready to run: a kernel for each step, and a slot for each edge. Plans are cached."""

from __future__ import annotations

import _thread
import enum
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.schedule import Schedule
from ...core.walk import reachable
from ...errors import UnimplementedError
from ...policies.setting import ReadySet, Setting
from ..analysis.accesses import PYTHON, OpAccess, Resource
from ..analysis.collector import collector_paused
from ..analysis.conflicts import Conflicts
from ..analysis.flow import (
    FEED_ROUTE,
    LOOP_MERGE_ROUTE,
    MERGE_ROUTE,
    PLAIN_ROUTE,
    READ_HALF,
    WRITE_HALF,
    Flow,
    Frame,
    Node,
)
from ..analysis.lanes import lanes_of
from ..graph import dtypes
from ..graph.graph import Graph
from ..graph.ops import Operation, Tensor
from ..graph.records import Kind, Role, Route, Take
from ..graph.values import box
from ..ops.aliasing import dereferencing, same_value
from ..ops.cells import alias_of, state_name
from ..ops.define import bind, never
from ..ops.functions import UserFunction
from ..ops.updates import halves
from ..policies.adversarial import adversary_for
from ..policies.replay import LooseReplay
from .claims import READ, WRITE, Needs

CACHED_PLANS = 64  # for each graph
HEAVY_WORK = 1_000_000  # a kernel that costs as much as so many elements is worth an event loop and a thread
_SMALL_PLAN = 256
_cache_lock = _thread.allocate_lock()


class Work(enum.Enum):
    """How the machine calls a step's kernel."""

    VALUE = enum.auto()  # it returns the one output, if there is any
    VALUES = enum.auto()  # it returns a sequence of outputs
    STATE = enum.auto()  # the output is the session's variable or queue
    CONTEXT = enum.auto()  # as VALUE, with a Context first
    QUEUE = enum.auto()
    FUNCTION = enum.auto()  # as VALUES, and it is the user's code
    MAP = enum.auto()  # the user's code, once for each item of a list


_DIRECT_WORK = (Work.VALUE, Work.STATE)

_HANDING_ON = (Role.ALIAS, Role.MAYBE_ALIAS, Role.REF)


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
        self.result_slots = _lay_out(flow)
        self.prepared: Any = None  # see `engine.straight`
        self._conflicts: dict[tuple[str, ...], tuple[int, Conflicts]] = {}
        self.stateful: list[Node] = []  # all the steps that may touch state, and a few more
        holding: set[Node] = set()  # steps whose outputs may be refs or aliases
        alike: dict[tuple[str, Any], Node] = {}
        for node in steps:
            op, record = node.operation, node.operation.record
            is_plain = record.fails is never and record.route is PLAIN_ROUTE and not record.contextual
            if op.attrs or not is_plain or not op.outputs or not holding.isdisjoint(node.inputs):
                if not record.is_constant and _is_special(node, holding):
                    self.stateful.append(node)
                _equip(node, holding)
            else:  # only its type, and its output's, decide how it runs
                model = alike.setdefault((op.type, op.outputs[0].dtype.name), node)
                if model is node:
                    _equip(node, holding)
                node.work, node.kernel, node.may_suspend = model.work, model.kernel, False
                for tensor in op.inputs:
                    if tensor.static_shape != ():
                        node.may_suspend = _may_be_heavy(op)
                        break
                    elif tensor.dtype is dtypes.resource:
                        self.stateful.append(node)
            node.direct = node.direct and not node.controls and node.work in _DIRECT_WORK
        special = list(dict.fromkeys(node.operation for node in self.stateful))
        self.ref_variables = [state_name(op) for op in special if op.record.creates is Kind.REF_VARIABLE]
        self.counted_ops = [op for op in special if op.record.contextual]
        self.functions: list[UserFunction] = [op.attrs["_function"] for op in special if "_function" in op.attrs]
        self.suspends = any(function.suspends for function in self.functions)
        self.excludes = any(function.excludes_others for function in self.functions)
        self.has_open_keys = any(key.is_open for function in self.functions for key in function.keys)
        self._takes_elements = any(op.record.takes for op in special)
        self.writes = any(op.record.is_update for op in special)
        has_routes = self.has_routes = any(op.record.route is not PLAIN_ROUTE or op.record.move for op in special)
        self.may_block = self.suspends and (has_routes or any(function.mapping for function in self.functions))
        # Which steps run is known beforehand, and none has an effect that cannot be taken back.
        self.is_static = not (
            has_routes or self.functions or any(op.record.prints or op.record.acts_outside for op in special)
        )

    def conflicts(self, unset: tuple[str, ...]) -> Conflicts:
        # A later enqueue op can put new aliases into a queue that this plan takes from.
        version = self.flow.graph.version if self._takes_elements else 0
        known = self._conflicts.get(unset)
        if known is None or known[0] != version:
            with collector_paused():
                known = self._conflicts[unset] = version, Conflicts(self.flow, unset)
        return known[1]

    def lanes(self, unset: tuple[str, ...]) -> dict[Node, int]:
        conflicts = self.conflicts(unset)
        if "lanes" not in conflicts.memo:
            conflicts.memo["lanes"] = lanes_of(conflicts)
        lanes: dict[Node, int] = conflicts.memo["lanes"]
        return lanes

    def adversary(self, setting: Setting) -> ReadySet:
        return adversary_for(setting)

    def guided(self, guide: Any, setting: Setting) -> ReadySet:
        from ..policies.guided import GuidedSteps  # only a search needs it

        return GuidedSteps(guide, setting)

    def replay(self, schedule: Schedule, setting: Setting) -> ReadySet:
        return LooseReplay(schedule, setting, self.flow.local_names)

    def shared(self, unset: tuple[str, ...]) -> dict[Node, list[OpAccess]]:
        """The steps whose order another run could see or change. Taking an alias is one only if buffers can change."""
        conflicts, graph = self.conflicts(unset), self.flow.graph
        if conflicts.memo.get("shared at") != graph.version:
            reshapes = self.ref_variables and any(
                op.attrs.get("validate_shape") is False for op in graph.get_operations()
            )
            conflicts.memo["shared at"] = graph.version
            conflicts.memo["shared"] = {
                node: found
                for node, found in conflicts.accesses.by_node.items()
                if any(reshapes or a.resource.kind is not Kind.BUFFER or a.resource.name in unset for a in found)
            }
        shared: dict[Node, list[OpAccess]] = conflicts.memo["shared"]
        return shared

    def needs(self, unset: tuple[str, ...]) -> dict[Node, Needs]:
        """The claims of each step within its run, but for the keys that a function declares."""
        if all(node.function and not node.function.is_py_func for node in self.stateful):
            return {}
        conflicts = self.conflicts(unset)
        if "needs" not in conflicts.memo:
            conflicts.memo["needs"] = {}
            for node, found in conflicts.accesses.by_node.items():
                modes: dict[Resource, int] = {}
                for access in found:
                    if access.resource.kind is not Kind.OUTSIDE or access.resource == PYTHON:
                        modes[access.resource] = modes.get(access.resource, 0) | (WRITE if access.writes else READ)
                if modes:
                    conflicts.memo["needs"][node] = list(modes.items())
        needs: dict[Node, Needs] = conflicts.memo["needs"]
        return needs

    @functools.cached_property
    def core(self) -> set[Node] | None:
        """The steps that lead to state, if they are the lesser part of a large static plan that writes some."""
        size = len(self.flow.nodes)
        if not (self.is_static and self.writes) or size < _SMALL_PLAN or 2 * len(self.stateful) > size:
            return None
        core = set(itertools.islice(reachable(self.stateful, Node.sources), size // 2))
        return core if len(core) < size // 2 else None


def _is_special(node: Node, holding: set[Node]) -> bool:
    op, record = node.operation, node.operation.record
    if (
        record.creates
        or record.contextual
        or record.route is not PLAIN_ROUTE
        or record.acts_outside
        or "_function" in op.attrs
    ):
        return True
    return not holding.isdisjoint(node.inputs) or any(tensor.dtype is dtypes.resource for tensor in op.inputs)


def _claim(frame: Frame, node: Node, slots: int, waits: int) -> None:
    node.first, node.counter = frame.slot_count, len(frame.waiting)
    node.end = frame.slot_count = frame.slot_count + slots
    frame.waiting.append(waits)


def _mark_conditional(flow: Flow) -> None:
    """Whatever follows control flow may be dead, so the steps that feed it must check."""
    for node in flow.nodes:
        sources = node.forward_sources()
        node.may_be_dead = any(
            source.may_be_dead or source.route not in (PLAIN_ROUTE, FEED_ROUTE) for source in sources
        )
        for source in sources if node.may_be_dead or node.route is MERGE_ROUTE else ():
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
        node.direct, node.may_be_dead = node.route is PLAIN_ROUTE and frame is flow.root, False
    if any(node.route is not PLAIN_ROUTE and node.route is not FEED_ROUTE for node in flow.nodes):
        _mark_conditional(flow)
    result_slots: list[int | None] = []
    for fetch, result in zip(flow.fetches, flow.results, strict=True):
        if result is not None and flow.output_frame(result[0]) is not flow.root:
            raise ValueError(f"{fetch.name!r} is inside a while loop, so it cannot be fetched.")
        if result is None or result[1] < 0:
            result_slots.append(None)
            continue
        sink = Node(-1, result[0].operation, "", Route.PLAIN, flow.root)
        sink.may_be_dead = False
        _claim(flow.root, sink, 1, -1)  # it never becomes ready
        edges[result[0].index].append((sink.first, sink, result[1]))
        result_slots.append(sink.first)
    for node in reversed(flow.nodes):
        node.edges = tuple(edges.pop())
    return result_slots


def _equip(node: Node, holding: set[Node]) -> None:
    op, record = node.operation, node.operation.record
    if record.kernel is None or ("_function" in record.attrs and "_function" not in op.attrs):
        raise UnimplementedError.because(f"asyncgraph cannot run ops of type {op.type}.", op)
    node.work, node.may_suspend = Work.VALUE, False
    if not node.is_op:
        node.kernel = alias_of
    elif node.part == WRITE_HALF:
        node.kernel = halves(op)[1]
        holding.add(node)
    elif record.is_constant:
        node.kernel = itertools.repeat(op.attrs["value"]).__next__
    elif record.creates is not None:
        node.work, node.kernel = Work.STATE, record.kernel
    else:
        outputs = record.outputs
        if len(outputs) > 1 or (outputs and outputs[0].is_list) or node.part == READ_HALF:
            node.work = Work.VALUES
        kernel = halves(op)[0] if node.part == READ_HALF else bind(op, record.kernel)
        computes = record.roles in ((), (Role.MAYBE_ALIAS,)) and record.rest is Role.READ
        if record.move is not None:
            node.work = Work.QUEUE
        elif "_function" in op.attrs:
            function = op.attrs["_function"]
            node.work = Work.MAP if function.mapping else Work.FUNCTION
            node.may_suspend = function.suspends or function.excludes_others or function.mapping is not None
        elif record.contextual:
            node.work = Work.CONTEXT
        elif computes:
            node.may_suspend = _may_be_heavy(op)
        makes_objects = op.outputs and op.outputs[0].dtype.numpy.kind == "O" and not record.is_update
        if node.work is Work.VALUE and makes_objects and kernel is not same_value and not op.outputs[0].dtype.is_ref:
            kernel = _boxing(kernel)
        node.kernel = _dereferencing(node, kernel, holding) if holding or node.route is LOOP_MERGE_ROUTE else kernel
    if record.creates is Kind.REF_VARIABLE or record.takes is Take.ALIAS:
        holding.add(node)


def _dereferencing(node: Node, kernel: Callable[..., Any], holding: set[Node]) -> Callable[..., Any]:
    op, record = node.operation, node.operation.record
    positions = [place for place, source in enumerate(node.inputs) if source in holding]
    if record.route is Route.MERGE:  # its kernel is given the winner alone
        positions = [0] if positions or node.route is Route.LOOP_MERGE else []
    roles = {position + record.contextual: record.role(op, position) for position in positions}
    if any(role in _HANDING_ON or (role is Role.WRITE and record.returns_ref) for role in roles.values()):
        holding.add(node)
    return dereferencing(kernel, record, roles) if roles else kernel


def work_of(op: Operation, input_shapes: Sequence[tuple[int, ...]]) -> float:
    rule = op.record.work
    return rule(*input_shapes) if rule else sum(map(math.prod, input_shapes))


def _may_be_heavy(op: Operation) -> bool:
    known: list[Any] = [tensor.static_shape for tensor in op.inputs if tensor.dtype is not dtypes.resource]
    return any(shape is None or None in shape for shape in known) or work_of(op, known) >= HEAVY_WORK


def _boxing(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy unwraps a scalar of strings or objects; wrap it again."""

    def boxed(*arguments: Any) -> Any:
        result = kernel(*arguments)
        return result if isinstance(result, np.ndarray) else box(result)

    return boxed
