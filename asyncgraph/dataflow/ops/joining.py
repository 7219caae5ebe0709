"""Ops that repeat, pad, reverse or join tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operand, Operation, Tensor
from ..graph.records import Attrs
from ..graph.shapes import Shape
from . import static
from .aliasing import forwards_if, forwards_if_size_stays
from .apply import apply, apply_op, convert_to_tensor, either, first_operand, integers
from .arrays import identity, inserted, reshape
from .backward import Gradients, as_type, call, is_known, same_attrs, shape_of
from .define import define, never, on_indices
from .filling import size
from .static import axis_in, constant_value

__all__ = ["broadcast_to", "concat", "meshgrid", "pad", "reverse", "reverse_sequence", "reverse_v2", "stack", "tile"]


def _tile(x: Any, multiples: Any) -> Any:
    if multiples.shape != (x.ndim,):
        raise ValueError(f"Expected {x.ndim} multiples, got {multiples}")
    return np.tile(x, multiples)


def _tiled(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, multiples = inputs[0].static_shape, static.shape_from(inputs[1])
    if shape is None or multiples is None:
        return None
    if len(shape) != len(multiples):
        raise ValueError(f"Expected {len(shape)} multiples, got {len(multiples)}")
    return tuple(None if a is None or b is None else a * b for a, b in zip(shape, multiples, strict=True))


def _tile_gradient(op: Operation, grad: Tensor) -> Gradients:
    pairs = call("Reshape", call("Pack", [as_type(op.inputs[1], dtypes.int32), shape_of(op.inputs[0])], axis=1), [-1])
    return [call("Sum", call("Reshape", grad, pairs), call("Range", 0, call("Size", pairs), 2))]


define(
    "Tile",
    "input:T multiples:Tmultiples -> T",
    _tile,
    _tiled,
    fails=on_indices,
    **forwards_if_size_stays(),
    gradient=_tile_gradient,
)


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`input`, repeated along each dimension."""
    return apply("Tile", [input, integers(multiples)], name)


def _pad(x: Any, paddings: Any, value: Any = 0) -> Any:
    if paddings.shape != (x.ndim, 2):
        raise ValueError(f"Expected paddings of shape ({x.ndim}, 2), got {paddings.shape}")
    return np.pad(x, paddings, constant_values=value) if x.ndim else x


def _padded(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, paddings = inputs[0].static_shape, constant_value(inputs[1])
    if shape is None or paddings is None:
        return None if shape is None else (None,) * len(shape)
    if paddings.shape != (len(shape), 2) or np.any(paddings < 0):
        raise ValueError(f"Expected {len(shape)} pairs of paddings, 0 or more, got {paddings.tolist()}")
    return tuple(None if size is None else size + int(paddings[i].sum()) for i, size in enumerate(shape))


def _pad_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [call("Slice", grad, as_type(op.inputs[1][:, 0], dtypes.int32), shape_of(op.inputs[0]))]


define(
    "Pad",
    "input:T paddings:Tpaddings -> T",
    _pad,
    _padded,
    fails=on_indices,
    **forwards_if_size_stays(),
    gradient=_pad_gradient,
)

define(
    "PadV2",
    "input:T paddings:Tpaddings constant_values:T -> T",
    _pad,
    _padded,
    fails=on_indices,
    **forwards_if_size_stays(),
    gradient=_pad_gradient,
)


def _mirror(x: Any, paddings: Any, mode: str) -> Any:
    if paddings.shape != (x.ndim, 2) or np.any(paddings.max(1) + (mode == "REFLECT") > x.shape):
        raise ValueError(f"Paddings of {paddings.tolist()} cannot mirror a tensor of shape {x.shape}")
    return np.pad(x, paddings, "reflect" if mode == "REFLECT" else "symmetric")


def _mirror_gradient(op: Operation, grad: Tensor) -> Gradients:
    count, sizes = call("Size", op.inputs[0]), shape_of(op.inputs[0])
    sources = call("MirrorPad", call("Reshape", call("Range", 0, count, 1), sizes), op.inputs[1], **same_attrs(op))
    return [call("Reshape", call("UnsortedSegmentSum", grad, sources, count), sizes)]


define(
    "MirrorPad",
    "input:T paddings:Tpaddings -> T",
    _mirror,
    _padded,
    attrs={"mode": "REFLECT"},
    fails=on_indices,
    gradient=_mirror_gradient,
    **forwards_if_size_stays(),
)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    """`tensor` with (before, after) elements added along each dimension."""
    if mode.upper() in ("REFLECT", "SYMMETRIC"):
        return apply("MirrorPad", [tensor, paddings], name, mode=mode.upper())
    if mode.upper() != "CONSTANT":
        raise ValueError(f"The mode must be 'CONSTANT', 'REFLECT' or 'SYMMETRIC', not {mode!r}.")
    if isinstance(constant_values, Operand) or constant_values != 0:
        return apply("PadV2", [tensor, paddings, constant_values], name)
    return apply("Pad", [tensor, paddings], name)


def _broadcast_to(x: Any, shape: Any) -> Any:
    made = np.empty(shape.tolist(), x.dtype)  # not a view, which BLAS could not use
    if x.ndim > made.ndim:
        raise ValueError(f"Cannot broadcast shape {x.shape} to {made.shape}")
    made[...] = x
    return made


def _broadcast_gradient(op: Operation, grad: Tensor) -> Gradients:
    sizes = shape_of(op.inputs[0])
    axes = apply_op("BroadcastGradientArgs", [sizes, as_type(op.inputs[1], dtypes.int32)]).outputs[0]
    return [call("Reshape", call("Sum", grad, axes), sizes)]


define(
    "BroadcastTo",
    "input:T shape:Tidx -> T",
    _broadcast_to,
    lambda inputs, _: static.shape_from(inputs[1]),
    fails=on_indices,
    **forwards_if_size_stays(),
    gradient=_broadcast_gradient,
)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input`, broadcast to `shape`."""
    return apply("BroadcastTo", [input, integers(shape)], name)


define(
    "ReverseV2",
    "tensor:T axis:Tidx -> T",
    lambda x, axes: np.flip(x, tuple(axes)),
    static.same,
    fails=on_indices,
    gradient=lambda op, grad: [reverse(grad, op.inputs[1])],
)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """`tensor`, reversed along the dimensions in `axis`."""
    return apply("ReverseV2", [tensor, integers(axis)], name)


reverse_v2 = reverse


def _reverse_sequence(x: Any, lengths: Any, seq_dim: int, batch_dim: int) -> Any:
    front = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    if lengths.shape != front.shape[:1] or np.any((lengths < 0) | (lengths > front.shape[1])):
        raise ValueError(f"The lengths {lengths.tolist()} do not fit a tensor of shape {x.shape}")
    steps, ends = np.arange(front.shape[1]), lengths[:, None]
    turned = front[np.arange(len(front))[:, None], np.where(steps < ends, ends - 1 - steps, steps)]
    return np.moveaxis(turned, (0, 1), (batch_dim, seq_dim))


define(
    "ReverseSequence",
    "input:T seq_lengths:Tlen -> T",
    _reverse_sequence,
    static.same,
    attrs={"seq_dim": 0, "batch_dim": 0},
    fails=on_indices,
    gradient=lambda op, grad: [call("ReverseSequence", grad, op.inputs[1], **same_attrs(op))],
)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of each sequence `i`."""
    along, batch = (
        either("seq_axis", seq_axis, "seq_dim", seq_dim),
        either("batch_axis", batch_axis, "batch_dim", batch_dim),
    )
    return apply("ReverseSequence", [input, seq_lengths], name, seq_dim=along, batch_dim=batch or 0)


define(
    "Pack",
    "values:T*N -> T",
    lambda *values, axis: np.stack(values, axis),
    lambda inputs, attrs: inserted(static.all_equal(inputs, attrs), attrs["axis"], len(inputs)),
    attrs={"axis": 0},
    fails=never,
    known_value=static.packed_elements,
    gradient=lambda op, grad: apply_op("Unpack", [grad], "unstack", num=len(op.inputs), **same_attrs(op)).outputs,
    **forwards_if(lambda op: len(op.inputs) == 1),
)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors along a new dimension."""
    if axis == 0 and (isinstance(values, Operand) or first_operand(values) is None):
        return convert_to_tensor(integers(values) if isinstance(values, list) and values else values, name=name)
    return apply("Pack", [list(values)], name or "stack", axis=axis)


def _concatenated(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    known = [tensor.static_shape for tensor in inputs[:-1] if tensor.static_shape is not None]
    axis = constant_value(inputs[-1])
    if not known or axis is None:
        return (None,) * len(known[0]) if known else None
    place = axis_in(axis, len(known[0]))
    others: Shape = None
    for shape in known:
        if len(shape) != len(known[0]):
            raise ValueError(f"Shape must be rank {len(known[0])} but is rank {len(shape)}")
        others = shapes.merge(others, shape[:place] + shape[place + 1 :])
    sizes = [shape[place] for shape in known]
    complete = len(known) == len(inputs) - 1 and None not in sizes
    return inserted(others, place, sum(size or 0 for size in sizes) if complete else None)


def _concat_gradient(op: Operation, grad: Tensor) -> Gradients:
    *parts, axis = op.inputs
    axis = as_type(axis, dtypes.int32)
    place = axis if (known := constant_value(axis)) is None else int(known)
    if known is not None and is_known(*parts):
        sizes: list[Any] = [part.shape.as_list()[int(known)] for part in parts]
    else:
        sizes = [call("Shape", part)[place] for part in parts]
    return apply_op("SplitV", [grad, sizes, axis], "split", num_split=len(parts)).outputs


define(
    "ConcatV2",
    "values:T*N axis:Tidx -> T",
    lambda *args: np.concatenate(args[:-1], args[-1]),
    _concatenated,
    fails=lambda op, position: position == len(op.inputs) - 1,
    **forwards_if(lambda op: len(op.inputs) == 2),
    gradient=_concat_gradient,
)


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Joins tensors along a dimension that they have."""
    if isinstance(values, int):
        raise TypeError("concat takes the values first: concat(values, axis).")
    values = values if isinstance(values, list | tuple) else [values]
    if len(values) == 1:
        return identity(values[0], name or "concat")
    return apply("ConcatV2", [values, axis], name or "concat")


def meshgrid(*args: Any, indexing: str = "xy", name: str = "meshgrid") -> list[Tensor]:
    """For N vectors, N grids that hold every combination of their elements."""
    with name_scope(name, values=args):
        places = list(range(len(args)))
        if indexing == "xy" and len(args) > 1:
            places[:2] = 1, 0
        lines = [
            reshape(line, [-1 if axis == place else 1 for axis in range(len(args))])
            for line, place in zip(args, places, strict=True)
        ]
        sizes = [size(lines[place]) for place in places]
        return [broadcast_to(line, sizes) for line in lines]
