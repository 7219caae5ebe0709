"""`asyncgraph explore`."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..engine.request import Request
from ..graph.sites import Site
from ..policies.setting import Setting
from ..search.budget import Budget
from ..search.exploration import UNSEEN_STATE, Exploration, Outcome
from ..search.explore import explore, must_rerun
from ..search.tables import exploration_json, exploration_text
from ..session import Session
from ..text import plural, printable
from .calls import CallSite, CallWatcher
from .output import progress, report, report_json, stdout_to_stderr
from .script import Script
from .status import STABLE, UNDECIDED, UNSTABLE, VERDICTS


@dataclasses.dataclass
class Searched:
    """A call site's searches. They go on, call by call, until one varies or the site's time is spent."""

    exploration: Exploration | None = None  # the one worth showing
    options: tuple[str, ...] = ()  # what a replay command needs to reach that call
    examined: int = 0
    seconds: float = 0.0
    doubt: str | None = None

    def status(self, calls: int) -> int:
        if self.exploration is not None and self.exploration.stable is False:
            return UNSTABLE
        return UNDECIDED if self.doubt or self.examined < calls else STABLE


class Explorer(CallWatcher):
    def __init__(self, script: Script, max_seconds: float, max_states: int) -> None:
        super().__init__(script)
        self.searched: dict[Site, Searched] = {}
        self._max_seconds, self._max_states = max_seconds, max_states
        self._has_raced = False

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        searched = self.searched.setdefault(place.site, Searched())
        needs_call_number, can_race = self._has_raced, bool(setting.conflicts.racing)
        self._has_raced |= can_race
        if searched.status(0) == UNSTABLE:
            return
        found = self.report_for(request.plan.flow)
        is_harmless = not can_race or (not found.races and set(setting.unset) <= found._hazards.initializers.keys())
        if is_harmless and (searched.exploration is not None or must_rerun(request)):
            searched.examined += 1  # the graph alone shows that it has one outcome
        elif searched.seconds < self._max_seconds:
            exploration = self._search(searched, session, request, place)
            searched.examined += 1
            if searched.exploration is None or (not exploration.stable and (not is_harmless or exploration.count > 1)):
                searched.exploration = exploration
                searched.options = ("--call", str(self.calls)) * needs_call_number
                self.keep(place, exploration, session)
            if not exploration.complete and not is_harmless:
                searched.doubt = exploration.reason
            if found._races_outside():
                searched.doubt = searched.doubt or UNSEEN_STATE

    def keep(self, place: CallSite, exploration: Exploration, session: Session) -> None:
        """Called with the search that will be shown, while the session is still as it found it."""

    def _search(self, searched: Searched, session: Session, request: Request, place: CallSite) -> Exploration:
        started = time.monotonic()
        # The script's own functions run again in a search; what they print then is not the script's output.
        with progress(f"states at {printable(str(place.site))}") as advance, contextlib.redirect_stdout(io.StringIO()):
            budget = Budget(round(self._max_seconds - searched.seconds, 3), self._max_states, advance)
            exploration = explore(request, session._environment, budget, None)
        searched.seconds += time.monotonic() - started
        return exploration


def explore_command(
    script: Path,
    arguments: Sequence[str],
    seed: int,
    data_seed: int,
    max_seconds: float,
    max_states: int,
    max_runs: int | None,
    as_json: bool,
) -> int:
    explorer = Explorer(Script(script, arguments, "random", seed, data_seed, False, max_runs), max_seconds, max_states)
    with stdout_to_stderr(as_json):
        status, ending = explorer.closing(explorer.run_script())
    sites = [(place, explorer.searched[site]) for site, place in explorer.sites.items()]
    statuses = [searched.status(place.calls) for place, searched in sites]
    status = UNSTABLE if UNSTABLE in statuses else status or max(statuses)
    if as_json:
        report_json("explore", status, runs=[_site_json(explorer.script, *site) for site in sites])
        return status
    for site in sites:
        report(_site_text(explorer.script, *site) + "\n")
    counts = f"{statuses.count(UNSTABLE)} of {plural(len(sites), 'call site')} can vary"
    advice = "; `asyncgraph check` says why, and how to fix it" if status == UNSTABLE else ""
    undecided = f", {statuses.count(UNDECIDED)} undecided" if UNDECIDED in statuses else ""
    report(f"{VERDICTS[status]}: {counts}{undecided}{ending}{advice}")
    return status


def _command(script: Script, searched: Searched, outcome: Outcome) -> str:
    return script.command("--schedule", outcome.schedule, *searched.options)


def _site_text(script: Script, place: CallSite, searched: Searched) -> str:
    status = searched.status(place.calls)
    lines = [f"{place.heading()}  ({searched.examined} of {plural(place.calls, 'call')} examined)"]
    body = "1 outcome"
    if searched.exploration is not None:
        body = exploration_text(searched.exploration, lambda outcome: printable(_command(script, searched, outcome)))
    lines.append(f"{VERDICTS[status]}: {body}")
    if status == UNDECIDED and (searched.exploration is None or searched.exploration.stable):
        lines.append(f"  {searched.doubt or 'the time ran out before every call was examined'}")
    return "\n".join(lines)


def _site_json(script: Script, place: CallSite, searched: Searched) -> dict[str, Any]:
    fields = {"file": place.site.file, "line": place.site.line, "calls": place.calls, "examined": searched.examined}
    fields |= {"verdict": VERDICTS[searched.status(place.calls)], "doubt": searched.doubt}
    if searched.exploration is None:
        return fields | {"complete": True, "count": 1, "outcomes": []}
    return fields | exploration_json(searched.exploration, lambda outcome: _command(script, searched, outcome))
