"""What is known of values before a run, and the shape rules that several ops share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.ops import Tensor
from ..graph.records import Attrs
from ..graph.shapes import Shape

_MAX_LOOKBACK = 8  # a shape is computed in a few ops; never follow a deep graph


def constant_value(tensor: Tensor) -> Any:
    """The tensor's value if it is a constant, or a small integer vector known in full; else None."""
    if tensor.op.record.is_constant:
        return tensor.op.attrs.get("value")
    known = partial_value(tensor)
    if known is None or None in known:
        return None
    return np.array(known, tensor.dtype.numpy).reshape(() if tensor.static_shape == () else -1)[()]


def partial_value(tensor: Tensor, lookback: int = _MAX_LOOKBACK) -> list[int | None] | None:
    """The elements of an integer scalar or vector, None where unknown."""
    shape, rule = tensor.static_shape, tensor.op.record.known_value
    count = shapes.element_count(shape)
    if shape is None or count is None or len(shape) > 1 or count > 64 or not tensor.dtype.is_integer:
        return None
    return (rule(tensor, lookback - 1) if rule and lookback >= 0 else None) or [None] * count


def constant_elements(tensor: Tensor, lookback: int) -> list[int | None] | None:
    value = tensor.op.attrs.get("value")
    return None if value is None else list(np.ravel(value).tolist())


def shape_elements(tensor: Tensor, lookback: int) -> list[int | None]:
    return list(tensor.op.inputs[0].static_shape or ())


def packed_elements(tensor: Tensor, lookback: int) -> list[int | None]:
    return [(partial_value(part, lookback) or [None])[0] for part in tensor.op.inputs]


def sliced_element(tensor: Tensor, lookback: int) -> list[int | None] | None:
    whole, begin = (partial_value(part, lookback) for part in tensor.op.inputs[:2])
    if tensor.static_shape == () and whole and begin and len(begin) == 1 and begin[0] is not None:
        return [whole[begin[0]]] if -len(whole) <= begin[0] < len(whole) else None
    return None


def shape_from(tensor: Tensor) -> Shape:
    known = partial_value(tensor)
    if known is not None and any(size is not None and size < 0 for size in known):
        raise ValueError(f"Dimensions must be 0 or more, got {known}")
    return None if known is None else tuple(known)


def axis_in(axis: Any, rank: int) -> int:
    index = int(np.reshape(axis, ()))
    if not -rank <= index < rank:
        raise ValueError(f"Axis {index} is out of range for {rank} dimensions")
    return index % rank


def same(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return inputs[0].static_shape


def scalar(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return ()


def unknown(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return None


def declared(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return shapes.as_shape(attrs.get("shape"))


def given_first(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return shape_from(inputs[0])


def all_equal(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return functools.reduce(shapes.merge, [tensor.static_shape for tensor in inputs])


def broadcast(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape = inputs[0].static_shape
    for tensor in inputs[1:]:
        if tensor.static_shape != shape:
            shape = broadcast_pair(shape, tensor.static_shape)
    return shape


def broadcast_pair(first: Shape, second: Shape) -> Shape:
    if first is None or second is None:
        return None
    sizes = []
    for a, b in itertools.zip_longest(reversed(first), reversed(second), fillvalue=1):
        if a not in (1, None, b) and b not in (1, None):
            raise ValueError(f"Dimensions must be equal, but are {a} and {b}")
        sizes.append(b if a == 1 or (a is None and b != 1) else a)
    return tuple(reversed(sizes))
