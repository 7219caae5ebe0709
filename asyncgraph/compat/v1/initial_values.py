"""Initial values for variables, and the ops that run variables' initializers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...dataflow.graph import dtypes
from ...dataflow.graph.defaults import get_collection, name_scope
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Operation, Tensor
from ...dataflow.graph.shapes import TensorShape
from ...dataflow.ops import filling, randomness
from ...dataflow.ops.apply import constant
from ...dataflow.ops.arrays import matrix_transpose, reshape
from ...dataflow.ops.choosing import boolean_mask
from ...dataflow.ops.control import group
from ...dataflow.ops.joining import stack
from ...dataflow.ops.linear_algebra import matrix_diag_part, qr
from ...dataflow.ops.math import sign
from ...dataflow.ops.variables import Variable

__all__ = [
    "all_variables", "constant_initializer", "global_variables", "global_variables_initializer",
    "glorot_normal_initializer", "glorot_uniform_initializer", "initialize_all_variables",
    "initialize_local_variables", "initialize_variables", "local_variables", "local_variables_initializer",
    "moving_average_variables", "ones_initializer", "orthogonal_initializer", "random_normal_initializer",
    "random_uniform_initializer", "report_uninitialized_variables", "trainable_variables",
    "truncated_normal_initializer", "variables_initializer", "variance_scaling_initializer", "zeros_initializer",
]  # fmt: skip

_TRUNCATED_STDDEV = 0.87962566103423978  # of a standard normal cut off at two deviations


class Initializer:
    """Called with a shape, it adds the ops that make an initial value."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return self._make(TensorShape(shape).as_list(), dtype or self.dtype)

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        raise NotImplementedError


class zeros_initializer(Initializer):
    """Starts a variable at zero."""

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        return filling.zeros(shape, dtype)


class ones_initializer(Initializer):
    """Starts a variable at one."""

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        return filling.ones(shape, dtype)


class constant_initializer(Initializer):
    """Starts a variable at `value`."""

    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False) -> None:
        super().__init__(dtype)
        self.value, self.verify_shape = value, verify_shape

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        return constant(self.value, dtype, shape, verify_shape=self.verify_shape)


class random_uniform_initializer(Initializer):
    """Draws a variable's start evenly from a range."""

    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        return randomness.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


class random_normal_initializer(Initializer):
    """Draws a variable's start from a normal distribution."""

    _draw = staticmethod(randomness.random_normal)

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        return self._draw(shape, self.mean, self.stddev, dtype, self.seed)


class truncated_normal_initializer(random_normal_initializer):
    """Draws a variable's start from a normal distribution, within two deviations."""

    _draw = staticmethod(randomness.truncated_normal)


class variance_scaling_initializer(Initializer):
    """Draws a variable's start with a variance of `scale` over its fan."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"Invalid mode: {mode!r}")
        if distribution not in ("normal", "truncated_normal", "untruncated_normal", "uniform"):
            raise ValueError(f"Invalid distribution: {distribution!r}")
        super().__init__(dtype)
        self.scale, self.mode, self.distribution, self.seed = scale, mode, distribution, seed

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        sizes = shape if len(shape) > 1 else (shape or [1]) * 2
        fan_in, fan_out = (size * math.prod(sizes[:-2]) for size in sizes[-2:])
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return randomness.random_uniform(shape, -stddev * 3**0.5, stddev * 3**0.5, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return randomness.random_normal(shape, 0.0, stddev, dtype, self.seed)
        return randomness.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class glorot_uniform_initializer(variance_scaling_initializer):
    """A uniform start, scaled by the mean of fan in and fan out."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class glorot_normal_initializer(variance_scaling_initializer):
    """A normal start, scaled by the mean of fan in and fan out."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


class orthogonal_initializer(Initializer):
    """Starts a variable as a random orthogonal matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)
        self.gain, self.seed = gain, seed

    def _make(self, shape: list[Any], dtype: Any) -> Tensor:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = qr(randomness.random_normal(sorted((rows, columns), reverse=True), dtype=dtype, seed=self.seed))
        q = q * sign(matrix_diag_part(r))
        return self.gain * reshape(matrix_transpose(q) if rows < columns else q, shape)


def report_uninitialized_variables(
    var_list: Sequence[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value yet."""
    listed = global_variables() + local_variables() if var_list is None else var_list
    with name_scope(name):
        names = constant([variable.op.name for variable in listed], dtypes.string)
        return boolean_mask(names, ~stack([variable.is_initialized() for variable in listed])) if listed else names


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    """The variables of which an ExponentialMovingAverage is kept."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def global_variables(scope: str | None = None) -> list[Variable]:
    """The default graph's variables, local ones aside."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """The variables that are not saved, such as a metric's."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The variables that optimizers train."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def variables_initializer(var_list: Sequence[Variable], name: str = "init") -> Operation:
    """An op that gives these variables their initial values."""
    return group(*[variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    """An op that gives the global variables their initial values."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """An op that gives the local variables their initial values."""
    return variables_initializer(local_variables())


all_variables = global_variables
initialize_local_variables = local_variables_initializer
initialize_variables = variables_initializer
initialize_all_variables = global_variables_initializer
