"""Compares two traced orders, to find the state whose conflicting accesses have changed places."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..agent.places import is_library
from ..core.sites import Site
from .orders import MACHINERY, Held, Lead, NamedAccess, Trial

_SUSPECTS = 4


class Suspect(NamedTuple):
    state: str
    early: NamedAccess  # in the witness; the other order has the two the other way round, or lacks one
    late: NamedAccess
    is_flipped: bool


def identity(access: NamedAccess) -> tuple[object, ...]:
    return access.actor, access.site, access.writes, access.statement


def _differences(good: Trial, bad: Trial) -> dict[str, Suspect]:
    found: dict[str, Suspect] = {}
    for one, other, is_reversed in ((bad, good, False), (good, bad, True)):
        places: dict[object, list[int]] = collections.defaultdict(list)
        for place, access in enumerate(other.analysis.accesses):
            places[identity(access)].append(place)
        by_resource: dict[int, list[NamedAccess]] = collections.defaultdict(list)
        for access in one.analysis.accesses:
            for earlier in reversed(by_resource[access.resource][-20:]):
                if (earlier.actor == access.actor and access.actor) or not (earlier.writes or access.writes):
                    continue
                if earlier.actor not in access.rivals:
                    continue
                theirs, ours = places.get(identity(earlier)), places.get(identity(access))
                is_flipped = bool(
                    theirs and ours and ours[0] < theirs[-1] and not _is_alike(one, other, earlier, access)
                )
                if is_flipped or not (theirs and ours):
                    suspect = Suspect(
                        access.state, *((access, earlier) if is_reversed else (earlier, access)), is_flipped
                    )
                    found[access.state] = max(found.get(access.state, suspect), suspect, key=_weight)
            by_resource[access.resource].append(access)
    return found


def _weight(suspect: Suspect) -> tuple[bool, ...]:
    """A row and its lock have one name."""
    return suspect.early.kind != "row lock", suspect.is_flipped, _has_own_lines(suspect)


def _has_own_lines(suspect: Suspect) -> bool:
    return not any(is_library(each.own_line.file) for each in (suspect.early, suspect.late))


def suspects_in(good: Trial, bad: Trial, cause: Lead | None) -> list[Suspect]:
    """The best comes first: the user's own state, and that whose reversal led the search here."""

    def rank(suspect: Suspect) -> tuple[bool, ...]:
        is_cause = cause is not None and suspect.state == cause.state
        is_own = suspect.early.is_own or suspect.late.is_own
        return (
            suspect.early.kind == MACHINERY,
            not is_own,
            suspect.early.kind in ("row lock", "stream", "server"),
            not _has_own_lines(suspect),
            not suspect.is_flipped and not is_cause,
            not is_cause,
        )

    ranked = sorted(_differences(good, bad).values(), key=rank)
    ranked = [each for each in ranked if rank(each)[0] == rank(ranked[0])[0]]
    # A database's lock changes places whenever its rows do, so it is not named beside them, even as the cause.
    causes = [each for each in ranked if cause and each.state == cause.state and each.early.kind != "row lock"]
    return [each for each in ranked if rank(each)[:3] == rank(ranked[0])[:3] or each in causes][:_SUSPECTS]


def decisive(suspects: Sequence[Suspect], passing: Sequence[Trial], bad: Trial) -> list[Suspect]:
    """Those by which the nearest of the orders that pass differ from the one that fails.

    A counter of requests changes places with the rest, but some order that passes has it as the witness does.
    """
    states = frozenset(each.state for each in suspects)
    differences = {states.intersection(_differences(trial, bad)) for trial in passing}
    differences = differences - {frozenset()} | {states}
    nearest = [each for each in differences if not any(other < each for other in differences)]
    return [each for each in suspects if any(each.state in difference for difference in nearest)]


def _is_alike(one: Trial, other: Trial, first: NamedAccess, second: NamedAccess) -> bool:
    """Whether the two lines take turns in the same way in both runs, as lines in a loop may."""
    wanted = identity(first), identity(second)
    sequences = [
        [identity(access) for access in trial.analysis.accesses if identity(access) in wanted] for trial in (one, other)
    ]
    return sequences[0] == sequences[1]


def unlisted_sides(trial: Trial, suspect: Suspect) -> tuple[NamedAccess, ...]:
    """Those of its two accesses that the trial did not make, or made with no race."""
    listed = {identity(access) for access in trial.analysis.accesses}
    return tuple(access for access in (suspect.early, suspect.late) if identity(access) not in listed)


def sides_of(trial: Trial, suspect: Suspect, states: Sequence[str] = ()) -> list[list[NamedAccess]]:
    """Each actor's accesses to the state."""
    wanted = {suspect.state, *states}
    table = suspect.state.partition("[")[0] if suspect.early.kind == "table" else None
    accesses = [
        access
        for access in trial.analysis.accesses
        if access.kind != "row lock" or suspect.early.kind == "row lock"
        if access.state in wanted or (access.kind == "table" and access.state.partition("[")[0] == table)
    ]
    sides = []
    for own in (suspect.early, suspect.late):
        side = [access for access in accesses if access.actor == own.actor and (own.actor or access.site == own.site)]
        sides.append(side if any(identity(access) == identity(own) for access in side) else [*side, own])
    return sides


def is_about_timing(good: Trial, suspects: Sequence[Suspect]) -> bool:
    """Whether one side is a line that comes straight after a sleep and only reads, as a test's check does."""
    for access in (suspects[0].early, suspects[0].late) if suspects else ():
        own = [event for event in good.events if event.lane == access.who and event.file]
        outermost = access.stack[0] if access.stack else access.site
        waits = [
            Site(event.file, event.line)
            for event in own
            if event.file == outermost.file and event.line < outermost.line
        ]
        is_the_test = access.who.split()[-1].startswith("test") or access.who == "the main thread"
        if is_the_test and waits and "sleep(" in waits[-1].source and not is_library(outermost.file):
            return True
    return False


def lock_cycle(locks: Sequence[Held]) -> list[tuple[Held, Held]]:
    """Each lock that is held, with the one that its holder waits for."""
    waits = {each.who: each for each in locks if each.until is None and each.is_waiting}
    holders = {each.lock: each for each in locks if each.until is None and not each.is_waiting}
    for start in waits.values():
        chain, wanted = dict[Hashable, tuple[Held, Held]](), start
        while (held := holders.get(wanted.lock)) is not None and held.who in waits and held.lock not in chain:
            wanted = waits[held.who]
            chain[held.lock] = held, wanted
        if wanted.lock in chain:
            cycle = list(chain.values())[list(chain).index(wanted.lock) :]
            if len({held.name for held, _ in cycle}) < len(cycle):  # each holds its own `source.lock`
                return cycle
            return [(held, wanted._replace(name=holders[wanted.lock].name)) for held, wanted in cycle]
    return []


def is_split(trial: Trial, suspect: Suspect) -> bool:
    """Whether one side writes the state between the other's read and its write, as in a lost update."""
    has_read: set[str] = set()
    is_stale: set[str] = set()
    for access in trial.analysis.accesses:
        if access.state != suspect.state or access.actor not in (suspect.early.actor, suspect.late.actor):
            continue
        if not access.writes:
            has_read.add(access.actor)
        elif access.actor in is_stale:
            return True
        else:
            has_read.discard(access.actor)
            is_stale |= has_read
    return False
