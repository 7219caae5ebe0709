"""Names the race behind two outcomes of a program, and finds advice that ends it.

Both orders are replayed with every access traced. The state whose conflicting accesses come in another order in the two
is the suspect. Advice is then enforced, and the program is searched again.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..agent.places import is_library
from ..core.race import Fix, Race, RaceAccess
from ..core.schedule import parse_schedule
from ..core.sites import Site
from ..core.text import plural
from ..runtime.clock import real_time
from .advice import Advice, exclusive_spans, in_order, lock_order
from .budget import Budget
from .orders import Held, Lead, Margin, Order, Touch, Trial, Trying
from .rerun import Reruns
from .store_advice import for_the_store

_REPLAYS, _REPLAY_SECONDS = 10, 2.0
_CHECK_SECONDS, _ADVICE_SECONDS, _CHECK_RUNS = 4.0, 15.0, 2_000
_SUSPECTS, _MOST_ACCESSES, _MOST_ADVICE = 4, 6, 8
_DELAY_ROUNDS = 4
_FEWEST_ORDERS = 5


class ProgramRace(Race):
    """A race between tasks or threads. It holds plain values, so that it can cross to another process."""

    def __init__(self, code: str, resources: Sequence[str], accesses: Sequence[RaceAccess], decides: str) -> None:
        self.code, self.resources, self.accesses = code, tuple(resources), tuple(accesses)
        self.severity = "note" if code in ("overwritten", "timing") else "state"
        self.kind = "lock" if code == "deadlock" else "state"
        self._decides = decides  # what follows the state's name in the headline
        self._fix = Fix((), (), (), False)
        self._remarks: list[str] = []
        self._replays = 0, 0
        self._witness: Trial | None = None  # traced in detail, as is the order that it differs from
        self._usual: Trial | None = None
        self._leans_on_timing = False

    @property
    def fix(self) -> Fix:
        return self._fix

    @property
    def _lanes(self) -> set[str]:
        return {access.actor for access in self.accesses}

    def __str__(self) -> str:
        from .diagnostics import race_text

        return race_text(self)

    def __repr__(self) -> str:
        return f"<Race ({self.code}) on {self.resources[0]!r}>"


class _Suspect(NamedTuple):
    state: str
    early: Touch  # in the witness; the other order has the two the other way round, or lacks one
    late: Touch
    is_flipped: bool


def explain(reruns: Reruns, advises: bool = True, most: int = 2) -> Trying[list[ProgramRace]]:
    """The races behind the outcomes that a search has found, and its notes."""
    outcomes = sorted(reruns.found.values(), key=lambda trial: (trial.has_failed, (trial.schedule or "").count("+")))
    races: list[ProgramRace] = []
    others = sorted(outcomes[1:], key=lambda trial: not trial.has_failed)
    for witness in [each for each in others if each.has_failed][:most] or others[:1]:
        race = yield from race_between(
            outcomes[0], witness, reruns.base, reruns.causes.get(witness.key), advises and not races
        )
        if race is not None and all(race.resources[:1] != known.resources[:1] for known in races):
            races.append(race)
            if race._witness is not None:
                reruns.found[witness.key] = witness._replace(
                    events=race._witness.events, schedule=race.schedule, replays=race._replays
                )
    if len(outcomes) == 1:
        races += [_overwritten(*note) for note in reruns.overwritten.values()]
        races += [_timing(margin) for margin in reruns.margins[:3] if margin.state and margin.is_own]
    return races


def race_between(
    usual: Trial, witness: Trial, base: Order, cause: Lead | None, advises: bool
) -> Trying[ProgramRace | None]:
    if usual.schedule is None or witness.schedule is None:
        return None
    least_delay = None
    if advises and "delay" in getattr(parse_schedule(witness.schedule), "faults", ()):
        witness, least_delay = yield from _with_least_delay(witness, base)
    assert witness.schedule is not None
    good, bad = yield [Order(schedule=trial.schedule, is_detailed=True) for trial in (usual, witness)]
    suspects, cycle = _suspects(good, bad, cause), _cycle(bad.analysis.locks) if "deadlock" in witness.ending else []
    decides = f"the order decides whether {witness.ending}" if witness.ending else "the order decides the result"
    if cycle:
        race, candidates = _deadlock(cycle), lock_order(cycle)
    elif suspects:
        sides = _sides(bad, suspects[0])
        race = ProgramRace("result", [each.state for each in suspects], _accesses(sides, bad), decides)
        race.kind = suspects[0].early.kind
        candidates = _candidates(good, bad, suspects)
        if (made := suspects[0].early.made_at) is not None:
            race._remarks.append(f"the object was made at {made}")
    else:
        race, candidates = _unnamed(bad, decides), iter(())
    race.schedule, race._usual, race._witness = witness.schedule, good, bad
    if len(bad.events) > 1000:  # the story was cut short, so it is told again for those who matter
        focus = tuple({touch.actor for touch in bad.analysis.touches if touch.who in race._lanes})
        race._usual, race._witness = yield [
            Order(schedule=each.schedule, is_detailed=True, focus=focus) for each in (usual, witness)
        ]
    if least_delay is not None:
        race._remarks.append(f"the least delay that breaks it is {least_delay * 1000:.3g} ms")
    race._leans_on_timing = not cycle and _is_about_timing(good, suspects)
    race._replays = yield from _replay_count(witness, int(bad.key == witness.key))
    race._fix = (yield from _advise(candidates, base, usual, witness)) if advises else Fix((), (), (), False)
    return race


def _replay_count(witness: Trial, repeated: int) -> Trying[tuple[int, int]]:
    """One that always repeats is not tried for long. One that has failed to gets every try."""
    tries, started = 1, real_time()
    while tries < _REPLAYS and (repeated < tries or real_time() - started < _REPLAY_SECONDS):
        (again,) = yield [Order(schedule=witness.schedule)]
        tries, repeated = tries + 1, repeated + (again.key == witness.key)
    return repeated, tries


def _delay_in(trial: Trial) -> float:
    delays = [
        event.text.split(" ms")[0].rpartition(" ")[2]
        for event in trial.events
        if event.text.startswith("fault 'delay'") and " ms" in event.text
    ]
    return max(map(float, delays), default=0.0) / 1000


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


def _identity(touch: Touch) -> tuple[object, ...]:
    return touch.actor, touch.site, touch.writes, touch.statement


def _suspects(good: Trial, bad: Trial, cause: Lead | None) -> list[_Suspect]:
    """The best comes first: the user's own state, and that whose reversal led the search here."""
    found: dict[str, _Suspect] = {}
    for one, other, is_reversed in ((bad, good, False), (good, bad, True)):
        places: dict[object, list[int]] = collections.defaultdict(list)
        for place, touch in enumerate(other.analysis.touches):
            places[_identity(touch)].append(place)
        by_resource: dict[int, list[Touch]] = collections.defaultdict(list)
        for touch in one.analysis.touches:
            for earlier in reversed(by_resource[touch.resource][-20:]):
                if (earlier.actor == touch.actor and touch.actor) or not (earlier.writes or touch.writes):
                    continue
                if earlier.actor not in touch.rivals:
                    continue
                theirs, ours = places.get(_identity(earlier)), places.get(_identity(touch))
                is_flipped = bool(
                    theirs and ours and ours[0] < theirs[-1] and not _is_alike(one, other, earlier, touch)
                )
                known = found.get(touch.state)
                if (is_flipped or not (theirs and ours)) and (known is None or (is_flipped and not known.is_flipped)):
                    found[touch.state] = _Suspect(
                        touch.state, *((touch, earlier) if is_reversed else (earlier, touch)), is_flipped
                    )
            by_resource[touch.resource].append(touch)

    def rank(suspect: _Suspect) -> tuple[bool, ...]:
        is_cause = cause is not None and suspect.state == cause.state
        is_own = suspect.early.is_own or suspect.late.is_own
        return (
            not is_own,
            suspect.state.startswith("the ") or suspect.early.kind == "row lock",
            not suspect.is_flipped and not is_cause,
            not is_cause,
        )

    ranked = sorted(found.values(), key=rank)
    return [each for each in ranked if rank(each)[:2] == rank(ranked[0])[:2] or rank(each)[3] is False][:_SUSPECTS]


def _is_alike(one: Trial, other: Trial, first: Touch, second: Touch) -> bool:
    """Whether the two lines take turns in the same way in both runs, as lines in a loop may."""
    wanted = _identity(first), _identity(second)
    sequences = [
        [_identity(touch) for touch in trial.analysis.touches if _identity(touch) in wanted] for trial in (one, other)
    ]
    return sequences[0] == sequences[1]


def _sides(trial: Trial, suspect: _Suspect, states: Sequence[str] = ()) -> list[list[Touch]]:
    """Each actor's accesses to the state."""
    touches = [touch for touch in trial.analysis.touches if touch.state == suspect.state or touch.state in states]
    sides = []
    for own in (suspect.early, suspect.late):
        side = [touch for touch in touches if touch.actor == own.actor and (own.actor or touch.site == own.site)]
        sides.append(side if any(_identity(touch) == _identity(own) for touch in side) else [*side, own])
    return sides


def _accesses(sides: list[list[Touch]], trial: Trial) -> list[RaceAccess]:
    places = {touch: place for place, touch in enumerate(trial.analysis.touches)}
    distinct = {_identity(touch): touch for touch in reversed([*sides[0], *sides[1]])}.values()
    writing = {(touch.actor, touch.site, touch.statement or touch.moment) for touch in distinct if touch.writes}
    shown = [
        touch
        for touch in distinct
        if touch.writes or (touch.actor, touch.site, touch.statement or touch.moment) not in writing
    ]
    shown = sorted(shown, key=lambda touch: places.get(touch, len(places)))
    if len(shown) > _MOST_ACCESSES:  # keep those around the first change of actor
        turn = next((place for place, touch in enumerate(shown) if touch.actor != shown[0].actor), 0)
        shown = shown[max(turn - 2, 0) :][:_MOST_ACCESSES]
    accesses = []
    for place, touch in enumerate(shown):
        action = "writes it" if touch.writes else "reads it"
        actors_before = {each.actor for each in shown[:place]} - {touch.actor}
        if touch not in places:
            action = f"would {action.replace('s it', ' it')} later"
        elif (
            any(each.actor in actors_before for each in shown[place:] if each in places)
            and shown[place - 1].actor != touch.actor
        ):
            action += " meanwhile"
        accesses.append(_as_access(touch, action))
    return accesses


def _as_access(touch: Touch | Held, action: str) -> RaceAccess:
    called_from = touch.stack[-1] if touch.stack and touch.stack[-1] != touch.site else None
    resource, statement = (touch.state, touch.statement) if isinstance(touch, Touch) else (touch.name, "")
    return RaceAccess(None, action, resource, (), False, touch.who, *touch.site, called_from, statement)


def _candidates(good: Trial, bad: Trial, suspects: Sequence[_Suspect]) -> Iterator[Advice]:
    best = suspects[0]
    yield from for_the_store(_sides(bad, best))
    own = [each.state for each in suspects if each.early.is_own]
    groups = [exclusive_spans(_sides(bad, best)), exclusive_spans(_sides(bad, best, own))]
    spans = dict.fromkeys(advice for pair in itertools.zip_longest(*groups) for advice in pair if advice is not None)
    yield from itertools.islice(spans, _MOST_ADVICE)
    yield in_order(best.late, best.early)


def _advise(candidates: Iterator[Advice], base: Order, usual: Trial, witness: Trial) -> Trying[Fix]:
    """The first advice under which no order differs. Advice that a search cannot try is passed on as that."""
    deadline, untried, unproven = real_time() + _ADVICE_SECONDS, [], None
    goal = "no order fails" if witness.has_failed else "every order gives one result"
    seconds = min(max(_CHECK_SECONDS, 25 * witness.seconds), _ADVICE_SECONDS)
    for advice in candidates:
        if not advice.checked_as:
            untried.append(f"{advice.text}. Not checked, since it changes the server.")
            continue
        if real_time() > deadline:
            break
        order = base._replace(spans=advice.spans, precedence=advice.precedence, rewrites=advice.rewrites)
        reruns = Reruns(order, Budget(seconds, _CHECK_RUNS, None), lambda it: _is_refuted(it, witness))
        yield from reruns.search(shrinks=False)
        if _is_refuted(reruns, witness) or not reruns.found:
            continue
        if reruns.evidence.doubts and reruns.runs < _FEWEST_ORDERS:
            return Fix(
                (), (), (*untried, f"{advice.text}. Not checked, since there was no time to search again."), False
            )
        if not reruns.evidence.doubts:
            return Fix((), (), (*untried, f"{advice.text}. Checked: with {advice.checked_as}, {goal}."), True)
        tried = plural(reruns.runs, "order")
        unproven = f"{advice.text}. Checked in part: with {advice.checked_as}, {goal} among the {tried} tried."
        break
    return Fix(
        (),
        (),
        (*untried, unproven or "no advice could be verified; the story below shows the order to rule out."),
        False,
    )


def _is_refuted(reruns: Reruns, witness: Trial) -> bool:
    if witness.has_failed:
        return any(trial.has_failed for trial in (*reruns.found.values(), *reruns.unconfirmed.values()))
    return len(reruns.found) > 1 or any(trial.has_failed for trial in reruns.found.values())


def _cycle(locks: Sequence[Held]) -> list[tuple[Held, Held]]:
    """Each lock that is held, with the one that its holder waits for."""
    waits = {each.who: each for each in locks if each.until is None and each.is_waiting}
    holders = {each.lock: each for each in locks if each.until is None and not each.is_waiting}
    for start in waits.values():
        chain, wanted = dict[int, tuple[Held, Held]](), start
        while (held := holders.get(wanted.lock)) is not None and held.who in waits and held.lock not in chain:
            wanted = waits[held.who]
            chain[held.lock] = held, wanted
        if wanted.lock in chain:
            cycle = list(chain.values())[list(chain).index(wanted.lock) :]
            return [(held, wanted._replace(name=holders[wanted.lock].name)) for held, wanted in cycle]
    return []


def _deadlock(cycle: list[tuple[Held, Held]]) -> ProgramRace:
    names = {held.lock: held.name for held, _ in cycle}
    accesses = []
    for held, wanted in cycle:
        accesses += [_as_access(held, f"holds {held.name}"), _as_access(wanted, f"waits for {names[wanted.lock]}")]
    return ProgramRace("deadlock", list(names.values()), accesses, "each is held by one who waits for another")


def _unnamed(bad: Trial, decides: str) -> ProgramRace:
    """No state that was watched tells the two apart, so the report points at the reorderings themselves."""
    marks = [event for event in bad.events if event.is_reordering][:2]
    accesses = [
        RaceAccess(None, event.text, "", actor="", file=event.file, line=event.line) for event in marks if event.file
    ]
    is_a_fault = any(event.text.startswith("fault") for event in marks)
    race = ProgramRace(
        "result", ["the moment of the fault" if is_a_fault else "state that was not seen"], accesses, decides
    )
    for held in (each for each in bad.analysis.locks if each.until is None and "deadlock" in bad.ending):
        race.accesses += (_as_access(held, f"{'waits for' if held.is_waiting else 'holds'} {held.name}"),)
    return race


def _is_about_timing(good: Trial, suspects: Sequence[_Suspect]) -> bool:
    """Whether one side is a line that comes straight after a sleep and only reads, as a test's check does."""
    for touch in (suspects[0].early, suspects[0].late) if suspects else ():
        own = [event for event in good.events if event.lane == touch.who and event.file]
        outermost = touch.stack[0] if touch.stack else touch.site
        waits = [
            Site(event.file, event.line)
            for event in own
            if event.file == outermost.file and event.line < outermost.line
        ]
        is_the_test = touch.who.split()[-1].startswith("test") or touch.who == "the main thread"
        if is_the_test and waits and "sleep(" in waits[-1].source and not is_library(outermost.file):
            return True
    return False


def _plain_access(site: Site, state: str, action: str) -> RaceAccess:
    return RaceAccess(None, action, state, file=site.file, line=site.line)


def _overwritten(state: str, read: Site, between: Site, write: Site) -> ProgramRace:
    actions = (read, "one reads it"), (between, "another writes it meanwhile"), (write, "the first overwrites that")
    accesses = [_plain_access(site, state, action) for site, action in actions]
    return ProgramRace("overwritten", [state], accesses, "a change can be overwritten, although the outcome hides it")


def _timing(margin: Margin) -> ProgramRace:
    assert margin.first is not None and margin.second is not None
    actions = (margin.first, "comes first"), (margin.second, f"comes {margin.seconds * 1000:.3g} ms later")
    accesses = [_plain_access(site, margin.state, action) for site, action in actions]
    return ProgramRace("timing", [margin.state], accesses, "only the clock orders these two accesses")
