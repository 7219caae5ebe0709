"""The ops that optimizers update a variable and its slots with.

A formula takes the variable, its slots, then the op's other inputs in TensorFlow's order, and returns the new
variable and slots. Each gives four op types: for ref and resource variables, and for whole gradients and rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph.records import FLOAT
from . import static
from .define import WRITES, define
from .slicing import check_indices
from .updates import Patch, atomic


def _gradient_descent(var: Any, lr: Any, grad: Any) -> Sequence[Any]:
    return [_less(var, lr * grad)]


def _less(var: Any, step: Any) -> Any:
    """var - step, in the place of `step`, which the caller has just made."""
    return np.subtract(var, step, out=step) if step.ndim else var - step


def _momentum(var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, use_nesterov: bool) -> Sequence[Any]:
    accum = accum * momentum + grad
    return _less(var, lr * (grad + accum * momentum if use_nesterov else accum)), accum


def _adagrad(var: Any, accum: Any, lr: Any, grad: Any) -> Sequence[Any]:
    accum = accum + grad * grad
    return _less(var, lr * grad / np.sqrt(accum)), accum


def _adadelta(var: Any, accum: Any, moved: Any, lr: Any, rho: Any, epsilon: Any, grad: Any) -> Sequence[Any]:
    accum = accum * rho + grad * grad * (1 - rho)
    step = np.sqrt(moved + epsilon) / np.sqrt(accum + epsilon) * grad
    return _less(var, lr * step), accum, moved * rho + step * step * (1 - rho)


def _rms_prop(var: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any) -> Sequence[Any]:
    ms = ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / np.sqrt(ms + epsilon)
    return var - mom, ms, mom


def _centered_rms_prop(
    var: Any, mg: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> Sequence[Any]:
    mg = mg + (grad - mg) * (1 - rho)
    var, ms, mom = _rms_prop(var, ms, mom, lr, rho, momentum, epsilon - mg * mg, grad)
    return var, mg, ms, mom


def _adam(
    var: Any,
    m: Any,
    v: Any,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
) -> Sequence[Any]:
    # In place wherever the array is new: for a large variable, fresh memory costs more than the arithmetic.
    first, second = grad - m, grad * grad
    first *= 1 - beta1
    first += m
    second -= v
    second *= 1 - beta2
    second += v
    step = np.sqrt(second)
    step += epsilon
    step = np.divide(first, step, out=step if step.ndim else None)
    step *= lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    return _less(var, step), first, second


def _ftrl(var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any, lr_power: Any) -> Sequence[Any]:
    grown = accum + grad * grad
    linear = linear + grad - (grown**-lr_power - accum**-lr_power) / lr * var
    return (np.clip(linear, -l1, l1) - linear) / (grown**-lr_power / lr + 2 * l2), grown, linear


def _define(
    name: str, formula: Callable[..., Sequence[Any]], written: int, has_sparse: bool = True, **attrs: Any
) -> None:
    code = formula.__code__
    names = [each for each in code.co_varnames[: code.co_argcount] if each not in attrs]
    place = names.index("grad")

    def whole(*inputs: Any, **options: Any) -> Sequence[Patch]:
        if inputs[place].shape != inputs[0].shape:
            raise ValueError(f"The variable has shape {inputs[0].shape}, but its gradient has {inputs[place].shape}.")
        return [(None, value) for value in formula(*inputs, **options)]

    def rows(*inputs: Any, **options: Any) -> Sequence[Patch]:
        indices = inputs[place + 1]
        check_indices(indices, len(inputs[0]))
        arguments = [each[indices] for each in inputs[:written]] + [*inputs[written : place + 1], *inputs[place + 2 :]]
        return [(indices, value) for _, value in whole(*arguments, **options)]

    for prefix, prepare in (("Apply", whole), ("SparseApply", rows))[: 1 + has_sparse]:
        others = [f"{each}:T" for each in names[written:]]
        others[place + 1 - written : place + 1 - written] = ["indices:Tindices"] if prepare is rows else []
        fields = {"attrs": attrs, "roles": WRITES * written, "is_update": True, "is_optimizer": True}
        kernel, refs, handles = (
            atomic(prepare, written),
            *([f"{n}:{kind}" for n in names[:written]] for kind in ("&T", "resource")),
        )
        define(
            prefix + name,
            " ".join([*refs, *others, "-> &T"]),
            kernel,
            static.same,
            FLOAT,
            read_half=prepare,
            returns_ref=True,
            **fields,
        )
        define("Resource" + prefix + name, " ".join([*handles, *others, "->"]), kernel, static.unknown, FLOAT, **fields)


_define("GradientDescent", _gradient_descent, 1, has_sparse=False)
_define("Momentum", _momentum, 2, use_nesterov=False)
_define("Adagrad", _adagrad, 2)
_define("Adadelta", _adadelta, 3)
_define("RMSProp", _rms_prop, 3)
_define("CenteredRMSProp", _centered_rms_prop, 4)
_define("Adam", _adam, 3, has_sparse=False)
_define("Ftrl", _ftrl, 3)
