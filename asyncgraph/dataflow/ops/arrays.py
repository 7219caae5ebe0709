"""Constants, placeholders, and ops that hand on or rearrange elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.arguments import also_takes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from ..graph.records import FLOAT, Attrs, Role
from ..graph.shapes import Shape, TensorShape
from . import static
from .aliasing import forwards_if_size_stays, same_value
from .apply import apply, convert_to_tensor, either, integers
from .backward import blocks, call, passes, reshaped_back
from .define import ALIASES, define, never, on_indices
from .static import axis_in, constant_value

__all__ = [
    "check_numerics", "ensure_shape", "expand_dims", "identity", "matrix_transpose", "placeholder",
    "placeholder_with_default", "reshape", "squeeze", "stop_gradient", "transpose",
]  # fmt: skip

define(
    "Const",
    "-> dtype",
    same_value,
    lambda _, attrs: np.shape(attrs["value"]),
    attrs={"value": None},
    is_constant=True,
    known_value=static.constant_elements,
)


def _unfed(dtype: DType, shape: Any) -> Any:
    described = f"dtype {dtype.name} and shape {shapes.show(shapes.as_shape(shape))}"
    raise ValueError(f"You must feed a value for this placeholder, with {described}.")


define(
    "Placeholder PlaceholderV2",
    "-> dtype",
    _unfed,
    static.declared,
    attrs={"dtype": None, "shape": None},
    is_placeholder=True,
)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that each run must feed."""
    return apply("Placeholder", [], name, dtype=dtypes.as_dtype(dtype), shape=TensorShape(shape))


define(
    "PlaceholderWithDefault",
    "input:dtype -> dtype",
    same_value,
    static.declared,
    roles=ALIASES,
    fails=never,
    gradient=passes,
)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that is `input` unless it is fed."""
    return apply("PlaceholderWithDefault", [input], name, shape=TensorShape(shape))


for _types, _rule in (("Identity", passes), ("StopGradient PreventGradient", blocks)):
    define(_types, "input:T -> T", same_value, static.same, roles=ALIASES, fails=never, truth=True, gradient=_rule)


def identity(input: Any, name: str | None = None) -> Tensor:
    """The same tensor under a new name. Of a ref variable it is an alias, not a copy."""
    return apply("Identity", [input], name)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """`input` again; no gradient flows back through it."""
    return apply("StopGradient", [input], name)


def _check_numerics(x: Any, message: str) -> Any:
    found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
    if found:
        raise ValueError(f"{message} : Tensor had {' and '.join(found)} values")
    return x


define(
    "CheckNumerics",
    "tensor:T -> T",
    _check_numerics,
    static.same,
    FLOAT,
    attrs={"message": ""},
    roles=(Role.MAYBE_ALIAS,),
    acts=True,
    gradient=lambda op, grad: [check_numerics(grad, f"In the gradient: {op.attrs['message']}")],
)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor` again; the run fails if it holds NaN or Inf."""
    return apply("CheckNumerics", [tensor], name, message=message)


def _ensure_shape(x: Any, shape: Any) -> Any:
    shapes.merge(x.shape, shapes.as_shape(shape))
    return x


def _ensured_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return shapes.merge(inputs[0].static_shape, static.declared(inputs, attrs))


define(
    "EnsureShape",
    "input:T -> T",
    _ensure_shape,
    _ensured_shape,
    attrs={"shape": None},
    roles=ALIASES,
    fails=never,
    gradient=passes,
)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """x again; the run fails unless it has this shape."""
    return apply("EnsureShape", [x], name, shape=TensorShape(shape))


def _reshape(x: Any, shape: Any) -> Any:
    sizes = shape.tolist() if shape.ndim == 1 else shape.ravel().tolist()
    if sizes and min(sizes) < -1:
        raise ValueError(f"Sizes must be -1 or more, got {shape}")
    return x.reshape(sizes)


def _reshaped(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    wanted, count = static.partial_value(inputs[1]), shapes.element_count(inputs[0].static_shape)
    if wanted is None:
        return None
    if count is None or None in wanted:
        return tuple(None if size is None or size < 0 else size for size in wanted)
    rest = math.prod(size or 0 for size in wanted if size != -1)
    sizes = tuple(count // max(rest, 1) if size == -1 else size for size in wanted)
    if wanted.count(-1) > 1 or rest < 0 or shapes.element_count(sizes) != count:
        raise ValueError(f"Cannot reshape a tensor with {count} elements to shape {wanted}")
    return sizes


define(
    "Reshape",
    "tensor:T shape:Tshape -> T",
    _reshape,
    _reshaped,
    roles=ALIASES,
    fails=on_indices,
    gradient=reshaped_back,
)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    return apply("Reshape", [tensor, integers(shape)], name)


def _squeezed(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, axes = inputs[0].static_shape, attrs["squeeze_dims"]
    if shape is None or (not axes and None in shape):
        return None
    gone = {axis_in(axis, len(shape)) for axis in axes} or {i for i, size in enumerate(shape) if size == 1}
    if any(shape[axis] not in (1, None) for axis in gone):
        raise ValueError(f"Can only squeeze dimensions of size 1, not {list(axes)} of {shapes.show(shape)}")
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


define(
    "Squeeze",
    "input:T -> T",
    lambda x, squeeze_dims: np.squeeze(x, tuple(squeeze_dims) or None),
    _squeezed,
    attrs={"squeeze_dims": ()},
    roles=ALIASES,
    fails=never,
    gradient=reshaped_back,
)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    """`input` without its dimensions of size 1, or those of them in `axis`."""
    axis = either("axis", axis, "squeeze_dims", squeeze_dims)
    return apply("Squeeze", [input], name, squeeze_dims=[] if axis is None else np.ravel(axis).tolist())


def inserted(shape: Shape, axis: Any, size: int | None) -> Shape:
    if shape is None or axis is None:
        return None
    place = axis_in(axis, len(shape) + 1)
    return (*shape[:place], size, *shape[place:])


define(
    "ExpandDims",
    "input:T dim:Tdim -> T",
    lambda x, axis: np.expand_dims(x, axis_in(axis, x.ndim + 1)),
    lambda inputs, _: inserted(inputs[0].static_shape, constant_value(inputs[1]), 1),
    roles=ALIASES,
    fails=on_indices,
    gradient=reshaped_back,
)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`input` with a dimension of size 1 at `axis`."""
    return apply("ExpandDims", [input, either("axis", axis, "dim", dim)], name)


def all_axes(tensor: Tensor) -> Any:
    if tensor.static_shape is not None:
        return np.arange(len(tensor.static_shape), dtype=np.int32)
    return apply("Range", [0, apply("Rank", [tensor]), 1], "range")


def _moves_nothing(arguments: Sequence[Any], position: int) -> bool:
    sizes = arguments[0].shape
    moved = [axis % len(sizes) for axis in arguments[1] if sizes[axis] != 1]
    return moved == sorted(moved)


def _transposed(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, order = inputs[0].static_shape, constant_value(inputs[1])
    if shape is None or order is None:
        return None if shape is None else (None,) * len(shape)
    if sorted(axis_in(axis, len(shape)) for axis in order) != list(range(len(shape))):
        raise ValueError(f"{order.tolist()} is not an order of {len(shape)} dimensions")
    return tuple(shape[axis] for axis in order)


define("InvertPermutation", "x:T -> T", lambda order: np.argsort(order).astype(order.dtype), static.same, "i")


def _inverse(order: Tensor) -> Any:
    known = constant_value(order)
    return call("InvertPermutation", order) if known is None else np.argsort(known % max(len(known), 1))


define(
    "Transpose",
    "x:T perm:Tperm -> T",
    np.transpose,
    _transposed,
    fails=on_indices,
    **forwards_if_size_stays(_moves_nothing),
    gradient=lambda op, grad: [call("Transpose", grad, _inverse(op.inputs[1]))],
)


@also_takes(conjugate=False)
def transpose(a: Any, perm: Any = None, name: str | None = "transpose") -> Tensor:
    """`a` with its dimensions in the order `perm`, or reversed."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert_to_tensor(a, name="a")
        return apply("Transpose", [a, all_axes(a)[::-1] if perm is None else integers(perm)], scope)


@also_takes(conjugate=False)
def matrix_transpose(a: Any, name: str | None = "matrix_transpose") -> Tensor:
    """`a` with its last two dimensions swapped."""
    a = convert_to_tensor(a, name="a")
    axes = all_axes(a)
    return transpose(
        a,
        call("ConcatV2", [axes[:-2], axes[:-3:-1]], 0) if a.static_shape is None else [*axes[:-2], *axes[:-3:-1]],
        name,
    )
