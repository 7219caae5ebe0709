"""What the page shows of a program's race: its lines, its advice, and the order that fails beside one that does not."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

from ..agent.places import is_library
from ..core.race import RaceAccess
from ..core.sites import Site
from ..core.stories import StoryLine
from ..core.text import plural, shorten
from ..search.details import MOST_ACCESSES
from ..search.diagnostics import headline, remarks_on
from ..search.orders import Held, Trial
from ..search.program_races import ProgramRace

_STEPS, _STEPS_BEFORE_PARTING, _LANES = 600, 100, 6

Row = tuple[StoryLine, str]  # with its mark, such as "write" or "lock"


def race_view(race: ProgramRace, command: str | None) -> dict[str, Any]:
    trials = [trial for trial in (race._witness, race._usual) if trial]
    shown = timelines(trials, race._lanes, race.resources)
    return {
        "label": race._label,
        "headline": headline(race),
        "lines": _lines_of([access._as_told for access in race.accesses]),
        "remarks": remarks_on(race),
        "advice": list(race.fix.advice),
        "isNote": race._is_note,
        "command": command,
        "timelines": [each | {"title": title} for each, title in zip(shown, _titles(race), strict=False)],
    }


def _titles(race: ProgramRace) -> tuple[str, str]:
    if race.code == "request" and race.kind != "state":
        return "Both at once", "One after the other"
    if race._witness is not None and race._witness.has_failed:
        return "The order that fails", "An order that passes"
    return "The order that is described", "An order with another result"


def _lines_of(accesses: Sequence[RaceAccess]) -> list[dict[str, Any]]:
    """Each line comes once, with all who run it, so that a small screen has room for the advice too."""
    lines: dict[object, dict[str, Any]] = {}
    for access in accesses:
        site, caller = access._site, access.called_from
        details = [shorten(site.source, 160)] if site else []
        details += [shorten(" ".join(access.statement.split()), 200)] if access.statement else []
        details += [f"called from {caller.brief}: {shorten(caller.source, 100)}"] if caller else []
        line = {"where": site.brief if site else "", "path": str(site or ""), "details": details, "actions": []}
        lines.setdefault((site, access.statement), line)["actions"].append(f"{access.actor} {access.action}".strip())
    return list(lines.values())


def timelines(
    trials: Sequence[Trial], racing: Collection[str] = (), states: Collection[str] = ()
) -> list[dict[str, Any]]:
    """With `states`, the accesses to them are marked, and only the `racing` lanes are shown. All else is counted."""
    stories = [_rows(trial, racing, states) for trial in trials]
    everyone = list(dict.fromkeys(event.lane for rows in stories for event, _ in rows if not event.is_reordering))
    own = {event.lane for rows in stories for event, _ in rows if event.file and not is_library(event.file)}
    lanes = [lane for lane in everyone if lane in racing or (lane in own and not states)]
    if len(lanes) > _LANES:
        lanes = [lane for lane in everyone if lane in racing]
    lanes = lanes or [lane for lane in everyone if lane in own][:_LANES] or everyone[:_LANES]
    stories = [[row for row in rows if _is_about(row[0], lanes, everyone)] for rows in stories]
    skipped = max(_shared_start(stories) - _STEPS_BEFORE_PARTING, 0) if len(stories) > 1 else 0
    shown = []
    for trial, rows in zip(trials, stories, strict=True):
        more = []
        if len(lanes) < len(everyone):
            more.append(f"Other tasks and threads, folded away: {len(everyone) - len(lanes):,}.")
        if skipped:
            more.append(f"Left out: {plural(skipped, 'earlier step')}, alike in each order.")
        if len(rows) > skipped + _STEPS:
            more.append(f"Left out: {plural(len(rows) - skipped - _STEPS, 'later step')}.")
        if states and len(trial.analysis.accesses) > MOST_ACCESSES:
            more.append(f"Accesses after the first {MOST_ACCESSES:,} may not be marked.")
        events = [
            {"lane": event.lane, "text": event.text, "isReordering": event.is_reordering, "mark": mark}
            | {"source": Site(event.file, event.line).source}
            for event, mark in rows[skipped : skipped + _STEPS]
        ]
        shown.append({"events": events, "lanes": lanes, "skipped": skipped, "more": " ".join(more)})
    return shown


def _rows(trial: Trial, lanes: Collection[str], states: Collection[str]) -> list[Row]:
    rows = [((event.moment, math.inf, 0), event, "") for event in trial.events]  # a step is told at its end
    accesses = [each for each in trial.analysis.accesses if each.state in states and each.who in lanes]
    written = {(each.state, each.told_at) for each in accesses if each.writes and each.kind == "file"}
    for access in accesses:
        if not access.writes and (access.state, access.told_at) in written:  # to write a file, one looks it up
            continue
        verb, mark = ("writes", "write") if access.writes else ("reads", "read")
        if access.kind == "row lock":
            verb, mark = "takes or releases the lock on", "row-lock"
        event = StoryLine(access.who, f"{verb} {access.state}", *access.told_at)
        rows.append(((access.moment, access.serial, 1), event, mark))
    for held in _locks_that_matter(trial.analysis.locks, lanes):
        verb, mark = ("waits for", "wait") if held.is_waiting else ("takes", "lock")
        rows.append(((held.since, held.serials[0], 0), StoryLine(held.who, f"{verb} {held.name}", *held.site), mark))
        if held.until is not None:
            rows.append(((held.until, held.serials[1], 2), StoryLine(held.who, f"releases {held.name}"), "unlock"))
    told: list[Row] = []
    in_order = ((event, mark) for _, event, mark in sorted(rows, key=lambda row: row[0]))
    for (event, mark), alike in itertools.groupby(in_order):
        count = len(list(alike))
        last, last_mark = told[-1] if told else (event, "")
        if event.ending and last_mark and last.lane == event.lane:  # the marked rows have told how the step went
            told += [] if last_mark == "wait" else [(event._replace(text=event.ending), mark)]
        elif mark not in ("read", "write"):  # two locks can have one name and one line
            told += [(event, mark)] * count
        else:  # one use of a file is several calls
            is_counted = count > 1 and not any(each.kind == "file" for each in accesses[:1])
            told.append((event._replace(text=f"{event.text}, {count:,} times") if is_counted else event, mark))
    return told


def _shared_start(stories: Sequence[Sequence[Row]]) -> int:
    """How many rows come before the stories part."""
    steps = zip(*stories, strict=False)
    parting = (place for place, rows in enumerate(steps) if len({(row.lane, row.text) for row, _ in rows}) > 1)
    return next(parting, min(map(len, stories)))


def _locks_that_matter(locks: Sequence[Held], lanes: Collection[str]) -> list[Held]:
    """A library's lock that only one of the lanes takes, and releases, keeps nobody out."""
    own = [each for each in locks if each.who in lanes]
    users = collections.Counter(lock for lock, _ in {(each.lock, each.who) for each in own})
    return [each for each in own if users[each.lock] > 1 or each.until is None or not is_library(each.site.file)]


def _is_about(event: StoryLine, lanes: Sequence[str], everyone: Sequence[str]) -> bool:
    if not event.is_reordering:
        return event.lane in lanes
    return bool(event.fault) or len(lanes) == len(everyone) or any(f"{lane} " in f"{event.text} " for lane in lanes)
