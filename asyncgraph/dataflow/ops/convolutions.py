"""Convolution and pooling of images, as matrix products and strided slices."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import FLOAT, Attrs
from ..graph.shapes import Shape
from . import static
from .apply import apply, either, integers
from .arrays import expand_dims, squeeze
from .backward import Gradients, call, same_attrs, shape_of
from .define import define, named, never, on_indices

__all__ = ["atrous_conv2d", "avg_pool", "conv1d", "conv2d", "conv2d_transpose", "max_pool"]

_PLAIN = (1, 1, 1, 1)


def require_channels_last(data_format: str | None) -> None:
    if data_format not in (None, "NHWC", "NWC", "channels_last"):
        raise ValueError(f"Images must have their channels last, as on TensorFlow's CPU; got {data_format!r}.")


def channels_last(x: Any, data_format: str) -> Any:
    if data_format != "NHWC" or x.ndim != 4:
        raise ValueError(f"Expected images in the format NHWC, got {data_format} and shape {x.shape}")
    return x


def _output_size(size: int | None, window: int | None, stride: int, dilation: int, padding: str) -> int | None:
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"The padding must be 'SAME' or 'VALID', not {padding!r}")
    if size is None or (window is None and padding == "VALID"):
        return None
    room = size if padding == "SAME" else size - ((window or 1) - 1) * dilation
    if room <= 0 < size:
        raise ValueError(f"A window of {window} does not fit a size of {size}")
    return -(-room // stride)


class _Windows:
    """Where a window lies in a batch of images, for each position of the output."""

    def __init__(
        self,
        shape: Sequence[int],
        window: Sequence[int],
        strides: Sequence[int],
        padding: str,
        dilations: Sequence[int] = _PLAIN,
    ) -> None:
        axes = list(zip(shape[1:3], window, strides[1:3], dilations[1:3], strict=True))
        self.counts = [_output_size(*axis, padding) or 0 for axis in axes]
        spans, inner, offsets = [], [], []
        for (size, width, stride, dilation), count in zip(axes, self.counts, strict=True):
            spans.append(max((count - 1) * stride + (width - 1) * dilation + 1, size))
            inner.append(slice(before := (spans[-1] - size) // 2, before + size))
            offsets.append(
                [slice(at * dilation, at * dilation + (count - 1) * stride + 1, stride) for at in range(width)]
            )
        self.padded_shape = (shape[0], *spans, shape[3])
        self.inner = (slice(None), *inner)
        self.places = [(slice(None), *pair) for pair in itertools.product(*offsets)]  # one for each place in a window
        self._axes = axes

    def padded(self, x: Any, filler: float = 0) -> Any:
        if x.shape == self.padded_shape:
            return x
        whole = np.full(self.padded_shape, filler, x.dtype)
        whole[self.inner] = x
        return whole

    def patches(self, x: Any) -> Any:
        """A matrix with a row for each window."""
        whole = self.padded(x)
        (_, height, down, gap_down), (_, width, across, gap_across) = self._axes
        image, row, column, channel = whole.strides
        steps = image, row * down, column * across, row * gap_down, column * gap_across, channel
        view = np.lib.stride_tricks.as_strided(
            whole, (len(x), *self.counts, height, width, x.shape[3]), steps, writeable=False
        )
        return view.reshape(len(x) * math.prod(self.counts), height * width * x.shape[3])

    def summed(self, parts: Iterable[Any], dtype: Any) -> Any:
        """The images that one part for each place in a window adds up to."""
        whole = np.zeros(self.padded_shape, dtype)
        for place, part in zip(self.places, parts, strict=True):
            whole[place] += part
        return whole[self.inner]


def _windowed(images: Shape, window: Sequence[int | None], depth: int | None, attrs: Attrs) -> Shape:
    images = shapes.merge(images, (None,) * 4)
    if images is None or attrs.get("data_format", "NHWC") != "NHWC":
        return (None,) * 4
    axes = zip(images[1:3], window, attrs["strides"][1:3], attrs.get("dilations", _PLAIN)[1:3], strict=True)
    return (images[0], *(_output_size(*axis, attrs["padding"]) for axis in axes), depth)


def _convolved(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    images, kernel = (shapes.merge(tensor.static_shape, (None,) * 4) or () for tensor in inputs)
    if not shapes.compatible(images[3:], kernel[2:3]):
        raise ValueError(f"The images have {images[3]} channels, but the filter takes {kernel[2]}")
    return _windowed(images, kernel[:2], kernel[3], attrs)


def _convolve(x: Any, kernel: Any, data_format: str, **attrs: Any) -> Any:
    windows = _Windows(channels_last(x, data_format).shape, kernel.shape[:2], **attrs)
    return (windows.patches(x) @ kernel.reshape(-1, kernel.shape[3])).reshape(len(x), *windows.counts, kernel.shape[3])


def _to_filter(x: Any, sizes: Any, grad: Any, data_format: str, **attrs: Any) -> Any:
    patches = _Windows(channels_last(x, data_format).shape, sizes[:2].tolist(), **attrs).patches(x)
    return (patches.T @ grad.reshape(-1, grad.shape[3])).reshape(sizes)


def _to_input(sizes: Any, kernel: Any, grad: Any, data_format: str, **attrs: Any) -> Any:
    windows = _Windows(sizes.tolist(), kernel.shape[:2], **attrs)
    if channels_last(grad, data_format).shape != (sizes[0], *windows.counts, kernel.shape[3]):
        raise ValueError(f"Images of shape {sizes.tolist()} do not convolve to shape {grad.shape}")
    parts = grad.reshape(-1, grad.shape[3]) @ kernel.reshape(-1, *kernel.shape[2:]).mT
    return windows.summed(parts.reshape(len(parts), *grad.shape[:3], kernel.shape[2]), grad.dtype)


def _convolution_gradient(op: Operation, grad: Tensor) -> Gradients:
    (x, kernel), attrs = op.inputs, same_attrs(op)
    return [
        call("Conv2DBackpropInput", call("Shape", x), kernel, grad, **attrs),
        call("Conv2DBackpropFilter", x, shape_of(kernel), grad, **attrs),
    ]


def _transposed_gradient(op: Operation, grad: Tensor) -> Gradients:
    (_, kernel, given), attrs = op.inputs, same_attrs(op)
    return [
        None,
        call("Conv2DBackpropFilter", grad, shape_of(kernel), given, **attrs),
        call("Conv2D", grad, kernel, **attrs),
    ]


_WINDOW: Attrs = {"strides": _PLAIN, "padding": "VALID", "data_format": "NHWC"}
_CONVOLVES: dict[str, Any] = {"kinds": FLOAT, "attrs": {**_WINDOW, "dilations": _PLAIN}}
define(
    "Conv2D", "input:T filter:T -> T", _convolve, _convolved, fails=never, gradient=_convolution_gradient, **_CONVOLVES
)
define(
    "Conv2DBackpropInput",
    "input_sizes:int32 filter:T out_backprop:T -> T",
    _to_input,
    static.given_first,
    fails=lambda op, position: position == 0,
    gradient=_transposed_gradient,
    **_CONVOLVES,
)
define(
    "Conv2DBackpropFilter",
    "input:T filter_sizes:int32 out_backprop:T -> T",
    _to_filter,
    lambda inputs, _: static.shape_from(inputs[1]),
    fails=on_indices,
    **_CONVOLVES,
)


def _four(sizes: Any) -> list[int]:
    """A size for each dimension of images, from one number, two or four."""
    listed = np.ravel(1 if sizes is None else sizes).tolist()
    whole = listed if len(listed) == 4 else [1, listed[0], listed[-1], 1]
    if len(listed) not in (1, 2, 4) or whole[0] != 1 or whole[3] != 1 or min(whole) < 1:
        raise ValueError(f"Expected positive sizes of the form [1, height, width, 1], got {sizes}.")
    return list(whole)


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: str = "VALID",
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """Convolves images [batch, height, width, in] with a filter [height, width, in, out]."""
    require_channels_last(data_format)
    arguments = [input, either("filters", filters, "filter", filter)]
    return apply("Conv2D", arguments, name, strides=_four(strides), padding=padding, dilations=_four(dilations))


def atrous_conv2d(value: Any, filters: Any, rate: int, padding: str, name: str | None = None) -> Tensor:
    """`conv2d` with `rate - 1` holes between the filter's elements."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name or "atrous_conv2d")


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = 1,
    padding: str = "VALID",
    use_cudnn_on_gpu: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    """Convolves sequences [batch, width, in] with a filter [width, in, out]."""
    require_channels_last(data_format)
    with name_scope(name, "conv1d", [value, filters]):
        images = expand_dims(either("value", value, "input", input), 1)
        step, gap = ([1, int(np.max(sizes or 1))] for sizes in (stride, dilations))
        return squeeze(conv2d(images, expand_dims(filters, 0), step, padding, dilations=gap), [1])


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: str = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of the `conv2d` that would take images of `output_shape` to the shape of `value`."""
    require_channels_last(data_format)
    arguments = [
        integers(output_shape),
        either("filter", filter, "filters", filters),
        either("value", value, "input", input),
    ]
    attrs = {"strides": _four(strides), "padding": padding, "dilations": _four(dilations)}
    return apply("Conv2DBackpropInput", arguments, name or "conv2d_transpose", **attrs)


def _pooled(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return _windowed(inputs[0].static_shape, attrs["ksize"][1:3], inputs[0].shape[3].value, attrs)


def _max_pool(x: Any, ksize: Sequence[int], data_format: str, **attrs: Any) -> Any:
    windows = _Windows(channels_last(x, data_format).shape, ksize[1:3], **attrs)
    whole = windows.padded(x, -np.inf)
    return functools.reduce(np.maximum, [whole[place] for place in windows.places])


def _to_maxima(x: Any, y: Any, grad: Any, ksize: Sequence[int], data_format: str, **attrs: Any) -> Any:
    windows = _Windows(channels_last(x, data_format).shape, ksize[1:3], **attrs)
    whole, unclaimed, parts = windows.padded(x, -np.inf), np.ones(y.shape, bool), []
    for place in windows.places:  # of equal elements the first takes it all
        is_first = (whole[place] == y) & unclaimed
        unclaimed ^= is_first
        parts.append(grad * is_first)
    return windows.summed(parts, grad.dtype)


def _covered(windows: _Windows, dtype: Any) -> Any:
    """How many real elements each window holds."""
    real = np.zeros((1, *windows.padded_shape[1:3], 1), dtype)
    real[windows.inner] = 1
    return sum(real[place] for place in windows.places)


def _avg_pool(x: Any, ksize: Sequence[int], data_format: str, **attrs: Any) -> Any:
    windows = _Windows(channels_last(x, data_format).shape, ksize[1:3], **attrs)
    whole = windows.padded(x)
    return sum(whole[place] for place in windows.places) / _covered(windows, x.dtype)


def _to_averaged(sizes: Any, grad: Any, ksize: Sequence[int], data_format: str, **attrs: Any) -> Any:
    windows = _Windows(sizes.tolist(), ksize[1:3], **attrs)
    share = channels_last(grad, data_format) / _covered(windows, grad.dtype)
    return windows.summed([share] * len(windows.places), grad.dtype)


_POOLS: dict[str, Any] = {"kinds": FLOAT, "attrs": {**_WINDOW, "ksize": _PLAIN}, "fails": never}
define(
    "MaxPool",
    "input:T -> T",
    _max_pool,
    _pooled,
    gradient=lambda op, grad: [call("MaxPoolGrad", op.inputs[0], op.outputs[0], grad, **same_attrs(op))],
    **_POOLS,
)
define(
    "AvgPool",
    "value:T -> T",
    _avg_pool,
    _pooled,
    gradient=lambda op, grad: [call("AvgPoolGrad", shape_of(op.inputs[0]), grad, **same_attrs(op))],
    **_POOLS,
)
define("MaxPoolGrad", "orig_input:T orig_output:T grad:T -> T", _to_maxima, static.same, **_POOLS)
define(
    "AvgPoolGrad",
    "orig_input_shape:int32 grad:T -> T",
    _to_averaged,
    static.given_first,
    gradient=lambda op, grad: [None, call("AvgPool", grad, **same_attrs(op))],
    **_POOLS,
)


def _pooling(public_name: str, op_type: str, word: str) -> Callable[..., Tensor]:
    def build(
        value: Any = None,
        ksize: Any = None,
        strides: Any = None,
        padding: str = "VALID",
        data_format: str = "NHWC",
        name: str | None = None,
        input: Any = None,
    ) -> Tensor:
        require_channels_last(data_format)
        return apply(
            op_type,
            [either("value", value, "input", input)],
            name,
            ksize=_four(ksize),
            strides=_four(strides),
            padding=padding,
        )

    return named(build, public_name, f"The {word} of each window of the images.")


max_pool, avg_pool = _pooling("max_pool", "MaxPool", "largest element"), _pooling("avg_pool", "AvgPool", "mean")
