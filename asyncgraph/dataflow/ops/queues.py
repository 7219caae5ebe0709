"""Queues. Every method adds an op that is wired to the queue's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import dtypes as types
from ..graph import shapes as static_shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import Attrs, Kind, Move, Role, Take
from ..graph.shapes import TensorShape
from . import static
from .apply import apply, apply_op, convert_to_tensor
from .define import WRITES, define
from .queue_state import Attempt, Close, Dequeue, DequeueMany, DequeueUpTo, Enqueue, Queue
from .randomness import seed_attrs

__all__ = ["FIFOQueue", "QueueBase", "RandomShuffleQueue"]


def _enqueue(queue: Queue, *parts: Any) -> Attempt:
    queue.check(parts)
    return Enqueue(queue, [parts])


def _enqueue_many(queue: Queue, *batches: Any) -> Attempt:
    if any(not batch.ndim or len(batch) != len(batches[0]) for batch in batches):
        raise ValueError(f"Batches need one first dimension, got shapes {[b.shape for b in batches]}.")
    elements = [tuple(batch[row, ...] for batch in batches) for row in range(len(batches[0]))]
    queue.check(elements[0] if elements else ())
    return Enqueue(queue, elements)


def _batch(kind: type[DequeueMany]) -> Callable[[Queue, Any], Attempt]:
    def start(queue: Queue, count: Any) -> Attempt:
        if not queue.shapes:
            raise ValueError(f"Queue {queue.name!r} needs shapes= to be dequeued in batches.")
        if count < 0:
            raise ValueError(f"Cannot dequeue {count} elements.")
        return kind(queue, wanted=int(count))

    return start


def _close(queue: Queue, cancel_pending_enqueues: bool) -> Attempt | list[Any]:
    if not cancel_pending_enqueues:
        return Close(queue)
    queue.closed = True
    return []


def _element_shapes(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
    return [static_shapes.as_shape(shape) for shape in inputs[0].op.attrs.get("shapes", ())] or None


def _batch_shapes(exact: bool) -> Callable[[Sequence[Tensor], Attrs], Any]:
    def rule(inputs: Sequence[Tensor], attrs: Attrs) -> Any:
        count = (static.partial_value(inputs[1]) or [None])[0] if exact else None
        return [(count, *shape) for shape in _element_shapes(inputs, attrs) or ()] or None

    return rule


# A kernel returns an Attempt, or its outputs if it never waits.
_ADD, _TAKE = "handle:resource components:[Tcomponents] ->", "handle:resource n:int32 -> [component_types]"
define("FIFOQueueV2", "-> resource", Queue, static.scalar, creates=Kind.QUEUE)
define("RandomShuffleQueueV2", "-> resource", Queue, static.scalar, creates=Kind.REORDERING_QUEUE)
define("QueueEnqueueV2", _ADD, _enqueue, static.unknown, roles=WRITES, rest=Role.PUT, move=Move.ADD)
define(
    "QueueEnqueueManyV2",
    _ADD,
    _enqueue_many,
    static.unknown,
    roles=WRITES,
    move=Move.ADD,
    moved=lambda op: (op.inputs[-1].static_shape or [None])[0],
)
_TAKING: dict[str, Any] = {"roles": WRITES, "move": Move.TAKE}
define(
    "QueueDequeueV2",
    "handle:resource -> [component_types]",
    lambda q: Dequeue(q, wanted=1),
    _element_shapes,
    takes=Take.ALIAS,
    **_TAKING,
)
_TAKING |= {"takes": Take.COPY, "moved": lambda op: (static.partial_value(op.inputs[1]) or [None])[0]}
define("QueueDequeueManyV2", _TAKE, _batch(DequeueMany), _batch_shapes(exact=True), **_TAKING)
define("QueueDequeueUpToV2", _TAKE, _batch(DequeueUpTo), _batch_shapes(exact=False), **_TAKING)
define(
    "QueueCloseV2",
    "handle:resource ->",
    _close,
    static.unknown,
    attrs={"cancel_pending_enqueues": False},
    roles=WRITES,
    move=Move.CLOSE,
)
define("QueueSizeV2", "handle:resource -> int32", lambda q: [np.int32(len(q.elements))], static.scalar, move=Move.COUNT)
define(
    "QueueIsClosedV2", "handle:resource -> bool", lambda q: [np.bool_(q.closed)], static.scalar, move=Move.ASK_CLOSED
)


class QueueBase:
    """What both kinds of queue can do."""

    def __init__(
        self, op_type: str, dtypes: Any, shapes: Any, names: Any, shared_name: str | None, name: str, **attrs: Any
    ) -> None:
        self.dtypes = [types.as_dtype(dtype) for dtype in (dtypes if isinstance(dtypes, list | tuple) else [dtypes])]
        self.shapes = _shape_list(shapes, len(self.dtypes))
        self.names = None if names is None else [names] if isinstance(names, str) else list(names)
        if self.names is not None and len(self.names) != len(self.dtypes):
            raise ValueError("A queue needs as many names as dtypes.")
        attrs |= {"component_types": self.dtypes, "shapes": self.shapes or [], "shared_name": shared_name or ""}
        self.queue_ref = apply(op_type, [], name, **attrs)
        self.name = self.queue_ref.op.name.rpartition("/")[2]

    def _add(self, op_type: str, vals: Any, name: str, batch_rank: int) -> Operation:
        if isinstance(vals, dict) != bool(self.names):
            raise ValueError("A queue with names takes a dict, and only such a queue does.")
        if self.names:
            if vals.keys() != set(self.names):
                raise ValueError(f"Expected the keys {self.names}, got {list(vals)}.")
            vals = [vals[key] for key in self.names]
        elif not isinstance(vals, list | tuple):
            vals = [vals]
        if len(vals) != len(self.dtypes):
            raise ValueError(
                f"The queue's elements have {len(self.dtypes)} parts, but the list has {len(vals)}. "
                "Wrap a single tensor's values in another list, as in enqueue_many([[1, 2, 3]])."
            )
        with name_scope(name, values=[self.queue_ref]) as scope:
            parts = [convert_to_tensor(val, self.dtypes[i], f"component_{i}") for i, val in enumerate(vals)]
            for part, shape in zip(parts, self.shapes or (), strict=False):
                static_shapes.merge(part.static_shape, (None,) * batch_rank + tuple(shape.as_list()))
            return apply_op(op_type, [self.queue_ref, parts], scope)

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        """An op that adds one element, waiting for room."""
        return self._add("QueueEnqueueV2", vals, name or f"{self.name}_enqueue", 0)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        """An op that adds each row as an element."""
        return self._add("QueueEnqueueManyV2", vals, name or f"{self.name}_EnqueueMany", 1)

    def _take(self, op_type: str, counts: Sequence[Any], name: str) -> Any:
        parts = apply_op(op_type, [self.queue_ref, *counts], name, component_types=self.dtypes).outputs
        if self.names:
            return dict(zip(self.names, parts, strict=True))
        return parts[0] if len(parts) == 1 else list(parts)

    def dequeue(self, name: str | None = None) -> Any:
        """Takes one element, waiting until there is one."""
        return self._take("QueueDequeueV2", [], name or f"{self.name}_Dequeue")

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Takes `n` elements as a batch."""
        return self._take("QueueDequeueManyV2", [n], name or f"{self.name}_DequeueMany")

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """Like `dequeue_many`, but a closed queue gives what it has left."""
        return self._take("QueueDequeueUpToV2", [n], name or f"{self.name}_DequeueUpTo")

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        """An op after which nothing more can be added."""
        name = name or f"{self.name}_Close"
        return apply_op("QueueCloseV2", [self.queue_ref], name, cancel_pending_enqueues=cancel_pending_enqueues)

    def is_closed(self, name: str | None = None) -> Tensor:
        """Whether the queue is closed."""
        return apply("QueueIsClosedV2", [self.queue_ref], name or f"{self.name}_Is_Closed")

    def size(self, name: str | None = None) -> Tensor:
        """How many elements it holds."""
        return apply("QueueSizeV2", [self.queue_ref], name or f"{self.name}_Size")


def _shape_list(shapes: Any, count: int) -> list[TensorShape] | None:
    if shapes is None:
        return None
    is_one = isinstance(shapes, TensorShape) or all(size is None or isinstance(size, int) for size in shapes)
    listed = [TensorShape(shape) for shape in ([shapes] if is_one else shapes)]
    if len(listed) != count or not all(shape.is_fully_defined() for shape in listed):
        raise ValueError(f"A queue needs one fully defined shape for each dtype, got {shapes}.")
    return listed


class FIFOQueue(QueueBase):
    """A queue that gives its elements in the order in which they came."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        super().__init__("FIFOQueueV2", dtypes, shapes, names, shared_name, name, capacity=int(capacity))


class RandomShuffleQueue(QueueBase):
    """A queue that gives its elements in a random order, keeping `min_after_dequeue` back to mix."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        if min_after_dequeue >= capacity >= 0 or min_after_dequeue < 0:
            raise ValueError("min_after_dequeue must be 0 or more, and less than the capacity.")
        attrs = {"capacity": int(capacity), "min_after_dequeue": int(min_after_dequeue), **seed_attrs(seed)}
        super().__init__("RandomShuffleQueueV2", dtypes, shapes, names, shared_name, name, **attrs)
