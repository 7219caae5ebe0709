"""A program's race as text, and as JSON."""

from __future__ import annotations

from typing import Any

from ..core.race import Race, RaceAccess
from ..core.stories import tell
from ..core.text import listing, printable, shorten
from .program_races import ProgramRace


def headline(race: Race) -> str:
    assert isinstance(race, ProgramRace)
    return printable(f"{listing(list(dict.fromkeys(race.resources)), 4)}: {race._decides}")


def _access_lines(access: RaceAccess, shown: set[Any]) -> list[str]:
    site, who = access._site, f"{access.actor} {access.action}".strip()
    lines = [f"  --> {site}  {who}" if site else f"  --> {who}"]
    if site is not None and site not in shown and site.source:
        lines.append(f"   | {shorten(site.source, 160)}")
    if access.statement:
        lines.append(f"   = {shorten(' '.join(access.statement.split()), 200)}")
    if (caller := access.called_from) is not None and caller not in shown:
        lines.append(f"   = called from {caller}: {shorten(caller.source, 100)}")
    shown.update((site, access.called_from))
    return lines


def remarks_on(race: ProgramRace) -> list[str]:
    repeated, tries = race._replays
    doubt = f"warning: its schedule repeated it only {repeated} times in {tries}, so something else has a say"
    return [*race._remarks, doubt] if repeated < tries else race._remarks


def race_text(race: Race, replay: str | None = None) -> str:
    """`replay` is the command or the call that repeats it."""
    assert isinstance(race, ProgramRace)
    lines, shown = [f"{race._label}: {headline(race)}"], set[Any]()
    for access in race.accesses:
        lines += _access_lines(access._as_told, shown)
    lines += [f"  {remark}" for remark in remarks_on(race)]
    lines += [f"  help: {advice}" for advice in race.fix.advice]
    repeated, tries = race._replays
    if replay is not None and tries:
        lines.append(f"  replay ({repeated} of {tries}): {replay}")
    return "\n".join(map(printable, lines))


def story_of(race: ProgramRace, heading: str = "What happened") -> str:
    witness = race._witness
    return tell(witness.events, witness.notes, heading, race._lanes) if witness else ""


def race_json(race: ProgramRace, command: str | None = None) -> dict[str, Any]:
    accesses = [
        {
            "actor": access.actor,
            "action": access.action,
            "resource": access.resource,
            "file": access.file or None,
            "line": access.line or None,
            "called_from": access.called_from and access.called_from._asdict(),
            "statement": access.statement or None,
        }
        for access in race.accesses
    ]
    return {
        "severity": race.severity,
        "code": race.code,
        "kind": race.kind,
        "headline": headline(race),
        "resources": list(race.resources),
        "accesses": accesses,
        "fix": {"advice": list(race.fix.advice), "verified": race.fix.verified},
        "schedule": race.schedule,
        "command": command,
        "replays": dict(zip(("repeated", "tried"), race._replays, strict=True)),
    }
