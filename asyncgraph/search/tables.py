"""An exploration as a table, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core.equality import is_array
from ..core.outcome import Subject
from ..core.text import listing, plural, printable, show_error, show_value, table
from ..core.verdict import Evidence
from .diagnostics import race_text
from .exploration import Exploration, Outcome

if TYPE_CHECKING:
    from .gaps import Gaps

SHOWN_OUTCOMES = 16
LISTED_OUTCOMES = 1000  # in JSON
_COLUMNS, _CELL, _SHOWN_SIZES = 6, 32, 12


def split_subjects(exploration: Exploration) -> tuple[list[Subject], list[Subject]]:
    """The fetches and state that vary, and the tensors and state that were not seen to."""
    varies = {s: len(exploration._options_for(s)) > 1 for s in exploration._all_subjects() if exploration._has_value(s)}
    return [subject for subject in varies if varies[subject]], [subject for subject in varies if not varies[subject]]


def gaps_of(exploration: Exploration, subject: Subject, limit: int = 1) -> Gaps | None:
    values = [value for value, _ in exploration._options_for(subject)]
    if not any(map(is_array, values)):
        return None
    from .gaps import gaps_among  # it loads NumPy, which a plain program does without

    return gaps_among(values, limit)


def outcome_rows(exploration: Exploration, limit: int = SHOWN_OUTCOMES) -> list[list[str]]:
    """An array that is too long to show is shown by the element that differs most."""
    varying, steady = split_subjects(exploration)
    columns = (varying + [subject for subject in steady if isinstance(subject, int)])[:_COLUMNS]
    columns.sort(key=lambda subject: (isinstance(subject, str), subject))
    places = {}
    for subject in set(columns) & set(varying):
        is_cut = any("..." in show_value(value, _CELL) for value, _ in exploration._options_for(subject)[:limit])
        if is_cut and (gaps := gaps_of(exploration, subject)) is not None:
            places[subject] = gaps.places[0]
    rows = [["#", *(printable(exploration._label(s)) + (str(list(places[s])) if s in places else "") for s in columns)]]
    for number, outcome in enumerate(shown_outcomes(exploration, limit), 1):
        if outcome.error is not None:
            left = "".join(
                f"; {exploration._label(s)}: {show_value(value, _CELL)}" for s, value in outcome._facts.items()
            )
            rows.append([str(number), show_error(outcome.error) + left])
        else:
            values = [outcome._facts[s][places[s]] if s in places else outcome._facts.get(s) for s in columns]
            rows.append([str(number), *([show_value(value, _CELL) for value in values] or ["finishes"])])
    return rows


def sizes(exploration: Exploration) -> dict[str, Gaps]:
    found = {exploration._label(subject): gaps_of(exploration, subject) for subject in split_subjects(exploration)[0]}
    return {label: gaps for label, gaps in found.items() if gaps is not None}


def shown_outcomes(exploration: Exploration, limit: int) -> list[Outcome]:
    """The first few, with room kept for every failure."""
    failures = exploration._failures
    return [*exploration.outcomes[: min(exploration._successes, max(limit - len(failures), 1))], *failures]


def verdict_line(exploration: Exploration) -> str:
    if exploration.complete:
        return plural(exploration.count, "outcome") + "".join(
            f", but {doubt}" for doubt in exploration._evidence.doubts if exploration.stable is None
        )
    return f"at least {plural(exploration.count, 'outcome')}; the search was cut short: {exploration.reason}"


def exploration_text(exploration: Exploration, command: Callable[[Outcome], str] | None = None) -> str:
    lines = [verdict_line(exploration)]
    shown = shown_outcomes(exploration, SHOWN_OUTCOMES)
    if shown and (len(outcome_rows(exploration)[0]) > 1 or exploration._failures):
        lines += ["  " + line for line in table(outcome_rows(exploration))]
    if exploration.count > len(shown):
        lines.append(f"  and {plural(exploration.count - len(shown), 'more outcome')}")
    varying, steady = split_subjects(exploration)
    may_fail = exploration._failures and exploration._successes
    steady_word = "same so far" if not exploration.complete else "same when it succeeds" if may_fail else "stable"
    for word, subjects in (("varies", varying), (steady_word, steady)):
        if subjects:
            lines.append(f"  {word}: {listing([exploration._label(subject) for subject in subjects], 8)}")
    measured = [(label, gaps) for label, gaps in sizes(exploration).items() if gaps.places[0] or gaps.largest % 1]
    measured.sort(key=lambda pair: -pair[1].largest)
    lines += [printable(f"  {label} {gaps}") for label, gaps in measured[:_SHOWN_SIZES]]
    if len(measured) > _SHOWN_SIZES:
        lines.append(f"  and {len(measured) - _SHOWN_SIZES} more by less")
    for number, outcome in enumerate(shown if exploration.count > 1 else (), 1):
        lines.append(f"  replay {number}: {command(outcome) if command else outcome.schedule}")
    if command is None:
        lines += Evidence(exploration._evidence.varies, assumptions=list(exploration.assumptions)).lines()
    lines += [race_text(race) for race in exploration._races]
    told = [(number, outcome) for number, outcome in enumerate(shown, 1) if outcome._trial and exploration.count > 1]
    for number, outcome in sorted(told, key=lambda pair: (not pair[1]._trial.has_failed, pair[0] == 1))[:1]:
        lines.append(outcome.story.replace("What happened:", f"What happened in outcome {number}:", 1))
    return "\n".join(lines)


def value_json(value: Any) -> Any:
    if is_array(value):
        return value_json(value.tolist()) if value.size <= 1000 else show_value(value, 200)
    if isinstance(value, list | tuple):
        return list(map(value_json, value))
    if isinstance(value, dict):
        return {str(key): value_json(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return repr(value)


def exploration_json(exploration: Exploration, command: Callable[[Outcome], str]) -> dict[str, Any]:
    varying, steady = split_subjects(exploration)
    return {
        "complete": exploration.complete,
        "reason": exploration.reason,
        "count": exploration.count if exploration.count.bit_length() <= 4096 else None,
        "varies": list(map(exploration._label, varying)),
        "sizes": {label: value_json(gaps.largest) for label, gaps in sizes(exploration).items()},
        "same": list(map(exploration._label, steady)),
        "outcomes": [
            {
                "values": value_json(outcome.values),
                "variables": value_json(outcome.variables),
                "error": outcome.error and show_error(outcome.error, 1000),
                "schedule": outcome.schedule,
                "command": command(outcome),
                "story": outcome.story,
            }
            for outcome in shown_outcomes(exploration, LISTED_OUTCOMES)
        ],
    }
