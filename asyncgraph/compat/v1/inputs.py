"""Input pipelines of queues and their runners: producers, readers and batches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import nest
from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.defaults import name_scope
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import filling, reductions
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.control import after
from ...dataflow.ops.queues import FIFOQueue, QueueBase, RandomShuffleQueue
from ...dataflow.ops.randomness import random_shuffle
from ...dataflow.ops.slicing import gather
from ...dataflow.ops.variables import Variable
from .coordination import QueueRunner, add_queue_runner

__all__ = [
    "batch", "input_producer", "limit_epochs", "range_input_producer", "shuffle_batch", "slice_input_producer",
    "string_input_producer",
]  # fmt: skip


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """`tensor`, for `num_epochs` runs; then OutOfRangeError. It counts in a local variable."""
    if num_epochs is None:
        return tensor
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = Variable(np.int64(0), False, [GraphKeys.LOCAL_VARIABLES], name="epochs")
        return after([epochs.count_up_to(num_epochs)], convert_to_tensor(tensor), scope)


@also_takes(cancel_op=None)
def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue that a runner keeps filling with the rows of `input_tensor`."""
    with name_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert_to_tensor(input_tensor)
        if rows.shape[0] == 0:
            raise ValueError("A producer needs at least one element.")
        queue = FIFOQueue(
            capacity, rows.dtype.base_dtype, [rows.shape[1:].merge_with(element_shape)], None, shared_name, scope
        )
        add_queue_runner(
            QueueRunner(
                queue, [queue.enqueue_many([limit_epochs(random_shuffle(rows, seed) if shuffle else rows, num_epochs)])]
            )
        )
        return queue


@also_takes(cancel_op=None)
def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """`input_producer`, for file names."""
    return input_producer(string_tensor, [], num_epochs, shuffle, seed, capacity, shared_name, name=name)


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """`input_producer`, for the numbers below `limit`."""
    return input_producer(reductions.range(limit), [], num_epochs, shuffle, seed, capacity, shared_name, name=name)


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """The same row of each tensor, and another in each run."""
    with name_scope(name, "input_producer", tensor_list):
        tensors = [convert_to_tensor(each) for each in tensor_list]
        index = range_input_producer(
            filling.shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name
        ).dequeue()
        return [gather(tensor, index) for tensor in tensors]


def _batches(
    make_queue: Callable[..., QueueBase],
    tensors: Any,
    size: Any,
    threads: int,
    many: bool,
    shapes: Any,
    takes_fewer: bool,
    name: str,
) -> Any:
    parts = list(tensors.values() if isinstance(tensors, dict) else tensors)
    with name_scope(name, values=parts) as scope:
        parts = [convert_to_tensor(part) for part in parts]
        queue = make_queue(
            [part.dtype.base_dtype for part in parts], shapes or [part.shape[int(many) :] for part in parts]
        )
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many(parts) if many else queue.enqueue(parts)] * threads))
        taken = queue.dequeue_up_to(size, scope) if takes_fewer else queue.dequeue_many(size, scope)
    return nest.pack(tensors, nest.flatten(taken)) if isinstance(tensors, dict) else taken


@also_takes(dynamic_pad=False, shared_name=None)
def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    *,
    allow_smaller_final_batch: bool = False,
    name: str | None = None,
) -> Any:
    """Batches of `tensors`, which `num_threads` runners keep working out."""
    queue = functools.partial(FIFOQueue, capacity)
    return _batches(
        queue, tensors, batch_size, num_threads, enqueue_many, shapes, allow_smaller_final_batch, name or "batch"
    )


@also_takes(shared_name=None)
def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    name: str | None = None,
) -> Any:
    """`batch`, in a random order."""
    queue = functools.partial(RandomShuffleQueue, capacity, min_after_dequeue, seed=seed)
    return _batches(
        queue,
        tensors,
        batch_size,
        num_threads,
        enqueue_many,
        shapes,
        allow_smaller_final_batch,
        name or "shuffle_batch",
    )
