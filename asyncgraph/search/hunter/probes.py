"""The runs that try a lead the other way round at once, where the prover would come to that late or never."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Hashable, Iterator
from typing import Any, cast

from ...core.sites import Site
from ...watch.names import is_machinery, is_outside, is_own, state_name
from ...watch.parts import OUTPUTS, SeenAccess
from ..dpor.backtracking import Request
from ..dpor.deliveries import Reversal, Reverser, inject, target_at
from ..dpor.events import Event, Run
from ..dpor.races import HappensBefore, Race
from ..dpor.requests import second_of
from ..dpor.sections import Section, Sections
from ..leads import Leads
from ..orders import Hold, Lead

_TRIED_ONCE = re.compile(r"(anyio|trio)\.\S+ \w*(Lock|Semaphore|Limiter|Memory)")  # soft, but a library's to get right
_FAULT_PROBES = 12
_RACES_TO_STEP_BACK_FROM, _STEPS_BACK = 4, 8
_HUNTED_ARRIVALS = 2  # at one point, so that a loop does not multiply the runs


def _probe(reversal: object, lead: Lead) -> list[Request]:
    return [Request(reversal, lead, is_probe=True)] if isinstance(reversal, Reversal) else []


def of_races(requests: list[Request], reverser: Reverser) -> Iterator[Request]:
    """The prover moves a delivery by as little as it can, which may take several runs to reverse a race."""
    seen = set()
    for reversal, lead, race, *_ in requests if reverser.run.has_loop else ():
        if race is not None and lead is not None and lead not in seen:
            seen.add(lead)
            forced = reverser.force(race.first, second_of(race))
            yield from _probe(forced, lead) if forced != reversal else ()


def of_stale_reads(run: Run, order: HappensBefore, reverser: Reverser) -> Iterator[Request]:
    """One actor reads a table or a key and later writes it. It stops before that write until another has read it too.

    A request's statements may all have one line of the user's, and its last ones order the earlier. So the prover can
    take many runs to come to the pair that matters.
    """
    uses: dict[Hashable, list[tuple[Event, SeenAccess]]] = collections.defaultdict(list)
    for event in run.events:
        for access in event.accesses:
            if access.hook.kind == "statement" and cast("Any", access.resource[0])[0] in ("table", "key"):
                uses[access.resource[0]].append((event, access))
    for state, some in uses.items():
        readers = {event.actor: event for event, access in reversed(some) if not access.writes}
        writes = [(event, access) for event, access in some if access.writes and event.actor in readers]
        stale = next(((event, access) for event, access in writes if readers[event.actor].index < event.index), None)
        if stale is None:
            continue
        held, write = stale
        for event, read in some:
            is_free = event.index > held.index and not order.caused_by[event.index] >> held.index & 1
            if is_free and not read.writes and event.actor != held.actor:
                lead = Lead(write.hook.site, read.hook.site, state_name(write, read), True, f"stale {state}")
                yield from _probe(reverser.force(held, target_at(event.segment, event.point)), lead)
                break


def hidden_races(run: Run, races: list[Race], sections: Sections) -> list[Race]:
    """The user's own, which the prover would come to only after reversing the libraries' races that order them."""
    if all(any(map(is_own, race.accesses)) for race in races):
        return []

    def locks_held(event: Event) -> set[Hashable]:
        return {each.use.lock for each in sections.open_at.get(event, ()) if each.attempt.actor == event.actor}

    known = {(race.first, race.second) for race in races if any(map(is_own, race.accesses))}
    return [
        race
        for race in HappensBefore(run, None, only_own=True).races
        if (race.first, race.second) not in known and race.first.index < race.second.index
        if not is_machinery(race.accesses[0]) and locks_held(race.first).isdisjoint(locks_held(race.second))
    ]


def of_hidden_races(races: list[Race], reverser: Reverser, leads: Leads) -> Iterator[Request]:
    seen = set()
    for race in races:
        if (lead := leads.of(*race.accesses)) not in seen:
            seen.add(lead)
            yield from _probe(reverser.force(race.first, second_of(race)), lead)


def of_lock_cycles(sections: Sections, order: HappensBefore, reverser: Reverser, leads: Leads) -> Iterator[Request]:
    """One takes its outer lock and stops before the inner, until another on the cycle has taken that."""
    # Of each actor's nestings at one place, the first and the last are kept.
    places: dict[object, list[tuple[Section, Section]]] = collections.defaultdict(list)
    for outer, inner in sections.cycles:
        places[inner.use.holder, outer.use.hook, inner.use.hook][1:] = [(outer, inner)]
    nestings, seen = [pair for pairs in places.values() for pair in pairs], set()
    for (_, inner), (rival, _) in itertools.product(nestings, nestings):
        if inner.use.lock == rival.use.lock and inner.use.holder is not rival.use.holder:
            early, late = sorted((inner, rival), key=lambda section: section.attempt.index)
            lead = leads.of(early.access, late.access)._replace(is_own=True)
            if lead not in seen and not order.caused_by[late.attempt.index] >> early.attempt.index & 1:
                probes = _probe(
                    reverser.force(early.attempt, target_at(late.attempt.segment, late.attempt.point)), lead
                )
                seen.update([lead] if probes else [])
                yield from probes


def of_faults(run: Run) -> Iterator[Request]:
    """The turns after a delivery are where a fault can meet a wake-up, and the delivery is where the body waits."""
    for key, offers in run.recording.fault_offers.items():
        picks = [pick for pick in offers if pick.kind != "Tick" and pick in run]
        for number, pick in list(enumerate(picks[:-1], 1))[:: max(len(picks) // _FAULT_PROBES, 1)]:
            yield from _probe(inject(key, pick), Lead(Site(key, number), Site(key, 0), "a fault", True))


def of_soft_races(races: list[Race], reverser: Reverser) -> Iterator[Request]:
    """An output that the run never reads, and the insides of anyio's and trio's primitives, are tried once."""
    seen = set()
    for race in races:
        one, other = (access.hook for access in race.accesses)
        access, second = race.accesses[0], second_of(race)
        if (one, other) in seen:
            continue
        if is_outside(access) and access.resource[0][0] in OUTPUTS:  # type: ignore[index]
            probes = _probe(reverser.force(race.first, second), Lead(one.site, other.site, state_name(access), True))
        elif _TRIED_ONCE.match(f"{one.function.module} {one.function.qualname}"):
            reverser.recording.limits[
                f"the locks and streams of {one.site.package} are right in the orders not tried"
            ] = None
            what = f"{one.function.qualname} {other.function.qualname}"
            lead = Lead(Site(one.function.file, 0), Site(other.function.file, 0), what, False)
            probes = _probe(reverser.force(race.first, second), lead)
            # A primitive is most often wrong about one who comes between a release and the wake-up that follows.
            probes += _probe(reverser.reverse(race.first, second), lead._replace(state=f"{what}, in one turn"))
        else:
            seen.add((one, other))
            continue
        seen.update([(one, other)] if len(probes) == 2 - is_outside(access) else [])
        yield from probes


def earlier_pauses(races: list[Race], reverser: Reverser) -> tuple[Hold, ...]:
    """A race is with a thread's last access to an object. The fault is often in the few just before that."""
    found: list[tuple[int, Hold]] = []
    for race in races[:_RACES_TO_STEP_BACK_FROM]:
        thing, first = race.accesses[0].resource[0], race.first
        events = [
            event
            for event in reverser.run.events[max(first.index - _STEPS_BACK, 0) : first.index]
            if event.actor == first.actor and event.point and any(each.resource[0] == thing for each in event.accesses)
        ]
        for distance, event in enumerate(reversed(events)):
            if isinstance(reversal := reverser.reverse(event, second_of(race)), Reversal):
                found.append((distance, reversal.hold))
    return tuple(dict.fromkeys(hold for _, hold in sorted(found, key=lambda each: each[0])))


def crowded_points(run: Run, races: list[Race]) -> list[tuple[str, int]]:
    """Where several threads race, and where they go next: a label, and the number of the arrival there."""
    threads = [event for event in run.events if event.point is not None and event.segment.loop is None]
    if len({event.process for event in threads}) < 3:
        return []
    crowds = collections.Counter((event.point.label, event.point.arrival) for event in threads if event.point)
    events = [
        event for race in races for event in (*race[:2], *run.events[race.first.index + 1 : race.first.index + 2])
    ]
    points = dict.fromkeys((event.point.label, event.point.arrival) for event in events if event.point)
    return [point for point in points if crowds[point] > 1 and point[1] <= _HUNTED_ARRIVALS]
