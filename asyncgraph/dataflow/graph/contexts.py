"""The blocks that change the edges of ops made inside them."""

from __future__ import annotations

from .ops import Operation, Tensor


class DependencyBlock:
    """One `with control_dependencies(...)`."""

    def __init__(self, controls: tuple[Operation, ...], first_id: int) -> None:
        self.controls = controls
        self._first_id = first_id
        self.exempt: set[Operation] = set()  # made while an inner block had cleared this one

    def controls_for(self, inputs: tuple[Tensor, ...]) -> list[Operation]:
        """The edges that a new op needs, leaving out those that its data edges imply."""
        producers = {tensor.op for tensor in inputs}
        if any(op.id >= self._first_id and op not in self.exempt for op in producers):
            return []
        return [op for op in self.controls if op not in producers]


class FlowContext:
    """A branch of a cond, or a loop. Edges from outside are routed in through Switch or Enter."""

    is_loop = False
    forward: FlowContext | None = None  # the loop whose gradient it works out, and whose values it can recall

    def __init__(self, name: str, outer: FlowContext | None) -> None:
        self.name = name
        self.outer = outer
        self.loop: FlowContext | None = self if self.is_loop else enclosing_loop(outer)

    def holds(self, op: Operation) -> bool:
        return is_within(op.context, self)

    def route_control(self, op: Operation) -> Operation:
        """The op that stands for `op` as the source of a control edge into this context."""
        return op if self.loop is None else self.loop.route_control(op)

    def adopt(
        self, name: str, inputs: tuple[Tensor, ...], controls: tuple[Operation, ...]
    ) -> tuple[tuple[Tensor, ...], tuple[Operation, ...]]:
        """The edges that an op made in this context really gets."""
        raise NotImplementedError


def enclosing_loop(context: FlowContext | None) -> FlowContext | None:
    return None if context is None else context.loop


def is_within(context: FlowContext | None, outer: FlowContext | None) -> bool:
    while context is not None and context is not outer:
        context = context.outer
    return context is outer


def can_use(context: FlowContext | None, loop: FlowContext | None) -> bool:
    """Whether an op made in `context` can take the values of an iteration of `loop`."""
    while loop is not None and context is not None and loop not in (context, context.forward):
        context = context.outer
    return loop is None or context is not None
