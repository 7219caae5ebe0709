"""What the page shows of a program's race: its lines, its advice, and a timeline of the order that fails."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Sequence
from typing import Any

from ..agent.places import is_library
from ..core.sites import Site
from ..core.stories import StoryLine
from ..search.diagnostics import headline, race_text
from ..search.orders import Held, Trial
from ..search.program_races import ProgramRace

_STEPS, _LANES, _MARKS = 600, 6, 200


def race_view(race: ProgramRace, command: str | None) -> dict[str, Any]:
    orders = [("The order that differs", race._witness), ("The usual order", race._usual)]
    return {
        "headline": f"{race._label}: {headline(race)}",
        "text": race_text(race),
        "isNote": race._is_note,
        "command": command,
        "timelines": [
            timeline(trial, race._lanes, race.resources) | {"title": title} for title, trial in orders if trial
        ],
    }


def timeline(trial: Trial, lanes: Collection[str] = (), states: Collection[str] = ()) -> dict[str, Any]:
    """With many tasks, or for the accesses to `states`, all but those of `lanes` are folded away, and counted."""
    rows = [((event.moment, math.inf, 0), event, "") for event in trial.events]  # a step is told at its end
    for access in [each for each in trial.analysis.accesses if each.state in states and each.who in lanes][:_MARKS]:
        verb, mark = ("writes", "write") if access.writes else ("reads", "read")
        if access.kind == "row lock":
            verb, mark = "takes or releases the lock on", "row-lock"
        rows.append(
            ((access.moment, access.serial, 1), StoryLine(access.who, f"{verb} {access.state}", *access.site), mark)
        )
    for held in _locks_that_matter(trial.analysis.locks, lanes)[:_MARKS]:
        event = StoryLine(held.who, f"{'waits for' if held.is_waiting else 'takes'} {held.name}", *held.site)
        rows.append(((held.since, held.serials[0], 0), event, "lock"))
        if held.until is not None:
            rows.append(((held.until, held.serials[1], 2), StoryLine(held.who, f"releases {held.name}"), "unlock"))
    rows.sort(key=lambda row: row[0])
    rows = [row for place, row in enumerate(rows) if not place or not row[2] or row[1:] != rows[place - 1][1:]]
    everyone = list(dict.fromkeys(event.lane for _, event, _ in rows if not event.is_reordering))
    shown = everyone if len(everyone) <= _LANES and not states else _shown_lanes(everyone, lanes)
    kept = [(event, mark) for _, event, mark in rows if event.lane in shown or _is_about(event, shown, everyone)]
    more = []
    if len(shown) < len(everyone):
        more.append(f"Other tasks and threads, folded away: {len(everyone) - len(shown):,}.")
    if len(kept) > _STEPS:
        more.append(f"{len(kept) - _STEPS} later steps are left out.")
    events = [
        event._asdict() | {"source": Site(event.file, event.line).source, "mark": mark} for event, mark in kept[:_STEPS]
    ]
    return {"events": events, "lanes": shown, "more": " ".join(more)}


def _locks_that_matter(locks: Sequence[Held], lanes: Collection[str]) -> list[Held]:
    """A library's lock that only one of the lanes takes, and releases, keeps nobody out."""
    own = [each for each in locks if each.who in lanes]
    users = collections.Counter(lock for lock, _ in {(each.lock, each.who) for each in own})
    return [each for each in own if users[each.lock] > 1 or each.until is None or not is_library(each.site.file)]


def _shown_lanes(everyone: Sequence[str], wanted: Collection[str]) -> list[str]:
    return [lane for lane in everyone if lane in wanted] or list(everyone[:_LANES])


def _is_about(event: StoryLine, shown: Sequence[str], everyone: Sequence[str]) -> bool:
    return event.is_reordering and (
        len(shown) == len(everyone) or any(f"{lane} " in f"{event.text} " for lane in shown)
    )
