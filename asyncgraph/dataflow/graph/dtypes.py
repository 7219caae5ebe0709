"""Element types, with TensorFlow's names and wire numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

__all__ = [
    "DType",
    "as_dtype",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "resource",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]  # fmt: skip

_REF_OFFSET = 100
_BY_NAME: dict[str, DType] = {}
_BY_NUMBER: dict[int, DType] = {}


class DType:
    """An element type. There is one object for each, so `is` compares them."""

    __slots__ = ("as_datatype_enum", "base_dtype", "is_ref", "name", "numpy", "ref")

    def __init__(self, name: str, number: int, numpy: Any, base: DType | None = None) -> None:
        self.name = name
        self.as_datatype_enum = number
        self.numpy: np.dtype[Any] = np.dtype(numpy)
        self.is_ref = base is not None
        self.base_dtype: DType = base or self
        self.ref: DType = self if base else DType(name + "_ref", number + _REF_OFFSET, numpy, self)
        _BY_NAME[name] = self
        _BY_NUMBER.setdefault(number, self)

    @property
    def as_numpy_dtype(self) -> Any:
        return self.numpy.type

    @property
    def is_floating(self) -> bool:
        return self.numpy.kind == "f"

    @property
    def is_integer(self) -> bool:
        return self.numpy.kind in "iu"

    @property
    def is_unsigned(self) -> bool:
        return self.numpy.kind == "u"

    @property
    def is_complex(self) -> bool:
        return self.numpy.kind == "c"

    @property
    def is_bool(self) -> bool:
        return self.numpy.kind == "b"

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def min(self) -> Any:
        return np.finfo(self.numpy).min if self.is_floating else np.iinfo(self.numpy).min

    @property
    def max(self) -> Any:
        return np.finfo(self.numpy).max if self.is_floating else np.iinfo(self.numpy).max

    def is_compatible_with(self, other: Any) -> bool:
        other = as_dtype(other)
        return other is self or other.base_dtype is self

    def __eq__(self, other: Any) -> bool:
        try:
            return other is not None and as_dtype(other) is self
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


float16 = DType("float16", 19, np.float16)
float32 = DType("float32", 1, np.float32)
float64 = DType("float64", 2, np.float64)
int8 = DType("int8", 6, np.int8)
int16 = DType("int16", 5, np.int16)
int32 = DType("int32", 3, np.int32)
int64 = DType("int64", 9, np.int64)
uint8 = DType("uint8", 4, np.uint8)
uint16 = DType("uint16", 17, np.uint16)
uint32 = DType("uint32", 22, np.uint32)
uint64 = DType("uint64", 23, np.uint64)
complex64 = DType("complex64", 8, np.complex64)
complex128 = DType("complex128", 18, np.complex128)
bool_ = DType("bool", 10, np.bool_)
string = DType("string", 7, object)
resource = DType("resource", 20, object)
object_ = DType("object", 21, object)  # any Python value; a GraphDef calls it a variant
unknown = DType("unknown", 0, object)  # an endpoint of a saved op that has no kernel here

_BY_NAME.update({"float": float32, "double": float64, "half": float16})
_BY_PYTHON_TYPE: dict[Any, DType] = {float: float32, int: int64, object: object_}


def from_number(number: int) -> DType:
    """The type with this wire number, or `unknown` for one that asyncgraph lacks."""
    return _BY_NUMBER.get(number, unknown)


def as_dtype(value: Any) -> DType:
    """Turn a DType, a name, a wire number or a NumPy type into a DType."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str):
        found = _BY_NAME.get(value)
    elif isinstance(value, int):
        found = _BY_NUMBER.get(value)
    elif isinstance(value, type) and value in _BY_PYTHON_TYPE:
        found = _BY_PYTHON_TYPE[value]
    elif isinstance(value, type | np.dtype):
        numpy = np.dtype(value)
        found = string if numpy.kind in "OSU" else _BY_NAME.get(numpy.name)
    else:
        found = None
    if found is None:
        raise TypeError(f"Cannot convert {value!r} to a dtype; use one such as int32 or float32.")
    return found
