"""The branches that a search has yet to run, and the order in which it takes them.

Each distinct lead is tried once before anything else, the user's own first. Then come the branches with the fewest
reorderings. Two races that ask to hold the same step at the same place share one branch.
"""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from collections.abc import Hashable
from typing import Any

from ..core.text import plural
from .orders import Analysis, Deviation, Lead, Order, Reversal

NEW_OWN_LEAD, NEW_LEAD, REST = range(3)


@dataclasses.dataclass
class Branch:
    deviations: tuple[Deviation, ...]
    lead: Lead | None = None
    is_probe: bool = False
    is_taken: bool = False
    tries: list[str] = dataclasses.field(default_factory=list)  # the leads that it is the first to reverse

    def order(self, base: Order) -> Order:
        return base._replace(deviations=self.deviations)


class Frontier:
    def __init__(self) -> None:
        self.leads: dict[str, bool] = {}  # each distinct pair of lines, and whether it has been tried both ways
        self._heap: list[tuple[int, int, float, int, Branch]] = []
        self._numbers = itertools.count()
        self._places: dict[Hashable, tuple[set[str], Branch]] = {}  # what each held step has been made to wait for
        self._orders: dict[tuple[Deviation, ...], Branch] = {}
        self._signatures: set[Hashable] = set()
        self._states: set[int] = set()

    def __bool__(self) -> bool:
        self._drop_taken()
        return bool(self._heap)

    def _drop_taken(self) -> None:
        while self._heap and self._heap[0][4].is_taken:
            heapq.heappop(self._heap)

    def has_new_lead(self) -> bool:
        return bool(self) and self._heap[0][0] < REST

    def coverage(self) -> str:
        depth = min(len(entry[4].deviations) for entry in self._heap if not entry[4].is_taken) - 1
        return f"and every order with up to {plural(depth, 'reordering')}" if depth else ""

    def pop(self) -> Branch:
        self._drop_taken()
        branch = heapq.heappop(self._heap)[4]
        branch.is_taken = True
        self.leads.update(dict.fromkeys(branch.tries, True))
        return branch

    def put_back(self, branch: Branch) -> None:
        """The search ended before the branch had been run."""
        branch.is_taken = False
        self.leads.update(dict.fromkeys(branch.tries, False))
        heapq.heappush(self._heap, (REST, len(branch.deviations), 0.0, next(self._numbers), branch))

    def grow(self, branch: Branch | None, analysis: Analysis, outcome: Hashable) -> None:
        """Add the branches that one run asks for. The first run is no branch's."""
        branch = branch or Branch(())
        is_repeat = (analysis.signature, outcome) in self._signatures
        if not branch.is_probe:
            self._signatures.add((analysis.signature, outcome))
        for reversal in self._unseen_choices(analysis):
            is_covered = is_repeat and reversal.is_redundant
            is_new = reversal.lead is not None and lead_key(reversal.lead) not in self.leads
            if branch.is_probe or is_covered:
                reversal = reversal._replace(is_probe=True)
            if is_new or not reversal.is_probe:
                self._add(analysis.kept[: reversal.kept], reversal, is_new)

    def _unseen_choices(self, analysis: Analysis) -> list[Reversal]:
        """Two orders of a graph's ops that reach one state are searched on from there only once."""
        kept, fresh, is_merged, was_known = [], None, False, False
        for reversal in sorted(analysis.reversals, key=lambda each: (not each.is_probe, each.margin)):
            if reversal.states is None:
                kept.append(reversal)
                continue
            now, after, usual = reversal.states
            if now != fresh:
                is_merged = is_merged or now in self._states or was_known
                was_known, fresh = usual in self._states, now
                self._states.update(() if is_merged else (now, usual))
            if not is_merged and after not in self._states:
                self._states.add(after)
                kept.append(reversal)
        return kept

    def _add(self, before: tuple[Deviation, ...], reversal: Reversal, is_new: bool) -> None:
        deviation = reversal.deviation
        branch = self._orders.get((*before, deviation))
        if branch is not None and branch.is_probe and not reversal.is_probe:
            # The probe was the very branch that the proof needs. If it has run, it was not expanded.
            branch.is_probe, branch = branch.is_taken, None if branch.is_taken else branch
            if branch is not None:
                self._places.setdefault(
                    (before, deviation.key, deviation.choice or deviation.wants), (set(deviation.until), branch)
                )
        if branch is None:
            branch = Branch((*before, deviation), reversal.lead, reversal.is_probe)
            if not reversal.is_probe and (branch := self._merged(before, deviation, branch)) is None:
                return
            self._orders[(*before, deviation)] = branch
        elif not is_new:
            return
        rank = REST
        if is_new and reversal.lead is not None:
            self.leads[lead_key(reversal.lead)] = branch.is_taken
            rank, branch.lead = NEW_OWN_LEAD if reversal.lead.is_own else NEW_LEAD, branch.lead or reversal.lead
            branch.tries.append(lead_key(reversal.lead))
        heapq.heappush(self._heap, (rank, len(branch.deviations), reversal.margin, next(self._numbers), branch))

    def _merged(self, before: tuple[Deviation, ...], deviation: Deviation, branch: Branch) -> Branch | None:
        place = before, deviation.key, deviation.choice or deviation.wants
        if place not in self._places:
            self._places[place] = set(deviation.until), branch
            return branch
        names, latest = self._places[place]
        if names.issuperset(deviation.until):
            return None
        names.update(deviation.until)
        if latest.is_taken:
            self._places[place] = names, branch
            return branch
        last = latest.deviations[-1]
        latest.deviations = (*before, last._replace(until=(*last.until, *deviation.until)))
        return latest

    # A test's search goes on in the next session from where it stopped.

    def saved(self) -> dict[str, Any]:
        pending = {id(entry[4]): entry[4] for entry in sorted(self._heap) if not entry[4].is_taken}
        return {
            "pending": [[each.deviations, each.is_probe] for each in pending.values()],
            "places": [[*place, sorted(names)] for place, (names, _) in self._places.items()],  # type: ignore[misc]
            "leads": [[key, is_tried] for key, is_tried in self.leads.items()],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        done = Branch((), is_taken=True)
        for before, key, kind, names in saved["places"]:
            self._places[_deviations(before), key, kind if isinstance(kind, str) else tuple(kind)] = set(names), done
        for deviations, is_probe in saved["pending"]:
            branch = Branch(_deviations(deviations), is_probe=is_probe)
            heapq.heappush(self._heap, (REST, len(branch.deviations), 0.0, next(self._numbers), branch))
        self.leads.update(saved["leads"])


def _deviations(listed: list[Any]) -> tuple[Deviation, ...]:
    return tuple(Deviation(key, tuple(until), tuple(wants), choice) for key, until, wants, choice in listed)


def lead_key(lead: Lead) -> str:
    """A lead is a pair of lines, in the order in which they ran."""
    state = "" if lead.first.line else lead.state
    return f"{lead.first.file}:{lead.first.line} {lead.second.file}:{lead.second.line} {state}"
