"""Puts a pair's finding together: the row or key, both requests' statements, and a story of the order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..core.race import RaceAccess
from ..core.stories import StoryLine
from ..core.text import shorten
from ..search.orders import Trial
from ..search.program_races import ProgramRace
from .messages import Outcome
from .oracle import Difference, Harm
from .overlap import Overlap, Witness
from .steps import Touch, conflicting, shown_text, touches_in, verb_of

CODE = "request"
_LANES = ("request 1", "request 2")


class Window(NamedTuple):
    """The request that was held has touched the state, and the other has used it before the first was done."""

    opened: Touch
    others: Sequence[Touch]  # the other request's, of that state
    closed: Touch | None  # the first one's next write, of that state if it makes one


def window_in(witness: Witness) -> Window | None:
    """Orders are tried from the earliest pause on, so the last conflict before the pause is the one that decides."""
    touches = touches_in(witness.outcome.steps)
    own, others = ([each for each in touches if each.step.who == who] for who in (0, 1))
    shared = conflicting(own, others)
    if not shared:
        return None
    before = [each for each in shared if each.step.position < witness.order.pauses[0]] or shared[:1]
    of_tables = [each for each in before if each.state in witness.difference.tables and not each.writes]
    opened = (of_tables if witness.difference.harm is Harm.WARNING and of_tables else before)[-1]
    later = [each for each in own[own.index(opened) + 1 :] if each.writes and not each.is_a_commit]
    closed = next((each for each in later if each.state == opened.state), next(iter(later), None))
    return Window(opened, [each for each in others if each.state == opened.state and not each.is_a_commit], closed)


def new_race(
    overlap: Overlap, difference: Difference, states: Sequence[str], accesses: Sequence[RaceAccess]
) -> ProgramRace:
    race = ProgramRace(CODE, states, accesses, f"with {overlap.pair.name} at once, {difference.text}")
    race.severity, race._replays = "warning" if difference.harm is Harm.WARNING else race.severity, (2, 2)
    return race


def race_of(overlap: Overlap, witness: Witness, window: Window | None) -> ProgramRace:
    states = [window.opened.name] if window is not None else []
    states += [table for table in witness.difference.tables if table.isidentifier() and table != "Redis"]
    states = [each for each in states if not any(other.startswith(f"{each}[") for other in states)]
    routes = [overlap.requests[who].route for who in witness.order.requests]
    race = new_race(overlap, witness.difference, states or ["state in the process"], _accesses(window, routes))
    race.schedule = str(overlap.schedule_of(witness.order))
    race.kind = "table" if window is None or window.opened.is_of_a_table else "key"
    shown = {window.opened.state, *witness.difference.tables} if window is not None else set()
    race._witness, race._usual = (
        _as_a_trial(outcome, routes, shown)
        for outcome in (witness.outcome, overlap.oracle.serial(witness.order.requests))
    )
    return race


def _accesses(window: Window | None, routes: Sequence[str]) -> list[RaceAccess]:
    if window is None:
        return []
    theirs = {each.writes: each for each in reversed(window.others)}
    theirs |= {each.writes: each for each in window.others if each.step.line == window.opened.step.line}
    touches = [window.opened, *(theirs[writes] for writes in (False, True) if writes in theirs)]
    by_line: dict[object, list[Touch]] = {}
    for touch in filter(None, [*touches, window.closed]):
        by_line.setdefault((touch.step.line, touch.state, touch.writes, verb_of(touch.step.text)), []).append(touch)
    accesses = []
    for alike in by_line.values():
        (step, state, writes, *_), is_both = alike[0], len({each.step.who for each in alike}) > 1
        action = (
            f"{'write' if writes else 'read'}{'' if is_both else 's'} {'it' if state == window.opened.state else state}"
        )
        actor = "both" if is_both else _LANES[step.who] + ("" if routes[0] == routes[1] else f", {routes[step.who]},")
        file, line = step.line or ("", 0)
        called_from = step.own_line if step.own_line != step.line else None
        accesses.append(
            RaceAccess(None, action, alike[0].name, (), False, actor, file, line, called_from, shown_text(step))
        )
    return accesses


def _as_a_trial(outcome: Outcome, routes: Sequence[str], states: set[str]) -> Trial:
    """Only for its story, which has the steps on these states."""
    steps = {id(each.step): each.step for each in touches_in(outcome.steps) if each.state in states}
    events = [
        StoryLine(_LANES[step.who], f"sends {shorten(' '.join(shown_text(step).split()), 90)}", *(step.line or ("", 0)))
        for step in steps.values()
    ]
    events += [StoryLine(_LANES[who], f"{each.status} ({routes[who]})") for who, each in enumerate(outcome.answers)]
    return Trial(None, None, False, events=[event._replace(moment=moment) for moment, event in enumerate(events)])
