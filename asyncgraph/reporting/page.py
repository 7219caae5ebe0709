"""The HTML page: one file, with its data, style and script inside."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib import resources
from typing import Any

from ..check.diagnostics import note_text, race_text
from ..check.races import RaceReport
from ..engine.run import Environment
from ..search.exploration import Exploration
from ..search.tables import SHOWN_OUTCOMES, outcome_rows, shown_outcomes, verdict_line
from .dot import inline_svg
from .playback import play_back
from .scene import Scene


def outcomes_data(exploration: Exploration, environment: Environment) -> dict[str, Any]:
    """`environment` must hold the state that the search started from."""
    header, *rows = outcome_rows(exploration)
    outcomes = [
        {"cells": cells, "schedule": outcome.schedule, **play_back(exploration._request, environment, outcome.schedule)}
        for cells, outcome in zip(rows, shown_outcomes(exploration, SHOWN_OUTCOMES), strict=True)
    ]
    return {"verdict": verdict_line(exploration), "header": header, "outcomes": outcomes}


def call_data(title: str, scene: Scene, report: RaceReport, outcomes: dict[str, Any] | None) -> dict[str, Any]:
    places = {op: f"n{place}" for place, box in enumerate(scene.boxes) for op in box.ops}
    stepped = {step["op"] for outcome in (outcomes or {}).get("outcomes", ()) for step in outcome["steps"]}
    alone = [box.ops[0] for box in scene.boxes if len(box.ops) == 1]
    ops = dict.fromkeys([*alone, *(op for op in report._flow.last_of if op.name in stepped)])
    return {
        "title": title,
        "racy": not report.clean,
        "svg": inline_svg(scene),
        "findings": [*map(race_text, report.races), *map(note_text, report._branch_notes)],
        "ops": [
            {"name": op.name, "type": op.type, "box": places.get(op), "alone": op in alone}
            | {"site": str(op.site or ""), "source": op.site.source if op.site else ""}
            for op in ops
        ],
        "exploration": outcomes,
    }


def page(title: str, calls: Sequence[dict[str, Any]], first_shown: int) -> str:
    files = resources.files(__package__)
    template, script = (files.joinpath(name).read_text("utf-8") for name in ("page.html", "page.js"))
    # With no "<" in it, no text of the user's can end the script element.
    data = json.dumps({"title": title, "calls": calls, "first": first_shown}).replace("<", "\\u003c")
    return template.replace("/* script */", script).replace("/* data */", data)
