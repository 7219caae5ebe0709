"""The HTML page: one file, with its data, style and script inside. What is left out is always said."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.outcome import Subject
from ..core.schedule import Schedule
from ..core.sites import Site
from ..core.text import big_number, listing, show_value
from ..core.verdict import Evidence
from ..dataflow.analysis.flow import Flow
from ..dataflow.check.diagnostics import headline, note_text, race_text
from ..dataflow.check.notes import Note
from ..dataflow.check.races import GraphRace
from ..dataflow.executor.run import Environment
from ..dataflow.graph.graph import Graph
from ..dataflow.graph.ops import Operation
from ..dataflow.search.outcomes import GraphExploration
from ..runtime.clock import real_time
from ..search.exploration import Exploration, Outcome
from ..search.tables import gaps_of, outcome_rows, shown_outcomes, split_subjects, verdict_line
from .dot import inline_svg
from .playback import play_back
from .scene import Scene, run_scene, scope_scene
from .template import filled_page

LISTED_OUTCOMES = 200
_PLAYBACK_SECONDS = 2.0  # for one call's outcomes
_LAYOUT_SECONDS = 3.0  # for all pictures but the first of each call
_COMPARED_ELEMENTS, _COMPARED_SUBJECTS = 200, 40


class Drawn(NamedTuple):
    """One distinct run call."""

    title: str
    flow: Flow
    races: Sequence[GraphRace]
    notes: Sequence[Note] = ()
    fed: Mapping[str, str] = {}
    dead: Collection[Operation] = ()
    outcomes: dict[str, Any] | None = None
    remark: str = ""
    line: int | None = None

    def scene(self, races: Sequence[GraphRace] | None = None) -> Scene:
        return run_scene(self.flow, self.races if races is None else races, self.title, self.dead)


def outcomes_data(
    exploration: Exploration, environment: Environment, command: Callable[[Outcome], str]
) -> dict[str, Any]:
    """`environment` must hold the state that the search started from."""
    assert isinstance(exploration, GraphExploration)
    (header, *rows), shown = outcome_rows(exploration, LISTED_OUTCOMES), shown_outcomes(exploration, LISTED_OUTCOMES)
    outcomes, deadline = list[dict[str, Any]](), real_time() + _PLAYBACK_SECONDS
    for cells, outcome in zip(rows, shown, strict=True):
        steps = Schedule.of(outcome._steps)
        played = (
            play_back(exploration._request, environment, steps)
            if len(outcomes) < 2 or real_time() < deadline
            else _NOT_PLAYED
        )
        outcomes.append({"cells": cells, "schedule": outcome.schedule, "command": command(outcome), **played})
    left_out = exploration.count - len(shown)
    more = f"The first {len(shown)} are listed; {big_number(left_out)} more are not." if left_out else ""
    subjects = split_subjects(exploration)[0]
    compared = [_compared(exploration, subject, shown) for subject in subjects[:_COMPARED_SUBJECTS]]
    more += (
        f" {len(subjects) - len(compared)} more values vary, and are not compared."
        if len(subjects) > len(compared)
        else ""
    )
    return {
        "verdict": verdict_line(exploration),
        "header": header,
        "outcomes": outcomes,
        "more": more,
        "compared": compared,
    }


_NOT_PLAYED = {"start": {}, "steps": [], "cut": True}


def _compared(exploration: Exploration, subject: Subject, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Each outcome's value, as text; of an array, the elements that differ most."""
    gaps, values = gaps_of(exploration, subject, _COMPARED_ELEMENTS), [each._facts.get(subject) for each in outcomes]
    places = gaps.places if gaps else [()]
    texts = [
        None if each.error else [show_value(np.asarray(value)[place] if place else value, 200) for place in places]
        for each, value in zip(outcomes, values, strict=True)
    ]
    fields = {"label": exploration._label(subject), "places": [str(list(place)) if place else "" for place in places]}
    return fields | {
        "values": texts,
        "size": gaps.size if gaps else 1,
        "isPartial": bool(gaps and gaps.differing > len(places)),
    }


class _Pictures:
    """Scopes are laid out ahead, since the page has no Graphviz: the races first, then scopes from the outside in."""

    def __init__(self) -> None:
        self.graphs: dict[Graph, dict[Operation, int]] = {}
        self._seconds = 0.0

    def _view(self, scene: Scene, places: Mapping[Operation, int]) -> dict[str, Any]:
        started = real_time()
        boxes = [
            {"scope": box.scope}
            if box.scope is not None
            else {"op": places[box.ops[0]], "isRacing": box.look == "racing", "isFetched": box.is_fetched}
            for box in scene.boxes
        ]
        view = {"svg": inline_svg(scene, is_bare=True), "boxes": boxes, "caption": " ".join(scene.title[1:])}
        self._seconds += real_time() - started
        return view

    def of(self, drawn: Drawn) -> dict[str, Any]:
        graph = drawn.flow.graph
        places = self.graphs.get(graph) or self.graphs.setdefault(
            graph, {op: n for n, op in enumerate(graph.get_operations())}
        )
        races: list[dict[str, Any] | None] = []
        for some in [[race] for race in drawn.races] or [[]]:
            started = real_time()
            pair = {"racing": [places[each.op] for race in some for each in race.accesses if each.op in places]}
            has_time = not races or self._seconds < _LAYOUT_SECONDS
            races.append(self._view(drawn.scene(some), places) | pair if has_time else None)
            self._seconds += (real_time() - started) / 2
        racing, scopes = {op for race in drawn.races for op in race.ops}, {}
        pending = [("", [op for op in drawn.flow.last_of if op in places])]
        for scope, ops in pending:
            if self._seconds > _LAYOUT_SECONDS:
                break
            if (scene := scope_scene(ops, scope, racing, drawn.dead)) is not None and scene.boxes:
                scopes[scope] = self._view(scene, places)
            inner: dict[str, list[Operation]] = {}
            for op in ops:
                if (end := op.name.find("/", len(scope))) > 0:
                    inner.setdefault(op.name[: end + 1], []).append(op)
            pending += sorted(inner.items(), key=lambda item: racing.isdisjoint(item[1]))
        return {
            "noted": [places[op] for note in drawn.notes for op in note.ops if op in places],
            "graph": list(self.graphs).index(graph),
            "raceViews": races,
            "scopeViews": list(scopes.items()),
        }


def _graph_data(places: Mapping[Operation, int]) -> dict[str, Any]:
    sites: dict[Site | None, int] = {}
    ops = [
        [
            op.name,
            op.type,
            sites.setdefault(op.site, len(sites)),
            [places[s] for s in (*(t.op for t in op.inputs), *op.controls) if s in places],
        ]
        for op in places
    ]
    return {"ops": ops, "sites": [f"{site}\n{site.source}" if site else "" for site in sites]}


def page(
    title: str,
    evidence: Evidence,
    calls: Sequence[Drawn],
    first: int,
    notes: Sequence[str] = (),
    program: dict[str, Any] | None = None,
) -> str:
    pictures, listed = _Pictures(), {}
    for place in sorted(range(len(calls)), key=lambda place: (place != first, not calls[place].races)):
        drawn = calls[place]
        races = [
            {"headline": f"race[{race.code}]: {headline(race)}", "text": race_text(race), "isNote": race._is_note}
            for race in drawn.races
        ]
        fields = {
            "title": drawn.title,
            "races": races,
            "notes": [note_text(note, is_whole=True) for note in drawn.notes],
            "remark": drawn.remark,
        }
        fields |= {"fetches": listing([fetch.name for fetch in drawn.flow.fetches], 8), "fed": list(drawn.fed.items())}
        listed[place] = fields | {"exploration": drawn.outcomes} | pictures.of(drawn)
    graphs = list(map(_graph_data, pictures.graphs.values()))
    shown = [listed[place] for place in range(len(calls))]
    causes = program["causes"] if program else []
    return filled_page(
        title, evidence, notes=notes, program=program, causes=causes, calls=shown, first=first, graphs=graphs
    )
