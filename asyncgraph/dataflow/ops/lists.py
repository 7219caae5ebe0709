"""Lists of tensors that flow along edges as values. TensorArrays and the gradients of loops are made of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.records import Attrs, Role
from . import static
from .aliasing import stays_a_copy
from .backward import Gradients, blocks, call, shape_of
from .define import define, on_indices

_FANOUT = 8
_NO_CHILDREN = (None,) * _FANOUT
Tree = Any  # None, or (the element at index 0, a tree for each remainder of the others); a change copies one path


class TensorList(NamedTuple):
    length: int
    tree: Tree = None

    def emptied(self) -> TensorList:
        return TensorList(self.length)

    def __add__(self, other: TensorList) -> TensorList:  # type: ignore[override]
        return TensorList(max(self.length, other.length), _sum(self.tree, other.tree))


def _with(tree: Tree, index: int, element: Any) -> Tree:
    own, children = tree or (None, _NO_CHILDREN)
    if not index:
        return element, children
    rest, slot = divmod(index - 1, _FANOUT)
    return own, (*children[:slot], _with(children[slot], rest, element), *children[slot + 1 :])


def _at(tree: Tree, index: int) -> Any:
    while tree and index:
        index, slot = divmod(index - 1, _FANOUT)
        tree = tree[1][slot]
    return tree and tree[0]


def _sum(first: Tree, second: Tree) -> Tree:
    if first is None or second is None:
        return first or second
    a, b = first[0], second[0]
    return b if a is None else a if b is None else a + b, tuple(map(_sum, first[1], second[1]))


def _checked(items: TensorList, index: Any) -> int:
    if not 0 <= index < items.length:
        raise ValueError(f"Index {index} is out of range for a TensorArray of size {items.length}")
    return int(index)


def _element(items: TensorList, index: int, shape: Sequence[int], dtype: DType) -> Any:
    found = _at(items.tree, index)
    if found is None and min(shape, default=0) < 0:
        raise ValueError(f"Index {index} of the TensorArray has not been written, and its shape is unknown")
    return np.zeros(shape, dtype.numpy) if found is None else found


def _sizes(shape: Any) -> list[int]:
    return list(shape.tolist()) if shape.ndim else [-1]


def _stack(boxed: Any, shape: Any, element_dtype: DType) -> Any:
    items, sizes = boxed[()], _sizes(shape)
    if not items.length:
        return np.zeros((0, *_element(items, 0, sizes, element_dtype).shape), element_dtype.numpy)
    written = (found for index in range(items.length) if (found := _at(items.tree, index)) is not None)
    sizes = next((found.shape for found in written), sizes)
    return np.stack([_element(items, index, sizes, element_dtype) for index in range(items.length)])


def _from_rows(rows: Any, shape: Any) -> TensorList:
    tree = None
    for index in range(len(rows)):
        tree = _with(tree, index, rows[index, ...])
    return TensorList(len(rows), tree)


def _set(boxed: Any, index: Any, element: Any) -> TensorList:
    items = boxed[()]
    return TensorList(items.length, _with(items.tree, _checked(items, index), element))


def _push(boxed: Any, element: Any) -> TensorList:
    length, tree = boxed[()]
    return TensorList(length + 1, _with(tree, length, element))


def reserve(length: Any, dtype: DType) -> Tensor:
    return call("TensorListReserve", -1, length, element_dtype=dtype.base_dtype)


def get_item(items: Tensor, index: Any, dtype: DType, shape: Any = -1) -> Tensor:
    return call("TensorListGetItem", items, index, shape, element_dtype=dtype.base_dtype)


def _get_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [call("TensorListSetItem", reserve(call("TensorListLength", op.inputs[0]), grad.dtype), op.inputs[1], grad)]


def _set_gradient(op: Operation, grad: Tensor) -> Gradients:
    _, index, element = op.inputs
    before = call("TensorListSetItem", grad, index, call("ZerosLike", element))
    return [before, None, get_item(grad, index, element.dtype, shape_of(element))]


def _from_rows_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [call("TensorListStack", grad, shape_of(op.inputs[0])[1:], element_dtype=op.inputs[0].dtype.base_dtype)]


def _define(op_type: str, signature: str, kernel: Callable[..., Any], **fields: Any) -> None:
    shape = static.unknown if signature.endswith("element_dtype") else static.scalar
    define(op_type, signature, kernel, shape, **{"fails": on_indices, **fields})


# TensorFlow's lists hold aliases, and the race finder allows for that. These hold what the element was at the time.
_HOLDS: dict[str, Any] = {"rest": Role.MAYBE_ALIAS, "is_idle": stays_a_copy}
_TYPED: Attrs = {"element_dtype": None}
_LIST, _SHAPE = "input_handle:object", "element_shape:shape_type"
_define(
    "TensorListReserve",
    f"{_SHAPE} num_elements:int32 -> object",
    lambda _, length: TensorList(int(length)),
    gradient=blocks,
)
_define("TensorListLength", f"{_LIST} -> int32", lambda boxed: np.int32(boxed[()].length))
_define(
    "TensorListResize",
    f"{_LIST} size:int32 -> object",
    lambda boxed, length: boxed[()]._replace(length=int(length)),
    gradient=lambda op, grad: [call("TensorListResize", grad, call("TensorListLength", op.inputs[0]))],
    **_HOLDS,
)
_define("TensorListPushBack", f"{_LIST} tensor:element_dtype -> object", _push, **_HOLDS)
_define(
    "TensorListSetItem", f"{_LIST} index:int32 item:element_dtype -> object", _set, gradient=_set_gradient, **_HOLDS
)
_define(
    "TensorListGetItem",
    f"{_LIST} index:int32 element_shape:int32 -> element_dtype",
    lambda boxed, index, shape, element_dtype: _element(
        boxed[()], _checked(boxed[()], index), _sizes(shape), element_dtype
    ),
    attrs=_TYPED,
    gradient=_get_gradient,
    **_HOLDS,
)
_define(
    "TensorListStack",
    f"{_LIST} element_shape:int32 -> element_dtype",
    _stack,
    attrs=_TYPED,
    gradient=lambda op, grad: [call("TensorListFromTensor", grad, -1)],
)
_define("TensorListFromTensor", f"tensor:element_dtype {_SHAPE} -> object", _from_rows, gradient=_from_rows_gradient)


class Listed:
    """Something that `cond` and `while_loop` carry as the list in its `flow`."""

    flow: Tensor

    def with_flow(self, flow: Tensor) -> Self:
        twin = copy.copy(self)
        twin.flow = flow
        return twin
