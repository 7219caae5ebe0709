"""`asyncgraph draw`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..agent.hosting import Ending
from ..core.sites import Site
from ..core.text import listing, printable, shorten, show_value
from ..core.verdict import Evidence
from ..dataflow.analysis.flow import Flow
from ..dataflow.check.diagnostics import note_text
from ..dataflow.check.hazards import Known, is_initializer
from ..dataflow.check.notes import Note, never_running
from ..dataflow.check.races import report_on
from ..dataflow.executor.request import Request
from ..dataflow.executor.trace import Trace
from ..dataflow.search.graphs import GraphSearch
from ..dataflow.session import Session
from ..policies.setting import Setting
from ..reporting import page
from ..reporting.dot import graphviz, render, to_dot
from ..reporting.page import Drawn
from ..runtime.clock import real_time
from ..scripts.calls import NO_LINE, CallSite, known_from
from ..scripts.programs import ProgramSearch
from ..scripts.script import Script, is_script
from ..scripts.sweep import last_words
from ..search.budget import Budget
from .explore import Explorer
from .output import check_output_path, remark, write
from .status import BadInput

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall

_SEARCH_SECONDS, _SEARCH_STATES = 3.0, 100_000  # for each distinct call, and for the whole program
_PROGRAM_SECONDS = 10.0
_SEARCHED_CALLS = 20  # of one kind, until one varies
_DRAWN_CALLS, _TIMELINE_STEPS = 40, 600  # calls without a race are left out past the first
_NOT_SEARCHED = (
    "Its outcomes are not listed, since a search would call its Python functions again. `asyncgraph explore` does."
)


class _Artist(Explorer):
    """It searches no run that has Python ops, so that drawing repeats none of their effects."""

    def __init__(self, script: Script, wants_outcomes: bool) -> None:
        super().__init__(script, _PROGRAM_SECONDS, _SEARCH_STATES)
        self.drawn: dict[Hashable, Drawn] = {}
        self.found = Evidence()
        self._wants_outcomes = wants_outcomes
        self._spent: dict[Hashable, tuple[int, float]] = {}
        self._awaiting_trace: dict[int, Hashable] = {}

    def _key(self, site: Site, flow: Flow, known: Known, fed: Mapping[str, str]) -> Hashable:
        """Calls from one line are one kind if they fetch what the same lines made, and have the same races."""
        found = report_on(flow, known)
        if "kind" not in flow.memo:
            flow.memo["kind"] = tuple(
                (op.site or op.name, op.type) for op in map(flow.graph.as_operation, flow.fetches)
            )
        races = tuple((race.resources, *(access.op.site for access in race.accesses)) for race in found.races)
        key = site, flow.memo["kind"], races, tuple((tensor.name, value) for tensor, value in known.truths)
        if key not in self.drawn:
            count = sum(other[0] == site for other in cast("Iterable[Any]", self.drawn))
            title = f"{site.brief}: {shorten(site.source, 80)}" if site.line else site.file
            title += f" (kind {count + 1}, from call {self.calls})" * bool(count)
            self.drawn[key] = Drawn(title, flow, found.races, found._branch_notes, fed, line=site.line)
        return key

    def live_call(self, call: LiveCall) -> None:
        super().live_call(call)
        self.calls = call.total
        self._key(
            call.site or NO_LINE,
            call.flow,
            call.known,
            {tensor.name: str(value) for tensor, value in call.known.truths},
        )

    def examine(self, place: CallSite, session: Session, request: Request, setting: Setting) -> None:
        count, flow = len(self.drawn), request.plan.flow
        key = self._key(place.site, flow, known_from(request), {})
        drawn, is_new, (tries, seconds) = self.drawn[key], len(self.drawn) > count, self._spent.get(key, (0, 0.0))
        if not is_new and not (
            drawn.races and tries < _SEARCHED_CALLS and seconds < _SEARCH_SECONDS and drawn.outcomes
        ):
            return
        fed = {tensor.name: show_value(value, 80) for tensor, value in zip(flow.feeds, request.feeds, strict=True)}
        if is_new:
            self.drawn[key], self._awaiting_trace[id(request)] = drawn._replace(fed=fed), key
        if request.plan.functions:
            self.drawn[key] = self.drawn[key]._replace(remark=_NOT_SEARCHED)
            self.found.doubt(
                "the awaits inside ops were not searched; use `asyncgraph explore`" if request.plan.suspends else None
            )
        elif self._wants_outcomes and (drawn.races or count < _DRAWN_CALLS):
            started, search = real_time(), GraphSearch(request, session._environment)
            exploration = search.play(search.explore(Budget(round(_SEARCH_SECONDS - seconds, 3), _SEARCH_STATES, None)))
            self._spent[key] = (
                (_SEARCHED_CALLS if exploration.count > 1 else tries + 1),
                seconds + real_time() - started,
            )
            if is_new or exploration.count > 1:
                number = str(self.calls)
                outcomes = page.outcomes_data(
                    exploration,
                    session._environment,
                    lambda each: self.script.command("--schedule", each.schedule, "--call", number),
                )
                self.drawn[key] = self.drawn[key]._replace(
                    fed=fed, outcomes=outcomes, remark=f"The outcomes are those of call {number}."
                )
                self.found.varies |= exploration.stable is False

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        key = self._awaiting_trace.pop(id(request), None)
        if key is not None and request.plan.has_routes and not trace.truncated and not trace.ending.value:
            ran = set(trace.order)
            self.drawn[key] = self.drawn[key]._replace(
                dead={op for op in trace.plan.flow.last_of if op.name not in ran}
            )

    def _has_order_of_its_own(self) -> bool:
        return self._wants_outcomes and (self.story.lanes() > 1 or (self.has_used_a_loop and not self.calls))

    def drawings(self) -> list[Drawn]:
        """A race between two calls goes with the first call from its line that takes part."""
        drawn = list(self.drawn.values())
        for place in self.sites.values():
            for race in (race for race in place.races.values() if race._calls):
                flows = [side.flow for side in race._sides]
                index = next((index for index, each in enumerate(drawn) if each.flow in flows), None)
                if index is None:
                    drawn.append(Drawn(place.heading(), flows[0], [race], line=place.site.line))
                else:
                    drawn[index] = drawn[index]._replace(races=[*drawn[index].races, race])
        return drawn


def _program_data(program: ProgramSearch) -> dict[str, Any]:
    (header, *rows), shown, witness = program.rows(), program.shown(), program.witness()
    outcomes = []
    for cells, trial in zip(rows, shown, strict=True):
        events = [
            event._asdict() | {"source": Site(event.file, event.line).source}
            for event in trial.events[:_TIMELINE_STEPS]
        ]
        more = f"{len(trial.events) - len(events)} later steps are left out." * (len(trial.events) > len(events))
        ending = "\n".join([*last_words("It", trial.outcome), *trial.notes])
        outcomes.append(
            {
                "cells": cells,
                "command": program.command(trial),
                "events": events,
                "more": more,
                "ending": ending,
                "hasFailed": trial.has_failed,
            }
        )
    verdict = program.headline() + f"; {len(shown)} are listed" * (len(shown) < len(program.outcomes))
    return {
        "verdict": verdict,
        "header": header,
        "outcomes": outcomes,
        "witness": shown.index(witness) if witness else 0,
    }


def _interest(drawn: Drawn) -> tuple[int, bool, int]:
    worst = max((race._pairs[0].severity for race in drawn.races), default=0)
    return worst, not any(map(is_initializer, drawn.flow.last_of)), len(drawn.flow.nodes)


def draw_command(
    target: Path,
    output: Path,
    fetches: Sequence[str],
    feeds: Sequence[str],
    line: int | None,
    quiet: bool,
    **options: Any,
) -> int:
    kind = output.suffix.lower().lstrip(".")
    if kind not in ("svg", "png", "dot", "html"):
        raise BadInput(f"Cannot draw to {output}. Name a .svg, .png, .dot or .html file.")
    check_output_path(output, target)
    if kind != "dot":
        graphviz()  # say that it is missing before the script runs

    def finish(
        drawings: list[Drawn], evidence: Evidence, notes: Iterable[Note], program: ProgramSearch | None = None
    ) -> int:
        evidence.varies |= any(not race._is_summary for drawn in drawings for race in drawn.races)
        candidates = [drawn for drawn in drawings if line in (None, drawn.line)]
        if not candidates and (program is None or line):
            lines = listing([str(drawn.line) for drawn in drawings if drawn.line], 20)
            where = (
                f" on line {line}; there are on lines {lines}"
                if lines
                else ". A program's waits are drawn to a .html file" * (kind != "html")
            )
            raise BadInput(f"There is no run call to draw{where}.")
        chosen = max(candidates, key=_interest, default=None)
        if kind == "html":
            kept = [each for place, each in enumerate(drawings) if each.races or each is chosen or place < _DRAWN_CALLS]
            texts = [
                *map(note_text, notes),
                *[f"{len(drawings) - len(kept)} more kinds of call have no race, and are not drawn."]
                * (len(kept) < len(drawings)),
            ]
            first = next((place for place, each in enumerate(kept) if each is chosen), 0)
            content = page.page(
                target.name, evidence, kept, first, texts, _program_data(program) if program else None
            ).encode()
        else:
            assert chosen is not None
            scene = chosen.scene()
            scene.title += [f"Not examined: {doubt}." for doubt in evidence.doubts]
            scene.has_race = None if evidence.doubts and not scene.has_race else scene.has_race
            content = to_dot(scene).encode() if kind == "dot" else render(scene, kind)
        write(output, content)
        for doubt in evidence.doubts:
            remark(f"warning: {printable(doubt)}")
        remark(printable(f"wrote {output}, showing {chosen.title if chosen else 'the timeline of its waits'}"))
        return 0

    if not is_script(target, fetches, feeds):
        from ..scripts.saved import open_saved

        saved = open_saved(target, fetches, feeds)
        titles = [
            f"{target.name}, fetching {listing([fetch.name for fetch in each._flow.fetches])}" for each in saved.reports
        ]
        drawings = [
            Drawn(title, each._flow, each.races, each._branch_notes)
            for title, each in zip(titles, saved.reports, strict=True)
        ]
        return finish(
            drawings, Evidence(), never_running(saved.graph, {op for each in drawings for op in each.flow.last_of})
        )
    artist = _Artist(Script.of(target, options), kind == "html")
    artist.set_output(quiet)

    def conclude(ending: Ending) -> int:
        evidence = artist.conclude(ending)
        evidence.add(artist.found if artist.program is None else Evidence(artist.found.varies))
        return finish(
            artist.drawings(),
            evidence,
            [] if ending.status or ending.was_stopped else artist.idle_updates(),
            artist.program,
        )

    return artist.run_script(conclude)
