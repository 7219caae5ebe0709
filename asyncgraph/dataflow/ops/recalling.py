"""The loop that works out another loop's gradient. It runs backwards, and recalls what each iteration computed."""

from __future__ import annotations

from typing import Any

from ...core.walk import reachable
from ..graph import dtypes
from ..graph.ops import Operation, Tensor
from ..graph.records import Route
from .apply import constant
from .backward import call
from .branches import switch
from .filling import zeros
from .lists import get_item, reserve
from .loops import Loop

_LAST_COUNT = {"Greater": 0, "GreaterEqual": 1}  # how a gradient's loop tests its count


class BackwardLoop(Loop):
    forward: Loop

    def __init__(self, name: str, forward: Loop) -> None:
        super().__init__(name, forward.parallel_iterations)
        self.forward = forward
        self.iteration: Tensor  # of the forward loop; the body sets it
        self._recalled: dict[Tensor, Tensor] = {}

    def route_control(self, op: Operation) -> Operation:
        return self._recall(op.outputs[0]).op if self.forward.holds(op) else super().route_control(op)

    def _route(self, tensor: Tensor, scope: str) -> Tensor:
        return self._recall(tensor) if self.forward.holds(tensor.op) else super()._route(tensor, scope)

    def _recall(self, tensor: Tensor) -> Tensor:
        if tensor not in self._recalled:
            graph = tensor.graph
            with graph.control_dependencies(None), graph.flow_context(self), graph.name_scope(self.name + "/"):
                remade = self._remake(tensor)
                self._recalled[tensor] = self._from_history(tensor) if remade is None else remade
        return self._recalled[tensor]

    def _remake(self, tensor: Tensor) -> Tensor | None:
        """What comes from outside the loop is taken from there again, so a variable is read anew as in TensorFlow."""
        op = tensor.op
        if op.record.route is Route.ENTER and op.attrs["is_constant"]:
            return self._route(op.inputs[0], self.name + "/")
        if op.record.route is Route.SWITCH and not op.inputs[1].op.record.ends_loop:
            return switch(op.inputs[0], op.inputs[1])[tensor.value_index]
        return constant(op.attrs["value"], tensor.dtype) if op.record.is_constant else None

    def _from_history(self, tensor: Tensor) -> Tensor:
        graph, dtype = tensor.graph, tensor.dtype.base_dtype
        innermost: Any = tensor.op.context
        *branches, _ = reachable([innermost], lambda context: [] if context is self.forward else [context.outer])
        saved = tensor
        for branch in branches:  # an iteration that skips the branch saves a stand-in
            with graph.flow_context(branch.outer):
                filler = reserve(0, dtypes.float32) if dtype is dtypes.object_ else zeros([], dtype)
                saved = call("Merge", [saved, switch(filler, branch.predicate)[1 - branch.side]])
        history = self.forward.carry(lambda: reserve(0, dtype), lambda items: call("TensorListPushBack", items, saved))
        recalled = get_item(history, self.iteration, dtype)
        for branch in reversed(branches):
            recalled = switch(recalled, branch.predicate)[branch.side]
        recalled.static_shape = tensor.static_shape
        return recalled


def loop_gone_back_through(go_on: Operation) -> Operation | None:
    """Given the LoopCond of a gradient's loop, ours or TensorFlow's, that of the loop which it runs as often as."""
    test = go_on.inputs[0].op
    if test.type not in _LAST_COUNT or _invariant_value(test.inputs[1]) != _LAST_COUNT[test.type]:
        return None
    chain = [test]
    for op_type in ("Merge", "Enter", "Exit", "Switch", "Merge"):
        sources = chain[-1].inputs if chain[-1].type == "Merge" else chain[-1].inputs[:1]
        chain += [tensor.op for tensor in sources if tensor.op.type == op_type][:1]
        if chain[-1].type != op_type:
            return None
    switch_op, counter = chain[-2:]
    start, back = sorted(counter.inputs, key=lambda tensor: tensor.op.type == "NextIteration")
    step = back.op.inputs[0].op
    if step.type not in ("Add", "AddV2") or (_invariant_value(start), _invariant_value(step.inputs[1])) != (0, 1):
        return None
    so_far = step.inputs[0].op
    return switch_op.inputs[1].op if switch_op in (so_far, *(tensor.op for tensor in so_far.inputs)) else None


def _invariant_value(tensor: Tensor) -> Any:
    op = tensor.op.inputs[0].op if tensor.op.type == "Enter" else tensor.op
    return op.attrs["value"].tolist() if op.record.is_constant and op.attrs.get("value") is not None else None
