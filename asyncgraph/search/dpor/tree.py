"""The tree of prefixes: which threads have been tried at each node, and which branches are still to be run.

A branch's sleep set is fixed when it is added, so branches can be run in any order, and in any process. Each lead that
is new goes first, the user's own before a library's. Then come the branches that turn aside least often.
"""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from collections.abc import Hashable
from typing import Any

from ..frontier import NEW_LEAD, NEW_OWN_LEAD, REST, lead_key
from ..orders import Analysis, Backtrack, Lead, Move, Node, Order, Prefix, Sleeper, Trace


@dataclasses.dataclass
class Branch:
    """It shares its parent's picks until it is run, since a wide search has far more branches than runs."""

    trace: Trace
    parent: Prefix
    backtrack: Backtrack
    tried: tuple[Move, ...]  # at its node, before it
    actor: str

    @property
    def lead(self) -> Lead | None:
        return self.backtrack.lead

    @property
    def prefix(self) -> Prefix:
        node = self.backtrack.node
        pauses = (*self.trace.pauses[: node.pauses], *([node.pause] if node.pause else []))
        sleepers = (*self.parent.sleepers[: node.inherited], *(Sleeper(node.key, move) for move in self.tried))
        latest = {sleeper.move.actor: sleeper.move for sleeper in sleepers}
        held = (*self.tried, *(latest[actor] for actor in reversed(node.asleep)))
        return Prefix(self.trace.picks[: node.picks], pauses, self.actor, sleepers, held)

    def order(self, base: Order) -> Order:
        return base._replace(prefix=self.prefix)


class Tree:
    def __init__(self) -> None:
        self.leads: dict[str, bool] = {}  # each distinct pair of lines, and whether it has been tried both ways
        self._tried: dict[int, list[Move]] = {}  # the backtrack set of each node, in the order of adding
        self._heap: list[tuple[int, int, int, Branch]] = []
        self._numbers = itertools.count()

    def __len__(self) -> int:
        return len(self._heap)

    def has_new_lead(self) -> bool:
        return bool(self._heap) and self._heap[0][0] < REST

    def coverage(self) -> str:
        return f"with {len(self):,} more to try, which may lead to others"

    def pop(self) -> Branch:
        branch = heapq.heappop(self._heap)[3]
        if branch.lead is not None:
            self.leads[lead_key(branch.lead)] = True
        return branch

    def put_back(self, branch: Branch) -> None:
        self._push(REST, branch)

    def _push(self, rank: int, branch: Branch) -> None:
        heapq.heappush(self._heap, (rank, branch.backtrack.node.inherited, next(self._numbers), branch))

    def grow(self, branch: Branch | None, analysis: Analysis, outcome: Hashable) -> None:
        """The rule of source sets: a race needs a new branch unless one of its initials is tried or asleep there."""
        trace, parent = analysis.trace, Prefix() if branch is None else branch.prefix
        assert trace is not None
        for backtrack in trace.backtracks:
            node = backtrack.node
            tried = self._tried.get(node.key) or ([] if node.taken is None else [node.taken])
            covered = {*node.asleep, *(move.actor for move in tried)}
            if not backtrack.initials or any(move.actor in covered for move in backtrack.initials):
                continue
            lead, rank, move = backtrack.lead, REST, backtrack.initials[0]
            if lead is not None and lead_key(lead) not in self.leads:
                self.leads[lead_key(lead)], rank = False, NEW_OWN_LEAD if lead.is_own else NEW_LEAD
            self._push(rank, Branch(trace, parent, backtrack, tuple(tried), move.actor))
            self._tried[node.key] = [*tried, move]

    # A test's search goes on in the next session from where it stopped.

    def saved(self) -> dict[str, Any]:
        return {
            "prefixes": [entry[3].prefix for entry in sorted(self._heap)],
            "tried": list(self._tried.items()),
            "leads": list(self.leads.items()),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._tried = {node: list(map(_move, moves)) for node, moves in saved["tried"]}
        self.leads.update(saved["leads"])
        for picks, pauses, actor, sleepers, held in saved["prefixes"]:
            asleep = tuple(Sleeper(node, _move(move)) for node, move in sleepers)
            node = Node(0, len(picks), len(pauses), "", len(asleep), tuple(move[0] for move in reversed(held)), None)
            trace, parent = Trace(tuple(picks), tuple(pauses), (), ()), Prefix(sleepers=asleep)
            self._push(REST, Branch(trace, parent, Backtrack(node, (), None), (), actor))


def _move(saved: Any) -> Move:
    actor, footprint, wakers = saved
    return Move(actor, None if footprint is None else tuple(map(tuple, footprint)), tuple(wakers))
