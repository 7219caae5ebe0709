"""Ref and resource variables, and the ops that write them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..graph import shapes
from ..graph.contexts import enclosing_loop
from ..graph.defaults import get_default_graph, graph_of, name_scope
from ..graph.graph import GraphKeys
from ..graph.ops import Operand, Operation, Tensor
from ..graph.shapes import TensorShape
from . import arrays
from .apply import apply, apply_op, convert_to_tensor, integers
from .branches import cond

__all__ = [
    "Variable", "assign", "assign_add", "assign_sub", "is_variable_initialized", "scatter_add", "scatter_sub",
    "scatter_update",
]  # fmt: skip

_RESOURCE_OPS = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
}


class Variable(Operand):
    """State that lasts between runs: one buffer written in place, or with `use_resource`, snapshots."""

    def __new__(cls, *arguments: Any, **options: Any) -> Variable:
        if cls is not Variable:
            return super().__new__(cls)
        use_resource = options.get("use_resource")
        if use_resource is None:
            use_resource = getattr(get_default_graph().blocks.variable_scope, "use_resource", None)
        return super().__new__(ResourceVariable if use_resource else Variable)

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        *,
        dtype: Any = None,
        expected_shape: Any = None,
        use_resource: bool | None = None,
        shape: Any = None,
    ) -> None:
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        graph = graph_of([initial_value])
        self.trainable = trainable is None or trainable
        with graph.as_default(), graph.control_dependencies(None), name_scope(name, "Variable") as scope:
            if callable(initial_value):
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
        names = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(names + [GraphKeys.TRAINABLE_VARIABLES] * self.trainable, self)

    def _create(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        dtype = self.initial_value.dtype.base_dtype
        self._state = apply("VariableV2", [], scope, dtype=dtype, shape=shape if validate_shape else TensorShape(None))
        self.dtype = dtype.ref
        start = self._safe_initial_value()
        self.initializer = apply_op("Assign", [self._state, start], validate_shape=validate_shape, use_locking=True)
        self._snapshot = arrays.identity(self._state, "read")
        self.graph.variable_reads[self._snapshot] = self

    def _safe_initial_value(self) -> Tensor:
        """The initial value, rebuilt so that the variables it reads need not be initialized first."""
        graph = self.initial_value.graph
        ancestors: dict[Operation, None] = {}
        stack = [self.initial_value]
        while stack:
            tensor = stack.pop()
            if tensor.op not in ancestors and tensor not in graph.variable_reads and tensor.op.type not in _GUARDS:
                ancestors[tensor.op] = None
                stack += tensor.op.inputs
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
        return self._state.op

    @property
    def name(self) -> str:
        return self._state.name

    def as_tensor(self) -> Tensor:
        return self._snapshot

    def as_element(self) -> Tensor:
        return self._state

    def value(self) -> Tensor:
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
        return apply("IsVariableInitialized", [self._state], name)

    def set_shape(self, shape: Any) -> None:
        self.as_element().set_shape(shape)
        self._snapshot.set_shape(shape)

    def eval(self, session: Any = None) -> Any:
        return self.as_element().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Give the variable a value without adding an op."""
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def write(self, op_type: str, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
        return apply(op_type, [self._state, *operands], name, **attrs)

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        return _result(assign(self, value, use_locking=use_locking, name=name), read_value)

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return _result(assign_add(self, delta, use_locking, name), read_value)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return _result(assign_sub(self, delta, use_locking, name), read_value)

    def assign_slice(self, bounds: Sequence[Tensor], value: Any, name: str, masks: Mapping[str, Any]) -> Any:
        return self.write("StridedSliceAssign", [*bounds, value], name, **masks)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


_GUARDS = frozenset(["Switch", "RefSwitch", "Merge", "RefMerge", "Exit", "IsVariableInitialized", "VarIsInitializedOp"])


def _result(written: Any, read_value: bool) -> Any:
    return written if read_value else written.op


class ResourceVariable(Variable):
    """Every use adds a read, which gives a snapshot. Updates are atomic."""

    def _create(self, scope: str, shape: TensorShape, validate_shape: bool) -> None:
        self.dtype = self.initial_value.dtype.base_dtype
        self._shape = shape.sizes if validate_shape else None
        self._state = apply("VarHandleOp", [], scope, dtype=self.dtype, shape=shape, shared_name=scope[:-1])
        self.initializer = apply_op("AssignVariableOp", [self._state, self._safe_initial_value()], "Assign")
        with name_scope("Read"):
            self._snapshot = self.as_tensor()

    @property
    def handle(self) -> Tensor:
        return self._state

    def as_tensor(self) -> Tensor:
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
            return arrays.identity(self.as_tensor())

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
            if op_type in _RESOURCE_OPS:
                shapes.merge(self._shape, value.static_shape)
            masks = {key: mask for key, mask in attrs.items() if key.endswith("_mask")}
            resource_type = _RESOURCE_OPS.get(op_type, "Resource" + op_type)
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

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        with self.graph.control_dependencies([self._write]):
            return super().sparse_read(indices, name)

    def write(self, op_type: str, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
        with self.graph.control_dependencies([self._write]):
            return super().write(op_type, operands, name, **attrs)


def _write(op_type: str, ref: Any, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
    if isinstance(ref, Variable):
        return ref.write(op_type, operands, name, **attrs)
    return apply(op_type, [ref, *operands], name, **attrs)


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """An op that stores `value` in a variable or a slice of one, when it runs."""
    if isinstance(ref, arrays.VariableSlice):
        return ref.assign(value, name)
    attrs = {"validate_shape": validate_shape is None or validate_shape, "use_locking": use_locking is not False}
    return _write("Assign", ref, [value], name, **attrs)


def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Any:
    """Unless locked, this is a read step and a write step on a ref variable, so updates can be lost."""
    return _write("AssignAdd", ref, [value], name, use_locking=bool(use_locking))


def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Any:
    return _write("AssignSub", ref, [value], name, use_locking=bool(use_locking))


def _scatter(op_type: str, locked: bool) -> Callable[..., Any]:
    def build(ref: Any, indices: Any, updates: Any, use_locking: bool = locked, name: str | None = None) -> Any:
        return _write(op_type, ref, [integers(indices), updates], name, use_locking=use_locking)

    return build


scatter_update = _scatter("ScatterUpdate", locked=True)
scatter_add, scatter_sub = _scatter("ScatterAdd", locked=False), _scatter("ScatterSub", locked=False)


def is_variable_initialized(variable: Variable) -> Tensor:
    return variable.is_initialized()
