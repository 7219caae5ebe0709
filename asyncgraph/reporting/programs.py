"""What the page shows of a program's race: its lines, its advice, and a timeline of the order that fails."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from ..core.events import Event
from ..core.sites import Site
from ..search.diagnostics import headline, race_text
from ..search.orders import Trial
from ..search.program_races import ProgramRace

_STEPS, _LANES, _MARKS = 600, 6, 200


def race_view(race: ProgramRace, command: str | None) -> dict[str, Any]:
    orders = [("The order that differs", race._witness), ("The usual order", race._usual)]
    return {
        "headline": f"{'note' if race._is_note else 'race'}[{race.code}]: {headline(race)}",
        "text": race_text(race),
        "isNote": race._is_note,
        "command": command,
        "timelines": [
            timeline(trial, race._lanes, race.resources) | {"title": title} for title, trial in orders if trial
        ],
    }


def timeline(trial: Trial, lanes: Collection[str] = (), states: Collection[str] = ()) -> dict[str, Any]:
    """With many tasks, all but those of `lanes` are folded away, and counted."""
    rows = [(event.moment, 2, event, "") for event in trial.events]
    for touch in [each for each in trial.analysis.touches if each.state in states and each.who in lanes][:_MARKS]:
        text = f"{'writes' if touch.writes else 'reads'} {touch.state}"
        rows.append((touch.moment, 1, Event(touch.who, text, *touch.site), "write" if touch.writes else "read"))
    for held in [each for each in trial.analysis.locks if each.who in lanes][:_MARKS]:
        text = f"{'waits for' if held.is_waiting else 'takes'} {held.name}"
        rows.append((held.since, 0, Event(held.who, text, *held.site), "lock"))
        if held.until is not None:
            rows.append((held.until, 1, Event(held.who, f"releases {held.name}"), "unlock"))
    rows.sort(key=lambda row: row[:2])
    rows = [row for place, row in enumerate(rows) if not place or not row[3] or row != rows[place - 1]]
    everyone = list(dict.fromkeys(event.lane for _, _, event, _ in rows if not event.is_reordering))
    shown = _shown_lanes(everyone, lanes)
    kept = [(event, mark) for _, _, event, mark in rows if event.lane in shown or _is_about(event, shown, everyone)]
    more = []
    if len(shown) < len(everyone):
        more.append(
            f"Folded away: {len(everyone) - len(shown):,} other tasks or threads, which have no part in the race."
        )
    if len(kept) > _STEPS:
        more.append(f"{len(kept) - _STEPS} later steps are left out.")
    events = [
        event._asdict() | {"source": Site(event.file, event.line).source, "mark": mark} for event, mark in kept[:_STEPS]
    ]
    return {"events": events, "lanes": shown, "more": " ".join(more)}


def _shown_lanes(everyone: Sequence[str], wanted: Collection[str]) -> list[str]:
    if len(everyone) <= _LANES:
        return list(everyone)
    return [lane for lane in everyone if lane in wanted] or list(everyone[:_LANES])


def _is_about(event: Event, shown: Sequence[str], everyone: Sequence[str]) -> bool:
    return event.is_reordering and (
        len(shown) == len(everyone) or any(f"{lane} " in f"{event.text} " for lane in shown)
    )
