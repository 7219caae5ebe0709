"""`while_loop`, built from Enter, Merge, Switch, NextIteration and Exit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..graph import nest, shapes
from ..graph.contexts import FlowContext
from ..graph.defaults import get_default_graph, name_scope
from ..graph.ops import Operation, Tensor
from . import arrays, math
from .apply import apply, apply_op, constant, convert_to_tensor

__all__ = ["while_loop"]


class Loop(FlowContext):
    is_loop = True

    def __init__(self, name: str, parallel_iterations: int) -> None:
        super().__init__(name, get_default_graph().blocks.context)
        self.pivot: Operation | None = None  # runs once in each iteration of the part being built
        self._attrs = {"frame_name": name, "parallel_iterations": parallel_iterations}
        self._invariants: dict[Tensor, Tensor] = {}
        self._entered_controls: dict[Operation, Operation] = {}

    def enter(self, tensor: Tensor, is_constant: bool) -> Tensor:
        with tensor.graph.flow_context(self.outer):
            op_type = "RefEnter" if is_constant and tensor.dtype.is_ref else "Enter"
            entered = apply(op_type, [tensor], "Enter", is_constant=is_constant, **self._attrs)
        entered.op.context = self
        return entered

    def adopt(
        self, name: str, inputs: tuple[Tensor, ...], controls: tuple[Operation, ...]
    ) -> tuple[tuple[Tensor, ...], tuple[Operation, ...]]:
        inputs = tuple(self._route(tensor, name + "/") for tensor in inputs)
        controls = tuple(map(self.route_control, controls))
        sources = [*(tensor.op for tensor in inputs), *controls]
        # Invariants alone would run the op once more, after the predicate has turned false.
        if self.pivot is not None and all(op.attrs.get("is_constant") for op in sources):
            controls += (self.pivot,)
        return inputs, controls

    def _route(self, tensor: Tensor, scope: str) -> Tensor:
        if self.holds(tensor.op):
            return tensor
        if tensor not in self._invariants:
            with tensor.graph.control_dependencies(None), tensor.graph.name_scope(scope):
                self._invariants[tensor] = self.enter(tensor, is_constant=True)
        return self._invariants[tensor]

    def route_control(self, op: Operation) -> Operation:
        """A control edge cannot cross into a frame, so it rides in on a constant."""
        if self.holds(op):
            return op
        if op not in self._entered_controls:
            graph = op.graph
            with graph.control_dependencies(None), graph.flow_context(self.outer), graph.control_dependencies([op]):
                carrier = constant(True, name="control")
            self._entered_controls[op] = self._route(carrier, carrier.op.name + "/").op
        return self._entered_controls[op]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeat `body` while `cond` holds. Up to `parallel_iterations` iterations are in flight at once."""
    if not callable(cond) or not callable(body):
        raise TypeError("cond and body must be callable.")
    if not isinstance(loop_vars, list | tuple) or not nest.flatten(loop_vars):
        raise ValueError("loop_vars must be a list or tuple of one loop variable or more.")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")
    with name_scope(name, "while", nest.flatten(loop_vars)) as scope:
        initial = [convert_to_tensor(value) for value in nest.flatten(loop_vars)]
        count = len(initial)
        invariants = [tensor.static_shape for tensor in initial]
        if shape_invariants is not None:
            invariants = [shapes.as_shape(shape) for shape in nest.flatten_like(loop_vars, shape_invariants)]
        if maximum_iterations is not None:
            limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
            initial.append(constant(0, limit.dtype, name="iteration_counter"))
            invariants.append(())

        def flat_cond(values: list[Tensor]) -> Any:
            go_on = cond(*nest.pack(loop_vars, values))
            return go_on if maximum_iterations is None else math.logical_and(values[count] < limit, go_on)

        def flat_body(values: list[Tensor]) -> list[Any]:
            results = nest.flatten(result := body(*nest.pack(loop_vars, values)))
            if len(results) != count:
                raise ValueError(f"body returned {len(results)} values for {count} loop variables.")
            if any(isinstance(item, dict) for item in loop_vars):
                results = nest.flatten_like(loop_vars, result if isinstance(result, list | tuple) else [result])
            return results + [counter + 1 for counter in values[count:]]

        loop = Loop(scope + "while_context", parallel_iterations)
        results = nest.pack(loop_vars, _build(loop, flat_cond, flat_body, initial, invariants))
    return results[0] if count == 1 == len(loop_vars) and not return_same_structure else results


def _build(
    loop: Loop,
    cond: Callable[[list[Tensor]], Any],
    body: Callable[[list[Tensor]], list[Any]],
    initial: list[Tensor],
    invariants: list[shapes.Shape],
) -> list[Tensor]:
    graph = get_default_graph()
    entered = [loop.enter(tensor, is_constant=False) for tensor in initial]
    for tensor, invariant in zip(entered, invariants, strict=True):
        _check_shape(tensor, tensor.static_shape, invariant)
        tensor.static_shape = invariant
    with graph.flow_context(loop):
        merged = [apply("Merge", [[tensor, tensor]]) for tensor in entered]
        loop.pivot = merged[0].op
        go_on = apply("LoopCond", [convert_to_tensor(cond(merged))])
        switches = [apply_op("Switch", [tensor, go_on]).outputs for tensor in merged]
        current = [arrays.identity(if_true) for _, if_true in switches]
        loop.pivot = current[0].op
        for merge, result in zip(merged, body(current), strict=True):
            if isinstance(result, Operation):
                raise TypeError(f"body returned the op {result.name!r}. Return a tensor that depends on it.")
            following = convert_to_tensor(result, preferred_dtype=merge.dtype)
            if following.dtype.base_dtype is not merge.dtype:
                raise ValueError(
                    f"A loop variable enters as {merge.dtype.name}, but body returns {following.dtype.name}."
                )
            if following.static_shape is None and merge.static_shape is not None:
                following = arrays.ensure_shape(following, merge.shape)  # a Python op's shape shows only in the run
            _check_shape(merge, following.static_shape, merge.static_shape)
            merge.op.inputs = (merge.op.inputs[0], apply("NextIteration", [following]))
        exits = [apply("Exit", [if_false]) for if_false, _ in switches]
    for tensor in exits:
        tensor.op.context = loop.outer
    return exits


def _check_shape(variable: Tensor, shape: shapes.Shape, invariant: shapes.Shape) -> None:
    if shapes.common(shape, invariant) != invariant:
        raise ValueError(
            f"Loop variable {variable.name} must keep shape {shapes.show(invariant)}, but it gets "
            f"{shapes.show(shape)}. Pass shape_invariants= to let it vary, or use set_shape()."
        )
