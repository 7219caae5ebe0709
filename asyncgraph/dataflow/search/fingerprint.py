"""Names a state of the machine, so that a search can tell when two orders have led to the same one."""

from __future__ import annotations

import hashlib
import marshal
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ...core.equality import exact_key
from ..analysis.conflicts import Conflicts
from ..analysis.flow import OpStep
from ..analysis.regions import Region
from ..executor.frames import Iteration, LoopRun
from ..executor.machine import Machine
from ..graph.records import Kind, Route
from ..ops.cells import Alias, Cell
from ..ops.control import Token
from ..ops.queue_state import Queue
from .symmetry import interchangeable_chains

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
        accesses = [access for node in region.nodes for access in conflicts.by_node.get(node, ())]
        self._buffers_change = any(a.writes and a.resource.kind is Kind.BUFFER for a in accesses)
        self._classes = (
            [] if self._buffers_change or len(region.nodes) < 4 else interchangeable_chains(conflicts, region.nodes)
        )
        chains = [chain for chains in self._classes for chain in chains]
        self._chain_of = {node: place for place, chain in enumerate(chains) for node in chain}
        self._chain_slots = [
            _picker([slot for node in chain for slot in range(node.first, node.end)]) for chain in chains
        ]
        self._chain_class = [place for place, chains in enumerate(self._classes) for _ in chains]
        self._depth = {node: depth for chain in chains for depth, node in enumerate(chain)}
        outer = [n for n in region.nodes if not n.frame.loops and n.route is not Route.FEED and n not in self._chain_of]
        fetched = {
            p: result[0]
            for p in region.fetches
            if (result := conflicts.flow.results[p]) and result[0] not in self._chain_of
        }
        results = [slot for position in fetched if (slot := machine.plan.result_slots[position]) is not None]
        self._slots = _picker([slot for node in outer for slot in range(node.first, node.end)] + results)
        self._counters = _picker([n.counter for n in outer] + [n.counter + 1 for n in outer if n.route is Route.MERGE])
        self._starts = _picker([chain[0].counter for chain in chains])
        self._numbers: dict[Hashable, int] = {}
        self._by_identity: dict[int, int] = {}
        self._kept: list[Any] = []  # an id means something only while its object lives
        self._kept_bytes = 0

    def take(self, ready: list[OpStep]) -> tuple[bytes, list[OpStep]]:
        """The state's name, and the ready steps less those that are interchangeable with an earlier one."""
        root = self._machine.root
        values = [None if cell.buffer is None else cell.buffer.value for cell in self._cells]
        values += self._slots(root.slots)
        parts = [self._number_all(values), self._counters(root.waiting)]
        if self._classes:
            ready, distinct, states = self._without_chains(ready)
            parts.append(states)
        else:
            distinct = ready
        if root.children or self._queues:
            parts.append(sorted((task.node.index, task.path) for task in ready))
            parts.append([self._describe(item) for item in root.descendants() if item is not root])
            parts.append([self._describe_queue(queue) for queue in self._queues])
        else:
            parts.append(sorted([task.node.index for task in ready]))
        return hashlib.blake2b(marshal.dumps(parts, 2), digest_size=16).digest(), distinct

    def _without_chains(self, ready: list[OpStep]) -> tuple[list[OpStep], list[OpStep], list[Any]]:
        """The other steps; those and one step for each state of a chain; and the chains' states, sorted."""
        root, others, standing_for = self._machine.root, [], dict[Any, OpStep]()
        states = []
        for task in ready:
            place = self._chain_of.get(task.node)
            if place is None:
                others.append(task)
            else:
                state = (
                    self._chain_class[place],
                    self._depth[task.node],
                    *self._number_all(self._chain_slots[place](root.slots)),
                )
                states.append(state)
                standing_for.setdefault(state, task)
        for place, waiting in enumerate(self._starts(root.waiting)):
            if waiting:
                states.append(
                    (self._chain_class[place], -waiting, *self._number_all(self._chain_slots[place](root.slots)))
                )
        states.sort()
        return others, others + list(standing_for.values()), states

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
        return exact_key(value, is_strict=True)
