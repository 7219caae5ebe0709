"""`while_loop`, built from Enter, Merge, Switch, NextIteration and Exit."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from ...core import nest
from ..graph import shapes
from ..graph.contexts import FlowContext
from ..graph.defaults import get_default_graph, name_scope
from ..graph.ops import Operation, Tensor
from . import arrays, math
from .apply import apply, apply_op, constant, convert_to_tensor
from .lists import Listed

__all__ = ["while_loop"]


@dataclasses.dataclass
class LoopVariable:
    """One value's way round a loop."""

    entered: Tensor
    merged: Tensor  # as the predicate sees it
    left: Tensor = dataclasses.field(init=False)  # once the predicate is false
    current: Tensor = dataclasses.field(init=False)  # as the body sees it
    following: Tensor = dataclasses.field(init=False)  # as the body leaves it
    result: Tensor = dataclasses.field(init=False)


class Loop(FlowContext):
    is_loop = True

    def __init__(self, name: str, parallel_iterations: int, back_prop: bool = True) -> None:
        super().__init__(name, get_default_graph().blocks.context)
        self.pivot: Operation | None = None  # runs once in each iteration of the part being built
        self.parallel_iterations = parallel_iterations
        self.back_prop = back_prop
        self.variables: list[LoopVariable] = []
        self._attrs = {"frame_name": name, "parallel_iterations": parallel_iterations}
        self.invariants: dict[Tensor, Tensor] = {}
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
        if tensor not in self.invariants:
            with tensor.graph.control_dependencies(None), tensor.graph.name_scope(scope):
                self.invariants[tensor] = self.enter(tensor, is_constant=True)
        return self.invariants[tensor]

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

    def build(
        self,
        cond: Callable[[list[Tensor]], Any],
        body: Callable[[list[Tensor]], list[Any]],
        initial: list[Tensor],
        invariants: list[shapes.Shape],
    ) -> list[Tensor]:
        variables = [self._open(*pair) for pair in zip(initial, invariants, strict=True)]
        with get_default_graph().flow_context(self):
            self.pivot = variables[0].merged.op
            self._go_on = apply("LoopCond", [convert_to_tensor(cond([each.merged for each in variables]))])
            current = [self._split(each) for each in variables]
            self.pivot = current[0].op
            return [self._close(*pair) for pair in zip(variables, body(current), strict=True)]

    def carry(self, start: Callable[[], Tensor], step: Callable[[Tensor], Tensor], shape: shapes.Shape = ()) -> Tensor:
        """Give the finished loop one more variable, and return its result."""
        graph = self._go_on.graph
        with graph.control_dependencies(None), graph.flow_context(self.outer):
            variable = self._open(start(), shape)
            with graph.flow_context(self):
                return self._close(variable, step(self._split(variable)))

    def _open(self, initial: Tensor, invariant: shapes.Shape) -> LoopVariable:
        entered = self.enter(initial, is_constant=False)
        _check_shape(entered, entered.static_shape, invariant)
        entered.static_shape = invariant
        with initial.graph.flow_context(self):
            return LoopVariable(entered, apply("Merge", [[entered, entered]]))

    def _split(self, variable: LoopVariable) -> Tensor:
        variable.left, if_true = apply_op("Switch", [variable.merged, self._go_on]).outputs
        variable.current = arrays.identity(if_true)
        return variable.current

    def _close(self, variable: LoopVariable, result: Any) -> Tensor:
        merged = variable.merged
        if isinstance(result, Operation):
            raise TypeError(f"body returned the op {result.name!r}. Return a tensor that depends on it.")
        following = convert_to_tensor(result, preferred_dtype=merged.dtype)
        if following.dtype.base_dtype is not merged.dtype:
            raise ValueError(f"A loop variable enters as {merged.dtype.name}, but body returns {following.dtype.name}.")
        if following.static_shape is None and merged.static_shape is not None:
            following = arrays.ensure_shape(following, merged.shape)  # a Python op's shape shows only in the run
        _check_shape(merged, following.static_shape, merged.static_shape)
        back = apply("NextIteration", [following])
        merged.op.inputs, variable.following = (variable.entered, back), back.op.inputs[0]
        variable.result = apply("Exit", [variable.left])
        variable.result.op.context = self.outer
        self.variables.append(variable)
        return variable.result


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
        given = nest.flatten(loop_vars)
        initial, count = [convert_to_tensor(_carried(value)) for value in given], len(given)
        invariants = [tensor.static_shape for tensor in initial]
        if shape_invariants is not None:
            listed = zip(given, nest.flatten_like(loop_vars, shape_invariants), strict=True)
            invariants = [() if isinstance(value, Listed) else shapes.as_shape(shape) for value, shape in listed]
        if maximum_iterations is not None:
            limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
            initial.append(constant(0, limit.dtype, name="iteration_counter"))
            invariants.append(())

        def packed(values: list[Tensor]) -> Any:
            pairs = zip(given, values, strict=False)
            return nest.pack(loop_vars, [old.with_flow(new) if isinstance(old, Listed) else new for old, new in pairs])

        def flat_cond(values: list[Tensor]) -> Any:
            go_on = cond(*packed(values))
            return go_on if maximum_iterations is None else math.logical_and(values[count] < limit, go_on)

        def flat_body(values: list[Tensor]) -> list[Any]:
            results = nest.flatten(result := body(*packed(values)))
            if len(results) != count:
                raise ValueError(f"body returned {len(results)} values for {count} loop variables.")
            if any(isinstance(item, dict) for item in loop_vars):
                results = nest.flatten_like(loop_vars, result if isinstance(result, list | tuple) else [result])
            return [*map(_carried, results)] + [counter + 1 for counter in values[count:]]

        loop = Loop(scope + "while_context", parallel_iterations, back_prop)
        results = packed(loop.build(flat_cond, flat_body, initial, invariants))
    return results[0] if count == 1 == len(loop_vars) and not return_same_structure else results


def _carried(value: Any) -> Any:
    return value.flow if isinstance(value, Listed) else value


def _check_shape(variable: Tensor, shape: shapes.Shape, invariant: shapes.Shape) -> None:
    if shapes.common(shape, invariant) != invariant:
        raise ValueError(
            f"Loop variable {variable.name} must keep shape {shapes.show(invariant)}, but it gets "
            f"{shapes.show(shape)}. Pass shape_invariants= to let it vary, or use set_shape()."
        )
