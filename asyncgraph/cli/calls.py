"""Gathers a script's run calls by the line that makes them, and checks each distinct one once."""

from __future__ import annotations

import dataclasses
import sysconfig
import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from ..check.notes import Note, never_running
from ..check.races import Race, RaceReport
from ..engine.request import Request
from ..graph.graph import Graph
from ..graph.sites import PACKAGE_DIRECTORY, Site, caller_site
from ..policies.setting import Setting
from ..program.flow import Flow
from ..program.schedule import Schedule
from ..session import Session
from ..text import plural, printable, shorten
from .script import Script, ScriptGovernor
from .status import BAD_INPUT, STABLE, UNDECIDED

if TYPE_CHECKING:
    from ..interop.real_tensorflow import LiveRun

_NOT_THE_USERS = (
    PACKAGE_DIRECTORY,
    sysconfig.get_path("stdlib") + "/asyncio",
    sysconfig.get_path("stdlib") + "/threading",
)


@dataclasses.dataclass
class CallSite:
    site: Site
    calls: int = 0
    races: dict[Hashable, Race] = dataclasses.field(default_factory=dict)
    notes: dict[Hashable, Note] = dataclasses.field(default_factory=dict)

    def heading(self) -> str:
        return printable(f"{self.site}: {shorten(self.site.source, 100)}")


class CallWatcher(ScriptGovernor):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self.sites: dict[Site, CallSite] = {}
        self._reports: dict[Flow, RaceReport] = {}
        self._filed: set[tuple[Site, Flow]] = set()
        self._graphs: dict[Any, tuple[Graph, set[str]]] = {}  # each with the ops that some call runs
        self._lock = threading.RLock()

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | None:
        with self._lock:
            flow = request.plan.flow
            self.examine(self._note_call(caller_site(_NOT_THE_USERS), flow, flow.graph), session, request, setting)
        return None

    def redirect(self, run: LiveRun, site: Site) -> None:
        self._note_call(site, run.flow, run.graph)

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        """For subclasses that do more with a call than check it."""

    def report_for(self, flow: Flow) -> RaceReport:
        if flow not in self._reports:
            self._reports[flow] = RaceReport(flow)
        return self._reports[flow]

    def _note_call(self, site: Site, flow: Flow, graph_key: Any) -> CallSite:
        self.count_call()
        place = self.sites.setdefault(site, CallSite(site))
        place.calls += 1
        if (site, flow) not in self._filed:
            self._filed.add((site, flow))
            report = self.report_for(flow)
            # A script that builds new ops for each call repeats a finding under new names.
            for race in report.races:
                place.races.setdefault((race.severity, *(a.op.site or a.op.name for a in race.accesses)), race)
            for note in report._branch_notes:
                place.notes.setdefault(note.ops[0].site, note)
            newest, running = self._graphs.get(graph_key, (flow.graph, set()))
            running.update(op.name for op in flow.last_of)
            self._graphs[graph_key] = max(newest, flow.graph, key=lambda graph: graph.version), running
        return place

    def idle_updates(self) -> list[Note]:
        notes: dict[Hashable, Note] = {}
        for graph, names in self._graphs.values() if not self.stopped_early else ():
            for note in never_running(graph, set(map(graph.get_operation_by_name, names))):
                notes.setdefault(note.ops[0].site, note)
        return list(notes.values())

    def closing(self, script_status: int) -> tuple[int, str]:
        """The status if nothing was found, and what to say of the script's run."""
        if script_status:
            return BAD_INPUT, f"; the script failed with status {script_status}, so later calls were not seen"
        if not self.calls:
            return UNDECIDED, "; the script never called Session.run"
        return STABLE, f"; stopped after {plural(self.calls, 'call')} as asked" if self.stopped_early else ""
