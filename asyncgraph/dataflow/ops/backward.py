"""What gradient rules are written with. A rule takes an op and its outputs' gradients, and gives its inputs'.

A rule reads the same tensors as TensorFlow's does, and waits for the same shapes: that decides which reads can race
with an update. Rules add ops by type, so that no family of ops has to import another.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import dtypes
from ..graph.dtypes import DType
from ..graph.ops import Operand, Operation, Tensor
from ..graph.records import RECORDS
from ..graph.shapes import TensorShape
from . import static
from .apply import apply, apply_op, constant, convert_to_tensor, integers
from .define import define, never

__all__ = ["IndexedSlices", "IndexedSlicesValue"]

Gradients = Sequence[Any]  # a tensor, IndexedSlices or None for each input; those left off are None
Rule = Callable[..., Gradients]


class IndexedSlicesValue(NamedTuple):
    """What fetching IndexedSlices gives."""

    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices(Operand):
    """Some rows of a tensor whose others are zero: the gradient of `gather`. Used as a tensor, it becomes dense."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices = convert_to_tensor(values), convert_to_tensor(indices)
        self.dense_shape = None if dense_shape is None else convert_to_tensor(dense_shape)
        self.dtype, self.op, self.name = self.values.dtype, self.values.op, self.values.name

    @property
    def shape(self) -> TensorShape:
        """That of the dense tensor."""
        return TensorShape(None if self.dense_shape is None else static.shape_from(self.dense_shape))

    def as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("IndexedSlices without a dense_shape cannot become a tensor.")
        return apply("UnsortedSegmentSum", [self.values, self.indices, self.dense_shape[0]])

    def as_element(self) -> Tensor:
        return self.values

    def _as_fetch(self) -> IndexedSlicesValue:
        return IndexedSlicesValue(self.values, self.indices, () if self.dense_shape is None else self.dense_shape)


def on_values(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """`change` a tensor, or the rows that IndexedSlices hold."""
    if isinstance(value, IndexedSlices):
        return IndexedSlices(change(value.values), value.indices, value.dense_shape)
    return change(convert_to_tensor(value))


def passes(op: Operation, grad: Any) -> Gradients:
    return [grad]


def blocks(op: Operation, *grads: Any) -> Gradients:
    return ()


def scaled_by(slope: Callable[[Tensor], Any], of_output: bool = False, waits: bool = True) -> Rule:
    """The rule of an op whose derivative is `slope` of its input, or of its output."""

    def rule(op: Operation, grad: Tensor) -> Gradients:
        with op.graph.control_dependencies([grad] * waits):
            return [grad * slope(op.outputs[0] if of_output else op.inputs[0])]

    return rule


def call(op_type: str, *arguments: Any, **attrs: Any) -> Tensor:
    """`apply`, with the record's defaults for the attrs."""
    return apply(op_type, arguments, None, **{**RECORDS[op_type].attrs, **attrs})


def same_attrs(op: Operation) -> dict[str, Any]:
    return {name: op.attrs.get(name, default) for name, default in op.record.attrs.items()}


def is_known(*tensors: Tensor) -> bool:
    return all(tensor.static_shape is not None and None not in tensor.static_shape for tensor in tensors)


def shape_of(tensor: Tensor) -> Tensor:
    if is_known(tensor):
        return constant(np.array(tensor.static_shape, np.int32), name="Shape")
    return call("Shape", tensor)


def as_type(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype.base_dtype is dtype.base_dtype else call("Cast", tensor, DstT=dtype.base_dtype)


def masked(mask: Tensor, grad: Tensor) -> Tensor:
    """Not a product, which would let a NaN through."""
    return call("SelectV2", mask, grad, 0)


def reshaped_back(op: Operation, grad: Tensor) -> Gradients:
    return [call("Reshape", grad, shape_of(op.inputs[0]))]


def _broadcast_axes(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    rank = max(len(first), len(second))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in (first, second)]
    return [np.array([axis for axis, size in enumerate(shape) if size == 1], np.int32) for shape in padded]


_remembered_axes = functools.lru_cache(256)(_broadcast_axes)
define(
    "BroadcastGradientArgs",
    "s0:T s1:T -> r0:T r1:T",
    lambda first, second: _remembered_axes(tuple(first.tolist()), tuple(second.tolist())),
    lambda inputs, attrs: (None,),
    fails=never,
    work=lambda *shapes: 0,
)


def summed_back(operands: Sequence[Tensor], grads: Sequence[Tensor], kept: int = 0) -> Gradients:
    """Sum two operands' gradients over the dimensions that broadcasting gave them, the last `kept` aside."""
    x, y = operands
    if is_known(x, y):
        if x.static_shape == y.static_shape:
            return grads
        axes = _broadcast_axes(*[each.shape.as_list()[: -kept or None] for each in operands])
        sizes = [shape_of(each) for each in operands]
    else:
        sizes = [call("Shape", each) for each in operands]
        axes = apply_op("BroadcastGradientArgs", [size[:-kept] if kept else size for size in sizes]).outputs
    return [
        grad
        if is_known(x, y) and grad.static_shape == each.static_shape
        else call("Reshape", call("Sum", grad, over), size)
        for each, grad, over, size in zip(operands, grads, axes, sizes, strict=True)
    ]


def broadcasting(slopes: Callable[[Tensor, Tensor, Tensor], Sequence[Tensor]]) -> Rule:
    """The rule of an elementwise op. From the gradient, x and y, `slopes` gives both gradients at full size."""
    return lambda op, grad: summed_back(op.inputs, slopes(grad, *op.inputs))


def zeros_for(tensor: Tensor) -> Tensor:
    """The gradient of a tensor that got none. It is dead where the tensor is."""
    if tensor.dtype is not dtypes.resource:
        return call("ZerosLike", tensor)
    maker = handle_maker(tensor)
    with tensor.graph.control_dependencies([call("Identity", tensor)]):
        return call("Fill", integers(maker.attrs["shape"]), maker.attrs["dtype"].numpy.type(0))


def handle_maker(handle: Tensor) -> Operation:
    while handle.op.inputs:
        handle = handle.op.inputs[0]
    return handle.op


def rows_gradient(grad: Tensor, indices: Tensor, dense_shape: Tensor) -> IndexedSlices:
    flat = call("Reshape", indices, [-1])
    rows = call("Reshape", grad, call("ConcatV2", [shape_of(flat), dense_shape[1:]], 0))
    whole = static.shape_from(dense_shape)
    rows.set_shape(whole and (None, *whole[1:]))
    return IndexedSlices(rows, flat, dense_shape)
