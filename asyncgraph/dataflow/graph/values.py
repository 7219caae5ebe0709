"""Turns Python values into the immutable arrays that flow along edges, and back."""

from __future__ import annotations

import reprlib
from typing import Any, NamedTuple

import numpy as np

from ...core.text import show_value
from . import dtypes
from .dtypes import DType

# Which kinds of Python literal each kind of dtype accepts.
_ACCEPTS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


def box(value: Any) -> Any:
    """Wrap one Python object, even a list, as a scalar array."""
    boxed = np.empty((), object)
    boxed[()] = value
    return boxed


def to_array(value: Any, dtype: DType | None = None) -> tuple[Any, DType]:
    """Convert a constant by TensorFlow's rules. The result shares no memory with `value`."""
    if dtype is dtypes.object_:
        return box(value), dtype
    if value is None:
        raise ValueError("None values not supported.")
    from_numpy = isinstance(value, np.ndarray | np.generic)
    array = np.array(value)
    kind = array.dtype.kind
    if kind in "OSU" or dtype is dtypes.string:
        if dtype not in (None, dtypes.string):
            raise TypeError(f"Expected {dtype.name if dtype else ''}, got {_describe(value)} instead.")
        return _to_bytes(value), dtypes.string
    if dtype is None:
        dtype = dtypes.as_dtype(array.dtype) if from_numpy else _literal_dtype(array)
    elif not from_numpy and array.size and kind not in _ACCEPTS.get(dtype.numpy.kind, ""):
        raise TypeError(f"Expected {dtype.name}, got {_describe(value)} instead.")
    return array.astype(dtype.numpy, copy=False)[()], dtype


def to_fed_array(value: Any, dtype: DType) -> Any:
    """Convert a fed or returned value, which TensorFlow casts more freely than a constant."""
    if dtype is dtypes.object_:
        return box(value)
    if dtype is dtypes.string:
        return _to_bytes(value)
    return np.array(value, dtype.numpy)[()]


def to_caller(value: Any) -> Any:
    """A copy that the caller may keep and change; scalars come unwrapped."""
    if isinstance(value, np.ndarray):
        return value.copy() if value.ndim else value[()]
    return value


def _literal_dtype(array: Any) -> DType:
    if array.dtype == np.float64:
        return dtypes.float32
    if array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32)):
        return dtypes.int32
    return dtypes.as_dtype(array.dtype)


def _to_bytes(value: Any) -> Any:
    array = np.array(value, object)
    for position, item in np.ndenumerate(array):
        if not isinstance(item, str | bytes):
            raise TypeError(f"Cannot convert {_describe(item)} to a tensor of numbers or strings.")
        array[position] = item.encode() if isinstance(item, str) else bytes(item)
    return array


def _describe(value: Any) -> str:
    return f"{reprlib.repr(value)} of type '{type(value).__name__}'"


class QueueContents(NamedTuple):
    """A queue's elements, oldest first, and whether it is closed."""

    elements: list[Any]
    closed: bool

    def _as_text(self, width: int) -> str:
        return show_value(self.elements[:8], width) + (" closed" if self.closed else "")
