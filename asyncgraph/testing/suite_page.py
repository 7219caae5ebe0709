"""A suite's HTML page: its causes by severity, and its tests by verdict."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..core.text import plural
from ..core.verdict import FAILED, STABLE, UNDECIDED, UNSTABLE, Evidence
from ..reporting.template import filled_page

NOTHING_TO_ORDER = "nothing to order"
TITLE = "The test suite"
_GROUPS = {UNSTABLE: "racy", FAILED: "racy", UNDECIDED: "noted", STABLE: "clean", NOTHING_TO_ORDER: ""}  # and looks


def lets_it_pass(cause: dict[str, Any]) -> bool:
    return bool(cause["is_accepted"] or cause["is_a_warning"])


def suite_page(
    evidence: Evidence,
    causes: list[dict[str, Any]],
    tests: dict[str, dict[str, Any]],
    failed: Collection[str],
    counts: str,
    cut_short: str | None,
) -> str:
    """It is green only if nothing on it needs a look. `failed` are the tests that fail by no race."""
    verdict = evidence.verdict()
    if verdict != UNSTABLE and failed:
        verdict = FAILED
    elif verdict == STABLE and causes:
        verdict = "accepted races" if any(cause["is_accepted"] for cause in causes) else "warnings"
    groups: dict[str, dict[str, list[str]]] = {word: {} for word in _GROUPS}
    for test in dict.fromkeys([*tests, *failed]):
        facts = tests.get(test, {})
        word = FAILED if test in failed else facts["verdict"]
        reason = next(iter(facts.get("doubts", ())), "")
        groups[word].setdefault(reason, []).append(test)
    listed = [
        {"word": word, "className": _GROUPS[word], "reasons": list(reasons.items())}
        for word, reasons in groups.items()
        if reasons
    ]
    views = [
        cause["view"] | {"tests": cause["tests"], "isNote": lets_it_pass(cause), "isAccepted": cause["is_accepted"]}
        for cause in causes
    ]
    counts += f"; {plural(len(failed), 'other failure')}" if failed else ""
    doubts = [cut_short] if cut_short else []  # each test's own are listed with it
    return filled_page(TITLE, evidence, verdict=verdict, doubts=doubts, notes=[counts], causes=views, tests=listed)
