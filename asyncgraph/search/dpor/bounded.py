"""Every order of threads with no preemption, then with one, and so on (Musuvathi and Qadeer, 2007).

A *preemption* stops a thread that could have gone on. The prover may reach an order with few of them only by way of one
with many, so what it has run says nothing about such a bound. This search leaves no order out, and so can.
"""

from __future__ import annotations

from ..guide import Guide
from ..orders import ANOTHER, Backtrack, Move
from .events import Run
from .nodes import Nodes
from .tree import Branch, Tree


class BoundedTree(Tree):
    def _depth(self, branch: Branch) -> int:
        return sum(each.is_preemption for each in (*branch.before, branch.departure))

    def bound(self) -> int | None:
        """Every order with up to so many preemptions has been run, if that is so for any number."""
        depth = int(self._heap[0][0][1]) if self._heap else 0
        return depth - 1 if depth else None


def every_backtrack(guide: Guide, run: Run, nodes: Nodes) -> list[Backtrack]:
    """Each process that could go at a pick, and a preemption before each event that touches shared state."""
    following, found = guide.following, list[Backtrack]()
    if following is None or following.has_missed_first:  # nobody else could go, so this run repeats its parent
        return found
    for event in run.events:
        if event.key is None or (event.point is None and event.key not in following.offered):
            continue
        node = nodes.before(event.key, event.serial)[0]._replace(taken=Move(event.process))
        if event.point is None:
            found += [Backtrack(node, (process,)) for process in following.offered[event.key]]
        else:
            found.append(Backtrack(node, (ANOTHER,)))
    return found
