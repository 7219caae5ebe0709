"""Names a state of the machine, so that a search can tell when two orders have led to the same one."""

from __future__ import annotations

import hashlib
import marshal
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..engine.frames import Iteration, LoopRun
from ..engine.machine import Machine
from ..graph.equality import exact_key
from ..graph.records import Kind, Route
from ..ops.cells import Alias, Cell
from ..ops.control import Token
from ..ops.queue_state import Queue
from ..program.conflicts import Conflicts
from ..program.flow import Node, Task
from .regions import Region

_CACHE_BYTES = 32 * 2**20
_ENTRY_BYTES = 300


def _picker(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    return operator.itemgetter(*places) if len(places) > 1 else lambda items: [items[place] for place in places]


class Fingerprints:
    """Covers what `region` can change; the rest of the machine is the same in all its states."""

    def __init__(self, machine: Machine, conflicts: Conflicts, region: Region, state: list[Cell | Queue]) -> None:
        self._machine = machine
        self._cells = [item for item in state if isinstance(item, Cell)]
        self._queues = [item for item in state if isinstance(item, Queue)]
        outer = [n for n in region.nodes if not n.frame.loops and n.route is not Route.FEED]
        results = [slot for position in region.fetches if (slot := machine.plan.result_slots[position]) is not None]
        self._slots = _picker([slot for node in outer for slot in range(node.first, node.end)] + results)
        self._counters = _picker([n.counter for n in outer] + [n.counter + 1 for n in outer if n.route is Route.MERGE])
        accesses = [access for node in region.nodes for access in conflicts.by_node.get(node, ())]
        self._buffers_change = any(a.writes and a.resource.kind is Kind.BUFFER for a in accesses)
        # What a variable holds cannot matter if nothing reads it and a ready step will overwrite it.
        observed = {
            access.resource.name
            for access in accesses
            if access.writes == (access.resource.kind is Kind.BUFFER)
            or (access.writes and not access.node.operation.record.overwrites)
        }
        self._overwriters: dict[Node, str] = {
            access.node: access.resource.name
            for access in accesses
            if access.writes and access.resource.name not in observed and len(conflicts.by_node[access.node]) == 1
        }
        self._numbers: dict[Hashable, int] = {}
        self._by_identity: dict[int, int] = {}
        self._kept: list[Any] = []  # an id means something only while its object lives
        self._kept_bytes = 0

    def take(self, ready: list[Task]) -> bytes:
        root, overwriters = self._machine.root, self._overwriters
        doomed = {overwriters.get(task.node) for task in ready} if overwriters else ()
        values = [None if cell.buffer is None or cell.name in doomed else cell.buffer.value for cell in self._cells]
        values += self._slots(root.slots)
        parts = [self._number_all(values), self._counters(root.waiting)]
        if root.children or self._queues:
            parts.append(sorted((task.node.index, task.path) for task in ready))
            parts.append([self._describe(item) for item in root.descendants() if item is not root])
            parts.append([self._describe_queue(queue) for queue in self._queues])
        else:
            parts.append(sorted([task.node.index for task in ready]))
        return hashlib.blake2b(marshal.dumps(parts, 2), digest_size=16).digest()

    def _describe(self, item: Iteration | LoopRun) -> tuple[Any, ...]:
        if isinstance(item, Iteration):
            return item.path, self._number_all(item.slots), item.waiting
        parcels = [
            sorted((node.index, self._number_all([token, *(outputs or ())])) for node, outputs, token in group)
            for group in (item.invariants, item.postponed)
        ]
        return item.frame.name, item.enters_left, parcels, sorted(node.index for node in item.exited)

    def _describe_queue(self, queue: Queue) -> tuple[Any, ...]:
        lines = [
            [(a.task.node.index, a.task.path, a.wanted, a.moved, self._number_all(a.items)) for a in line]
            for line in (queue.adding, queue.taking)
        ]
        return self._number_all(queue.elements), queue.closed, queue.entropy and queue.taken, lines

    def _number_all(self, values: Iterable[Any]) -> list[int]:
        known = self._by_identity.get
        return [known(id(value)) or self._number(value) for value in values]

    def _number(self, value: Any) -> int:
        number = self._numbers.setdefault(self._key(value), len(self._numbers) + 1)
        if not (self._buffers_change and isinstance(value, tuple)):  # an alias can go stale
            self._kept_bytes += _ENTRY_BYTES + getattr(value, "nbytes", 0)
            if self._kept_bytes > _CACHE_BYTES:
                self._by_identity.clear()
                self._kept, self._kept_bytes = [], 0
            self._by_identity[id(value)] = number
            self._kept.append(value)
        return number

    def _key(self, value: Any) -> Hashable:
        if type(value) is Alias:
            cell = value.buffer.cell
            return "alias", value.shape, cell.name if cell.buffer is value.buffer else self._key(value.buffer.value)
        if isinstance(value, np.integer):
            return value.dtype.char, int(value)
        if isinstance(value, tuple):
            return tuple(map(self._key, value))
        if value is None or isinstance(value, Cell | Queue | Token):
            return value
        return exact_key(value, signed_zeros=True)
