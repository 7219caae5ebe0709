"""`asyncgraph explore`."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..agent.hosting import Ending
from ..agent.places import is_library
from ..core.sites import Site
from ..core.text import plural, printable
from ..core.verdict import STABLE, UNDECIDED, UNSTABLE, Evidence
from ..dataflow.check.races import report_on
from ..dataflow.executor.request import Request
from ..dataflow.search.graphs import GraphSearch, must_rerun
from ..dataflow.session import Session
from ..errors import LimitError
from ..policies.setting import Setting
from ..runtime.clock import real_time
from ..scripts.calls import CallSite, CallWatcher, known_from
from ..scripts.pools import Servers, cores, make_job
from ..scripts.programs import ProgramSearch
from ..scripts.script import Script
from ..search.budget import Budget
from ..search.exploration import Exploration, Outcome
from ..search.tables import exploration_json, exploration_text
from ..search.trials import not_controlled
from .output import progress, report, report_json, rule
from .status import FAILED_AT_ONCE, STATUSES


@dataclasses.dataclass
class Searched:
    """A call site's searches. They go on, call by call, until one varies or the site's time is spent."""

    exploration: Exploration | None = None  # the one worth showing
    options: tuple[str, ...] = ()  # what a replay command needs to reach that call
    examined: int = 0
    seconds: float = 0.0
    evidence: Evidence = dataclasses.field(default_factory=Evidence)

    def command(self, script: Script, outcome: Outcome) -> str:
        return script.command("--schedule", outcome.schedule, *self.options)


class Explorer(CallWatcher):
    """Searches each run call where it is made, and then the whole program, if it has waits or threads."""

    program: ProgramSearch | None = None

    def __init__(
        self, script: Script, max_seconds: float, max_states: int, copies: Sequence[Path] = (), jobs: int | None = None
    ) -> None:
        super().__init__(script)
        self.searched: dict[Site, Searched] = {}
        self._limits = max_seconds, max_states
        self._has_raced = self._has_python_order = False
        self._job = make_job(script, copies)
        self._servers = Servers(jobs or cores()) if hasattr(os, "fork") and not script.tensorflow else None

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        searched = self.searched.setdefault(place.site, Searched())
        needs_call_number, can_race, reruns = self._has_raced, bool(setting.conflicts.racing), must_rerun(request.plan)
        self._has_raced |= can_race
        self._has_python_order |= reruns and any(each.suspends or each.is_undeclared for each in request.plan.functions)
        if searched.evidence.varies:
            return
        found = report_on(request.plan.flow, known_from(request))
        is_harmless = not can_race or (not found.races and set(setting.unset) <= found._hazards.initializers.keys())
        if (is_harmless and searched.exploration is not None) or (reruns and (is_harmless or setting.is_gated)):
            searched.examined += 1  # the graph alone shows that it has one outcome, or the program's search covers it
        elif searched.seconds < self._limits[0]:
            exploration = self._search(searched, session, request, place)
            searched.examined += 1
            if searched.exploration is None or (not exploration.stable and (not is_harmless or exploration.count > 1)):
                searched.exploration = exploration
                searched.options = ("--call", str(self.calls)) * (needs_call_number or reruns)
            if not is_harmless or exploration.count > 1:
                searched.evidence.add(exploration._evidence)

    def _search(self, searched: Searched, session: Session, request: Request, place: CallSite) -> Exploration:
        started, search = real_time(), GraphSearch(request, session._environment)
        # The script's own functions run again in a search; what they print then is not the script's output.
        hidden = contextlib.redirect_stdout(io.StringIO()) if request.plan.functions else contextlib.nullcontext()
        with progress(f"states at {printable(str(place.site))}") as advance, hidden:
            exploration = search.play(
                search.explore(Budget(round(self._limits[0] - searched.seconds, 3), self._limits[1], advance))
            )
        searched.seconds += real_time() - started
        return exploration

    def _has_order_of_its_own(self) -> bool:
        """Threads that run none of the user's code matter only through their run calls, which have been paired."""
        has_pairs = any(
            race._calls and not race._is_summary for place in self.sites.values() for race in place.races.values()
        )
        return self._has_python_order or self.has_used_a_loop or has_pairs or self.story.lanes() > 1

    def site_evidence(self, place: CallSite) -> Evidence:
        searched, evidence = self.searched.get(place.site, Searched(examined=place.calls)), Evidence()
        evidence.add(searched.evidence)
        if searched.examined < place.calls and not (evidence.varies or evidence.doubts):
            evidence.doubt(f"the time ran out before every call at {place.site} was examined")
        return evidence

    def conclude(self, ending: Ending) -> Evidence:
        evidence = self.evidence(ending)
        is_cut_short = ending.was_interrupted or isinstance(self.error, LimitError)
        try:
            if self.uncontrolled:
                evidence.doubt(not_controlled(self.uncontrolled))
            elif self._has_order_of_its_own() and not is_cut_short and self._servers is not None:
                evidence = (
                    self.evidence(Ending(0, was_stopped=ending.was_stopped)) if not self.thread_errors else evidence
                )
                evidence.assumptions = [each for each in evidence.assumptions if each not in self.assumed.assumptions]
                with progress("orders of the program") as advance:
                    job = dataclasses.replace(self._job, preloads=_libraries())
                    self.program = ProgramSearch(
                        self.script, self._servers, job, Budget(*self._limits, advance), ending.status
                    )
                    self.program.search()
                evidence.add(self.program.evidence())
            elif self._has_order_of_its_own():
                evidence.doubt(
                    None
                    if is_cut_short
                    else "its waits and threads were not searched, which needs a system that can fork"
                )
            elif not self.calls:
                evidence.doubt("the script never called Session.run, and has no waits or threads")
        finally:
            if self._servers is not None:
                self._servers.close()
        for place in self.sites.values():
            evidence.add(self.site_evidence(place))
        return evidence


def _libraries() -> list[str]:
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    return [
        name for name, file in files.items() if file and is_library(file) and not name.startswith(("tensorflow", "__"))
    ]


def explore_command(
    script: Path,
    search_seconds: float,
    max_states: int,
    copies: Sequence[Path],
    jobs: int | None,
    assume_nothing: bool,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> int:
    settings = Script.of(script, options)
    if settings.tensorflow:
        from .explore_live import explore_live

        return explore_live(settings, search_seconds, assume_nothing, quiet, as_json)
    explorer = Explorer(settings, search_seconds, max_states, copies, jobs)
    explorer.set_output(quiet, as_json)

    def conclude(ending: Ending) -> int:
        evidence, program = explorer.conclude(ending), explorer.program
        is_error = ending.status and not (
            explorer.calls or explorer.has_engaged or explorer.uncontrolled or ending.was_interrupted
        )
        verdict = "error" if is_error else evidence.verdict(assume_nothing)
        sites = [place for place in explorer.sites.values() if place.site in explorer.searched]
        if as_json:
            report_json(
                "explore",
                verdict,
                evidence,
                runs=[_site_json(explorer, place) for place in sites],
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
        parts = [f"{verdicts.count(UNSTABLE)} of {plural(len(sites), 'call site')} can vary"] * bool(sites)
        parts += [f"{verdicts.count(UNDECIDED)} undecided"] * (UNDECIDED in verdicts)
        if program is not None:
            words = {STABLE: "has one outcome", UNSTABLE: "can vary", UNDECIDED: "was not seen to vary"}
            parts.append(f"the whole program {words[program.evidence().verdict()]}")
        advice = "; `asyncgraph check` says why, and how to fix it" * (UNSTABLE in verdicts)
        report(
            "\n".join(
                [
                    f"{verdict}: {', '.join(parts) or 'nothing was searched'}{advice}",
                    *([] if evidence.varies else evidence.lines()),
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
