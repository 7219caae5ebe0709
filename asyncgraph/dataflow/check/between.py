"""Races between two calls that different threads or tasks make, with nothing to order them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...core.race import Fix
from ...core.sites import Site
from ..analysis.accesses import OpAccess, Resource
from ..analysis.flow import Flow
from ..graph.ops import Operation
from ..graph.records import Kind, Move
from ..graph.values import to_caller
from ..ops.keys import Key, Unknown, early_keys, overlapping
from .hazards import LOG, Hazards, Known, Pair
from .races import GraphRace
from .reach import NOWHERE, SUMMARY

_ADVICE = (
    "Hold one lock around both calls, or let one finish before the other starts. If the race is meant, as in Hogwild "
    "training, put `# asyncgraph: ignore[threads]` on a call's line."
)
_FOR_INPUT_THREADS = (
    "Fill the queue from one thread, and shuffle before it with a seed. To accept this, pass --ignore threads."
)


class Side(NamedTuple):
    flow: Flow
    known: Known
    site: Site | None  # None if only a library's thread makes the call
    keys: tuple[tuple[Operation, tuple[Key, ...]], ...] = ()  # of the ops whose keys depend on what was fed


def keys_from_feeds(flow: Flow, feeds: Sequence[Any]) -> tuple[tuple[Operation, tuple[Key, ...]], ...]:
    """A key such as `f"stock/{order.sku}"` is open in the graph, but a call that feeds `order` settles it."""
    fed, settled = dict(zip(flow.feeds, feeds, strict=True)), []
    for op in flow.last_of:
        function = op.attrs.get("_function")
        if function is not None and function.late_keys and not function.mapping and fed.keys() & set(op.inputs):

            def names(writes: bool, unknown: Unknown, op: Operation = op) -> list[str]:
                inputs = [to_caller(fed[tensor]) if tensor in fed else unknown for tensor in op.inputs]
                return [key.text for key in op.attrs["_function"].late_keys(*inputs) if key.writes == writes]

            keys = [key for writes in (False, True) for key in early_keys(functools.partial(names, writes), writes)]
            settled.append((op, tuple(keys)))
    return tuple(settled)


def _are_apart(first: Side, access: OpAccess, second: Side, other: OpAccess) -> bool:
    if access.resource.kind is not Kind.OUTSIDE:
        return False
    ours, theirs = dict(first.keys).get(access.step.operation), dict(second.keys).get(other.step.operation)
    return ours is not None and theirs is not None and not any(overlapping([ours, theirs]))


def race_between(first: Side, second: Side) -> GraphRace | None:
    written = [Hazards(side.flow, side.known).written for side in (first, second)]
    hazards = [
        Hazards(side.flow, side.known, others) for side, others in zip((first, second), written[::-1], strict=True)
    ]
    by_resource: dict[Resource, list[OpAccess]] = {}
    for access in _shared(hazards[1]):
        by_resource.setdefault(access.resource, []).append(access)
    pairs = []
    for access in _shared(hazards[0]):
        rivals = [other for other in by_resource.get(access.resource, ()) if access.conflicts_with(other)]
        rivals = [other for other in rivals if not _are_apart(first, access, second, other)]
        for other in rivals if len(rivals) < 8 else [*rivals[:4], *rivals[-4:]]:
            # A library's own thread that saves or logs allows for what is being written meanwhile.
            is_watching = any(
                side.site is None and not each.writes for side, each in ((first, access), (second, other))
            )
            severity = hazards[0].severity(access, other, hazards[1])
            pairs.append(Pair(access, other, min(severity, SUMMARY) if is_watching else severity, None))
    pairs = [pair for pair in pairs if pair.severity > NOWHERE]
    if not pairs:
        return None
    advice = _ADVICE if first.site and second.site else _FOR_INPUT_THREADS
    race = GraphRace(pairs, hazards, lambda _: Fix((), (), (advice,), False), code="threads")
    race._calls = first.site, second.site
    return race


def _shared(hazards: Hazards) -> Iterator[OpAccess]:
    """Closing a queue is how one thread tells another to stop, and so is no race."""
    for node, found in hazards.by_node.items():
        if node.operation.record.move is not Move.CLOSE:
            yield from (
                access
                for access in found
                if access.resource.kind not in (Kind.MERGE, Kind.TENSOR) and access.resource != LOG
            )
