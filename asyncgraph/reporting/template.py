"""Puts data, style and script into one HTML file."""

from __future__ import annotations

import json
from importlib import resources
from typing import Any

from ..core.verdict import Evidence

_EMPTY: dict[str, Any] = {
    "notes": [],
    "program": None,
    "causes": [],
    "tests": [],
    "calls": [],
    "first": 0,
    "graphs": [],
}


def filled_page(title: str, evidence: Evidence, **parts: Any) -> str:
    data = {"title": title, "verdict": evidence.verdict(), **evidence.as_json(), **_EMPTY, **parts}
    files = resources.files(__package__) / "assets"
    script = "\n".join(
        (files / f"{name}.js").read_text("utf-8")
        for name in ("parts", "picture", "outcomes", "timeline", "causes", "main")
    )
    template = (files / "page.html").read_text("utf-8").replace("/* style */", (files / "page.css").read_text("utf-8"))
    # With no "<" in it, no text of the user's can end the script element.
    return template.replace("/* script */", script).replace("/* data */", json.dumps(data).replace("<", "\\u003c"))
