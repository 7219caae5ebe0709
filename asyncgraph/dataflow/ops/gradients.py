"""`gradients`: adds the ops that work out derivatives, by the rule in each op's record."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from ...core.walk import reachable
from ..graph import dtypes
from ..graph.arguments import ANY_VALUE, also_takes
from ..graph.contexts import FlowContext, enclosing_loop
from ..graph.defaults import get_default_graph, name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import Route
from . import control
from .apply import constant, convert_to_tensor
from .arrays import identity, reshape
from .backward import IndexedSlices, as_type, passes, shape_of, zeros_for
from .filling import fill, zeros, zeros_like
from .joining import concat, stack
from .loops import Loop
from .math import add_n
from .recalling import BackwardLoop
from .slicing import unstack
from .variables import Variable

__all__ = ["custom_gradient", "gradients", "hessians"]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: str = "none",
) -> list[Any]:
    """The derivative of the sum of `ys` by each of `xs`, or None where there is no path.

    With `gate_gradients`, none of an op's gradients is available until all are. That keeps an update of one input
    from racing with the read that another input's gradient makes.
    """
    ys, xs, stops = (_listed(each) for each in (ys, xs, () if stop_gradients is None else stop_gradients))
    seeds = [None] * len(ys) if grad_ys is None else _listed(grad_ys)
    if len(seeds) != len(ys):
        raise ValueError(f"Got {len(seeds)} grad_ys for {len(ys)} ys.")
    with name_scope(name, "gradients", [*ys, *xs]):
        ys, sources = [convert_to_tensor(y) for y in ys], [_source(x) for x in xs]
        walk = _Walk(ys, sources, {_source(stop).op for stop in stops}, bool(gate_gradients))
        for y, seed in zip(ys, seeds, strict=True):
            if _carries_gradient(y):
                ones = seed is None
                walk.add(y, fill(shape_of(y), y.dtype.numpy.type(1)) if ones else convert_to_tensor(seed, y.dtype))
        walk.go_back(enclosing_loop(get_default_graph().blocks.context))
        found = [walk.total(source) for source in sources]
        if unconnected_gradients == "zero":
            return [zeros_like(x) if grad is None else grad for x, grad in zip(xs, found, strict=True)]
        return found


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _source(x: Any) -> Tensor:
    """The tensor that every use of x comes from."""
    return convert_to_tensor(x._state if isinstance(x, Variable) else x)


def _carries_gradient(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype in (dtypes.resource, dtypes.object_)


def _inputs(op: Operation) -> Sequence[Tensor]:
    custom = op.graph.custom_gradients.get(op)
    return op.inputs if custom is None else custom[0]


class _Walk:
    """Goes back through the ops that lie between the sources and `ys`. A loop is one step, which walks its own body."""

    def __init__(self, ys: list[Tensor], sources: list[Tensor], stops: set[Operation], gates: bool) -> None:
        users: dict[Operation, list[Operation]] = {y.op: [] for y in ys}

        def makers(op: Operation) -> Iterator[Operation]:
            for tensor in filter(_carries_gradient, () if op in stops else _inputs(op)):
                users.setdefault(tensor.op, []).append(op)
                yield tensor.op

        ancestors = set(reachable(list(users), makers))
        starts = [source.op for source in sources if source.op in ancestors]
        self._between = set(reachable(starts, users.__getitem__))
        self._gates = gates
        self._grads: dict[Tensor, list[Any]] = {}
        self._steps: dict[FlowContext | None, list[Operation]] = {}  # by the loop that they lie in, the last first
        for op in sorted({user for op in self._between for user in users[op]}, key=lambda op: -op.id):
            self._steps.setdefault(enclosing_loop(op.context), []).append(op)

    def add(self, tensor: Tensor, grad: Any) -> None:
        if grad is not None and tensor.op in self._between and _carries_gradient(tensor):
            self._grads.setdefault(tensor, []).append(grad)

    def total(self, tensor: Tensor) -> Any:
        parts = self._grads.get(tensor, [])
        if len(parts) > 1 and all(isinstance(part, IndexedSlices) for part in parts):
            values, indices = zip(*((part.values, as_type(part.indices, dtypes.int32)) for part in parts), strict=True)
            parts[:] = [IndexedSlices(concat(values, 0), concat(indices, 0), parts[0].dense_shape)]
        elif len(parts) > 1:
            parts[:] = [add_n([convert_to_tensor(part) for part in parts])]
        return parts[0] if parts else None

    def go_back(self, loop: FlowContext | None) -> None:
        """Through `loop`'s body as far as it is built, then through each loop around it and the rest."""
        for level in reachable([loop], lambda inner: [] if inner is None else [enclosing_loop(inner.outer)]):
            self._through(level)

    def _through(self, level: FlowContext | None, done: Collection[Operation] = ()) -> None:
        skipped = set(done)
        for op in self._steps.get(level, ()):
            if op in skipped or not any(output in self._grads for output in op.outputs):
                continue
            if op.record.route is Route.EXIT and isinstance(loop := op.inputs[0].op.context, Loop):
                skipped.update(variable.result.op for variable in loop.variables)
                with name_scope(op.name.rpartition("/")[0] + "_grad") as scope:
                    self._through_loop(loop, scope)
            elif op.record.route is Route.ENTER and op.attrs.get("is_constant") and op.context is not None:
                self.add(op.inputs[0], self.total(op.outputs[0]))
            else:
                with name_scope(op.name + "_grad"):
                    self._through_op(op)

    def _through_op(self, op: Operation) -> None:
        record, custom = op.record, op.graph.custom_gradients.get(op)
        if custom is None and (record.is_update or record.is_random or record.move is not None):
            return
        if custom is None and (record.gradient is None or any(t.op.record.route is Route.NEXT for t in op.inputs)):
            raise LookupError(f"No gradient is defined for {op.describe()}")
        grads = [self.total(output) for output in op.outputs]
        if record.route is not Route.SWITCH and (custom or record.gradient is not passes):
            grads = [
                convert_to_tensor(grad)
                if grad is not None
                else zeros_for(output)
                if _carries_gradient(output)
                else None
                for output, grad in zip(op.outputs, grads, strict=True)
            ]
        found = _listed(custom[1](*grads)) if custom else list(record.gradient(op, *grads))  # type: ignore[misc]
        if self._gates and sum(grad is not None for grad in found) > 1:
            found = control.tuple(found)
        for tensor, grad in zip(_inputs(op), found, strict=False):
            if type(grad) is Tensor and tensor.dtype is not dtypes.resource:
                grad.set_shape(tensor.shape)
            self.add(tensor, grad)

    def _through_loop(self, loop: Loop, scope: str) -> None:
        if not loop.back_prop:
            return
        carried = [variable for variable in loop.variables if variable.merged.op in self._between]
        invariants = [tensor for tensor in loop.invariants.values() if tensor.op in self._between]
        own = [
            tensor.op for each in carried for tensor in (each.entered, each.merged, each.left, each.merged.op.inputs[1])
        ]
        backward = BackwardLoop(scope + "while_context", loop)
        of_invariants: dict[Tensor, Any] = {}  # each one's gradient in one iteration

        def total_or_zeros(tensor: Tensor) -> Tensor:
            grad = self.total(tensor)
            return zeros_for(tensor) if grad is None else convert_to_tensor(grad)

        def body(values: list[Tensor]) -> list[Any]:
            backward.iteration = values[0] - 1
            for variable, grad in zip(carried, values[1:], strict=True):
                self.add(variable.following, grad)
            self._through(loop, own + [tensor.op for tensor in invariants])
            results = []
            for variable in carried:
                self.add(variable.merged, self.total(variable.left.op.outputs[1]))
                results.append(total_or_zeros(variable.merged))
                results[-1].set_shape(variable.merged.shape)
            of_invariants.update({tensor.op.inputs[0]: self.total(tensor) for tensor in invariants})
            return [backward.iteration, *results]

        count = loop.carry(lambda: constant(0), lambda so_far: so_far + 1)
        initial = [count, *(total_or_zeros(variable.result) for variable in carried)]
        _, *results = backward.build(lambda values: values[0] > 0, body, initial, [(), *[None] * len(carried)])
        for variable, grad in zip(carried, results, strict=True):
            self.add(variable.entered.op.inputs[0], grad)
        for source, grad in of_invariants.items():
            self.add(source, None if grad is None else _accumulated(backward, source, grad))


def _accumulated(backward: Loop, source: Tensor, grad: Any) -> Any:
    """The sum over all iterations of the gradient of something from outside the loop."""
    if not isinstance(grad, IndexedSlices):
        return backward.carry(lambda: zeros_for(source), lambda so_far: add_n([so_far, grad]), None)
    empty = zeros_for(source)
    values = backward.carry(lambda: empty[:0], lambda so_far: concat([so_far, grad.values], 0), None)
    indices = backward.carry(
        lambda: zeros([0], grad.indices.dtype), lambda so_far: concat([so_far, grad.indices], 0), (None,)
    )
    values.set_shape(grad.values.shape[:0].concatenate([None]).concatenate(grad.values.shape[1:]))
    return IndexedSlices(values, indices, shape_of(empty))


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Tensor]:
    """Decorates a function of tensors that returns its one result and a function that gives their gradients."""

    @functools.wraps(f)
    def decorated(*arguments: Any) -> Tensor:
        inputs = [identity(argument) for argument in arguments]
        result, rule = f(*inputs)
        made = identity(result)
        made.graph.custom_gradients[made.op] = inputs, rule
        return made

    return decorated


@also_takes(colocate_gradients_with_ops=ANY_VALUE, gate_gradients=False, aggregation_method=None)
def hessians(ys: Any, xs: Any, name: str = "hessians") -> list[Tensor]:
    """The second derivatives of the sum of `ys` by each of `xs`, whose shapes must be known."""
    with name_scope(name, values=_listed(xs)):
        found = []
        for x, grad in zip(_listed(xs), gradients(ys, xs), strict=True):
            rows = [gradients(element, x, unconnected_gradients="zero")[0] for element in unstack(reshape(grad, [-1]))]
            found.append(reshape(stack(rows), x.shape.concatenate(x.shape)))
        return found
