"""The table of op types that can run.

A signature reads `"x:T axis:Tidx -> T"`. A type is a dtype's name or the attr that holds one. `&T` is a
ref, `T*N` is a list of N tensors of one type, and `[Ts]` is a list with a type for each.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..graph import dtypes
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.shapes import Shape

Attrs = Mapping[str, Any]
ShapeRule = Callable[[Sequence[Tensor], Attrs], Any]  # a shape for every endpoint, or a list with each one's

# The NumPy kinds that an op's `T` may have.
FLOAT, INEXACT, REAL, NUMBER, ANY = "f", "fc", "iuf", "iufc", "biufcO"
_ARGUMENT = re.compile(r"(?:(\w+):)?(&?)(\[?)(\w+)\]?(?:\*(\w+))?")
_FIXED = {name: dtypes.as_dtype(name) for name in ("bool", "int32", "int64", "string", "resource")}


class Argument(NamedTuple):
    name: str
    type_attr: str
    fixed: DType | None
    is_ref: bool
    is_mixed_list: bool
    count_attr: str | None
    is_list: bool


class OpDef(NamedTuple):
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    compute: Callable[..., Any]  # takes the inputs, then `defaults`' attrs by name
    shape: ShapeRule
    kinds: str
    defaults: Attrs
    contextual: bool  # `compute` takes a Context first


TABLE: dict[str, OpDef] = {}


def define(
    op_types: str,
    signature: str,
    compute: Callable[..., Any],
    shape_rule: ShapeRule,
    kinds: str = ANY,
    /,
    contextual: bool = False,
    **defaults: Any,
) -> None:
    inputs, outputs = (tuple(map(_argument, side.split())) for side in signature.split("->"))
    for op_type in op_types.split():
        TABLE[op_type] = OpDef(inputs, outputs, compute, shape_rule, kinds, defaults, contextual)


def _argument(text: str) -> Argument:
    match = _ARGUMENT.fullmatch(text)
    assert match, text
    name, ref, mixed, kind, count = match.groups()
    return Argument(name or "", kind, _FIXED.get(kind), bool(ref), bool(mixed), count, bool(mixed or count))


def bind(op: Operation) -> Callable[..., Any]:
    """The op's kernel, with its attrs filled in."""
    definition = TABLE[op.type]
    if not definition.defaults:
        return definition.compute
    attrs = {name: op.attrs.get(name, default) for name, default in definition.defaults.items()}
    return functools.partial(definition.compute, **attrs)


def endpoints(definition: OpDef, inputs: Sequence[Tensor], attrs: Attrs) -> list[tuple[DType, Shape]]:
    """The dtype and static shape of each output. `attrs` includes the type attrs."""
    types: list[DType] = []
    for output in definition.outputs:
        if output.is_mixed_list:
            types += attrs[output.type_attr]
        else:
            dtype = output.fixed or attrs[output.type_attr]
            types += [dtype.ref if output.is_ref else dtype] * (attrs[output.count_attr] if output.count_attr else 1)
    shape = definition.shape(inputs, attrs)
    if isinstance(shape, list):
        return list(zip(types, shape, strict=True))
    return [(dtype, shape) for dtype in types]


def input_attrs(definition: OpDef, inputs: Sequence[Tensor]) -> dict[str, Any]:
    """The attrs that the inputs imply, which ops do not store."""
    attrs: dict[str, Any] = {}
    listed = len(inputs) - sum(not argument.is_list for argument in definition.inputs)
    if listed < 0 or (listed and not any(argument.is_list for argument in definition.inputs)):
        raise ValueError(f"it takes {len(definition.inputs)} inputs, not {len(inputs)}")
    position = 0
    for argument in definition.inputs:
        count = listed if argument.is_list else 1
        types = [tensor.dtype.base_dtype for tensor in inputs[position : position + count]]
        position += count
        if argument.count_attr:
            attrs[argument.count_attr] = count
        if argument.is_mixed_list:
            attrs[argument.type_attr] = types
        elif argument.fixed is None and types:
            attrs.setdefault(argument.type_attr, types[0])
    return attrs


def all_attrs(op: Operation) -> dict[str, Any]:
    definition = TABLE.get(op.type)
    if definition is None:
        return dict(op.attrs)
    return {**definition.defaults, **input_attrs(definition, op.inputs), **op.attrs}
