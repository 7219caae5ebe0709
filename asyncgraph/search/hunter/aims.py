"""Aims the adversary's seeds at the leads of a watched run, so that a few seeds find what a search would."""

from __future__ import annotations

import random

from ..orders import Analysis, Departure, Hold, Order


class Aims:
    """Neighbouring seeds share out the leads, the user's own first. Every fourth seed is left to chance."""

    def __init__(self, analysis: Analysis) -> None:
        best: dict[object, Hold | Departure] = {}
        for each in sorted(
            analysis.backtracks, key=lambda each: (not (each.lead and each.lead.is_own), not each.is_probe)
        ):
            if each.holds:
                best.setdefault(each.lead or each.holds[-1].key, each.holds[-1]._replace(by_way_of=()))
            elif each.option and each.states is None:
                best.setdefault(each.lead or each.node.at, Departure(each.node.at, option=each.option))
        self._aims = list(dict.fromkeys(best.values()))
        self._earlier_pauses = analysis.earlier_pauses

    def order_for(self, seed: int, count: int, base: Order) -> Order | None:
        """For one of `count` seeds. None if it is not aimed."""
        if not self._aims or seed % 4 == 3:
            return None
        turn, turns = seed - (seed + 1) // 4, max(count - count // 4, 1)
        rng = random.Random(seed)
        if len(self._aims) > turns:
            chosen = self._aims[turn % turns :: turns]
        elif turn < len(self._aims):
            chosen = [self._aims[turn]]
        elif turn % 2:
            spare = (turn - len(self._aims)) // 2
            pauses = self._earlier_pauses[spare : spare + 1]
            return base._replace(holds=pauses, is_aimed=True) if pauses else None
        else:
            chosen = rng.sample(self._aims, min(rng.randint(1, 3), len(self._aims)))
        holds = tuple(each for each in chosen if isinstance(each, Hold))
        # A thread's pause is made for every thread that comes there, since some faults need three at one place.
        points = [each.key.split("/") for each in holds if "/" in each.key]
        barriers = tuple((label, int(arrival)) for thread, label, arrival in points if ":" not in thread)
        if barriers and (turn >= len(self._aims) or rng.random() < 0.5 < len(chosen) - 1):
            return base._replace(barriers=barriers, is_aimed=True)
        choices = tuple(each for each in chosen if isinstance(each, Departure))
        return base._replace(holds=holds, departures=choices, is_aimed=True)
