"""Findings for code review: as SARIF 2.1.0, and as GitHub's workflow commands."""

from __future__ import annotations

import hashlib
import json
import linecache
import os
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.sites import Site
from ..core.verdict import Evidence
from .baseline import Finding
from .status import CODES

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MEANINGS = {
    "state": "The order of ops decides what is stored, or whether the run fails.",
    "fetch": "The order of ops decides a fetched value.",
    "summary": "The order of ops decides only what is logged.",
    "threads": "Run calls in different threads or tasks race.",
    "dataset": "The calls of a dataset's function race.",
    "always-runs": "An update runs whichever branch is taken.",
    "never-runs": "An update is never run.",
    "result": "The order of two tasks or threads decides the outcome.",
    "deadlock": "In some order, each of several tasks or threads waits for another.",
    "request": "Two requests at once give what they could not give one at a time.",
    "overwritten": "A change can be overwritten, although the outcome hides it.",
    "timing": "Only the clock orders two accesses.",
}


def _rule(code: str) -> dict[str, Any]:
    meaning = {"text": _MEANINGS[code]}
    advice = {"text": f"Follow the finding's advice, or accept it with the comment `# asyncgraph: ignore[{code}]`."}
    return {"id": code, "shortDescription": meaning, "fullDescription": meaning, "help": advice}


def _message(text: str) -> dict[str, str]:
    """Single braces are placeholders in SARIF."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _region(file: str, line: int) -> dict[str, int]:
    length = len(linecache.getline(file, line).rstrip())
    return {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": length + 1}


def _level(finding: Finding) -> str:
    return "note" if finding.is_note else "warning" if getattr(finding.found, "severity", "") == "warning" else "error"


def _places(finding: Finding, target: Path) -> list[tuple[str, int]]:
    """Paths from the current directory, which is the repository's root in a workflow."""
    sites = finding.sites or [Site(str(target), 1)]
    return [(Path(os.path.relpath(site.file)).as_posix(), site.line) for site in sites]


def sarif_result(finding: Finding, target: Path) -> dict[str, Any]:
    first, *others = (
        {"physicalLocation": {"artifactLocation": {"uri": urllib.parse.quote(file)}, "region": _region(file, line)}}
        for file, line in _places(finding, target)
    )
    digest = hashlib.sha256(repr(sorted(finding.entries(Path.cwd()))).encode()).hexdigest()
    return {
        "ruleId": finding.code,
        "level": _level(finding),
        "message": _message(finding.text),
        "locations": [first],
        "relatedLocations": others,
        "partialFingerprints": {"asyncgraph/v1": digest, "primaryLocationLineHash": digest[:16] + ":1"},
    }


def as_sarif(findings: Sequence[Finding], evidence: Evidence, target: Path) -> str:
    return sarif_of([sarif_result(finding, target) for finding in findings], evidence)


def sarif_of(results: list[dict[str, Any]], evidence: Evidence) -> str:
    driver = {"name": "asyncgraph", "version": __version__, "rules": list(map(_rule, CODES))}
    notices = [{"level": "warning", "message": _message(line.strip())} for line in evidence.lines()]
    invocation = {"executionSuccessful": not evidence.doubts, "toolExecutionNotifications": notices}
    return json.dumps(
        {
            "$schema": _SCHEMA,
            "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
        },
        indent=1,
    )


def as_github(findings: Sequence[Finding], evidence: Evidence, target: Path) -> str:
    def escaped(text: str, marks: str = "%\r\n") -> str:
        return "".join(f"%{ord(each):02X}" if each in marks else each for each in text)

    lines = []
    for finding in findings:
        file, line = _places(finding, target)[0]
        level, place = _level(finding).replace("note", "notice"), escaped(file, "%\r\n:,")
        lines.append(f"::{level} file={place},line={line},title=asyncgraph [{finding.code}]::{escaped(finding.text)}")
    return "\n".join([*lines, *(f"::warning title=asyncgraph::{escaped(line.strip())}" for line in evidence.lines())])
