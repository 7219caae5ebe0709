"""The loop that works out another loop's gradient. It runs backwards, and recalls what each iteration computed."""

from __future__ import annotations

from typing import Any

from ..graph import dtypes
from ..graph.ops import Operation, Tensor
from ..graph.records import Route
from ..graph.walk import reachable
from .apply import constant
from .backward import call
from .branches import switch
from .filling import zeros
from .lists import get_item, reserve
from .loops import Loop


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
