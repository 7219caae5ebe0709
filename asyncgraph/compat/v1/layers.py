"""`tf.layers`. Each layer is a class, and a function that makes one and calls it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import arrays, convolutions, filling, nn, normalizing
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.branches import choose, known_truth
from ...dataflow.ops.control import after
from ...dataflow.ops.define import named
from ...dataflow.ops.matrices import matmul, tensordot
from .averages import assign_moving_average
from .initial_values import ones_initializer, zeros_initializer
from .layer import Layer, depth_of

__all__ = [
    "AveragePooling1D", "AveragePooling2D", "BatchNormalization", "Conv1D", "Conv2D", "Conv2DTranspose", "Dense",
    "Dropout", "Flatten", "Layer", "MaxPooling1D", "MaxPooling2D", "average_pooling1d", "average_pooling2d",
    "batch_normalization", "conv1d", "conv2d", "conv2d_transpose", "dense", "dropout", "flatten", "max_pooling1d",
    "max_pooling2d",
]  # fmt: skip


class Dense(Layer):
    """activation(inputs @ kernel + bias), along the last dimension."""

    _names = "kernel", "bias"

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = zeros_initializer,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **options)
        self.units, self.activation, self.use_bias = int(units), activation, use_bias
        self._kernel = {
            "initializer": kernel_initializer,
            "regularizer": kernel_regularizer,
            "constraint": kernel_constraint,
        }
        self._bias = {"initializer": bias_initializer, "regularizer": bias_regularizer, "constraint": bias_constraint}

    def _kernel_shape(self, depth: int) -> list[int]:
        return [depth, self.units]

    def _product(self, inputs: Tensor) -> Tensor:
        return matmul(inputs, self.kernel) if len(inputs.shape) == 2 else tensordot(inputs, self.kernel, 1)

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight(self._names[0], self._kernel_shape(depth_of(input_shape)), **self._kernel)
        self.bias = self.add_weight(self._names[1], [self.units], **self._bias) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        outputs = self._product(inputs)
        outputs = outputs if self.bias is None else nn.bias_add(outputs, self.bias)
        activation = getattr(nn, self.activation, None) if isinstance(self.activation, str) else self.activation
        if activation is None and self.activation not in (None, "linear"):
            raise ValueError(f"There is no activation named {self.activation!r}.")
        return outputs if activation is None else activation(outputs)


def _sizes(given: Any, rank: int) -> list[int]:
    return [int(size) for size in np.broadcast_to(given, rank)]


class Conv2D(Dense):
    """A convolution of images, then a bias and an activation. After `dilation_rate` it takes what Dense does."""

    _rank = 2

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        *others: Any,
        **options: Any,
    ) -> None:
        convolutions.require_channels_last(data_format)
        super().__init__(filters, *others, **options)
        self.filters, self.padding = self.units, padding.upper()
        self.kernel_size, self.strides, self.dilation_rate = (
            _sizes(each, self._rank) for each in (kernel_size, strides, dilation_rate)
        )

    def _kernel_shape(self, depth: int) -> list[int]:
        return [*self.kernel_size, depth, self.filters]

    def _product(self, inputs: Tensor) -> Tensor:
        convolve = convolutions.conv2d if self._rank == 2 else convolutions.conv1d
        return convolve(inputs, self.kernel, self.strides, self.padding, dilations=self.dilation_rate)


class Conv1D(Conv2D):
    """Conv2D, for sequences."""

    _rank = 1


class Conv2DTranspose(Conv2D):
    """The transpose of Conv2D, which makes images `strides` times as large."""

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        *others: Any,
        **options: Any,
    ) -> None:
        super().__init__(filters, kernel_size, strides, padding, data_format, 1, *others, **options)

    def _kernel_shape(self, depth: int) -> list[int]:
        return [*self.kernel_size, self.filters, depth]

    def _product(self, inputs: Tensor) -> Tensor:
        count, *sizes, _ = filling.sizes_of(inputs)
        axes = zip(sizes, self.strides, self.kernel_size, strict=True)
        grown = [size * stride + max(window - stride, 0) * (self.padding == "VALID") for size, stride, window in axes]
        return convolutions.conv2d_transpose(
            inputs, self.kernel, [count, *grown, self.filters], self.strides, self.padding
        )


class MaxPooling2D(Layer):
    """The largest element of each window."""

    _pool, _rank = staticmethod(convolutions.max_pool), 2

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: str | None = None,
        **options: Any,
    ) -> None:
        convolutions.require_channels_last(data_format)
        super().__init__(name=name, **options)
        self._window = [[1] * (2 - self._rank) + _sizes(each, self._rank) for each in (pool_size, strides)]
        self.padding = padding.upper()

    def call(self, inputs: Any) -> Any:
        pooled = self._pool(inputs if self._rank == 2 else arrays.expand_dims(inputs, 1), *self._window, self.padding)
        return pooled if self._rank == 2 else arrays.squeeze(pooled, [1])


class AveragePooling2D(MaxPooling2D):
    """The mean of each window."""

    _pool = staticmethod(convolutions.avg_pool)


class MaxPooling1D(MaxPooling2D):
    """MaxPooling2D, for sequences."""

    _rank = 1


class AveragePooling1D(AveragePooling2D):
    """AveragePooling2D, for sequences."""

    _rank = 1


class Flatten(Layer):
    """Joins all dimensions but the first."""

    def __init__(self, name: str | None = None, data_format: str = "channels_last", **options: Any) -> None:
        convolutions.require_channels_last(data_format)
        super().__init__(name=name, **options)

    def call(self, inputs: Any) -> Any:
        width = inputs.shape[1:].num_elements()
        return arrays.reshape(inputs, [filling.shape(inputs)[0], -1] if width is None else [-1, width])


class Dropout(Layer):
    """While `training`, zeroes each element with the chance `rate`."""

    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None, name: str | None = None, **options: Any
    ) -> None:
        super().__init__(name=name, **options)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = False) -> Any:
        return choose(
            training,
            lambda: nn.dropout(inputs, None, self.noise_shape, self.seed, rate=self.rate),
            lambda: arrays.identity(inputs),
        )


class BatchNormalization(Layer):
    """Normalizes by the batch while `training`, else by moving averages. Their updates go into UPDATE_OPS."""

    @also_takes(renorm=False, renorm_clipping=None, renorm_momentum=0.99, virtual_batch_size=None, adjustment=None)
    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = zeros_initializer,
        gamma_initializer: Any = ones_initializer,
        moving_mean_initializer: Any = zeros_initializer,
        moving_variance_initializer: Any = ones_initializer,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        *,
        fused: bool | None = None,
        trainable: bool = True,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(trainable, name, **options)
        self.axis, self.momentum, self.epsilon, self.fused = axis, momentum, epsilon, fused
        self._gamma = (gamma_initializer, gamma_regularizer, True, gamma_constraint) if scale else None
        self._beta = (beta_initializer, beta_regularizer, True, beta_constraint) if center else None
        self._moving = {"moving_mean": moving_mean_initializer, "moving_variance": moving_variance_initializer}
        self._collection: str | None = GraphKeys.UPDATE_OPS

    def build(self, input_shape: Any) -> None:
        self._depth = [depth_of(input_shape, self.axis)]
        self.gamma = self.add_weight("gamma", self._depth, None, *self._gamma) if self._gamma else None
        self.beta = self.add_weight("beta", self._depth, None, *self._beta) if self._beta else None
        self.moving_mean, self.moving_variance = (
            self.add_weight(name, self._depth, initializer=start, trainable=False)
            for name, start in self._moving.items()
        )

    def call(self, inputs: Any, training: Any = False) -> Any:
        is_fused = self.fused is not False and len(inputs.shape) == 4 and self.axis in (-1, 3)
        outputs, moves = (self._in_one_op if is_fused else self._in_parts)(inputs, training)
        self.updates += moves
        for move in moves if self._collection else ():
            outputs.graph.add_to_collection(self._collection, outputs.graph.as_operation(move))
        return outputs if self._collection or not moves else after(moves, outputs)

    def _in_one_op(self, inputs: Tensor, training: Any) -> tuple[Any, list[Any]]:
        gamma = filling.ones(self._depth, self.dtype) if self.gamma is None else self.gamma
        beta = filling.zeros(self._depth, self.dtype) if self.beta is None else self.beta
        averages = self.moving_mean, self.moving_variance
        normalize = functools.partial(normalizing.fused_batch_norm, inputs, gamma, beta, epsilon=self.epsilon)
        outputs, *batch = choose(training, normalize, lambda: normalize(*averages, is_training=False))
        if known_truth(training) is False or not self.trainable:
            return outputs, []
        momentum = choose(training, lambda: self.momentum, lambda: 1.0)
        return outputs, [assign_moving_average(*pair, momentum, False) for pair in zip(averages, batch, strict=True)]

    def _in_parts(self, inputs: Tensor, training: Any) -> tuple[Any, list[Any]]:
        rank, moves = len(inputs.shape), []
        used: list[Any] = [self.moving_mean, self.moving_variance]
        if known_truth(training) is not False:
            batch = normalizing.moments(inputs, [axis for axis in range(rank) if axis != self.axis % rank])
            for place, (average, found) in enumerate(zip(used, batch, strict=True)):
                used[place] = choose(training, functools.partial(convert_to_tensor, found), average.value)
                move = functools.partial(assign_moving_average, average, used[place], self.momentum, False)
                moves += [choose(training, move, average.value)] if self.trainable else []
        tail = rank - 1 - self.axis % rank
        mean, variance, beta, gamma = (
            arrays.reshape(each, [-1] + [1] * tail) if tail and each is not None else each
            for each in (*used, self.beta, self.gamma)
        )
        return normalizing.batch_normalization(inputs, mean, variance, beta, gamma, self.epsilon), moves


def _as_function(public_name: str, kind: Any, training_at: int | None = None) -> Callable[..., Any]:
    def build(inputs: Any, *arguments: Any, name: str | None = None, reuse: Any = None, **options: Any) -> Any:
        if kind is Flatten and arguments:  # its first argument is the name
            name, options = arguments[0], options | dict(zip(["data_format"], arguments[1:], strict=False))
            arguments = ()
        mode = {} if training_at is None else {"training": options.pop("training", False)}
        if training_at is not None and len(arguments) == training_at + 1:
            arguments, mode = arguments[:-1], {"training": arguments[-1]}
        return kind(*arguments, name=name or public_name, _scope=name, _reuse=reuse, **options)(inputs, **mode)

    extra = "" if training_at is None else " It also takes `training`."
    return named(build, public_name, f"Applies a new `{kind.__name__}` layer, whose arguments follow `inputs`.{extra}")


dense, flatten = _as_function("dense", Dense), _as_function("flatten", Flatten)
conv1d, conv2d = _as_function("conv1d", Conv1D), _as_function("conv2d", Conv2D)
conv2d_transpose = _as_function("conv2d_transpose", Conv2DTranspose)
max_pooling1d, max_pooling2d = _as_function("max_pooling1d", MaxPooling1D), _as_function("max_pooling2d", MaxPooling2D)
average_pooling1d = _as_function("average_pooling1d", AveragePooling1D)
average_pooling2d = _as_function("average_pooling2d", AveragePooling2D)
dropout, batch_normalization = (
    _as_function("dropout", Dropout, 3),
    _as_function("batch_normalization", BatchNormalization, 13),
)
