"""Gathers a script's run calls by the line that makes them, and checks each distinct one once."""

from __future__ import annotations

import _thread
import dataclasses
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, cast

from ..agent.hosting import Ending
from ..core.schedule import Schedule
from ..core.sites import Site, user_site
from ..core.text import printable, shorten
from ..core.verdict import Evidence
from ..policies.setting import Setting
from .host import Host
from .script import Script
from .task_ordering import TaskOrdering

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall
    from ..dataflow.analysis.flow import Flow
    from ..dataflow.check.between import Side
    from ..dataflow.check.hazards import Known
    from ..dataflow.check.notes import Note
    from ..dataflow.check.races import GraphRace
    from ..dataflow.executor.request import Request
    from ..dataflow.graph.graph import Graph
    from ..dataflow.session import Session

NO_LINE = Site("a library's thread", 0)
_CALLS_WITH_SETTLED_KEYS = 32  # from one line. Each is paired with all the others, so later keys count as any key.


@dataclasses.dataclass
class CallSite:
    site: Site
    calls: int = 0
    races: dict[Hashable, GraphRace] = dataclasses.field(default_factory=dict)
    notes: dict[Hashable, Note] = dataclasses.field(default_factory=dict)

    def heading(self) -> str:
        return printable(f"{self.site}: {shorten(self.site.source, 100)}") if self.site.line else self.site.file

    def add(self, race: GraphRace) -> bool:
        """False if it is known. A script that builds new ops for each call repeats a finding under new names."""
        key: Any = race.code, race.severity, frozenset(race._calls), *(a.op.site or a.op.name for a in race.accesses)
        return self.races.setdefault(key, race) is race


class CallWatcher(Host):
    """It holds no graph but those of its findings, and a few recent ones."""

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self.sites: dict[Site, CallSite] = {}
        self.assumed = Evidence()
        self.has_used_a_loop = False
        self._ordering = TaskOrdering()
        self._running: weakref.WeakKeyDictionary[Graph, set[str]] = weakref.WeakKeyDictionary()
        self._graph_keys: weakref.WeakKeyDictionary[Graph, Hashable] = weakref.WeakKeyDictionary()
        self._idle: dict[Hashable, list[Note]] = {}
        self._latest: Graph | None = None
        self._lock = _thread.RLock()

    def prepare(self) -> None:
        self._ordering.install()
        self.scope.task_class = self._ordering.task_class()

    def loop_starts(self, loop: Any) -> None:
        self.has_used_a_loop = True

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | None:
        if self.count_call():
            place = self._note(session, request, user_site() or NO_LINE)
            self.examine(place, session, request, setting)
        return None

    def background_run(self, session: Session, request: Request) -> None:
        self._note(session, request, NO_LINE)

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        """For subclasses that do more with a call than check it."""

    def _note(self, session: Session, request: Request, site: Site) -> CallSite:
        from ..dataflow.check.between import Side, keys_from_feeds

        flow, known = request.plan.flow, known_from(request)
        with self._lock:
            place = self._file(site, flow, known, id(flow.graph))
            place.calls += 1
            is_settled = request.plan.has_open_keys and place.calls <= _CALLS_WITH_SETTLED_KEYS
            keys = keys_from_feeds(flow, request.feeds) if is_settled else ()
            side = Side(flow, known, site if site.line else None, keys)
            for other in self._ordering.unordered_with((session.index, side)) if self._ordering.has_parties else ():
                index, earlier = cast("tuple[int, Side]", other)
                if index == session.index:
                    self._pair(earlier, side)
        return place

    def live_call(self, call: LiveCall) -> None:
        self._file(call.site or NO_LINE, call.flow, call.known, call.graph_key)

    def live_pair(self, first: LiveCall, second: LiveCall) -> None:
        from ..dataflow.check.between import Side

        self._pair(Side(first.flow, first.known, first.site), Side(second.flow, second.known, second.site))

    def _pair(self, first: Side, second: Side) -> GraphRace | None:
        """Their race, if they have a new one."""
        from ..dataflow.check.between import race_between

        first, second = (
            sorted((first, second), key=lambda side: side.site or NO_LINE)
            if first.site and second.site
            else (first, second)
        )
        race = race_between(first, second)
        return race if race is not None and self.sites[first.site or second.site or NO_LINE].add(race) else None

    def _file(self, site: Site, flow: Flow, known: Known, graph_key: Hashable) -> CallSite:
        from ..dataflow.check.races import report_on

        place = self.sites.get(site) or self.sites.setdefault(site, CallSite(site))
        if (site, known) not in flow.memo:
            flow.memo[site, known] = report = report_on(flow, known)
            self.assumed.assume(*report.assumptions)
            for race in report.races:
                place.add(race)
            for note in report._branch_notes:
                place.notes.setdefault(note.ops[0].site, note)
            self._note_running(flow, graph_key)
        return place

    def _note_running(self, flow: Flow, graph_key: Hashable) -> None:
        graph, latest = flow.graph, self._latest
        if graph not in self._running:
            is_resent = latest is not None and graph.is_loaded and self._graph_keys[latest] == graph_key
            self._running[graph] = self._running[latest] if latest is not None and is_resent else set()
            self._graph_keys[graph] = graph_key if graph.is_loaded else object()
        if latest is not None and latest is not graph:
            self._note_idle(latest)
        self._latest = graph
        self._running[graph].update(op.name for op in flow.last_of if op.record.is_update)

    def _note_idle(self, graph: Graph) -> None:
        from ..dataflow.check.notes import never_running

        running = {op for op in graph.get_operations() if op.name in self._running[graph]}
        self._idle[self._graph_keys[graph]] = [note.detached() for note in never_running(graph, running)]

    def idle_updates(self) -> list[Note]:
        if self._latest is not None:
            self._note_idle(self._latest)
        return list({note.ops[0].site: note for notes in self._idle.values() for note in notes}.values())

    def evidence(self, ending: Ending) -> Evidence:
        evidence = super().evidence(ending)
        evidence.add(self.assumed)
        for call in self.conversation.calls.values() if self.script.tensorflow else ():
            self.sites[call.site or NO_LINE].calls += call.count
            call.count = 0
        return evidence


def known_from(request: Request) -> Known:
    from ..dataflow.check.hazards import NOTHING_KNOWN, Known

    if not request.feeds or not request.plan.has_routes:
        return NOTHING_KNOWN
    fed = zip(request.plan.flow.feeds, request.feeds, strict=True)
    return Known(tuple((tensor, bool(value)) for tensor, value in fed if value.dtype == bool and not value.ndim))
