"""`TensorArray`, and the loops that go over the rows of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import nest
from ..graph import dtypes, shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.shapes import Shape, TensorShape
from . import static
from .apply import apply, convert_to_tensor, first_operand, integers
from .arrays import identity
from .backward import call
from .control import no_op
from .define import named
from .filling import shape
from .joining import concat
from .lists import Listed, reserve
from .loops import while_loop
from .slicing import gather

__all__ = ["TensorArray", "foldl", "foldr", "map_fn", "scan"]


class TensorArray(Listed):
    """A list of tensors that a loop can fill. Each change returns a new array; use that one from then on."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if size is None and flow is None:
            raise ValueError("A TensorArray needs a size.")
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self._grows, self._infers = bool(dynamic_size), infer_shape
        self._element = [shapes.as_shape(element_shape)]  # shared with the arrays that are made from this one
        with name_scope(name, "TensorArray", [size]):
            count = None if size is None else convert_to_tensor(integers(size), dtypes.int32)
            self.flow = flow if count is None else reserve(count, self.dtype)
        self._length = None if count is None or dynamic_size else (static.shape_from(count) or [None])[0]

    def _learn(self, shape: Shape) -> None:
        if self._infers:
            self._element[0] = shapes.merge(self._element[0], shape)

    def _sizes(self) -> Any:
        known = self._element[0]
        return -1 if known is None else integers([-1 if size is None else size for size in known])

    def size(self, name: str | None = None) -> Tensor:
        """How many elements it has room for."""
        return apply("TensorListLength", [self.flow], name)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """One element."""
        element = apply("TensorListGetItem", [self.flow, index, self._sizes()], name, element_dtype=self.dtype)
        element.set_shape(self._element[0])
        return element

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with `value` at `index`."""
        value, items = convert_to_tensor(value, self.dtype), self.flow
        self._learn(value.static_shape)
        if self._grows:
            items = call("TensorListResize", items, call("Maximum", self.size(), index + 1))
        return self.with_flow(apply("TensorListSetItem", [items, index, value], name))

    def stack(self, name: str | None = None) -> Tensor:
        """All the elements as one tensor."""
        whole = apply("TensorListStack", [self.flow, self._sizes()], name, element_dtype=self.dtype)
        whole.set_shape(TensorShape([self._length]).concatenate(self._element[0]))
        return whole

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """The array with the rows of `value` as its first elements."""
        value = convert_to_tensor(value, self.dtype)
        self._learn(value.shape[1:].sizes)
        items = apply("TensorListFromTensor", [value, -1], name)
        return self.with_flow(call("TensorListResize", items, call("Maximum", self.size(), shape(value)[0])))

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """The elements at `indices`, as one tensor."""
        return gather(self.stack(), indices, name=name)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with the rows of `value` at `indices`."""
        pairs = [convert_to_tensor(indices), convert_to_tensor(value, self.dtype)]
        filled: TensorArray = foldl(lambda array, pair: array.write(*pair), pairs, self, name=name)
        return filled

    def concat(self, name: str | None = None) -> Tensor:
        """The elements, joined along their first dimension."""
        loose = [TensorShape([]), TensorShape([None]).concatenate(TensorShape(self._element[0])[1:])]
        joined: Tensor = while_loop(
            lambda at, _: at < self.size(),
            lambda at, done: (at + 1, concat([done, self.read(at)], 0)),
            (1, self.read(0)),
            loose,
            name=name,
        )[1]
        return joined

    def identity(self) -> TensorArray:
        """The same array, after the open control dependencies."""
        return self.with_flow(identity(self.flow))

    def close(self, name: str | None = None) -> Operation:
        """An op that does nothing: the elements are freed at their last use."""
        return no_op(name)


def over_rows(
    step: Callable[[Any, Any], tuple[Any, Any]],
    elems: Any,
    state: Any,
    types: Sequence[Any] = (),
    backwards: bool = False,
    skips_first: bool = False,
    **options: Any,
) -> tuple[Any, list[Tensor]]:
    """Loop over the rows of `elems`. From the state and a row, `step` gives the next state and outputs of `types`.

    With `skips_first` the first row is the state and the first output. It returns the last state, and the outputs.
    """
    tensors = [convert_to_tensor(each) for each in nest.flatten(elems)]
    if any(tensor.shape.rank == 0 for tensor in tensors):
        raise ValueError("The elements must have at least one dimension.")
    count = tensors[0].shape[0].value or shape(tensors[0])[0]
    rows = [TensorArray(tensor.dtype, count).unstack(tensor) for tensor in tensors]
    outputs = [TensorArray(dtype, count) for dtype in types]

    def row_at(done: Any) -> tuple[Any, Any]:
        index = count - 1 - done if backwards else done
        return index, nest.pack(elems, [array.read(index) for array in rows])

    def written(arrays: list[TensorArray], index: Any, values: Any) -> list[TensorArray]:
        flat = nest.flatten(values) if arrays else []
        if len(flat) != len(arrays):
            raise ValueError(f"The function returned {len(flat)} tensors, not {len(arrays)}.")
        return [array.write(index, value) for array, value in zip(arrays, flat, strict=True)]

    def body(done: Tensor, flat: list[Any], arrays: list[TensorArray]) -> Any:
        index, row = row_at(done)
        following, made = step(nest.pack(state, flat), row)
        return done + 1, nest.flatten(following), written(arrays, index, made)

    if skips_first:
        first, state = row_at(0)
        outputs = written(outputs, first, state)
    _, flat, outputs = while_loop(
        lambda done, *_: done < count, body, (int(skips_first), nest.flatten(state), outputs), **options
    )
    return nest.pack(state, flat), [array.stack() for array in outputs]


def _as_tensors(structure: Any) -> Any:
    """A flat list of numbers is one tensor; any other nest holds several."""
    if (
        first_operand(structure) is None
        and isinstance(structure, list)
        and not any(isinstance(each, np.ndarray) for each in structure)
    ):
        return convert_to_tensor(structure)
    return nest.map_leaves(lambda leaf: leaf if isinstance(leaf, Listed) else convert_to_tensor(leaf), structure)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. Give `dtype` if the result differs from a row in its types."""
    with name_scope(name, "map", nest.flatten(elems)):
        elems = _as_tensors(elems)
        types = nest.map_leaves(lambda tensor: tensor.dtype, elems) if dtype is None else dtype
        _, stacked = over_rows(
            lambda _, row: ((), fn(row)),
            elems,
            (),
            nest.flatten(types),
            parallel_iterations=parallel_iterations or 10,
            back_prop=back_prop,
        )
        return nest.pack(types, stacked)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each state that `fn(state, row)` goes through, stacked. The first row is the start if none is given."""
    with name_scope(name, "scan", nest.flatten(elems)):
        elems = _as_tensors(elems)
        state = elems if initializer is None else _as_tensors(initializer)
        types = [tensor.dtype for tensor in nest.flatten(state)]
        options: dict[str, Any] = {"parallel_iterations": parallel_iterations, "back_prop": back_prop}
        _, stacked = over_rows(
            lambda *pair: (fn(*pair),) * 2, elems, state, types, reverse, initializer is None, **options
        )
        return nest.pack(state, stacked)


def _fold(public_name: str, backwards: bool, end: str) -> Callable[..., Any]:
    def build(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        with name_scope(name, public_name, nest.flatten(elems)):
            state = None if initializer is None else _as_tensors(initializer)
            options: dict[str, Any] = {"parallel_iterations": parallel_iterations, "back_prop": back_prop}
            return over_rows(
                lambda *pair: (fn(*pair), ()), _as_tensors(elems), state, (), backwards, state is None, **options
            )[0]

    return named(build, public_name, f"The last state of `fn(state, row)` over the rows of `elems`, from the {end}.")


foldl, foldr = _fold("foldl", False, "first"), _fold("foldr", True, "last")
