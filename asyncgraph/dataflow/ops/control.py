"""The ops that control flow is made of, and those that exist for their control edges."""

from __future__ import annotations

import builtins
import enum
import functools
from collections.abc import Iterable, Sequence
from typing import Any

from ...core import nest
from ..graph import dtypes, shapes
from ..graph.defaults import get_default_graph, graph_of, name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import Attrs, Role, Route
from . import static
from .aliasing import same_value
from .apply import apply, apply_op, convert_to_tensor
from .backward import Gradients, IndexedSlices, as_type, call, passes, zeros_for
from .define import define, never

__all__ = ["group", "no_op", "tuple"]


class Token(enum.Enum):
    DEAD = "dead"  # what flows along the side of a Switch that is not taken


DEAD = Token.DEAD


def taken_side(predicate: Any) -> int:
    if predicate.ndim:
        raise ValueError(f"The predicate must be a scalar, but it has shape {predicate.shape}.")
    return int(predicate)


def _switch(data: Any, predicate: Any) -> builtins.tuple[Any, Any]:
    return (DEAD, data) if taken_side(predicate) else (data, DEAD)


def _merged(inputs: Sequence[Tensor], attrs: Attrs) -> list[shapes.Shape]:
    return [functools.reduce(shapes.common, [tensor.static_shape for tensor in inputs]), ()]


def _switch_gradient(op: Operation, *grads: Any) -> Gradients:
    sides = [zeros_for(output) if grad is None else grad for output, grad in zip(op.outputs, grads, strict=True)]
    if not any(isinstance(side, IndexedSlices) for side in sides):
        return [call("Merge", sides)]
    parts = zip(*map(_as_rows, sides), strict=True)
    return [IndexedSlices(*(call("Merge", list(pair)) for pair in parts))]


def _as_rows(grad: Any) -> Sequence[Tensor]:
    """The parts of IndexedSlices, each of them dead where the gradient is."""
    values = grad.values if isinstance(grad, IndexedSlices) else grad
    sizes = call("Shape", values)
    if values is grad:
        return values, call("Range", 0, sizes[0], 1), sizes
    return values, after([values], as_type(grad.indices, dtypes.int32)), after([values], grad.dense_shape)


def _merge_gradient(op: Operation, grad: Tensor, _: Any) -> Gradients:
    predicate = getattr(op.inputs[-1].op.context, "predicate", None)
    if predicate is not None:
        return apply_op("Switch", [grad, predicate]).outputs
    return [
        apply_op("Switch", [grad, call("Equal", op.outputs[1], place)]).outputs[1] for place in range(len(op.inputs))
    ]


for _prefix, _t, _role in (("", "T", Role.ALIAS), ("Ref", "&T", Role.REF)):
    _hands_on: dict[str, Any] = {"roles": (_role,), "fails": never}
    define(
        _prefix + "Switch",
        f"data:{_t} pred:bool -> output_false:{_t} output_true:{_t}",
        _switch,
        static.same,
        route=Route.SWITCH,
        gradient=_switch_gradient,
        **_hands_on,
    )
    # The machine hands a Merge its first live input and that input's index.
    define(
        _prefix + "Merge",
        f"inputs:{_t}*N -> output:{_t} value_index:int32",
        lambda *winner: winner,
        _merged,
        route=Route.MERGE,
        gradient=_merge_gradient,
        rest=_role,
        fails=never,
    )
    for _type, _route in (("Enter", Route.ENTER), ("Exit", Route.EXIT), ("NextIteration", Route.NEXT)):
        define(_prefix + _type, f"data:{_t} -> {_t}", same_value, static.same, route=_route, **_hands_on)
define("ControlTrigger", "->", lambda: None, static.unknown, runs_when_dead=True)
define("NoOp", "->", lambda: None, static.unknown)

define("RefIdentity", "input:&T -> &T", same_value, static.same, roles=(Role.REF,), fails=never, gradient=passes)

define("LoopCond", "input:bool -> bool", same_value, static.same, fails=never, ends_loop=True)


def no_op(name: str | None = None) -> Operation:
    """An op that does nothing, for control edges to end at."""
    return apply_op("NoOp", [], name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op with no endpoint that waits for all of `inputs`. It does not order them."""
    items = nest.flatten(inputs)
    graph = graph_of(items[:1])
    with graph.as_default(), graph.control_dependencies(items):
        return no_op(name or "group_deps")


def after(dependencies: Iterable[Any], tensor: Tensor, name: str | None = None) -> Tensor:
    """`tensor` again, once `dependencies` have run."""
    with tensor.graph.control_dependencies(dependencies):
        return apply("RefIdentity" if tensor.dtype.is_ref else "Identity", [tensor], name or "control_dependency")


def tuple(tensors: Iterable[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None) -> list[Any]:
    """The same tensors, none of them available until all are."""
    tensors = list(tensors)
    with name_scope(name, "tuple", tensors):
        items = [
            item if item is None or isinstance(item, Operation | IndexedSlices) else convert_to_tensor(item)
            for item in tensors
        ]
        gating = [item for item in items if item is not None] + list(control_inputs or ())
        if not gating:
            raise ValueError("tuple needs at least one tensor.")
        gate = group(*map(get_default_graph().as_operation, gating))
        return [
            None if item is None else group(gate, item) if isinstance(item, Operation) else _gated(gate, item)
            for item in items
        ]


def _gated(gate: Operation, item: Any) -> Any:
    if isinstance(item, IndexedSlices):
        return IndexedSlices(after([gate], item.values), after([gate], item.indices), item.dense_shape)
    return after([gate], item)
