"""A session's state: its variables and queues, and how often each random op has run."""

from __future__ import annotations

import _thread
import collections
from collections.abc import Iterable
from typing import Any

from ..graph.ops import Operation
from ..ops.cells import Alias, Buffer, Cell
from ..ops.queue_state import Queue


class Store:
    def __init__(self, data_seed: int) -> None:
        self.data_seed = data_seed
        self.cells: dict[str, Cell] = {}
        self.queues: dict[str, Queue] = {}
        self._by_op: dict[Operation, Cell | Queue] = {}
        self._run_counts: dict[Operation, int] = {}
        self._lock = _thread.allocate_lock()

    def state_of(self, op: Operation) -> Cell | Queue:
        state = self._by_op.get(op)
        if state is None:
            assert op.record.kernel is not None
            made = op.record.kernel(op, self.data_seed)
            named: dict[str, Any] = self.queues if isinstance(made, Queue) else self.cells
            state = self._by_op[op] = named.setdefault(made.name, made)
        return state

    def unset(self, names: list[str]) -> tuple[str, ...]:
        cells = self.cells
        return tuple([name for name in names if name not in cells or cells[name].buffer is None])

    def count_run(self, ops: Iterable[Operation]) -> dict[Operation, int]:
        """Note one more run of `ops`; return how many each had before."""
        with self._lock:
            counts = {op: self._run_counts.get(op, 0) for op in ops}
            self._run_counts.update({op: count + 1 for op, count in counts.items()})
        return counts

    def copy(self) -> Store:
        """An independent store with the same contents. Ops that other runs have waiting are left out."""
        twin = Store(self.data_seed)
        twin._run_counts = dict(self._run_counts)
        buffers: dict[Buffer, Buffer] = {}
        for name, cell in list(self.cells.items()):
            copied = twin.cells[name] = type(cell)(name, cell.declared_shape)
            if (buffer := cell.buffer) is not None:
                copied.buffer = buffers[buffer] = Buffer(copied, buffer.value)

        def moved(part: Any) -> Any:
            return Alias(buffers.get(part.buffer, part.buffer), part.shape) if type(part) is Alias else part

        for name, queue in list(self.queues.items()):
            with queue.lock:
                other = twin.queues[name] = Queue(queue.op, self.data_seed)
                other.elements = collections.deque(tuple(map(moved, element)) for element in queue.elements)
                other.closed, other.taken = queue.closed, queue.taken
        return twin
