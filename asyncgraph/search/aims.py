"""Aims the adversary's seeds at the leads of a watched run, so that a few seeds find what a search would."""

from __future__ import annotations

import random

from .orders import Analysis, Deviation, Order


class Barriers:
    """Some faults need three threads at one place, which is many reorderings deep. A barrier gets there in one run."""

    def __init__(self) -> None:
        self._threads: set[str] = set()
        self._points: dict[tuple[str, int], bool] = {}  # where threads have raced, each with whether it has been tried

    def note(self, analysis: Analysis) -> None:
        if analysis.trace is not None:
            self._threads.update(key.partition("-")[0] for key in analysis.trace.picks if key.startswith("main."))
            self._points.update({point: False for point in analysis.trace.points if point not in self._points})
            return
        for reversal in analysis.reversals:
            for key in (reversal.deviation.key, *reversal.deviation.until):
                if key.count("/") == 2 and ":" not in key and reversal.lead is not None:
                    thread, label, arrival = key.split("/")
                    self._threads.add(thread)
                    if arrival in ("1", "2"):  # what a point's step queues has a name that goes on after the number
                        self._points.setdefault((label, int(arrival)), False)

    def next_orders(self, base: Order, most: int) -> list[Order]:
        points = (
            [point for point, is_tried in self._points.items() if not is_tried][:most] if len(self._threads) > 2 else []
        )
        self._points.update(dict.fromkeys(points, True))
        return [base._replace(barriers=(point,), is_aimed=True) for point in points]


class Aims:
    """Neighbouring seeds share out the leads, the user's own first. Every fourth seed is left to chance."""

    def __init__(self, analysis: Analysis) -> None:
        best: dict[object, Deviation] = {}
        for reversal in sorted(
            analysis.reversals, key=lambda each: (not (each.lead and each.lead.is_own), not each.is_probe)
        ):
            if reversal.states is None:
                best.setdefault(reversal.lead or reversal.deviation.key, reversal.deviation)
        self._deviations = list(dict.fromkeys(best.values()))
        self._earlier_pauses = analysis.earlier_pauses

    def order_for(self, seed: int, count: int, base: Order) -> Order | None:
        """For one of `count` seeds. None if it is not aimed."""
        if not self._deviations or seed % 4 == 3:
            return None
        turn, turns = seed - (seed + 1) // 4, max(count - count // 4, 1)
        rng = random.Random(seed)
        if len(self._deviations) > turns:
            chosen = self._deviations[turn % turns :: turns]
        elif turn < len(self._deviations):
            chosen = [self._deviations[turn]]
        elif turn % 2:
            spare = (turn - len(self._deviations)) // 2
            pauses = self._earlier_pauses[spare : spare + 1]
            return base._replace(deviations=pauses, is_aimed=True) if pauses else None
        else:
            chosen = rng.sample(self._deviations, min(rng.randint(1, 3), len(self._deviations)))
        # A thread's pause is made for every thread that comes there, since some faults need three at one place.
        points = [each.key.split("/") for each in chosen if "/" in each.key]
        barriers = tuple((label, int(arrival)) for thread, label, arrival in points if ":" not in thread)
        if barriers and (turn >= len(self._deviations) or rng.random() < 0.5 < len(chosen) - 1):
            return base._replace(barriers=barriers, is_aimed=True)
        return base._replace(deviations=tuple(chosen), is_aimed=True)
