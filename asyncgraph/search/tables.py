"""An exploration as a table, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..text import listing, plural, printable, show_error, show_value, table
from .exploration import UNSEEN_STATE, Exploration, Outcome, Subject

SHOWN_OUTCOMES = 16
LISTED_OUTCOMES = 1000  # in JSON
_COLUMNS = 6


def split_subjects(exploration: Exploration) -> tuple[list[Subject], list[Subject]]:
    """The fetches and state that vary, and the tensors and state that were not seen to."""
    fetches = exploration._request.plan.flow.fetches
    subjects = [s for s in exploration._all_subjects() if isinstance(s, str) or hasattr(fetches[s], "dtype")]
    varying = [subject for subject in subjects if len(exploration._options_for(subject)) > 1]
    return varying, [subject for subject in subjects if subject not in set(varying)]


def outcome_rows(exploration: Exploration) -> list[list[str]]:
    varying, steady = split_subjects(exploration)
    columns = (varying + [subject for subject in steady if isinstance(subject, int)])[:_COLUMNS]
    columns.sort(key=lambda subject: (isinstance(subject, str), subject))
    rows = [["#", *(printable(exploration._label(subject)) for subject in columns)]]
    for number, outcome in enumerate(shown_outcomes(exploration, SHOWN_OUTCOMES), 1):
        cells = [show_value(outcome._facts.get(subject), 32) for subject in columns]
        rows.append([str(number), *([show_error(outcome.error)] if outcome.error else cells or ["finishes"])])
    return rows


def shown_outcomes(exploration: Exploration, limit: int) -> list[Outcome]:
    """The first few, with room kept for every failure."""
    failures = exploration._failures
    return [*exploration.outcomes[: min(exploration._successes, max(limit - len(failures), 1))], *failures]


def verdict_line(exploration: Exploration) -> str:
    if exploration.complete:
        return plural(exploration.count, "outcome") + (f", but {UNSEEN_STATE}" if exploration.stable is None else "")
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
    for number, outcome in enumerate(shown if exploration.count > 1 else (), 1):
        lines.append(f"  replay {number}: {command(outcome) if command else outcome.schedule}")
    return "\n".join(lines)


def value_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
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
        "same": list(map(exploration._label, steady)),
        "outcomes": [
            {
                "values": value_json(outcome.values),
                "variables": value_json(outcome.variables),
                "error": outcome.error and show_error(outcome.error, 1000),
                "schedule": outcome.schedule,
                "command": command(outcome),
            }
            for outcome in shown_outcomes(exploration, LISTED_OUTCOMES)
        ],
    }
