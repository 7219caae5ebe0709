"""`cond` and `case`, built from Switch and Merge."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ...core import nest
from ..graph import dtypes
from ..graph.contexts import FlowContext
from ..graph.defaults import get_default_graph, name_scope
from ..graph.ops import Operand, Operation, Tensor
from . import arrays, joining, math, reductions, static
from .apply import apply, apply_op, convert_to_tensor, either
from .checks import Assert
from .control import after
from .lists import Listed

__all__ = ["case", "cond"]

# TensorFlow nests each case in the last. That takes stack, and a quadratic number of ops, so long lists are halved.
_LONGEST_CHAIN = 24


def switch(data: Tensor, predicate: Tensor, name: str = "Switch") -> list[Tensor]:
    """The endpoints for a false and for a true predicate. The one not taken is dead."""
    return apply_op("RefSwitch" if data.dtype.is_ref else "Switch", [data, predicate], name).outputs


class Branch(FlowContext):
    def __init__(self, name: str, predicate: Tensor, pivot: Tensor, side: int) -> None:
        super().__init__(name, predicate.graph.blocks.context)
        self.predicate = predicate
        self._pivot = pivot
        self.side = side
        self._switched: dict[Tensor, Tensor] = {}
        pivot.op.context = self

    def adopt(
        self, name: str, inputs: tuple[Tensor, ...], controls: tuple[Operation, ...]
    ) -> tuple[tuple[Tensor, ...], tuple[Operation, ...]]:
        controls = tuple(map(self.route_control, controls))
        if not inputs:
            return inputs, (*controls, self._pivot.op)
        return tuple(self.route(tensor, name + "/") for tensor in inputs), controls

    def route(self, tensor: Tensor, scope: str) -> Tensor:
        """The tensor as this branch sees it: dead unless the branch is taken."""
        if self.holds(tensor.op):
            return tensor
        if tensor not in self._switched:
            graph = tensor.graph
            with graph.control_dependencies(None), graph.flow_context(self.outer), graph.name_scope(scope):
                routed = switch(tensor, self.predicate)[self.side]
            routed.op.context = self
            self._switched[tensor] = routed
        return self._switched[tensor]

    def build(self, function: Callable[[], Any], which: str) -> Any:
        """Call the branch's function, once, and return its result with tensors for leaves."""
        graph = get_default_graph()
        with graph.flow_context(self):
            result = function()
            if result is None:
                raise ValueError(f"{which} must have a return value.")
            return nest.map_leaves(self._as_output, result)

    def _as_output(self, value: Any) -> Any:
        if isinstance(value, Listed):
            return value.with_flow(self.route(value.flow, self.name))
        if isinstance(value, Operation):
            return after([value], self._pivot)
        return self.route(convert_to_tensor(value), self.name)


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """`true_fn()` or `false_fn()`, by `pred`. Only ops made inside a function are conditional."""
    true_fn, false_fn = either("true_fn", true_fn, "fn1", fn1), either("false_fn", false_fn, "fn2", fn2)
    if not callable(true_fn) or not callable(false_fn):
        raise TypeError("true_fn and false_fn must be callable, as in cond(p, lambda: x, lambda: y).")
    if isinstance(pred, bool):
        raise TypeError("pred must not be a Python bool. Use `if`, or constant(pred).")
    with name_scope(name, "cond", [pred]) as scope:
        predicate = convert_to_tensor(pred, name="pred")
        if predicate.shape.rank not in (0, None):
            raise ValueError(f"pred must be a scalar, but it has shape {predicate.shape}.")
        if_false, if_true = apply_op("Switch", [predicate, predicate]).outputs
        true_pivot, false_pivot = arrays.identity(if_true, "switch_t"), arrays.identity(if_false, "switch_f")
        predicate = arrays.identity(predicate, "pred_id")
        true_result = Branch(scope, predicate, true_pivot, 1).build(true_fn, "true_fn")
        false_result = Branch(scope, predicate, false_pivot, 0).build(false_fn, "false_fn")
        if not strict:
            true_result, false_result = _unpack_single(true_result), _unpack_single(false_result)
        pairs = zip(nest.flatten_like(true_result, false_result), nest.flatten(true_result), strict=True)
        return nest.pack(true_result, [_merge(*pair) for pair in pairs])


def choose(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    """`cond`, or just one of the functions if the predicate is known already."""
    known = known_truth(pred)
    return cond(pred, true_fn, false_fn) if known is None else true_fn() if known else false_fn()


def known_truth(pred: Any) -> bool | None:
    known = static.constant_value(pred.as_element()) if isinstance(pred, Operand) else bool(pred)
    return None if known is None else bool(known)


def _unpack_single(result: Any) -> Any:
    return result[0] if type(result) in (list, tuple) and len(result) == 1 else result


def _merge(if_false: Any, if_true: Any) -> Any:
    if isinstance(if_true, Listed):
        return if_true.with_flow(_merge(if_false.flow, if_true.flow))
    if if_false.dtype.base_dtype is not if_true.dtype.base_dtype:
        raise ValueError(
            "Outputs of true_fn and false_fn must have the same type: "
            f"{if_true.dtype.base_dtype.name}, {if_false.dtype.base_dtype.name}"
        )
    both_refs = if_false.dtype.is_ref and if_true.dtype.is_ref
    return apply("RefMerge" if both_refs else "Merge", [[if_false, if_true]], "Merge")


def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """The function of the first true predicate, or `default`."""
    pairs: Sequence[Any] = pred_fn_pairs
    if isinstance(pred_fn_pairs, dict):
        pairs = list(pred_fn_pairs.items())
        if type(pred_fn_pairs) is dict:  # TensorFlow 1 does not trust a plain dict's order
            pairs.sort(key=lambda pair: str(pair[0].name))
    if not pairs or any(not isinstance(pair, tuple) or len(pair) != 2 for pair in pairs):
        raise TypeError("pred_fn_pairs must hold (predicate, function) tuples.")
    predicates = [predicate for predicate, _ in pairs]
    with name_scope(name, "case", predicates):
        checks = []
        if exclusive or default is None:
            true_count = reductions.reduce_sum(math.cast(joining.stack(predicates), dtypes.int32))
            if exclusive:
                checks.append(Assert(true_count <= 1, ["More than one case is true:", joining.stack(predicates)]))
            if default is None:
                checks.append(Assert(true_count >= 1, ["No case is true, and there is no default."]))
                pairs, default = pairs[:-1], pairs[-1][1]
        with get_default_graph().control_dependencies(checks):
            return _first_true(pairs, default, strict)


def _first_true(pairs: Sequence[Any], default: Callable[[], Any], strict: bool) -> Any:
    if len(pairs) > _LONGEST_CHAIN:
        early, late = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        return cond(
            reductions.reduce_any(joining.stack([predicate for predicate, _ in early])),
            lambda: _first_true(early[:-1], early[-1][1], strict),
            lambda: _first_true(late, default, strict),
            strict,
        )
    for predicate, function in reversed(pairs):
        default = functools.partial(cond, predicate, function, default, strict)
    return default()
