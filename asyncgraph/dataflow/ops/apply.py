"""Adds an op by its record: converts the arguments, checks their types, works out the endpoints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.defaults import get_default_graph, graph_of, name_scope
from ..graph.dtypes import DType
from ..graph.graph import Graph
from ..graph.ops import Operand, Operation, Tensor, Wrapped, unwrapped
from ..graph.records import RECORDS, Argument, Record
from ..graph.values import to_array
from .define import endpoints

__all__ = ["constant", "convert_to_tensor"]

_NO_ATTRS: Mapping[str, Any] = MappingProxyType({})


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const", verify_shape: bool = False
) -> Tensor:
    """An op that always gives `value`."""
    if isinstance(value, Operand):
        raise TypeError(f"constant() takes a Python or NumPy value, not {value!r}. Use identity() instead.")
    array, found = to_array(value, None if dtype is None else dtypes.as_dtype(dtype).base_dtype)
    wanted = shapes.as_shape(shape)
    if wanted is not None and wanted != array.shape:
        count = shapes.element_count(wanted)
        if verify_shape:
            raise TypeError(f"Expected a value of shape {shapes.show(wanted)}, got {array.shape}.")
        if count is None or array.size > count:
            raise ValueError(f"{array.size} elements do not fit shape {shapes.show(wanted)}.")
        # Too few elements: the last one repeats.
        flat = np.pad(np.ravel(array), (0, count - array.size), "edge" if array.size else "constant")
        array = flat.reshape(wanted)
    return _add_constant(get_default_graph(), array, found, name or "Const")


def _add_constant(graph: Graph, array: Any, dtype: DType, name: str) -> Tensor:
    attrs = {"value": array, "dtype": dtype}
    return graph.add_op("Const", graph.unique_name(name), (), attrs, [(dtype, array.shape)]).outputs[0]


def convert_to_tensor(value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None) -> Tensor:
    """A tensor for a tensor, a variable, a Python or NumPy value, or a list of these."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    if wanted is None and preferred_dtype is not None:
        try:
            return convert_to_tensor(value, preferred_dtype, name)
        except (TypeError, ValueError):
            pass  # it was only a preference
    tensor = _convert(graph_of([value]), value, wanted, name or "Const")
    if wanted is not None and tensor.dtype.base_dtype is not wanted:
        raise ValueError(f"Expected dtype {wanted.name}, but {tensor.name} has {tensor.dtype.name}. Use cast().")
    return tensor


def _convert(graph: Graph, value: Any, dtype: DType | None, name: str) -> Tensor:
    if isinstance(value, Operand):
        return value.as_tensor()
    if isinstance(value, Wrapped):
        return value._tensor
    if isinstance(value, Operation):
        raise TypeError(f"{value!r} is an op, which has no value. Use one of its outputs, or a control edge.")
    if isinstance(value, list | tuple) and (first := first_operand(value)) is not None:
        with name_scope(name if name != "Const" else "packed", values=[first]) as scope:
            dtype = first.as_element().dtype.base_dtype
            parts = [_convert(graph, part, dtype, str(index)) for index, part in enumerate(value)]
            return apply("Pack", [parts], scope, axis=0)
    return _add_constant(graph, *to_array(value, dtype), name)


def first_operand(value: Any) -> Any:
    if isinstance(value, Operand | Wrapped):
        return unwrapped(value)
    if isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, Operand | Wrapped | list | tuple) and (found := first_operand(item)) is not None:
                return found
    return None


def apply(op_type: str, arguments: Sequence[Any], name: str | None = None, /, **attrs: Any) -> Tensor:
    """Add an op with one endpoint, and return that."""
    return apply_op(op_type, arguments, name, **attrs).outputs[0]


def elementwise(op_type: str, x: Any, y: Any, name: str | None) -> Tensor:
    """`apply` for a two-input op. Two tensors of one dtype and shape need none of its inference."""
    if type(x) is Tensor and type(y) is Tensor and x.dtype is y.dtype and x.static_shape == y.static_shape:
        record, dtype, graph = RECORDS[op_type], x.dtype.base_dtype, x.op.graph
        if record.inputs[0].fixed is None and dtype.numpy.kind in record.kinds:
            output = record.outputs[0].fixed or dtype, x.static_shape
            return graph.add_op(op_type, graph.unique_name(name or op_type), (x, y), _NO_ATTRS, (output,)).outputs[0]
    return apply(op_type, (x, y), name)


def apply_op(op_type: str, arguments: Sequence[Any], name: str | None = None, /, **attrs: Any) -> Operation:
    record = RECORDS[op_type]
    first = arguments[0] if arguments else None
    graph = first.op.graph if type(first) is Tensor else graph_of(arguments)
    full_name = graph.unique_name(name or op_type)
    known = dict(attrs)
    if not all(type(argument) is Tensor for argument in arguments):
        with graph.as_default(), graph.name_scope(full_name + "/"):
            arguments = _convert_all(graph, record, arguments, known)
    inputs: list[Tensor] = []
    for parameter, argument in zip(record.inputs, arguments, strict=True):
        tensors = argument if parameter.is_list else (argument,)
        _check_types(op_type, parameter, tensors, known)
        inputs += tensors
    if "T" in known and type(known["T"]) is DType and known["T"].numpy.kind not in record.kinds:
        raise TypeError(f"{op_type} does not take dtype {known['T'].name}. Use cast() first.")
    try:
        outputs = endpoints(record, inputs, known)
    except ValueError as error:
        given = ", ".join(shapes.show(tensor.static_shape) for tensor in inputs)
        raise ValueError(f"{error} for {full_name!r} (op: {op_type!r}) with input shapes: {given}.") from None
    return graph.add_op(op_type, full_name, tuple(inputs), attrs or _NO_ATTRS, outputs)


def _convert_all(graph: Graph, record: Record, arguments: Sequence[Any], known: dict[str, Any]) -> list[Any]:
    """Python values take the type of the tensors that share their type attr."""
    pairs = list(zip(record.inputs, arguments, strict=True))
    for parameter, argument in pairs:
        operand = None if parameter.is_mixed_list or parameter.fixed else first_operand(argument)
        if operand is not None:
            known.setdefault(parameter.type_attr, operand.dtype.base_dtype)

    def convert(parameter: Argument, value: Any, name: str) -> Tensor:
        if parameter.is_ref and isinstance(value, Operand):
            return value.as_element()
        if parameter.is_mixed_list:
            return _convert(graph, value, None, name)
        tensor = _convert(graph, value, parameter.fixed or known.get(parameter.type_attr), name)
        if parameter.fixed is None:
            known.setdefault(parameter.type_attr, tensor.dtype.base_dtype)
        return tensor

    return [
        [convert(parameter, item, f"{parameter.name}_{index}") for index, item in enumerate(argument)]
        if parameter.is_list
        else convert(parameter, argument, parameter.name)
        for parameter, argument in pairs
    ]


def _check_types(op_type: str, parameter: Argument, tensors: Sequence[Tensor], known: dict[str, Any]) -> None:
    if parameter.is_mixed_list:
        return
    if not tensors:
        raise ValueError(f"{op_type} needs at least one tensor in {parameter.name!r}.")
    for tensor in tensors:
        found = tensor.dtype.base_dtype
        wanted = parameter.fixed or known.setdefault(parameter.type_attr, found)
        if found is not wanted:
            raise TypeError(
                f"Input {parameter.name!r} of {op_type!r} has type {found.name} that does not match "
                f"type {wanted.name}. Nothing widens silently: use cast()."
            )
        if parameter.is_ref and not tensor.dtype.is_ref:
            raise TypeError(f"{op_type!r} needs a variable as {parameter.name!r}, but got {tensor!r}.")
        if parameter.type_attr in _INDEX_TYPES and op_type != "Range" and not found.is_integer:
            raise TypeError(f"Input {parameter.name!r} of {op_type!r} must be an integer, not {found.name}.")


_INDEX_TYPES = frozenset("Tidx Tshape Tdim Tperm Tmultiples Tpaddings Tindices Taxis Tlen TI Index index_type".split())


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that TensorFlow 1 has two names for."""
    if old_value is not None and value is not None:
        raise ValueError(f"Cannot specify both {name!r} and {old_name!r}.")
    return value if old_value is None else old_value


def integers(value: Any) -> Any:
    """Prepare a shape or an index list, where even an empty one is int32."""
    if first_operand(value) is not None or isinstance(value, np.ndarray):
        if isinstance(value, list | tuple):
            return [int(item) if isinstance(item, shapes.Dimension) else item for item in value]
        return value
    if isinstance(value, list | tuple | range | shapes.TensorShape):
        if any(item is None for item in value):
            raise TypeError(f"{value!r} holds None. Use -1, or shape(tensor) for a size known only in the run.")
        items = [int(item) if isinstance(item, shapes.Dimension | np.integer) else item for item in value]
        return items or np.zeros(0, np.int32)
    return int(value) if isinstance(value, shapes.Dimension) else value
