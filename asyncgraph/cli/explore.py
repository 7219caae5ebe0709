"""`asyncgraph explore`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..agent.hosting import Ending
from ..core.text import plural, printable
from ..core.verdict import FAILED, STABLE, UNDECIDED, UNSTABLE
from ..scripts.calls import CallSite
from ..scripts.explorer import Explorer
from ..scripts.script import Script
from ..scripts.status import FAILED_AT_ONCE, STATUSES, BadInput
from ..scripts.terminal import report, report_json, rule
from ..search.tables import exploration_json, exploration_text

_OF_THE_PROGRAM = {
    STABLE: "has one outcome",
    UNSTABLE: "can vary",
    UNDECIDED: "was not seen to vary",
    FAILED: "fails in every order",
}


def explore_command(
    script: Path,
    search_seconds: float,
    max_states: int,
    copies: Sequence[Path],
    jobs: int | None,
    cluster: str | None,
    assume_nothing: bool,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> int:
    settings = Script.of(script, options)
    if settings.tensorflow and cluster:
        raise BadInput("--cluster spreads a search of waits and threads, which --tensorflow does not make.")
    if settings.tensorflow:
        from ..scripts.explore_live import explore_live

        return explore_live(settings, search_seconds, assume_nothing, quiet, as_json)
    explorer = Explorer(settings, search_seconds, max_states, copies, jobs, cluster)
    explorer.set_output(quiet, as_json)

    def conclude(ending: Ending) -> int:
        evidence, program = explorer.conclude(ending), explorer.program
        is_error = ending.status and not (explorer.calls or explorer.has_waits or ending.was_interrupted)
        verdict = "error" if is_error else evidence.verdict(assume_nothing)
        sites = [place for place in explorer.sites.values() if place.site in explorer.searched]
        if as_json:
            report_json(
                "explore",
                verdict,
                evidence,
                runs=[_site_json(explorer, place) for place in sites],
                races=[*explorer.races_json(), *(program.races_json() if program else [])],
                program=program and program.as_json(),
            )
            return STATUSES[verdict]
        if not quiet:
            rule("explore")
        if is_error:
            report(FAILED_AT_ONCE)
            return STATUSES[verdict]
        for text in [*(_site_text(explorer, place) for place in sites), *([program.as_text()] if program else [])]:
            report(text + "\n")
        verdicts = [explorer.site_evidence(place).verdict() for place in sites]
        parts = [f"{verdicts.count(UNSTABLE)} of {plural(len(sites), 'call site')} can vary"] if sites else []
        if UNDECIDED in verdicts:
            parts.append(f"{verdicts.count(UNDECIDED)} undecided")
        if program is not None:
            parts.append(f"the whole program {_OF_THE_PROGRAM[program.evidence().verdict()]}")
        advice = "; `asyncgraph check` says why, and how to fix it" if UNSTABLE in verdicts else ""
        report(
            "\n".join(
                [
                    f"{verdict}: {', '.join(parts) or 'nothing was searched'}{advice}",
                    *evidence.lines(),
                ]
            )
        )
        return STATUSES[verdict]

    return explorer.run_script(conclude)


def _site_text(explorer: Explorer, place: CallSite) -> str:
    searched, body = explorer.searched[place.site], "1 outcome"
    if searched.exploration is not None:
        body = exploration_text(
            searched.exploration, lambda outcome: printable(searched.command(explorer.script, outcome))
        )
    heading = f"{place.heading()}  ({searched.examined} of {plural(place.calls, 'call')} examined)"
    return f"{heading}\n{explorer.site_evidence(place).verdict()}: {body}"


def _site_json(explorer: Explorer, place: CallSite) -> dict[str, Any]:
    searched, evidence = explorer.searched[place.site], explorer.site_evidence(place)
    fields = {"file": place.site.file, "line": place.site.line, "calls": place.calls, "examined": searched.examined}
    fields |= {"verdict": evidence.verdict(), "doubt": "; ".join(evidence.doubts) or None}
    if searched.exploration is None:
        return fields | {"complete": True, "count": 1, "outcomes": []}
    return fields | exploration_json(searched.exploration, lambda outcome: searched.command(explorer.script, outcome))
