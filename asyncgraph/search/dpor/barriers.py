"""An extension: the order of arrival at a barrier cannot matter if the same threads always meet, and none asks it."""

from __future__ import annotations

import collections
from collections.abc import Hashable

from ...watch.segments import BarrierUse
from ..carrying import drops_result
from .events import Part, Run


def let_arrivals_commute(run: Run) -> None:
    """Replace the conflicts inside such barriers with an edge from each arrival to each leaving of the same round."""
    by_barrier: dict[Hashable, dict[str, list[BarrierUse]]] = collections.defaultdict(
        lambda: collections.defaultdict(list)
    )
    for use in run.recording.barrier_uses if run.end is not None else ():
        by_barrier[use.barrier][use.place.segment.process].append(use)
    for threads in by_barrier.values():
        if _is_plain(list(threads.values())):
            _replace_conflicts(run, list(threads.values()))


def _is_plain(threads: list[list[BarrierUse]]) -> bool:
    """Each thread's uses are an arrival and then a leaving, for every round."""
    return all(
        len(uses) == len(threads[0])
        and not len(uses) % 2
        and all(use.parties == len(threads) for use in uses)
        and all(use.arrives_from is not None and drops_result(use.arrives_from) for use in uses[::2])
        for uses in threads
    )


def _replace_conflicts(run: Run, threads: list[list[BarrierUse]]) -> None:
    for place in range(0, len(threads[0]), 2):
        arrivals = [run.at(*uses[place].place) for uses in threads]
        for arrival, (segment, point) in zip(arrivals, (uses[place + 1].place for uses in threads), strict=True):
            leaving = run.at(segment, point)
            for event in run.events[arrival.index : leaving.index + 1]:
                for part, (causes, accesses) in event.parts.items() if event.process == arrival.process else ():
                    event.parts[part] = Part(
                        causes, [each for each in accesses if each.hook.function.module != "threading"]
                    )
            leaving.part(segment).causes.extend(arrivals)
