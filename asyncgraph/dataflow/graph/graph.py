"""The graph: its ops, their names, and the blocks that are open while it is built."""

from __future__ import annotations

import _thread
import contextlib
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...core.display import Displayed
from ...core.sites import creation_site
from .contexts import DependencyBlock, FlowContext, can_use, enclosing_loop
from .dtypes import DType
from .ops import Operand, Operation, Tensor, Transient, unwrapped
from .shapes import Shape

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*\Z")
_VALID_INNER_NAME = re.compile(r"[A-Za-z0-9_.\-/>]*\Z")


class GraphKeys:
    """The standard collection names."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    SUMMARIES = "summaries"
    QUEUE_RUNNERS = "queue_runners"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    GLOBAL_STEP = "global_step"
    INIT_OP = "init_op"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    METRIC_VARIABLES = "metric_variables"


class _OpenBlocks(threading.local):
    """Each thread builds under its own blocks."""

    def __init__(self) -> None:
        self.scope = ""
        self.dependencies: tuple[DependencyBlock, ...] = ()
        self.cleared: tuple[DependencyBlock, ...] = ()
        self.context: FlowContext | None = None
        self.variable_scope: Any = None


class Graph(Displayed):
    """A set of ops, joined by data edges and control edges."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self.finalized = False
        self.blocks = _OpenBlocks()
        self.rewired = False  # once true, creation order need not be a topological order
        self.plans: dict[Any, Any] = {}  # the runtime's cache
        self.shared_variables: dict[str, Any] = {}  # get_variable's store
        self.variable_reads: dict[Tensor, Any] = {}  # the variable behind each plain read
        self.custom_gradients: dict[Operation, tuple[Sequence[Tensor], Callable[..., Any]]] = {}  # inputs, and rule
        self.colocated: dict[Operation, Operation] = {}  # for export: the variable that an op is placed with
        self.variable_scope_counts: dict[str, int] = {}
        self._ops: dict[str, Operation] = {}
        self._transients: weakref.WeakValueDictionary[str, Operation] | None = None
        self._made = 0
        self.is_loaded = False  # from TensorFlow, for analysis
        self._name_counts: dict[str, int] = {}
        self._collections: dict[str, list[Any]] = {}
        self._lock = _thread.RLock()  # held for a moment only, so no concern of the scheduler's

    @property
    def version(self) -> int:
        """A number that grows with each new op."""
        return self._made

    def finalize(self) -> None:
        """Refuse any more ops."""
        self.finalized = True

    def mark_rewired(self) -> None:
        self.rewired = True
        self.plans.clear()

    def add_op(
        self,
        op_type: str,
        name: str,
        inputs: tuple[Tensor, ...],
        attrs: Mapping[str, Any],
        outputs: Iterable[tuple[DType, Shape]],
        controls: tuple[Operation, ...] = (),
        kind: type[Operation] = Operation,
    ) -> Operation:
        """Add an op under the open blocks. `name` comes from `unique_name`."""
        blocks = self.blocks
        if blocks.dependencies:
            inherited = [op for block in blocks.dependencies for op in block.controls_for(inputs)]
            controls = tuple(dict.fromkeys([*controls, *inherited]))
        context = blocks.context
        for tensor in inputs:
            if tensor.op.graph is not self or tensor.op.context is not context:
                self._check_reachable(tensor.op, name, context)
        for control in controls:
            self._check_reachable(control, name, context)
        if context is not None:
            inputs, controls = context.adopt(name, inputs, controls)
        op = kind(self, name, op_type, inputs, controls, attrs, creation_site())
        op.context = context
        for dtype, shape in outputs:
            op.outputs.append(Tensor(op, len(op.outputs), dtype, shape))
        op.outputs = op.outputs[:]  # without the room that append leaves spare
        self.insert(op)
        for block in blocks.cleared:
            block.exempt.add(op)
        return op

    def insert(self, op: Operation) -> None:
        """Add an op exactly as it is. Its name is not reserved: `unique_name` does that."""
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")
        with self._lock:
            if op.name in self._ops:
                raise ValueError(f"Duplicate op name in graph: {op.name!r}")
            op.id, self._made = self._made, self._made + 1
            if type(op) is Transient:
                if self._transients is None:
                    self._transients = weakref.WeakValueDictionary()
                self._transients[op.name] = op
            else:
                self._ops[op.name] = op

    def transient_name(self, name: str) -> str:
        """A name under the open scope, of which only the count is remembered."""
        full = f"{self.blocks.scope}/{name}" if self.blocks.scope else name
        with self._lock:
            free = self.free_name(full, mark_as_used=False)
            self._name_counts[full.lower()] = int(free[len(full) + 1 :] or 0) + 1
        return free

    def _check_reachable(self, source: Operation, name: str, context: FlowContext | None) -> None:
        if source.graph is not self:
            raise ValueError(f"{name!r} cannot use {source.describe()}, which is in another graph.")
        if not can_use(context, enclosing_loop(source.context)):
            raise ValueError(
                f"{name!r} cannot use {source.describe()}, which is inside a while loop. Return it as a loop variable."
            )

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` under the open scope, with a suffix if it is taken. Case is ignored, as in TensorFlow."""
        scope = self.blocks.scope
        is_word = name.isalnum() and name.isascii()
        if not is_word and not (_VALID_INNER_NAME if scope else _VALID_NAME).match(name):
            raise ValueError(f"{name!r} is not a valid name: use letters, digits and . _ - /")
        if name[-1:] == "/":
            self._name_counts.setdefault(name[:-1].lower(), 1)
            return name[:-1]
        return self.free_name(f"{scope}/{name}" if scope else name, mark_as_used)

    def free_name(self, full: str, mark_as_used: bool = True) -> str:
        key = full.lower()
        with self._lock:
            counts = self._name_counts
            suffix = counts.get(key, 0)
            used = key
            if suffix:
                while (used := f"{key}_{suffix}") in counts:
                    suffix += 1
                full = used if key == full else f"{full}_{suffix}"
            if mark_as_used:
                counts[used], counts[key] = 1, suffix + 1
        return full

    @contextlib.contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """A block whose ops' names start with `name/`."""
        blocks = self.blocks
        outer = blocks.scope
        blocks.scope = self.unique_name(name) if name else ""
        try:
            yield blocks.scope + "/" if blocks.scope else ""
        finally:
            blocks.scope = outer

    def get_name_scope(self) -> str:
        """The prefix that new ops get."""
        return self.blocks.scope

    @contextlib.contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """Ops made in the block wait for `control_inputs`. None lifts every enclosing block."""
        blocks = self.blocks
        saved = blocks.dependencies, blocks.cleared, blocks.context
        if control_inputs is None:
            blocks.cleared += blocks.dependencies
            blocks.dependencies, blocks.context = (), None
        else:
            controls = tuple(dict.fromkeys(map(self.as_operation, control_inputs)))
            blocks.dependencies += (DependencyBlock(controls, self._made),)
        try:
            yield
        finally:
            blocks.dependencies, blocks.cleared, blocks.context = saved

    @contextlib.contextmanager
    def flow_context(self, context: FlowContext | None) -> Iterator[None]:
        outer, self.blocks.context = self.blocks.context, context
        try:
            yield
        finally:
            self.blocks.context = outer

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        """Accepted and ignored: there is one device."""
        return contextlib.nullcontext()

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> contextlib.AbstractContextManager[None]:
        """Accepted and ignored: there is one device."""
        return contextlib.nullcontext()

    def as_default(self) -> contextlib.AbstractContextManager[Graph]:
        """A block in which this is the default graph."""
        from .defaults import default_graph

        return default_graph(self)

    def as_operation(self, item: Any) -> Operation:
        """The op that a control edge from `item` starts at."""
        element = self.as_graph_element(getattr(unwrapped(item), "op", item))
        return element.op if isinstance(element, Tensor) else element

    def as_graph_element(self, obj: Any) -> Tensor | Operation:
        """The tensor or op for a tensor, an op, a variable or a name."""
        obj = unwrapped(obj)
        if isinstance(obj, Operand) and (element := obj.as_element()).op.graph is self:
            return element
        if isinstance(obj, str | bytes):
            return self._named(obj if isinstance(obj, str) else obj.decode())
        if not isinstance(obj, Operand | Operation):
            raise TypeError(
                f"Expected a tensor, an op, a variable or a name, got {obj!r} of type {type(obj).__name__}."
            )
        if obj.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph.")
        assert isinstance(obj, Operation)
        return obj

    def _named(self, name: str) -> Tensor | Operation:
        op_name, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"{name!r} is not a tensor name, which has the form 'op_name:0'.")
        op = self._ops.get(op_name) or (self._transients.get(op_name) if self._transients else None)
        if op is None:
            raise KeyError(f"The graph has no op named {op_name!r}.{self._nearest(op_name)}")
        if not colon:
            return op
        if int(index) >= len(op.outputs):
            raise KeyError(f"There is no tensor {name!r}: op {op_name!r} has {len(op.outputs)} endpoints.")
        return op.outputs[int(index)]

    def _nearest(self, name: str) -> str:
        import difflib

        by_ending = [other for other in self._ops if other.lower().rpartition("/")[2] == name.lower()]
        nearest = list(dict.fromkeys(by_ending[:3] + difflib.get_close_matches(name, self._ops, 3, 0.5)))
        return f" Nearest names: {', '.join(map(repr, nearest))}." if nearest else ""

    def get_operations(self) -> list[Operation]:
        """Its ops, in the order in which they were made."""
        ops = list(self._ops.values())
        return sorted([*ops, *self._transients.values()], key=lambda op: op.id) if self._transients else ops

    def get_operation_by_name(self, name: str) -> Operation:
        """The op with this name."""
        element = self._named(name)
        if isinstance(element, Tensor):
            raise ValueError(f"{name!r} names a tensor. Its op is {element.op.name!r}.")
        return element

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor with this name, such as `add:0`."""
        element = self._named(name)
        if isinstance(element, Operation):
            raise ValueError(f"{name!r} names an op. Its first tensor is '{name}:0'.")
        return element

    def add_to_collection(self, name: str, value: Any) -> None:
        """Add `value` to a named list."""
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: str | Sequence[str], value: Any) -> None:
        """`add_to_collection`, for several names."""
        for name in dict.fromkeys([names] if isinstance(names, str) else names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: str) -> list[Any]:
        """A named list itself."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: str, scope: str | None = None) -> list[Any]:
        """A copy of a named list, or those of its items whose names match `scope`."""
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def get_all_collection_keys(self) -> list[str]:
        """The names of its lists."""
        return list(self._collections)

    def clear_collection(self, name: str) -> None:
        """Forget a named list."""
        self._collections.pop(name, None)

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """The graph as a GraphDef message."""
        from .export import to_graph_def

        return to_graph_def(self.get_operations()[from_version:], add_shapes)
