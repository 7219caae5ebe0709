"""Findings for code review: as SARIF 2.1.0, and as GitHub's workflow commands."""

from __future__ import annotations

import hashlib
import json
import os
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..cli.status import CODES
from ..core.sites import Site
from ..core.verdict import Evidence
from ..dataflow.check.races import Race
from ..scripts.baseline import Finding


def _level(finding: Finding) -> str:
    return "error" if isinstance(finding.found, Race) and not finding.found._is_summary else "note"


def _places(finding: Finding, target: Path) -> list[tuple[str, int]]:
    """Paths from the current directory, which is the repository's root in a workflow."""
    ops = [access.op for access in finding.found.accesses] if isinstance(finding.found, Race) else finding.found.ops
    sites = dict.fromkeys([*(op.site for op in reversed(ops) if op.site), *finding.calls]) or [Site(str(target), 1)]
    return [(Path(os.path.relpath(site.file)).as_posix(), site.line) for site in sites]


def as_sarif(findings: Sequence[Finding], evidence: Evidence, target: Path) -> str:
    results = []
    for finding in findings:
        first, *others = (
            {"physicalLocation": {"artifactLocation": {"uri": urllib.parse.quote(file)}, "region": {"startLine": line}}}
            for file, line in _places(finding, target)
        )
        digest = hashlib.sha256(repr(sorted(finding.entries(Path.cwd()))).encode()).hexdigest()
        result = {"ruleId": finding.code, "level": _level(finding), "message": {"text": finding.text}}
        results.append(
            result
            | {"locations": [first], "relatedLocations": others, "partialFingerprints": {"asyncgraph/v1": digest}}
        )
    driver = {"name": "asyncgraph", "version": __version__, "rules": [{"id": code} for code in CODES]}
    notices = [{"level": "warning", "message": {"text": line.strip()}} for line in evidence.lines()]
    invocation = {"executionSuccessful": not evidence.doubts, "toolExecutionNotifications": notices}
    return json.dumps(
        {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}]},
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
