"""Runs a cell over a sequence: unrolled, or in a loop."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ...core import nest
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import arrays, filling, joining, slicing
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.backward import as_type
from ...dataflow.ops.choosing import where
from ...dataflow.ops.tensor_arrays import over_rows
from .rnn_cell import RNNCell
from .variable_scopes import VariableScope, variable_scope

__all__ = ["bidirectional_dynamic_rnn", "dynamic_rnn", "static_bidirectional_rnn", "static_rnn"]


@contextlib.contextmanager
def _rnn_scope(scope: Any, inputs: Any) -> Iterator[VariableScope]:
    with variable_scope(scope or "rnn", values=nest.flatten(inputs)) as opened:
        if opened.caching_device is None:  # so that all steps share one read of a resource variable
            opened.set_caching_device("")
        yield opened


def _start(cell: RNNCell, initial_state: Any, batch: Tensor, axis: int, dtype: Any) -> Any:
    if initial_state is not None:
        return initial_state
    if dtype is None:
        raise ValueError("If there is no initial_state, you must give a dtype.")
    return cell.zero_state(batch.shape[axis].value or filling.shape(batch)[axis], dtype)


def _step(cell: RNNCell, inputs: Any, state: Any, time: Any, lengths: Any) -> tuple[Any, Any]:
    """Past its length, a sequence gives zeros and keeps its state."""
    output, following = cell(inputs, state)
    if lengths is None:
        return output, following
    is_over = convert_to_tensor(lengths) <= as_type(convert_to_tensor(time), convert_to_tensor(lengths).dtype)
    kept = [where(is_over, *pair) for pair in zip(nest.flatten(state), nest.flatten(following), strict=True)]
    return nest.map_leaves(lambda part: where(is_over, filling.zeros_like(part), part), output), nest.pack(
        following, kept
    )


def static_rnn(
    cell: RNNCell,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """The output for each of a list of inputs, and the last state."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("static_rnn takes a list with a tensor for each step. Use unstack(), or dynamic_rnn.")
    with _rnn_scope(scope, inputs) as opened:
        outputs, state = [], _start(cell, initial_state, convert_to_tensor(nest.flatten(inputs)[0]), 0, dtype)
        for time, current in enumerate(inputs):
            output, state = _step(cell, current, state, time, sequence_length)
            outputs.append(output)
            opened.reuse_variables()
        return outputs, state


def _swapped(tensor: Any) -> Tensor:
    tensor = convert_to_tensor(tensor)
    return arrays.transpose(tensor, [1, 0, *range(2, len(tensor.shape.with_rank_at_least(3)))])


def dynamic_rnn(
    cell: RNNCell,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The outputs and the last state, for inputs [batch, time, depth], or with `time_major` [time, batch, depth]."""
    with _rnn_scope(scope, inputs):
        steps = nest.map_leaves(convert_to_tensor if time_major else _swapped, inputs)
        first = nest.flatten(steps)[0]
        state = nest.map_leaves(convert_to_tensor, _start(cell, initial_state, first, 1, dtype))

        def step(carried: Any, current: Any) -> tuple[Any, Any]:
            output, following = _step(cell, current, carried[1], carried[0], sequence_length)
            for old, new in zip(nest.flatten(carried[1]), nest.flatten(following), strict=True):
                new.set_shape(old.shape)
            return (carried[0] + 1, following), output

        types = [dtype or nest.flatten(state)[0].dtype] * len(nest.flatten(cell.output_size))
        (_, state), stacked = over_rows(step, steps, (0, state), types, parallel_iterations=parallel_iterations or 32)
        return nest.pack(cell.output_size, stacked if time_major else map(_swapped, stacked)), state


def _reversed(structure: Any, lengths: Any, axis: int) -> Any:
    if lengths is None:
        return nest.map_leaves(lambda tensor: joining.reverse(tensor, [axis]), structure)
    return nest.map_leaves(lambda tensor: joining.reverse_sequence(tensor, lengths, axis, 1 - axis), structure)


def bidirectional_dynamic_rnn(
    cell_fw: RNNCell,
    cell_bw: RNNCell,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """`dynamic_rnn` forwards and backwards: both outputs, and both last states."""
    axis, shared = int(not time_major), (dtype, parallel_iterations, swap_memory, time_major)
    with variable_scope(scope or "bidirectional_rnn", values=nest.flatten(inputs)):
        forwards, state_fw = dynamic_rnn(cell_fw, inputs, sequence_length, initial_state_fw, *shared, "fw")
        backwards, state_bw = dynamic_rnn(
            cell_bw, _reversed(inputs, sequence_length, axis), sequence_length, initial_state_bw, *shared, "bw"
        )
        return (forwards, _reversed(backwards, sequence_length, axis)), (state_fw, state_bw)


def static_bidirectional_rnn(
    cell_fw: RNNCell,
    cell_bw: RNNCell,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Tensor], Any, Any]:
    """`static_rnn` forwards and backwards: each step's two outputs joined, and both last states."""

    def turned(steps: Sequence[Any]) -> Sequence[Any]:
        return (
            steps[::-1]
            if sequence_length is None
            else slicing.unstack(_reversed(joining.stack(steps), sequence_length, 0))
        )

    with variable_scope(scope or "bidirectional_rnn", values=inputs):
        forwards, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, "fw")
        backwards, state_bw = static_rnn(cell_bw, turned(inputs), initial_state_bw, dtype, sequence_length, "bw")
        return [joining.concat(pair, 1) for pair in zip(forwards, turned(backwards), strict=True)], state_fw, state_bw
