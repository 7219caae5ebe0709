"""Two requests that use no store, and so can share only the process's memory. The prover searches those."""

from __future__ import annotations

from ..search.budget import Budget
from ..search.explain import explain
from ..search.orders import Order, Trial
from ..search.program_races import ProgramRace
from ..search.rerun import Reruns, play
from .findings import new_race
from .oracle import Difference, Harm
from .overlap import Order as RequestOrder
from .overlap import Overlap

_SECONDS_FOR_A_RUN = 60.0  # the first gives all of the framework's code its hooks


def race_in_memory(overlap: Overlap, seconds: float | None) -> ProgramRace | None:
    """Watching all code is slow, so it is done only if the copy's answer shows that the first left something."""
    oracle, differences = overlap.oracle, dict[object, Difference]()
    oracle.repeat((0, 1))
    first, second = map(oracle.mask.answer, oracle.serial((0, 1)).answers)
    if first == second:
        return None

    def try_one(order: Order) -> Trial:
        outcome = overlap.run((0, 1), order=order, seconds=_SECONDS_FOR_A_RUN)
        assert outcome.trial is not None
        if (difference := oracle.difference_in(outcome)) is None:
            return outcome.trial._replace(key="as one at a time")
        differences[difference.harm] = difference
        return outcome.trial._replace(key=difference.harm, has_failed=True, ending=difference.text)

    def try_all(orders: list[Order]) -> list[Trial]:
        return list(map(try_one, orders))

    try_one(Order())  # the budget is not for its rewriting
    reruns = Reruns(Order(), Budget(seconds, None, None), lambda it: Harm.FAILURE in it.found and len(it.found) > 1)
    reruns.starts_warm = True
    play(reruns.search(), try_all)
    if Harm.FAILURE in reruns.found:
        reruns.found.pop(Harm.WARNING, None)
    harm = next((each for each in (Harm.FAILURE, Harm.WARNING) if each in reruns.found), None)
    if harm is None:
        return None
    named = next(iter(play(explain(reruns, most=1), try_all) if len(reruns.found) > 1 else ()), None)
    race = new_race(overlap, differences[harm], named.resources if named else ["state in the process"], ())
    race.schedule = str(overlap.schedule_of(RequestOrder(0, ())))
    if named is not None:
        race.accesses, race._fix, race._witness, race._usual = named.accesses, named.fix, named._witness, named._usual
    return race
