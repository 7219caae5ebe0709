"""Names the race behind two outcomes of a program, and finds advice that ends it.

Both orders are replayed with every access traced. The state whose conflicting accesses come in another order in the two
is the suspect. Advice is then enforced, and the program is searched again.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence

from ..core.race import Fix
from ..core.schedule import parse_schedule
from ..core.sites import Site
from ..core.text import plural
from ..runtime.clock import real_time
from . import line_sweep
from .advice import Advice, exclusive_spans, for_an_interruption, in_order, lock_order, wait_for_the_end
from .budget import Budget
from .orders import DEADLOCKS, MACHINERY, Hold, Lead, Order, Trial, Trying
from .program_races import (
    ProgramRace,
    deadlock,
    interrupted_race,
    overwritten_note,
    shown_accesses,
    strike_in,
    timing_note,
    unnamed_race,
    with_strike,
)
from .rerun import Reruns
from .shrinking import shrunk
from .store_advice import for_the_store
from .suspects import Suspect, decisive, is_about_timing, is_split, lock_cycle, sides_of, suspects_in, unlisted_sides

_REPLAYS, _REPLAY_SECONDS = 10, 2.0
_CHECK_SECONDS, _ADVICE_SECONDS, _CHECK_RUNS = 4.0, 15.0, 2_000
_MOST_ADVICE, _MOST_WITNESSES = 8, 24
_DELAY_ROUNDS = 4
_NARROWING_SECONDS = 3.0
_FEWEST_ORDERS = 5
_NO_ADVICE = "no advice could be verified; the story below shows the order to rule out."


def explain(reruns: Reruns, advises: bool = True, most: int = 2) -> Trying[list[ProgramRace]]:
    """The races behind the outcomes that a search has found, and its notes."""
    outcomes = sorted(reruns.found.values(), key=lambda trial: (trial.has_failed, (trial.schedule or "").count("+")))
    races: list[ProgramRace] = []
    others = sorted(outcomes[1:], key=lambda trial: not trial.has_failed)
    stops = reruns.first.analysis.stops if reruns.first is not None else ()
    for witness in [each for each in others if each.has_failed][:most] or others[:1]:
        cause = reruns.causes.get(witness.key)
        race = yield from race_between(outcomes[0], witness, reruns.base, cause, advises and not races, stops=stops)
        if race is not None and all(race.resources[:1] != known.resources[:1] for known in races):
            races.append(race)
            if race._witness is not None:
                told = outcomes[0] if race.schedule == outcomes[0].schedule else witness
                reruns.found[told.key] = told._replace(
                    events=race._witness.events, schedule=race.schedule, replays=race._replays
                )
    if len(outcomes) == 1:
        races += [overwritten_note(*note) for note in reruns.overwritten.values()]
        races += [timing_note(margin) for margin in reruns.margins[:3] if margin.state and margin.is_own]
    return races


def other_races(
    reruns: Reruns, known: Sequence[ProgramRace], is_accepted: Callable[[ProgramRace], bool]
) -> Trying[list[ProgramRace]]:
    """Search on past races that the project has accepted. The list ends at the first that it has not.

    Two races may fail one assertion, so each lead whose reversal gave a failure is looked at by itself.
    """
    yield from reruns.search(shrinks=False)
    usual = next((trial for trial in reruns.found.values() if not trial.has_failed), None)
    witnesses = [(reruns.causes.get(key), trial) for key, trial in reruns.found.items() if trial.has_failed]
    witnesses += reruns.failing_leads.values()
    races: list[ProgramRace] = []
    seen, schedules = {_places_of(race) for race in known}, {race.schedule for race in known}
    if usual is None or len(witnesses) > _MOST_WITNESSES:
        reruns.evidence.doubt("not every order that fails could be traced to an accepted race")
    for lead, witness in witnesses[:_MOST_WITNESSES] if usual is not None else ():
        witness = yield from shrunk(witness)
        if usual is None or witness.schedule in schedules:
            continue
        schedules.add(witness.schedule)
        race = yield from race_between(usual, witness, reruns.base, lead, advises=False, counts_replays=False)
        if race is None:
            reruns.evidence.doubt("an order that fails was too long to be traced to a race")
        elif not is_accepted(race):
            return [*races, (yield from race_between(usual, witness, reruns.base, lead, advises=True)) or race]
        elif _places_of(race) not in seen:
            seen.add(_places_of(race))
            races.append(race)
    return races


def _places_of(race: ProgramRace) -> Hashable:
    return race.resources[0], frozenset((access.file, access.line) for access in race.accesses)


def race_between(
    usual: Trial,
    witness: Trial,
    base: Order,
    cause: Lead | None,
    advises: bool,
    counts_replays: bool = True,
    stops: Sequence[Hold] = (),
) -> Trying[ProgramRace | None]:
    """`stops` are the line sweep's, whose orders tell the state that decides from state that is only shared."""
    if usual.schedule is None or witness.schedule is None:
        return None
    least_delay = None
    if advises and "delay" in getattr(parse_schedule(witness.schedule), "faults", ()):
        witness, least_delay = yield from _with_least_delay(witness, base)
    assert witness.schedule is not None
    good, bad = yield [Order(schedule=trial.schedule, is_detailed=True) for trial in (usual, witness)]
    suspects = suspects_in(good, bad, cause)
    if suspects and not witness.has_failed and is_split(good, suspects[0]) and not is_split(bad, suspects[0]):
        # Nothing fails, and it is the usual order in which one comes between the other's accesses.
        usual, witness, good, bad, least_delay = witness, usual, bad, good, None
        suspects = suspects_in(good, bad, cause)
    cycle = lock_cycle(bad.analysis.locks) if witness.ending == DEADLOCKS else []
    decides = f"the order decides whether {witness.ending}" if witness.ending else "the order decides the result"
    strike = strike_in(bad)
    if cycle:
        race, candidates = deadlock(cycle), lock_order(cycle)
    elif strike is not None and (not suspects or suspects[0].early.kind == MACHINERY):
        race, candidates = interrupted_race(bad, strike, decides), iter(())
    elif suspects:
        named = yield from _narrowed(suspects, good, bad, base, stops if strike is None else ())
        suspects.sort(key=lambda each: each not in named)
        # Work that nobody waits for may never run in the witness, and then the other side has nothing to race with.
        if unlisted := unlisted_sides(bad, suspects[0]):
            (bad,) = yield [Order(schedule=witness.schedule, is_detailed=True, also_shows=unlisted)]
        sides = sides_of(bad, suspects[0])
        race = ProgramRace(
            "result", _without_wholes([each.state for each in named]), shown_accesses(sides, bad), decides
        )
        race.kind = suspects[0].early.kind.replace(MACHINERY, "state")
        candidates = _candidates(good, bad, suspects)
        if strike is not None:
            race.accesses = with_strike(race.accesses, strike)
            candidates = (each for each in candidates if not each.is_a_wait)  # a deadline cannot be made to wait
        if (made := suspects[0].early.made_at) is not None:
            race._remarks.append(f"the object was made at {made}")
    else:
        race, candidates = unnamed_race(bad, decides), iter(())
    if strike is not None and not cycle:
        candidates = itertools.chain(candidates, for_an_interruption(Site(strike.file, strike.line)))
    race.schedule, race._usual, race._witness = witness.schedule, good, bad
    if len(bad.events) > 1000:  # the story was cut short, so it is told again for those who matter
        focus = tuple({access.actor for access in bad.analysis.accesses if access.who in race._lanes})
        race._usual, race._witness = yield [
            Order(schedule=each.schedule, is_detailed=True, focus=focus) for each in (usual, witness)
        ]
    if least_delay is not None:
        race._remarks.append(f"the least delay that breaks it is {least_delay * 1000:.3g} ms")
    race._leans_on_timing = not cycle and is_about_timing(good, suspects)
    race._replays = int(bad.key == witness.key), 1
    if counts_replays:
        race._replays = yield from _replay_count(witness, race._replays[0])
    race._fix = (yield from _advise(candidates, base, usual, witness)) if advises else Fix((), (), (), False)
    return race


def _narrowed(
    suspects: list[Suspect], good: Trial, bad: Trial, base: Order, stops: Sequence[Hold]
) -> Trying[list[Suspect]]:
    passing, deadline = [], real_time() + _NARROWING_SECONDS
    for stop in stops if len(_without_wholes([each.state for each in suspects])) > 1 else ():
        if real_time() > deadline:
            break
        (trial,) = yield [line_sweep.order_for(stop, base)._replace(is_detailed=True)]
        if trial.key == good.key:
            passing.append(trial)
    return decisive(suspects, passing, bad)


def _without_wholes(states: list[str]) -> list[str]:
    """A table or a container is not named beside its own row or key."""
    return [state for state in states if not any(other.startswith(state + "[") for other in states)]


def _replay_count(witness: Trial, repeated: int) -> Trying[tuple[int, int]]:
    """One that always repeats is not tried for long. One that has failed to gets every try."""
    tries, started = 1, real_time()
    while tries < _REPLAYS and (repeated < tries or real_time() - started < _REPLAY_SECONDS):
        (again,) = yield [Order(schedule=witness.schedule)]
        tries, repeated = tries + 1, repeated + (again.key == witness.key)
    return repeated, tries


def _delay_in(trial: Trial) -> float:
    return max((event.delay for event in trial.events), default=0.0)


def _with_least_delay(witness: Trial, base: Order) -> Trying[tuple[Trial, float | None]]:
    """Search again with a bound just below the delay that was used, until the outcome is out of reach."""
    for _ in range(_DELAY_ROUNDS):
        if (delay := _delay_in(witness)) < 0.003:
            break
        faults = (*(fault for fault in base.faults if not fault.startswith("delay")), f"delay={delay * 0.97:.6f}")
        key = witness.key
        reruns = Reruns(
            base._replace(faults=faults),
            Budget(_CHECK_SECONDS / 2, _CHECK_RUNS, None),
            functools.partial(_has_found, key),
        )
        yield from reruns.search()
        if key not in reruns.found or _delay_in(reruns.found[key]) >= delay or reruns.found[key].schedule is None:
            break
        witness = reruns.found[key]
    return witness, _delay_in(witness) or None


def _has_found(key: object, reruns: Reruns) -> bool:
    return key in reruns.found


def _candidates(good: Trial, bad: Trial, suspects: Sequence[Suspect]) -> Iterator[Advice]:
    best = suspects[0]
    yield from for_the_store(sides_of(bad, best))
    own = [each.state for each in suspects if each.early.is_own]
    groups = [exclusive_spans(sides_of(bad, best)), exclusive_spans(sides_of(bad, best, own))]
    spans = dict.fromkeys(advice for pair in itertools.zip_longest(*groups) for advice in pair if advice is not None)
    yield from itertools.islice(spans, _MOST_ADVICE)
    for first, then in ((best.late, best.early), (best.early, best.late)):
        yield from wait_for_the_end(first, then)
    yield from in_order(best.late, best.early, good.events)


def _advise(candidates: Iterator[Advice], base: Order, usual: Trial, witness: Trial) -> Trying[Fix]:
    """The first advice under which no order differs. Advice that a search cannot try is passed on as that."""
    deadline, untried = real_time() + _ADVICE_SECONDS, []
    goal = "no order fails" if witness.has_failed else "every order gives one result"
    seconds = min(max(_CHECK_SECONDS, 25 * witness.seconds), _ADVICE_SECONDS)
    for advice in candidates:
        if not advice.checked_as:
            untried.append(f"{advice.text}. Not checked, since it is no change that a search can make.")
            continue
        if real_time() > deadline:
            break
        order = base._replace(spans=advice.spans, precedence=advice.precedence, rewrites=advice.rewrites)
        reruns = Reruns(order, Budget(seconds, _CHECK_RUNS, None), lambda it: _is_refuted(it, witness))
        yield from reruns.search(shrinks=False)
        if _is_refuted(reruns, witness) or not reruns.found:
            continue
        if reruns.evidence.doubts and reruns.runs < _FEWEST_ORDERS:
            why = reruns.evidence.doubts[0]
            return Fix((), (), (*untried, f"{advice.text}. Not checked, since the search was undecided: {why}."), False)
        if not reruns.evidence.doubts:
            return Fix((), (), (*untried, f"{advice.text}. Checked: with {advice.checked_as}, {goal}."), True)
        tried = plural(reruns.runs, "order")
        text = f"{advice.text}. Checked in part: with {advice.checked_as}, {goal} among the {tried} tried."
        return Fix((), (), (*untried, text), False)
    return Fix((), (), tuple(untried) or (_NO_ADVICE,), False)


def _is_refuted(reruns: Reruns, witness: Trial) -> bool:
    if reruns.waits_for_ever:
        return True
    if witness.has_failed:
        return any(trial.has_failed for trial in (*reruns.found.values(), *reruns.unconfirmed.values()))
    return len(reruns.found) > 1 or any(trial.has_failed for trial in reruns.found.values())
