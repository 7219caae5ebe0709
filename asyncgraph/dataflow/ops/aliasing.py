"""Ops that hand on a ref variable's buffer, always or when they have nothing to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.ops import Operation
from ..graph.records import Record, Role, Route
from . import static
from .cells import Alias, alias_of, contents

Kernel = Callable[..., Any]


def same_value(value: Any) -> Any:
    return value


def forwards_if(test: Callable[[Operation], bool]) -> dict[str, Any]:
    """The fields of a record whose op is idle exactly when the graph shows `test`."""
    return {"roles": (Role.MAYBE_ALIAS,), "settle_role": lambda op, _: Role.ALIAS if test(op) else Role.READ}


def forwards_if_size_stays(
    is_idle: Callable[[Sequence[Any], int], bool] | None = None,
    takes_rows: Callable[[Operation], bool] | None = None,
    position: int = 0,
) -> dict[str, Any]:
    """The fields of a record whose op is idle when its result is as large as its input, and `is_idle` agrees.

    TensorFlow also shares the buffer for a run of whole rows, when its alignment allows.
    """

    def settle(op: Operation, _: int) -> Role:
        shape = op.inputs[position].static_shape
        before, counts = shapes.element_count(shape), [shapes.element_count(t.static_shape) for t in op.outputs]
        if shape is None or before is None or not counts or None in counts:
            return Role.MAYBE_ALIAS
        if before != counts[0]:
            row = shapes.element_count(shape[1:]) or 1
            shares = takes_rows and takes_rows(op) and any(count and count > 1 and not count % row for count in counts)
            return Role.MAYBE_ALIAS if shares else Role.READ
        arguments = [static.constant_value(tensor) for tensor in op.inputs]
        if position or op.record.kernel is None or is_idle is stays_a_copy or any(a is None for a in arguments[1:]):
            return Role.MAYBE_ALIAS
        arguments[0] = np.broadcast_to(0, [size or 0 for size in shape])
        return Role.ALIAS if is_idle is None or is_idle(arguments, 0) else Role.READ

    return {"roles": (Role.READ,) * position + (Role.MAYBE_ALIAS,), "settle_role": settle, "is_idle": is_idle}


def stays_a_copy(arguments: Sequence[Any], position: int) -> bool:
    """For `is_idle=`: TensorFlow may share the buffer, but the executor never does."""
    return False


def dereferencing(kernel: Kernel, record: Record, roles: Mapping[int, Role]) -> Kernel:
    """Wrap a kernel so that the arguments that may be refs or aliases arrive as their roles demand."""
    only_passes = kernel is same_value or record.route is not Route.PLAIN
    changes: dict[int, Kernel] = {}
    forwarded = []
    for position, role in roles.items():
        if role is Role.PUT or (role is Role.ALIAS and only_passes):
            changes[position] = alias_of
        elif role in (Role.ALIAS, Role.MAYBE_ALIAS):
            forwarded.append(position)
        elif role in (Role.READ, Role.SHAPE):
            changes[position] = contents
    if forwarded:
        kernel = _forwarding(kernel, forwarded, record.is_idle)
    if not changes:
        return kernel
    if kernel is same_value:
        return changes[0]
    if len(record.inputs) == 2 and not record.contextual and not any(given.is_list for given in record.inputs):
        first, second = changes.get(0, same_value), changes.get(1, same_value)
        if record.route is Route.PLAIN:
            return lambda x, y: kernel(first(x), second(y))

    def dereferenced(*given: Any) -> Any:
        arguments = list(given)
        for position, change in changes.items():
            arguments[position] = change(arguments[position])
        return kernel(*arguments)

    return dereferenced


def _forwarding(kernel: Kernel, positions: list[int], is_idle: Callable[[Sequence[Any], int], bool] | None) -> Kernel:
    def forwarding(*given: Any) -> Any:
        arguments, aliases = list(given), []
        for position in positions:
            aliases.append(alias := alias_of(given[position]))
            arguments[position] = contents(alias)
        result = kernel(*arguments)
        for position, alias in zip(positions, aliases, strict=True):
            if (
                type(alias) is Alias
                and (not is_idle or is_idle(arguments, position))
                and result.size == arguments[position].size
            ):
                return Alias(alias.buffer, result.shape)
        return result

    return forwarding
