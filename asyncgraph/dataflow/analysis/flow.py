"""The part of a graph that a run executes, as steps in a topological order. It needs no kernels."""

from __future__ import annotations

import collections
import functools
import heapq
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...core.step import Task
from ...core.walk import reachable
from ...errors import InvalidArgumentError
from ..graph.graph import Graph
from ..graph.ops import Operation, Tensor
from ..graph.records import Kind, Role, Route
from ..ops.functions import UserFunction

# Python 3.11 is slow to look up an enum's members, which shows in loops over every op.
PLAIN_ROUTE, MERGE_ROUTE, LOOP_MERGE_ROUTE, FEED_ROUTE = Route.PLAIN, Route.MERGE, Route.LOOP_MERGE, Route.FEED
READ_HALF, WRITE_HALF, FETCH_PART = "read", "write", "fetch"
_FIRST_PORTS = [(0,) * count for count in range(8)]


class Frame:
    """A while loop, or the run outside all loops."""

    def __init__(self, name: str, parent: Frame | None, parallel_iterations: int) -> None:
        self.name = name
        self.parent = parent
        self.parallel_iterations = parallel_iterations
        self.loops: tuple[Frame, ...] = (*parent.loops, self) if parent else ()  # outermost first
        self.enters: list[Node] = []
        self.exits: list[Node] = []
        self.slot_count = 0  # these two are the plan's
        self.waiting: list[int] = []

    def make_serial(self) -> None:
        """Give the loop `parallel_iterations=1` in its graph."""
        for enter in (node.operation for node in self.enters):
            for op in enter.graph.get_operations():
                if op.attrs.get("frame_name") == enter.attrs["frame_name"]:
                    op.attrs = {**op.attrs, "parallel_iterations": 1}
            enter.graph.plans.clear()


class OpStep(Task):
    """One step of a run: an op or half of one, in one iteration of each loop around it."""

    __slots__ = ("iteration", "node")

    def __init__(self, node: Node, iteration: Any) -> None:
        self.node = node
        self.iteration = iteration  # the machine's, or None outside loops

    @property
    def op(self) -> Operation:
        return self.node.operation

    @property
    def path(self) -> tuple[int, ...]:
        """The iteration of each enclosing loop, outermost first."""
        return () if self.iteration is None else self.iteration.path

    @property
    def name(self) -> str:
        """The op's name, then `@iteration` in a loop, then `:read`, `:write` or `:fetch0` for a part."""
        path, part = self.path, self.node.part
        return self.op.name + ("@" + ".".join(map(str, path)) if path else "") + (":" + part if part else "")


class Item(NamedTuple):
    """Stands for the iteration of one of a map's tasks."""

    path: tuple[int, ...]
    is_racing: bool  # the keys that it really has may conflict with another step's


def written_order(task: OpStep) -> tuple[tuple[int, ...], int]:
    return task.path, task.node.index


class Node(OpStep):
    """A step's place in the flow. Outside loops it is its own OpStep, so a run allocates none."""

    __slots__ = (
        "controls",
        "counter",
        "direct",
        "edges",
        "end",
        "first",
        "frame",
        "function",
        "index",
        "inputs",
        "kernel",
        "may_be_dead",
        "may_suspend",
        "operation",
        "part",
        "ports",
        "route",
        "work",
    )  # fmt: skip

    # Filled in by the plan.
    first: int  # its inputs lie in slots[first:end], data before control
    end: int
    counter: int  # where its frame counts the inputs that it still waits for
    edges: tuple[tuple[int, Node, int], ...]  # (slot, consumer, output port or -1 for a control edge)
    kernel: Callable[..., Any]
    work: Any
    direct: bool  # it needs none of the machine's handling of frames, deadness or queues
    may_be_dead: bool
    may_suspend: bool

    def __init__(self, index: int, op: Operation, part: str, route: Route, frame: Frame) -> None:
        self.node = self
        self.iteration = None
        self.index = index
        self.operation = op
        self.part = part
        self.route = route
        self.frame = frame
        self.function: UserFunction | None = op.attrs.get("_function") if route is PLAIN_ROUTE else None
        self.inputs: tuple[Node, ...] = ()
        self.ports: tuple[int, ...] = ()
        self.controls: tuple[Node, ...] = ()

    @property
    def is_op(self) -> bool:
        """False for a feed and for the step that takes a fetched ref's alias."""
        return self.route is not FEED_ROUTE and not (self.part and self.part.startswith(FETCH_PART))

    def forward_sources(self) -> Sequence[Node]:
        """What it waits for, apart from a loop's back edge."""
        if self.route is LOOP_MERGE_ROUTE:
            return [source for source in (*self.inputs, *self.controls) if source.route is not Route.NEXT]
        return self.inputs + self.controls

    def sources(self) -> Sequence[Node]:
        return self.inputs + self.controls

    @property
    def port_count(self) -> int:
        return len(self.operation.record.roles) + 1 if self.part == READ_HALF else len(self.operation.outputs) or 1

    @property
    def is_mapped(self) -> bool:
        """Its step only opens a list; each item is then a task of the same node."""
        return self.function is not None and self.function.mapping is not None

    def constant_input(self, position: int) -> Any:
        """The input's value if a constant gives it and no feed replaces that; else None."""
        source = self.inputs[position]
        is_constant = source.operation.record.is_constant and source.route is not FEED_ROUTE
        return source.operation.attrs.get("value") if is_constant else None


class Flow:
    """The ancestors of `fetches`, cut at `feeds`."""

    def __init__(self, graph: Graph, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]) -> None:
        self.graph = graph
        self.fetches = tuple(fetches)
        self.feeds = tuple(feeds)
        self.root = Frame("", None, 1)
        self.frames: dict[tuple[Frame, str], Frame] = {}
        self.entered: dict[Node, Frame] = {}
        self.nodes: list[Node] = []
        self.memo: dict[Any, Any] = {}  # what has been worked out for it, and should be freed with it
        self.last_of: dict[Operation, Node] = {}  # the step that makes the op's outputs
        self._fed = {tensor: self._add(tensor.op, "", Route.FEED, self.root) for tensor in feeds}
        self._fed_placeholders = {t.op for t in feeds if t.op.record.is_placeholder}
        ops = sorted(self._ancestors(), key=operator.attrgetter("id"))
        for op in in_dependency_order(ops, self._parents) if graph.rewired else ops:
            self._add_op(op)
        for node in self.nodes if self.frames else ():
            if node.route is Route.LOOP_MERGE:
                self._connect(node, node.operation.inputs)
        self._fetch_steps: dict[Tensor, Node] = {}
        self.results = [self._result(fetch) for fetch in fetches]  # (step, port); the port is -1 for an op

    def output_frame(self, node: Node) -> Frame:
        if node.route is Route.ENTER:
            return self.entered[node]
        return node.frame.parent or node.frame if node.route is Route.EXIT else node.frame

    def first_of(self, op: Operation) -> Node:
        """The step that the op's inputs lead to."""
        node = self.last_of[op]
        return node.inputs[0] if node.part == WRITE_HALF else node

    def endpoint(self, tensor: Tensor) -> tuple[Node, int] | None:
        """The step and port that give a tensor, if the run has it."""
        if tensor in self._fed:
            return self._fed[tensor], 0
        return (self.last_of[tensor.op], tensor.value_index) if tensor.op in self.last_of else None

    def _parents(self, op: Operation) -> list[Operation]:
        parents = [tensor.op for tensor in op.inputs if tensor not in self._fed]
        if op.controls:
            parents += [control for control in op.controls if control not in self._fed_placeholders]
        return parents

    def _ancestors(self) -> Iterator[Operation]:
        wanted = [f for f in self.fetches if f not in self._fed and f not in self._fed_placeholders]
        return reachable([fetch.op if isinstance(fetch, Tensor) else fetch for fetch in wanted], self._parents)

    @functools.cached_property
    def consumers(self) -> list[list[Node]]:
        """By index, the steps that each step has an edge to, back edges aside."""
        consumers: list[list[Node]] = [[] for _ in self.nodes]
        for node in self.nodes:
            for source in node.forward_sources():
                consumers[source.index].append(node)
        return consumers

    def outer_loop(self, node: Node) -> Frame | None:
        loops = node.frame.loops or self.output_frame(node).loops
        return loops[0] if loops else None

    @functools.cached_property
    def local_names(self) -> dict[Operation, str]:
        """Names that stay the same when a program builds these ops again in one graph, and so gets new suffixes."""
        counts: collections.Counter[str] = collections.Counter()
        names = {}
        for op in self.last_of:
            stem = re.sub(r"_\d+(?=/|$)", "", op.name)
            names[op] = f"{stem}~{counts[stem]}" if counts[stem] else stem
            counts[stem] += 1
        return names

    def downstream(self, starts: Iterable[Node], passes: Callable[[Node], bool] = bool) -> set[Node]:
        """`starts` and the steps that follow them, as far as `passes` allows. A loop counts as a whole."""
        loops: dict[Frame | None, list[Node]] = {}
        for node in self.nodes if self.frames else ():
            loops.setdefault(self.outer_loop(node), []).append(node)
        loops.pop(None, None)

        def followers(node: Node) -> Iterable[Node]:
            return filter(
                passes,
                self.consumers[node.index] + loops.pop(self.outer_loop(node), [])
                if loops
                else self.consumers[node.index],
            )

        return set(reachable(starts, followers))

    def _add(self, op: Operation, part: str, route: Route, frame: Frame) -> Node:
        node = Node(len(self.nodes), op, part, route, frame)
        self.nodes.append(node)
        return node

    def _connect(self, node: Node, tensors: Sequence[Tensor]) -> None:
        fed, last_of = self._fed, self.last_of
        inputs, ports = [], []
        for tensor in tensors:
            feed = fed.get(tensor)
            inputs.append(feed or last_of[tensor.op])
            ports.append(0 if feed else tensor.value_index)
        node.inputs = tuple(inputs)
        node.ports = tuple(ports) if len(ports) >= len(_FIRST_PORTS) or any(ports) else _FIRST_PORTS[len(ports)]

    def _add_op(self, op: Operation) -> None:
        route, tensors = op.record.route, op.inputs
        if route is MERGE_ROUTE and any(is_back_edge(tensor.op, op) for tensor in tensors):
            route, tensors = Route.LOOP_MERGE, tuple(t for t in tensors if not is_back_edge(t.op, op))
        halved = op.record.read_half is not None and not op.attrs.get("use_locking")
        node = self._add(op, READ_HALF if halved else "", route, self.root)
        self._connect(node, tensors)
        if op.controls:
            node.controls = tuple(self.last_of[c] for c in op.controls if c not in self._fed_placeholders)
        if self.frames or route is not PLAIN_ROUTE:
            self._place_in_frame(node)
        if halved:
            read, node = node, self._add(op, WRITE_HALF, route, node.frame)
            node.ports = tuple(range(len(op.record.roles) + 1))  # each variable, then the patches
            node.inputs = (read,) * len(node.ports)
        self.last_of[op] = node

    def _place_in_frame(self, node: Node) -> None:
        op, sources = node.operation, node.inputs + node.controls
        frames = {self.output_frame(source) for source in sources}
        if len(frames) > 1 or any(source.route is Route.NEXT for source in sources):
            raise InvalidArgumentError.because("This op has inputs from different loop frames.", op)
        if node.route is not Route.PLAIN and len(node.inputs) < (2 if node.route is Route.SWITCH else 1):
            raise InvalidArgumentError.because("This control-flow op lacks an input.", op)
        node.frame = frames.pop() if frames else self.root
        if node.route is Route.ENTER:
            key = node.frame, str(op.attrs.get("frame_name"))
            if key not in self.frames:
                limit = op.attrs.get("parallel_iterations", 10)
                self.frames[key] = Frame(key[1], node.frame, max(limit, 1) if isinstance(limit, int) else 10)
            self.entered[node] = self.frames[key]
            self.frames[key].enters.append(node)
        elif node.route in (Route.EXIT, Route.NEXT, Route.LOOP_MERGE) and node.frame is self.root:
            raise InvalidArgumentError.because("This op belongs in a loop, but no Enter leads to it.", op)
        elif node.route is Route.EXIT:
            node.frame.exits.append(node)

    def _result(self, fetch: Tensor | Operation) -> tuple[Node, int] | None:
        if isinstance(fetch, Operation):
            return (self.last_of[fetch], -1) if fetch in self.last_of else None
        if fetch in self._fed:
            return self._fed[fetch], 0
        source = self.last_of[fetch.op]
        record = fetch.op.record
        is_ref = record.returns_ref or record.creates is Kind.REF_VARIABLE or Role.REF in (*record.roles, record.rest)
        if not is_ref or self.output_frame(source) is not self.root:
            return source, fetch.value_index
        if fetch not in self._fetch_steps:
            self._fetch_steps[fetch] = self._add(fetch.op, f"{FETCH_PART}{fetch.value_index}", Route.PLAIN, self.root)
            self._connect(self._fetch_steps[fetch], [fetch])
        return self._fetch_steps[fetch], 0


def is_back_edge(source: Operation, target: Operation) -> bool:
    return source.record.route is Route.NEXT and target.record.route is Route.MERGE


def in_dependency_order(
    ops: Sequence[Operation], parents_of: Callable[[Operation], Collection[Operation]]
) -> Iterator[Operation]:
    """`ops` with each after its parents, and otherwise as given."""
    waiting = []
    children: dict[Operation, list[int]] = {}
    for place, op in enumerate(ops):
        parents = [parent for parent in parents_of(op) if not is_back_edge(parent, op)]
        waiting.append(len(parents))
        for parent in parents:
            children.setdefault(parent, []).append(place)
    ready = [place for place, count in enumerate(waiting) if not count]
    while ready:
        op = ops[heapq.heappop(ready)]
        yield op
        for place in children.get(op, ()):
            waiting[place] -= 1
            if not waiting[place]:
                heapq.heappush(ready, place)
    stuck = dict.fromkeys(op for op, count in zip(ops, waiting, strict=True) if count)
    if stuck:
        op, seen = next(iter(stuck)), set()
        while op not in seen:  # walk back from anywhere behind the cycle until on it
            seen.add(op)
            op = next(parent for parent in parents_of(op) if parent in stuck and not is_back_edge(parent, op))
        raise InvalidArgumentError.because(f"The graph has a cycle through {op.name!r}.", op)
