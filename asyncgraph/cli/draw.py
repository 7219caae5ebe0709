"""`asyncgraph draw`."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..check.races import RaceReport
from ..engine.request import Request
from ..engine.trace import Trace
from ..graph.sites import Site
from ..policies.setting import Setting
from ..reporting import page
from ..reporting.dot import graphviz, render, to_dot
from ..reporting.scene import Scene, run_scene
from ..search.exploration import Exploration
from ..session import Session
from ..text import listing, printable, shorten
from .calls import CallSite
from .explore import Explorer
from .output import check_output_path, remark, writing
from .script import Script, is_script
from .status import BadInput

_SEARCH_SECONDS, _SEARCH_STATES = 3.0, 100_000  # for each call site on the page


class _Drawn(NamedTuple):
    title: str
    report: RaceReport
    scene: Scene
    outcomes: dict[str, Any] | None = None
    line: int | None = None

    def interest(self) -> tuple[int, bool, int]:
        worst = max((race._pairs[0].severity for race in self.report.races), default=0)
        return worst, not self.report._hazards.initializers, len(self.report._flow.nodes)


class _Artist(Explorer):
    def __init__(self, script: Script, wants_outcomes: bool) -> None:
        super().__init__(script, _SEARCH_SECONDS, _SEARCH_STATES)
        self.outcomes: dict[Site, dict[str, Any]] = {}
        self.traces: dict[Site, Trace] = {}
        self._wants_outcomes = wants_outcomes
        self._site_of: dict[int, Site] = {}

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        self._site_of[id(request)] = place.site
        if self._wants_outcomes:
            super().examine(place, session, request, setting)

    def keep(self, place: CallSite, exploration: Exploration, session: Session) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self.outcomes[place.site] = page.outcomes_data(exploration, session._environment)

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        """A site is drawn by its first call that races, or else its first."""
        site = self._site_of.pop(id(request))
        known = self.traces.setdefault(site, trace)
        if self.report_for(trace.plan.flow).races and not self.report_for(known.plan.flow).races:
            self.traces[site] = trace

    def drawings(self) -> list[_Drawn]:
        drawn = []
        for site, trace in self.traces.items():
            flow, ran = trace.plan.flow, set(trace.order)
            is_whole = not trace.truncated and not trace.ending.value
            dead = {op for op in flow.last_of if op.name not in ran} if is_whole else set()
            title, report = f"{site.brief}: {shorten(site.source, 80)}", self.report_for(flow)
            scene = run_scene(flow, report.races, title, dead)
            drawn.append(_Drawn(title, report, scene, self.outcomes.get(site), site.line))
        return drawn


def draw_command(
    target: Path,
    arguments: Sequence[str],
    output: Path,
    fetches: Sequence[str],
    feeds: Sequence[str],
    line: int | None,
    seed: int,
    data_seed: int,
    max_runs: int | None,
) -> int:
    kind = output.suffix.lower().lstrip(".")
    if kind not in ("svg", "png", "dot", "html"):
        raise BadInput(f"Cannot draw to {output}. Name a .svg, .png, .dot or .html file.")
    check_output_path(output, target)
    if kind != "dot":
        graphviz()  # say that it is missing before the script runs
    if is_script(target, fetches, feeds):
        artist = _Artist(Script(target, arguments, "random", seed, data_seed, False, max_runs), kind == "html")
        if artist.run_script():
            remark("warning: the script failed, so later run calls are not drawn")
        drawings = artist.drawings()
    else:
        drawings = _draw_saved(target, fetches, feeds)
    candidates = [drawn for drawn in drawings if line in (None, drawn.line)]
    if not candidates:
        lines = listing([str(drawn.line) for drawn in drawings if drawn.line], 20)
        raise BadInput(
            f"There is no run call to draw{f' on line {line}; there are on lines {lines}' if lines else ''}."
        )
    chosen = max(candidates, key=_Drawn.interest)
    if kind == "html":
        calls = [page.call_data(drawn.title, drawn.scene, drawn.report, drawn.outcomes) for drawn in drawings]
        content = page.page(target.name, calls, drawings.index(chosen)).encode()
    else:
        content = to_dot(chosen.scene).encode() if kind == "dot" else render(chosen.scene, kind)
    with writing(output):
        output.write_bytes(content)
    remark(printable(f"wrote {output}, showing {chosen.title}"))
    return 0


def _draw_saved(path: Path, fetches: Sequence[str], feeds: Sequence[str]) -> list[_Drawn]:
    from .saved import open_saved

    drawings = []
    for report in open_saved(path, fetches, feeds).reports:
        title = f"{path.name}, fetching {listing([fetch.name for fetch in report._flow.fetches])}"
        drawings.append(_Drawn(title, report, run_scene(report._flow, report.races, title)))
    return drawings
