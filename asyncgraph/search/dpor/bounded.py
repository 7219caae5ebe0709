"""Every order of threads with no preemption, then with one, and so on (Musuvathi and Qadeer, 2007).

A *preemption* stops a thread that could have gone on. The prover may reach an order with few of them only by way of one
with many, so what it has run says nothing about such a bound. This search leaves no order out, and so can.
"""

from __future__ import annotations

import functools
import operator

from ...runtime.scheduler import CLOCK
from ..guide import Guide
from ..orders import ANOTHER, Backtrack, Move
from .events import Run
from .nodes import Nodes
from .races import HappensBefore
from .tree import Branch, Tree


class BoundedTree(Tree):
    def _depth(self, branch: Branch) -> int:
        return sum(each.is_preemption for each in (*branch.before, branch.departure))

    def bound(self) -> int | None:
        """Every order with up to so many preemptions has been run, if that is so for any number."""
        depth = int(self._heap[0][0][1]) if self._heap else 0
        return depth - 1 if depth else None


def every_backtrack(guide: Guide, run: Run, order: HappensBefore, nodes: Nodes) -> list[Backtrack]:
    """Each process that could go at a pick, and a preemption before each event that conflicts with another's.

    A step that conflicts with nothing, and runs until it must wait, can go first in any order at no cost.
    """
    following, found = guide.following, list[Backtrack]()
    if following is None or following.has_missed_first:  # nobody else could go, so this run repeats its parent
        return found
    depended_on = functools.reduce(operator.or_, order.depends_on, 0)
    matter = {
        event
        for event in run.events
        if event.locks or order.depends_on[event.index] or depended_on >> event.index & 1 or event is run.end
    }
    steps_that_matter = {run.start_of_block(event).step for event in matter}
    for event in run.events:
        if event.key is None:
            continue
        if event.point is not None:
            processes = [ANOTHER] if event in matter else []
        elif event.step in steps_that_matter or event.process == CLOCK:
            processes = following.offered.get(event.key, [])
        else:
            processes = [each for each in following.offered.get(event.key, []) if each == CLOCK]
        for process in processes:
            node = nodes.before(event.key, event.serial)[0]._replace(taken=Move(event.process))
            found.append(Backtrack(node, (process,)))
    return found
