"""`tf.nn.rnn_cell`. A cell takes inputs and a state, and gives an output and the next state."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...core import nest
from ...dataflow.graph.defaults import name_scope
from ...dataflow.graph.ops import Tensor
from ...dataflow.graph.shapes import TensorShape
from ...dataflow.ops import filling, math, nn
from ...dataflow.ops.clipping import clip_by_value
from ...dataflow.ops.joining import concat
from ...dataflow.ops.matrices import matmul
from ...dataflow.ops.slicing import split
from ...dataflow.ops.variables import Variable
from .initial_values import ones_initializer, zeros_initializer
from .layer import Layer, depth_of
from .variable_scopes import variable_scope

__all__ = [
    "BasicLSTMCell", "BasicRNNCell", "DropoutWrapper", "GRUCell", "LSTMCell", "LSTMStateTuple", "MultiRNNCell",
    "RNNCell", "ResidualWrapper",
]  # fmt: skip


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory, and its output."""

    c: Any
    h: Any


class RNNCell(Layer):
    """A subclass gives `state_size`, `output_size`, and `call` or `__call__`."""

    state_size: Any
    output_size: Any

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """The state to start from."""
        with name_scope(type(self).__name__ + "ZeroState", values=[batch_size]):
            return nest.map_leaves(
                lambda size: filling.zeros([batch_size, *TensorShape(size).as_list()], dtype), self.state_size
            )

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        if "built" not in vars(self):  # cells are often written without a call of this constructor
            RNNCell.__init__(self)
        return super().__call__(inputs, state, scope=scope)


class BasicRNNCell(RNNCell):
    """activation([inputs, state] @ kernel + bias)."""

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._num_units = self.state_size = self.output_size = int(num_units)
        self._activation = getattr(nn, activation) if isinstance(activation, str) else activation or math.tanh
        self._initializer: Any = None
        self._affines: dict[str, tuple[Variable, Variable]] = {}

    def _affine(
        self, parts: list[Tensor], width: int, prefix: str = "", bias_initializer: Any = zeros_initializer
    ) -> Tensor:
        if prefix not in self._affines:
            depth = sum(depth_of(part.shape) for part in parts)
            kernel = self.add_weight(prefix + "kernel", [depth, width], initializer=self._initializer)
            self._affines[prefix] = kernel, self.add_weight(prefix + "bias", [width], initializer=bias_initializer)
        kernel, bias = self._affines[prefix]
        return nn.bias_add(matmul(concat(parts, 1), kernel), bias)

    def call(self, inputs: Any, state: Any) -> Any:
        return (self._activation(self._affine([inputs, state], self._num_units)),) * 2


class GRUCell(BasicRNNCell):
    """A gated recurrent unit."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def call(self, inputs: Any, state: Any) -> Any:
        gates = self._affine([inputs, state], 2 * self._num_units, "gates/", self._bias_initializer or ones_initializer)
        reset, update = split(math.sigmoid(gates), 2, 1)
        candidate = self._affine(
            [inputs, reset * state], self._num_units, "candidate/", self._bias_initializer or zeros_initializer
        )
        return (update * state + (1 - update) * self._activation(candidate),) * 2


class LSTMCell(BasicRNNCell):
    """A long short-term memory, with optional peepholes, clipping and projection."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: None = None,
        num_proj_shards: None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._initializer, self._forget_bias, self._is_tuple = initializer, forget_bias, state_is_tuple
        self._peeps, self._projects, self._clips = use_peepholes, bool(num_proj), (cell_clip, proj_clip)
        self.output_size = num_proj or self._num_units
        self.state_size = (
            LSTMStateTuple(self._num_units, self.output_size) if state_is_tuple else self._num_units + self.output_size
        )

    def call(self, inputs: Any, state: Any) -> Any:
        units, clips = self._num_units, self._clips
        c, h = state if self._is_tuple else split(state, [units, self.output_size], 1)
        admit, candidate, forget, emit = split(self._affine([inputs, h], 4 * units), 4, 1)
        own = functools.partial(self.add_weight, initializer=self._initializer)
        if self._peeps:
            forget, admit = forget + own("w_f_diag", [units]) * c, admit + own("w_i_diag", [units]) * c
        c = _clipped(
            c * math.sigmoid(forget + self._forget_bias) + math.sigmoid(admit) * self._activation(candidate), clips[0]
        )
        h = self._activation(c) * math.sigmoid(emit + own("w_o_diag", [units]) * c if self._peeps else emit)
        if self._projects:
            h = _clipped(matmul(h, own("projection/kernel", [units, self.output_size])), clips[1])
        return h, LSTMStateTuple(c, h) if self._is_tuple else concat([c, h], 1)


def _clipped(tensor: Tensor, limit: Any) -> Any:
    return tensor if limit is None else clip_by_value(tensor, -limit, limit)


class BasicLSTMCell(LSTMCell):
    """A plain long short-term memory."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            num_units,
            forget_bias=forget_bias,
            state_is_tuple=state_is_tuple,
            activation=activation,
            reuse=reuse,
            name=name,
            dtype=dtype,
        )


class MultiRNNCell(RNNCell):
    """Cells in a stack, each taking the output of the one below."""

    def __init__(self, cells: Sequence[RNNCell], state_is_tuple: bool = True) -> None:
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell.")
        super().__init__()
        self._cells, self._is_tuple, self.output_size = list(cells), state_is_tuple, cells[-1].output_size
        self._sizes = tuple(cell.state_size for cell in cells)
        self.state_size = self._sizes if state_is_tuple else sum(self._sizes)

    def call(self, inputs: Any, state: Any) -> Any:
        following = []
        for place, (cell, own) in enumerate(
            zip(self._cells, state if self._is_tuple else split(state, self._sizes, 1), strict=True)
        ):
            with variable_scope(f"cell_{place}"):
                inputs, own = cell(inputs, own)
            following.append(own)
        return inputs, tuple(following) if self._is_tuple else concat(following, 1)


class ResidualWrapper(RNNCell):
    """Adds a cell's inputs to its output."""

    def __init__(self, cell: RNNCell) -> None:
        super().__init__()
        self._cell, self.state_size, self.output_size = cell, cell.state_size, cell.output_size

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(inputs, state, scope=scope)
        return inputs + output, state


class DropoutWrapper(RNNCell):
    """Applies dropout to a cell's inputs, output and state. An LSTM's memory is spared."""

    def __init__(
        self,
        cell: RNNCell,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        *,
        dtype: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        self._cell, self.state_size, self.output_size = cell, cell.state_size, cell.output_size
        self._keeps, self._seed = (input_keep_prob, output_keep_prob, state_keep_prob), seed

    def _thinned(self, value: Any, which: int) -> Any:
        if isinstance(value, LSTMStateTuple):
            return LSTMStateTuple(value.c, self._thinned(value.h, which))
        if isinstance(value, list | tuple):
            return type(value)(self._thinned(part, which) for part in value)
        keep = self._keeps[which]
        return (
            value
            if isinstance(keep, int | float) and keep == 1
            else nn.dropout(value, keep, seed=self._seed and self._seed + which)
        )

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(self._thinned(inputs, 0), state, scope=scope)
        return self._thinned(output, 1), self._thinned(state, 2)
