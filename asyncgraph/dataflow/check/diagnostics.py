"""Race findings as diagnostics, and as JSON."""

from __future__ import annotations

import itertools
from typing import Any

from ...core.race import RaceAccess
from ...core.text import listing, plural, printable, shorten
from ...core.verdict import Evidence
from ..graph.ops import Operation
from ..graph.records import Kind
from .notes import Note
from .races import GraphRace, RaceReport

_CONSEQUENCES = {
    "state": "the order decides what is stored, or whether the run fails",
    "fetch": "the order decides a fetched value",
    "summary": "the order decides only what is logged",
}
_FURTHER_LINES = 4


def headline(race: GraphRace) -> str:
    names = listing([repr(name) for name in race.resources])
    where = f" in function {race.function!r}" if race.function else ""
    return printable(f"{race.kind} {names}{where}: {_CONSEQUENCES[race.severity]}")


def source_lines(op: Operation) -> list[str]:
    if op.site is None:
        return []
    return [f"  --> {printable(str(op.site))}", f"   | {shorten(printable(op.site.source), 160)}"]


def _access_lines(access: RaceAccess, name_resource: bool, is_outside: bool) -> list[str]:
    action = access.action.replace(" it", f" {access.resource!r}", 1) if name_resource else access.action
    through = f", through {' -> '.join(_ends([op.name for op in access.path]))}" if len(access.path) > 1 else ""
    kind = "" if access.op.type in access.op.name else f" ({access.op.type})"
    lines = [*source_lines(access.op), printable(f"   = {access.op.name!r}{kind} {action}{through}")]
    if access.assumed and is_outside:
        lines.append("   = its key is known only in the run, so it is taken as possibly equal to the others")
    elif access.assumed:
        lines.append("   = this is assumed: the op type is unknown, and it takes the resource's handle")
    return lines


def _ends(names: list[str]) -> list[str]:
    return names if len(names) <= 6 else [*names[:3], "...", *names[-2:]]


def nearest_edges(race: GraphRace) -> list[tuple[Operation, Operation]]:
    """The edges of its fix. Those at the two ops that a report shows come first."""
    shown = {access.op for access in race.accesses}
    return sorted(race.fix.edges, key=lambda edge: -len(shown.intersection(edge)))


def race_text(race: GraphRace) -> str:
    lines = [f"{'note' if race._is_note else 'race'}[{race.code}]: {headline(race)}"]
    first, second = race.accesses
    is_self_race = first.op is second.op
    for access in (
        (first,) if is_self_race else (first, second, *itertools.islice(race._other_accesses(), _FURTHER_LINES))
    ):
        lines += _access_lines(access, len(race.resources) > 1, race.kind == Kind.OUTSIDE)
    if race._calls:
        calls = [
            f"{site}: {shorten(site.source, 80)}" if site else "a library's thread"
            for site in dict.fromkeys(race._calls)
        ]
        lines.append(
            f"  no start, join or lock orders {'these calls' if calls[1:] else 'this call'} in different "
            "threads or tasks:"
        )
        lines += [printable(f"    {call}") for call in calls]
    elif race.code == "dataset" or (is_self_race and not race.across_iterations):
        lines.append("  nothing orders the calls for one element and those for the next")
    elif race.across_iterations:
        lines.append("  nothing orders one iteration of the loop before the next")
    else:
        among = f" (the first two of {len(race.ops)} ops)" if len(race.ops) > 2 else ""
        lines.append(f"  no path of edges orders these{among}")
    if race.only_when:
        lines.append(printable("  only when " + " and ".join(f"{name!r} is {value}" for name, value in race.only_when)))
    maker = race._sides[0].conflicts.accesses.makers.get(race._pairs[0].first.resource._replace(facet=""))
    if maker is not None and maker.site is not None:
        lines.append(printable(f"  {maker.name!r} was made at {maker.site}"))
    fix = race.fix
    if fix.edges:
        named = [f"{before.name} -> {then.name}" for before, then in nearest_edges(race)]
        edges = listing(named, 3 if len(named[0]) < 30 else 1)
        lines.append(f"  fix: {plural(len(fix.edges), 'control edge')}{', checked' * fix.verified}: {edges}")
    for advice in fix.advice:
        lines.append("  help: " + "\n        ".join(map(printable, advice.split("\n"))))
    return "\n".join(lines)


def note_text(note: Note, is_whole: bool = False) -> str:
    by_site = {op.site: op for op in reversed(note.ops)}
    places = [line for op in list(by_site.values())[::-1][:3] for line in source_lines(op)]
    if is_whole and len(note.ops) > 3:
        places.append(printable("  all of them: " + ", ".join(op.name for op in note.ops)))
    return "\n".join([f"note[{note.kind}]: {printable(note.message)}", *places])


def report_text(report: RaceReport) -> str:
    findings = [*map(race_text, report.races), *map(note_text, report.notes)]
    findings += Evidence(assumptions=list(report.assumptions)).lines()
    return "\n\n".join(findings if report.races else ["No race.", *findings])


def op_json(op: Operation) -> dict[str, Any]:
    site = op.site
    return {"op": op.name, "type": op.type, "file": site and site.file, "line": site and site.line}


def race_json(race: GraphRace) -> dict[str, Any]:
    fix = race.fix
    return {
        "severity": race.severity,
        "code": race.code,
        "only_when": dict(race.only_when),
        "calls": [site and site._asdict() for site in race._calls],
        "kind": race.kind,
        "resources": list(race.resources),
        "ops": [op.name for op in race.ops],
        "function": race.function,
        "accesses": [
            op_json(access.op)
            | {"action": access.action, "resource": access.resource, "assumed": access.assumed}
            | {"path": [op.name for op in access.path]}
            for access in (*race.accesses, *race._other_accesses())
        ],
        "fix": {
            "edges": [[first.name, then.name] for first, then in fix.edges],
            "serial_loops": list(fix.serial_loops),
            "advice": list(fix.advice),
            "verified": fix.verified,
            "edits": [edit._asdict() for edit in fix.edits],
            "other_edits": [edit._asdict() for edit in fix.other_edits],
        },
    }


def note_json(note: Note) -> dict[str, Any]:
    return {"kind": note.kind, "message": note.message, "ops": list(map(op_json, note.ops))}
