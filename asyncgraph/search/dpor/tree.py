"""The tree of prefixes: which processes have been tried at each node, and which branches are still to be run.

A branch's sleep set is what had been run at its node when it started, so branches can be run in any order and in any
process. Each lead that is new goes first, the user's own before a library's. Then come the shortest prefixes.
"""

from __future__ import annotations

import collections
import dataclasses
import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from ..leads import lead_key
from ..orders import Analysis, Backtrack, Departure, Hold, Lead, Move, Order

NEW_OWN_LEAD, NEW_LEAD, REST = range(3)
_RECENT_RUNS = 100
_MOST_GROWTH = 0.9  # new branches for each run; near 1, an estimate means nothing


@dataclasses.dataclass
class Branch:
    node: int
    before: tuple[Departure, ...]
    departure: Departure
    lead: Lead | None = None
    is_probe: bool = False  # it only tries its lead, and the proof does not need it

    def order(self, base: Order) -> Order:
        return base._replace(departures=(*self.before, self.departure))


class Tree:
    def __init__(self) -> None:
        self.leads: dict[str, bool] = {}  # each distinct pair of lines, and whether it has been tried both ways
        self._backtrack: dict[int, set[str]] = collections.defaultdict(set)  # at each node: tried, or still to be
        self._done: dict[int, dict[str, Move]] = collections.defaultdict(dict)
        self._states: set[int] = set()  # that the ops of graphs have reached
        self._heap: list[tuple[tuple[float, ...], int, Branch]] = []
        self._numbers = itertools.count()
        self._growth: collections.deque[int] = collections.deque(maxlen=_RECENT_RUNS)  # the branches that each added

    def __len__(self) -> int:
        return len(self._heap)

    def estimate(self) -> int | None:
        """The runs that are left, if each adds as many branches as the latest did. None if that would hardly end."""
        growth = sum(self._growth) / len(self._growth) if self._growth else 1
        return round(len(self) / (1 - growth)) if growth < _MOST_GROWTH else None

    def has_new_lead(self) -> bool:
        return bool(self._heap) and self._heap[0][0][0] < REST

    def take(self, most: int) -> list[Branch]:
        """No two are at one node, since neither would be asleep in the other."""
        taken: dict[int, Branch] = {}
        passed: list[tuple[tuple[float, ...], int, Branch]] = []
        while self._heap and len(taken) < most and len(passed) < 4 * most:
            entry = heapq.heappop(self._heap)
            if taken.setdefault(entry[2].node, entry[2]) is not entry[2]:
                passed.append(entry)
        for entry in passed:
            heapq.heappush(self._heap, entry)
        for branch in taken.values():
            tried = tuple(move for move in self._done.get(branch.node, {}).values() if move.footprint is not None)
            branch.departure = branch.departure._replace(tried=() if branch.is_probe else tried)
            self.leads.update({lead_key(branch.lead): True} if branch.lead else {})
        return list(taken.values())

    def put_back(self, branch: Branch) -> None:
        """The search ended before the branch had been run."""
        self.leads.update({lead_key(branch.lead): False} if branch.lead else {})
        self._push(branch, REST)

    def _push(self, branch: Branch, rank: int, delay: float = 0.0) -> None:
        heapq.heappush(self._heap, ((rank, self._depth(branch), delay), next(self._numbers), branch))

    def _depth(self, branch: Branch) -> int:
        return len(branch.before)

    def grow(self, branch: Branch | None, analysis: Analysis) -> None:
        """The rule of source sets: a race needs a new branch unless one of its initials is tried or asleep there."""
        is_a_probes_run, size = branch is not None and branch.is_probe, len(self)
        for backtrack in sorted(self._unseen(analysis), key=lambda each: (not each.is_probe, each.delay)):
            node, lead, is_probe = backtrack.node, backtrack.lead, backtrack.is_probe or is_a_probes_run
            is_new = lead is not None and lead_key(lead) not in self.leads
            if node.taken is not None and not is_a_probes_run:
                self._backtrack[node.key].add(node.taken.process)
                self._done[node.key].setdefault(node.taken.process, node.taken)
            # Without initials, only the very same hold covers it.
            names = backtrack.initials or tuple(f"{hold.key}+{hold.until}" for hold in backtrack.holds[-1:])
            if not names or not self._backtrack.get(node.key, set()).isdisjoint(names) or (is_probe and not is_new):
                continue
            # Only the first initial leads to the race. That another is asleep says nothing about it.
            if any(move.process == names[0] for move in node.asleep):
                continue
            if not is_probe:
                self._backtrack[node.key].add(names[0])
            rank = REST
            if is_new and lead is not None:
                self.leads[lead_key(lead)], rank = False, NEW_OWN_LEAD if lead.is_own else NEW_LEAD
            first = "" if backtrack.option else "".join(backtrack.initials[:1])
            departure = Departure(node.at, first, backtrack.holds, backtrack.option, node.is_preemption, node.asleep)
            self._push(
                Branch(node.key, analysis.departures[: node.kept], departure, lead, is_probe), rank, backtrack.delay
            )
        self._growth.append(len(self) - size)

    def _unseen(self, analysis: Analysis) -> Iterator[Backtrack]:
        """Two orders of a graph's ops that reach one state are searched on from there only once."""
        fresh, is_merged, was_known = None, False, False
        for backtrack in analysis.backtracks:
            if backtrack.states is None:
                yield backtrack
                continue
            now, after, usual = backtrack.states
            if now != fresh:
                is_merged = is_merged or now in self._states or was_known
                was_known, fresh = usual in self._states, now
                self._states.update(() if is_merged else (now, usual))
            if not is_merged and after not in self._states:
                self._states.add(after)
                yield backtrack

    # A test's search goes on in the next session from where it stopped.

    def saved(self) -> dict[str, Any]:
        return {
            "branches": [[each.node, [*each.before, each.departure], each.is_probe] for *_, each in sorted(self._heap)],
            "backtrack": [[node, sorted(names)] for node, names in self._backtrack.items()],
            "done": [[node, list(moves.values())] for node, moves in self._done.items()],
            "leads": list(self.leads.items()),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._backtrack.update({node: set(names) for node, names in saved["backtrack"]})
        self._done.update({node: {move.process: move for move in _moves(moves)} for node, moves in saved["done"]})
        self.leads.update(saved["leads"])
        for node, departures, is_probe in saved["branches"]:
            *before, last = map(_departure, departures)
            self._push(Branch(node, tuple(before), last, is_probe=is_probe), REST)


def _departure(saved: Any) -> Departure:
    at, first, holds, option, is_preemption, asleep, tried = saved
    holds = tuple(Hold(key, until, tuple(wants), slow, tuple(way)) for key, until, wants, slow, way in holds)
    return Departure(at, first, holds, option, is_preemption, _moves(asleep), _moves(tried))


def _moves(saved: Any) -> tuple[Move, ...]:
    return tuple(
        Move(process, None if footprint is None else tuple(map(tuple, footprint)), tuple(wakers))
        for process, footprint, wakers in saved
    )
