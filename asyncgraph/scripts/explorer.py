"""Searches a script's run calls where they are made, and then the whole program."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..agent.hosting import Ending
from ..agent.places import is_library
from ..core.sites import Site
from ..core.text import listing, printable
from ..core.verdict import Evidence
from ..errors import LimitError
from ..policies.setting import Setting
from ..runtime.clock import real_time
from ..runtime.current import suspended
from ..search.budget import SEARCH_STATES, Budget
from ..search.exploration import Exploration, Outcome
from ..search.trials import not_controlled
from .calls import CallSite, CallWatcher, known_from
from .cluster import Cluster
from .fork_server import Job
from .inputs import Stdin, gather
from .pools import Servers, cores, make_job
from .programs import ProgramSearch, seconds_for_a_run
from .script import Script
from .terminal import progress

if TYPE_CHECKING:
    from ..dataflow.executor.request import Request
    from ..dataflow.session import Session

_FEW_MODULES = 10  # importing no more than these in each run costs too little to matter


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
    leads_only = False
    _modules: dict[str, Any] | None = None

    def __init__(
        self,
        script: Script,
        max_seconds: float,
        max_states: int,
        copies: Sequence[Path] = (),
        jobs: int | None = None,
        cluster: str | None = None,
    ) -> None:
        super().__init__(script)
        self.searched: dict[Site, Searched] = {}
        self._limits = max_seconds, max_states
        self._is_plain = not script.may_have_graphs()
        if self._is_plain:  # its first run gets no longer than a rerun, or it could not be searched anyway
            self.scope.allowance.shorten_to(seconds_for_a_run(script, max_seconds))
        self._has_raced = self._has_python_order = False
        can_fork = hasattr(os, "fork") and not script.tensorflow
        self._job = make_job(script, gather(copies, takes_directory=can_fork))
        self._address = cluster
        self._sent = gather(copies, takes_directory=False) if cluster else None  # nothing leaves this machine unasked
        is_piped = not self._job.inputs.is_stdin_whole and sys.stdin is not None and not os.isatty(0)
        self._servers = Servers(jobs or cores()) if can_fork else None
        self._spare = Servers(jobs or cores(), self._servers) if can_fork else None
        self._stdin = Stdin() if is_piped and can_fork else None

    def threads_begin(self) -> None:
        """A module that is imported among threads may be part of a race, so it is not loaded ahead."""
        self._modules = self._modules or dict(sys.modules)
        if self._is_plain and not self.calls and not self.scope.times_threads:
            self.scope.allowance.start_clock()
            self.scope.times_threads = True

    def processes_begin(self, group: Any) -> None:
        self.threads_begin()

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        from ..dataflow.check.races import report_on
        from ..dataflow.search.graphs import must_rerun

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
                searched.options = ("--call", str(self.calls)) if needs_call_number or reruns else ()
            if not is_harmless or exploration.count > 1:
                searched.evidence.add(exploration._evidence)

    def _search(self, searched: Searched, session: Session, request: Request, place: CallSite) -> Exploration:
        from ..dataflow.search.graphs import GraphSearch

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
            race._calls and not race._is_note for place in self.sites.values() for race in place.races.values()
        )
        return (
            self._has_python_order
            or self.has_used_a_loop
            or has_pairs
            or (self.scope.actors.has_threads and (self.story.lanes() > 1 or not self.calls))
        )

    def races_json(self) -> list[dict[str, Any]]:
        """Those of the run calls that were seen to vary."""
        from ..dataflow.check.diagnostics import race_json

        found = []
        for place in self.sites.values():
            if place.site in self.searched and self.searched[place.site].evidence.varies:
                found += [race_json(race) for race in place.races.values() if not race._is_note]
        return found

    def site_evidence(self, place: CallSite) -> Evidence:
        searched, evidence = self.searched.get(place.site, Searched(examined=place.calls)), Evidence()
        evidence.add(searched.evidence)
        if searched.examined < place.calls and not (evidence.varies or evidence.doubts):
            evidence.doubt(f"the time ran out before every call at {place.site} was examined")
        return evidence

    def _job_for_reruns(self) -> Job:
        inputs, stdin = self._job.inputs, self._stdin
        if stdin is not None and stdin.kept is not None:
            inputs = dataclasses.replace(inputs, stdin=bytes(stdin.kept), is_stdin_whole=stdin.has_ended)
        return dataclasses.replace(self._job, inputs=inputs, preloads=_libraries(self._modules or dict(sys.modules)))

    def _search_program(self, servers: Servers, status: int) -> ProgramSearch:
        job = self._job_for_reruns()
        with contextlib.ExitStack() as stack:
            advance = stack.enter_context(progress("orders of the program"))
            budget = Budget(*self._limits, lambda count: advance(count, *program.left_to_do()))
            program = ProgramSearch(self.script, servers, job, budget, status)
            program.reruns.leads_only = self.leads_only
            late = [name for name in _libraries(dict(sys.modules)) if name not in (self._modules or sys.modules)]
            if self._address is not None and self._sent is not None:
                stack.enter_context(suspended())  # its threads are none of the script's
                cluster = stack.enter_context(contextlib.closing(Cluster(self._address)))
                sent = dataclasses.replace(job.inputs, entries=self._sent.entries, left_out=self._sent.left_out)
                program.spread_over(cluster, dataclasses.replace(job, inputs=sent))
            elif self._spare is not None and len(late) > _FEW_MODULES:
                program.may_load_ahead(late, self._spare)
            program.search()
        return program

    def conclude(self, ending: Ending) -> Evidence:
        evidence = self.evidence(ending)
        is_cut_short = ending.was_interrupted or isinstance(self.scope.error, LimitError)
        try:
            if self.scope.uncontrolled and not (self.leads_only and self.calls):
                evidence.doubt(not_controlled(self.scope.uncontrolled))
            elif self._has_order_of_its_own() and not is_cut_short and self._servers is not None:
                evidence = (
                    self.evidence(Ending(0, was_stopped=ending.was_stopped))
                    if not self.story.thread_errors
                    else evidence
                )
                evidence.assumptions = [each for each in evidence.assumptions if each not in self.assumed.assumptions]
                self.program = self._search_program(self._servers, ending.status)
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
            for servers in filter(None, [self._servers, self._spare]):
                servers.close()
        for place in self.sites.values():
            evidence.add(self.site_evidence(place))
        return evidence


class Checker(Explorer):
    """It reruns nothing of a script that has a graph. Of any other, it tries each lead once."""

    leads_only = True

    def __init__(self, script: Script, max_seconds: float, copies: Sequence[Path], jobs: int | None) -> None:
        super().__init__(script, max_seconds, SEARCH_STATES, copies, jobs)

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        pass

    def _has_order_of_its_own(self) -> bool:
        return not self.calls and self.has_waits

    def conclude(self, ending: Ending) -> Evidence:
        evidence = super().conclude(ending)
        spawning = sorted({actor.label for actor in self.scope.actors.concurrent if actor.counts.get(".")})
        if spawning:
            evidence.doubt(f"the tasks that {listing(spawning)} starts can end in any order; use `asyncgraph explore`")
        return evidence


def _libraries(modules: dict[str, Any]) -> list[str]:
    files = {name: getattr(module, "__file__", None) for name, module in modules.items()}
    return [
        name for name, file in files.items() if file and is_library(file) and not name.startswith(("tensorflow", "__"))
    ]
