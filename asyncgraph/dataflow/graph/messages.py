"""Converts attrs to and from TensorFlow's messages, whose schema tensorboard carries."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from tensorboard.compat.proto import graph_pb2
from tensorboard.util import tensor_util

from . import dtypes
from .dtypes import DType
from .shapes import TensorShape

GraphDef: Any = graph_pb2.GraphDef
_FIELDS: dict[type, str] = {bool: "b", int: "i", float: "f", str: "s", DType: "type", TensorShape: "shape"}


class FunctionName(str):
    """An attr that names a library function."""


def encode_attr(attr: Any, value: Any) -> None:
    """Fill the AttrValue `attr`."""
    if isinstance(value, list | tuple):
        attr.list.SetInParent()
        for item in value:
            if isinstance(item, TensorShape):
                _encode_shape(attr.list.shape.add(), item)
            else:
                getattr(attr.list, _field(item)).append(_plain(item))
    elif isinstance(value, TensorShape):
        _encode_shape(attr.shape, value)
    else:
        setattr(attr, _field(value), _plain(value))


def encode_tensor(proto: Any, value: Any, dtype: DType) -> None:
    if dtype is dtypes.object_:  # a Python object has no wire form
        proto.dtype = dtype.as_datatype_enum
    elif dtype is dtypes.string:
        proto.dtype = dtype.as_datatype_enum
        _encode_shape(proto.tensor_shape, TensorShape(value.shape))
        proto.string_val.extend(value.flat)
    else:
        proto.CopyFrom(tensor_util.make_tensor_proto(np.asarray(value)))


def _field(value: Any) -> str:
    return next((field for kind, field in _FIELDS.items() if isinstance(value, kind)), "i")


def _plain(value: Any) -> Any:
    if isinstance(value, DType):
        return value.as_datatype_enum
    return value.encode() if isinstance(value, str) else value


def _encode_shape(proto: Any, shape: TensorShape) -> None:
    proto.SetInParent()
    proto.unknown_rank = shape.sizes is None
    for size in shape.sizes or ():
        proto.dim.add(size=-1 if size is None else size)


def decode_shape(proto: Any) -> TensorShape:
    return TensorShape(None if proto.unknown_rank else [dim.size if dim.size >= 0 else None for dim in proto.dim])


def decode_attr(attr: Any, max_elements: float) -> Any:
    """A tensor with more than `max_elements`, or of a type that asyncgraph lacks, is left as None."""
    field = attr.WhichOneof("value")
    if field == "list":
        return [_decode(kind.name, item, max_elements) for kind, items in attr.list.ListFields() for item in items]
    return None if field is None else _decode(field, getattr(attr, field), max_elements)


def _decode(field: str, value: Any, max_elements: float) -> Any:
    if field == "s":
        return value.decode(errors="replace")
    if field == "type":
        return dtypes.from_number(value)
    if field == "shape":
        return decode_shape(value)
    if field == "func":
        return FunctionName(value.name)
    return _decode_tensor(value, max_elements) if field == "tensor" else value


def _decode_tensor(proto: Any, max_elements: float) -> Any:
    dtype, shape = dtypes.from_number(proto.dtype), [dim.size for dim in proto.tensor_shape.dim]
    if dtype.is_ref or (dtype.numpy.kind == "O" and dtype is not dtypes.string):
        return None
    if min(shape, default=0) < 0 or math.prod(max(size, 1) for size in shape) > max_elements:
        return None
    # A tensor may list fewer values than it holds: the last repeats, and none means zero.
    flat = type(proto)()
    flat.CopyFrom(proto)
    listed = [len(items) for field, items in flat.ListFields() if field.name.endswith("_val")]
    if proto.tensor_content or not math.prod(shape):
        array = tensor_util.make_ndarray(proto) if math.prod(shape) else np.empty(shape, dtype.numpy)
    elif not listed:
        array = np.full(shape, b"" if dtype is dtypes.string else 0, dtype.numpy)
    else:
        flat.ClearField("tensor_shape")
        flat.tensor_shape.dim.add(size=listed[0] // (2 if dtype.is_complex else 1))
        given = np.array(list(proto.string_val), object) if dtype is dtypes.string else tensor_util.make_ndarray(flat)
        array = np.pad(given, (0, math.prod(shape) - given.size), "edge").reshape(shape)
    return array if dtype is dtypes.string else array[()]
