"""Adds records to the table.

A signature reads `"x:T axis:Tidx -> T"`. A type is a dtype's name or the attr that holds one. `&T` is a
ref, `T*N` is a list of N tensors of one type, and `[Ts]` is a list with a type for each.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..graph import dtypes
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.records import ANY, RECORDS, Argument, Attrs, Record, Role
from ..graph.shapes import Shape

ShapeRule = Callable[[Sequence[Tensor], Attrs], Any]
Builder = TypeVar("Builder", bound=Callable[..., Any])
WRITES = (Role.WRITE,)
ALIASES = (Role.ALIAS,)
_ARGUMENT = re.compile(r"(?:(\w+):)?(&?)(\[?)(\w+)\]?(?:\*(\w+))?")
_FIXED = {name: dtypes.as_dtype(name) for name in ("bool", "int32", "int64", "string", "resource", "object")}


def define(
    op_types: str, signature: str, kernel: Callable[..., Any], shape: ShapeRule, kinds: str = ANY, **fields: Any
) -> None:
    """Record op types that can run. `fields` are those of `Record`."""
    inputs, outputs = (tuple(map(_argument, side.split())) for side in signature.split("->"))
    RECORDS.update(dict.fromkeys(op_types.split(), Record(inputs, outputs, kernel, shape, kinds, **fields)))


def describe(op_types: str, spellings: str = "{}", **fields: Any) -> None:
    """Record op types that TensorFlow alone runs. A spelling that can run here keeps its own record."""
    record = Record(**fields)
    for op_type in op_types.split():
        for spelling in spellings.split():
            RECORDS.setdefault(spelling.format(op_type), record)


@functools.cache
def _argument(text: str) -> Argument:
    match = _ARGUMENT.fullmatch(text)
    assert match, text
    name, ref, mixed, kind, count = match.groups()
    return Argument(name or "", kind, _FIXED.get(kind), bool(ref), bool(mixed), count, bool(mixed or count))


def named(build: Builder, name: str, doc: str) -> Builder:
    """Give a builder that a factory made the name and docstring that `help` shows."""
    build.__name__ = build.__qualname__ = name
    build.__doc__ = doc
    return build


def never(op: Operation, position: int) -> bool:
    """For `fails=`: the op takes any values."""
    return False


def on_indices(op: Operation, position: int) -> bool:
    """For `fails=`: the first input may hold anything, and the integers after it may be out of range."""
    return position > 0 and (op.inputs[position].dtype.is_integer or op.inputs[position].dtype is dtypes.unknown)


def bind(op: Operation, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel of the op's, with its attrs filled in."""
    attrs = {name: op.attrs.get(name, default) for name, default in op.record.attrs.items()}
    return functools.partial(kernel, **attrs) if attrs else kernel


def endpoints(record: Record, inputs: Sequence[Tensor], attrs: Attrs) -> list[tuple[DType, Shape]]:
    """The dtype and static shape of each output. `attrs` includes the type attrs."""
    types: list[DType] = []
    for output in record.outputs:
        if output.is_mixed_list:
            types += attrs[output.type_attr]
        else:
            dtype = output.fixed or attrs[output.type_attr]
            types += [dtype.ref if output.is_ref else dtype] * (attrs[output.count_attr] if output.count_attr else 1)
    shape = record.shape(inputs, attrs) if record.shape else None
    if isinstance(shape, list):
        return list(zip(types, shape, strict=True))
    return [(dtype, shape) for dtype in types]
