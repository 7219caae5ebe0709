"""Ref and resource variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.walk import reachable
from ..graph import shapes
from ..graph.contexts import enclosing_loop
from ..graph.defaults import get_default_graph, graph_of, name_scope
from ..graph.graph import GraphKeys
from ..graph.ops import Operand, Operation, Tensor
from ..graph.records import Attrs, Kind, Role
from ..graph.shapes import Shape, TensorShape
from . import arrays, static, updates
from .apply import apply, apply_op, constant, convert_to_tensor, integers
from .backward import Gradients, IndexedSlices, handle_maker, passes, rows_gradient
from .branches import cond
from .cells import Cell, new_cell
from .define import define, never, on_indices
from .slicing import take_along

__all__ = ["Variable", "is_variable_initialized"]

define("VariableV2 Variable", "-> &dtype", new_cell, static.declared, creates=Kind.REF_VARIABLE)

define("VarHandleOp", "-> resource", new_cell, static.scalar, creates=Kind.RESOURCE_VARIABLE)


def _is_initialized(cell: Cell) -> Any:
    return np.bool_(cell.buffer is not None)


define("IsVariableInitialized", "ref:&dtype -> bool", _is_initialized, static.scalar, roles=(Role.EXISTS,), fails=never)

define(
    "VarIsInitializedOp", "resource:resource -> bool", _is_initialized, static.scalar, roles=(Role.EXISTS,), fails=never
)


def _declared_by_handle(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    maker = inputs[0].op
    return shapes.as_shape(maker.attrs.get("shape")) if maker.type == "VarHandleOp" else None


define("ReadVariableOp", "resource:resource -> dtype", Cell.snapshot, _declared_by_handle, fails=never, gradient=passes)


def _gather_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [rows_gradient(grad, op.inputs[1], constant(integers(handle_maker(op.inputs[0]).attrs["shape"])))]


define(
    "ResourceGather",
    "resource:resource indices:Tindices -> dtype",
    lambda cell, indices, batch_dims: take_along(cell.current().value, indices, 0, batch_dims),
    static.unknown,
    attrs={"batch_dims": 0},
    fails=on_indices,
    gradient=_gather_gradient,
)

_GUARDS = frozenset(["Switch", "RefSwitch", "Merge", "RefMerge", "Exit", "IsVariableInitialized", "VarIsInitializedOp"])


def _result(written: Any, read_value: bool) -> Any:
    return written if read_value else written.op


class Variable(Operand):
    """State that lasts between runs: one buffer written in place, or with `use_resource`, snapshots."""

    _is_resource_by_default = False

    def __new__(cls, *arguments: Any, **options: Any) -> Variable:
        if cls is not Variable:
            return super().__new__(cls)
        use_resource = options.get("use_resource")
        if use_resource is None:
            use_resource = getattr(get_default_graph().blocks.variable_scope, "use_resource", None)
        if use_resource is None:
            use_resource = Variable._is_resource_by_default
        return super().__new__(ResourceVariable if use_resource else Variable)

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: None = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: None = None,
        constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        graph = graph_of([initial_value])
        self.trainable = trainable is None or bool(trainable)
        self.constraint = constraint
        self._is_cached = caching_device is not None
        with graph.as_default(), graph.control_dependencies(None), name_scope(name, "Variable") as scope:
            first = graph.version
            if is_made_here := callable(initial_value):
                with name_scope("Initializer"):
                    initial_value = initial_value()
            self.initial_value = convert_to_tensor(initial_value, dtype, "initial_value")
            if self.initial_value.op.context is not None:
                where = "loop" if enclosing_loop(self.initial_value.op.context) else "cond"
                raise ValueError(f"The initial value of {scope[:-1]!r} is from inside a {where}. Pass a lambda.")
            declared = self.initial_value.shape if shape is None else TensorShape(shape)
            if validate_shape and shape is None and not declared.is_fully_defined():
                raise ValueError(
                    f"The initial value needs a known shape, not {declared}; or pass validate_shape=False."
                )
            self._create(scope, declared, validate_shape)
            if is_made_here:
                own = reachable([self.initial_value.op], lambda op: [t.op for t in op.inputs if t.op.id >= first])
                graph.colocated.update(dict.fromkeys([self.op, *(op for op in own if op.id >= first)], self.op))
        names = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(names + ([GraphKeys.TRAINABLE_VARIABLES] if self.trainable else []), self)

    def _create(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        dtype = self.initial_value.dtype.base_dtype
        self._state = apply("VariableV2", [], scope, dtype=dtype, shape=shape if validate_shape else TensorShape(None))
        self.dtype = dtype.ref
        start = self._safe_initial_value()
        self.initializer = apply_op("Assign", [self._state, start], validate_shape=validate_shape, use_locking=True)
        self._snapshot = arrays.identity(self._state, "read")
        self.graph.variable_reads[self._snapshot] = self
        self.graph.colocated[self._snapshot.op] = self.op

    def _safe_initial_value(self) -> Tensor:
        """The initial value, rebuilt so that the variables it reads need not be initialized first."""
        graph = self.initial_value.graph

        def makers(tensors: Sequence[Tensor]) -> list[Operation]:
            return [t.op for t in tensors if t not in graph.variable_reads and t.op.type not in _GUARDS]

        ancestors = reachable(makers([self.initial_value]), lambda op: makers(op.inputs))
        replaced: dict[Tensor, Tensor] = {}

        def safe(tensor: Tensor) -> Tensor:
            if tensor not in replaced and tensor in graph.variable_reads:
                replaced[tensor] = graph.variable_reads[tensor].initialized_value()
            return replaced.get(tensor, tensor)

        for op in sorted(ancestors, key=lambda op: op.id):
            inputs = tuple(map(safe, op.inputs))
            if inputs != op.inputs and not any(tensor.dtype.is_ref for tensor in op.outputs):
                outputs = [(tensor.dtype, tensor.static_shape) for tensor in op.outputs]
                copy = graph.add_op(op.type, graph.unique_name(op.type), inputs, op.attrs, outputs, op.controls)
                replaced.update(zip(op.outputs, copy.outputs, strict=True))
        return safe(self.initial_value)

    @property
    def op(self) -> Operation:
        """The op that makes the variable."""
        return self._state.op

    @property
    def name(self) -> str:
        """The name of its tensor, such as `weights:0`."""
        return self._state.name

    device = ""

    def as_tensor(self) -> Tensor:
        return self._snapshot

    def as_element(self) -> Tensor:
        return self._state

    def value(self) -> Tensor:
        """The tensor that an op made now would read."""
        return self.as_tensor()

    def read_value(self) -> Tensor:
        """A new read, which the open control dependencies order. Of a ref variable it is an alias."""
        return arrays.identity(self._state, "read")

    def initialized_value(self) -> Any:
        """The variable's value, or its initial value if it has none yet."""
        with self.graph.as_default(), self.graph.control_dependencies(None):
            start = self.initializer.inputs[1]
            return cond(self.is_initialized(), self.read_value, lambda: start)

    def is_initialized(self, name: str | None = None) -> Tensor:
        """A tensor that says whether it has a value."""
        return apply("IsVariableInitialized", [self._state], name)

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of its shape."""
        self.as_element().set_shape(shape)
        self._snapshot.set_shape(shape)

    def eval(self, session: Any = None) -> Any:
        """Its present value, from the default session."""
        return self.as_element().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Give the variable a value without adding an op."""
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def write(self, op_type: str, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
        return apply(op_type, [self._state, *operands], name, **attrs)

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        """An op that stores `value`."""
        return _result(updates.assign(self, value, use_locking=use_locking, name=name), read_value)

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """An op that adds `delta`."""
        return _result(updates.assign_add(self, delta, use_locking, name), read_value)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """An op that subtracts `delta`."""
        return _result(updates.assign_sub(self, delta, use_locking, name), read_value)

    def scatter_add(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        """An op that adds to some rows."""
        return updates.scatter_add(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    def scatter_sub(self, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Any:
        """An op that subtracts from some rows."""
        return updates.scatter_sub(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    def count_up_to(self, limit: int) -> Tensor:
        """An op that adds 1 and gives the old value; at `limit` it raises OutOfRangeError."""
        return updates.count_up_to(self, limit)

    def assign_slice(self, bounds: Sequence[Tensor], value: Any, name: str, masks: Mapping[str, Any]) -> Any:
        return self.write("StridedSliceAssign", [*bounds, value], name, **masks)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


_RESOURCE_TYPES = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
}


class ResourceVariable(Variable):
    """Every use adds a read, which gives a snapshot; with a `caching_device` all uses share one. Updates are atomic."""

    def _create(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        self.dtype = self.initial_value.dtype.base_dtype
        self._shape = shape.sizes if validate_shape else None
        self._state = apply("VarHandleOp", [], scope, dtype=self.dtype, shape=shape, shared_name=scope[:-1])
        self.initializer = apply_op("AssignVariableOp", [self._state, self._safe_initial_value()], "Assign")
        with name_scope("Read"):
            self._snapshot = self._new_read()

    @property
    def handle(self) -> Tensor:
        return self._state

    def as_tensor(self) -> Tensor:
        return self._snapshot if self._is_cached else self._new_read()

    def _new_read(self) -> Tensor:
        read = self._read()
        read.graph.variable_reads[read] = self
        return read

    def _read(self) -> Tensor:
        read = apply("ReadVariableOp", [self._state], dtype=self.dtype)
        read.static_shape = self._shape
        return read

    def as_element(self) -> Tensor:
        return self._snapshot

    def read_value(self) -> Tensor:
        with name_scope("Read", values=[self._state]):
            return arrays.identity(self._new_read())

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        rows = apply("ResourceGather", [self._state, indices], name or "Gather", dtype=self.dtype)
        given = rows.op.inputs[1].static_shape
        rows.static_shape = None if given is None or self._shape is None else given + self._shape[1:]
        return rows

    def is_initialized(self, name: str | None = None) -> Tensor:
        return apply("VarIsInitializedOp", [self._state], name)

    def write(self, op_type: str, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
        with self.graph.as_default():
            value = convert_to_tensor(operands[-1], self.dtype)
            if op_type in _RESOURCE_TYPES:
                shapes.merge(self._shape, value.static_shape)
            masks = {key: mask for key, mask in attrs.items() if key.endswith("_mask")}
            resource_type = _RESOURCE_TYPES.get(op_type, "Resource" + op_type)
            return _AfterWrite(self, apply_op(resource_type, [self._state, *operands[:-1], value], name, **masks))


class _AfterWrite(ResourceVariable):
    """What a write of a resource variable returns: using it adds a read after the write."""

    def __init__(self, variable: ResourceVariable, write: Operation) -> None:
        vars(self).update(vars(variable))
        self._write = write
        self._snapshot = self._read()

    @property
    def op(self) -> Operation:
        return self._write

    def _read(self) -> Tensor:
        with self._write.graph.control_dependencies([self._write]):
            return super()._read()

    def as_tensor(self) -> Tensor:
        return self._read()

    _new_read = as_tensor

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        with self.graph.control_dependencies([self._write]):
            return super().sparse_read(indices, name)

    def write(self, op_type: str, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
        with self.graph.control_dependencies([self._write]):
            return super().write(op_type, operands, name, **attrs)


def is_variable_initialized(variable: Variable) -> Tensor:
    """Whether the variable has been given a value."""
    return variable.is_initialized()
