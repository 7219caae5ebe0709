"""Gathers what `draw` shows of a script: its distinct run calls, and its program's outcomes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from ..core.sites import Site
from ..core.text import shorten, show_value
from ..core.verdict import Evidence
from ..core.walk import reachable
from ..dataflow.analysis.flow import Flow
from ..dataflow.check.hazards import Known
from ..dataflow.check.races import report_on
from ..dataflow.executor.request import Request
from ..dataflow.executor.trace import Trace
from ..dataflow.graph.ops import Operation
from ..dataflow.search.graphs import GraphSearch
from ..dataflow.session import Session
from ..policies.setting import Setting
from ..reporting import page
from ..reporting.page import Drawn
from ..reporting.programs import race_view, timelines
from ..reporting.scene import sources_of
from ..runtime.clock import real_time
from ..search.budget import Budget
from .calls import NO_LINE, CallSite, known_from
from .explorer import Explorer
from .programs import ProgramSearch
from .script import Script
from .sweep import last_words

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall

_SEARCH_SECONDS, _SEARCH_STATES = 3.0, 100_000  # for each distinct call, and for the whole program
_PROGRAM_SECONDS = 10.0
_SEARCHED_CALLS = 20  # of one kind, until one varies
DRAWN_CALLS = 40  # calls without a race are left out past the first
_NOT_SEARCHED = (
    "Its outcomes are not listed, since a search would call its Python functions again. `asyncgraph explore` does."
)


class Artist(Explorer):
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
            title += f" (kind {count + 1}, from call {self.calls})" if count else ""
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
        count, flow, needs_call_number = len(self.drawn), request.plan.flow, self._has_raced
        self._has_raced |= bool(setting.conflicts.racing)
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
        elif self._wants_outcomes and (drawn.races or count < DRAWN_CALLS):
            started, search = real_time(), GraphSearch(request, session._environment)
            exploration = search.play(search.explore(Budget(round(_SEARCH_SECONDS - seconds, 3), _SEARCH_STATES, None)))
            self._spent[key] = (
                (_SEARCHED_CALLS if exploration.count > 1 else tries + 1),
                seconds + real_time() - started,
            )
            if is_new or exploration.count > 1:
                # The first call that can race needs no number, and its schedule then holds for each later one too.
                options = ("--call", str(self.calls)) if needs_call_number else ()
                outcomes = page.outcomes_data(
                    exploration,
                    session._environment,
                    lambda each: self.script.command("--schedule", each.schedule, *options),
                )
                self.drawn[key] = self.drawn[key]._replace(
                    fed=fed, outcomes=outcomes, remark=f"The outcomes are those of call {self.calls}."
                )
                self.found.varies |= exploration.stable is False

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        key = self._awaiting_trace.pop(id(request), None)
        if key is not None and request.plan.has_routes and not trace.truncated and not trace.ending.value:
            ran = set(trace.order)
            dead = {op for op in trace.plan.flow.last_of if op.name not in ran}
            self.drawn[key] = self.drawn[key]._replace(dead=dead - _decided_by_a_race(self.drawn[key]))

    def _has_order_of_its_own(self) -> bool:
        return self._wants_outcomes and (self.story.lanes() > 1 or (self.has_waits and not self.calls))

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


def _decided_by_a_race(drawn: Drawn) -> set[Operation]:
    """A branch that one order did not take is not dead if its predicate follows from a racing op."""
    ops = drawn.flow.last_of
    racing = {each.step.operation for race in drawn.races for pair in race._pairs for each in pair[:2]}
    users: dict[Operation, list[Operation]] = {}
    for op in ops:
        for source in sources_of(op):
            users.setdefault(source, []).append(op)
    varying = set(reachable(racing, lambda op: users.get(op, ())))
    switches = [op for op in ops if op.type in ("Switch", "RefSwitch")]
    switches = [op for op in switches if op in racing or op.inputs[1].op in varying]
    return set(reachable(switches, lambda op: users.get(op, ())))


def program_data(program: ProgramSearch) -> dict[str, Any]:
    (header, *rows), shown, witness = program.rows(), program.shown(), program.witness()
    outcomes = []
    racing = {lane for race in program.races for lane in race._lanes}
    for cells, trial, timeline in zip(rows, shown, timelines(shown, racing), strict=True):
        ending = "\n".join([*last_words("It", trial.outcome), *trial.notes])
        outcomes.append(
            {
                "cells": cells,
                "command": program.command(trial),
                **timeline,
                "ending": ending,
                "hasFailed": trial.has_failed,
            }
        )
    verdict = program.headline() + (f"; {len(shown)} are listed" if len(shown) < len(program.outcomes) else "")
    return {
        "verdict": verdict,
        "header": header,
        "causes": [race_view(race, program.command_for(race)) for race in program.races],
        "outcomes": outcomes,
        "witness": shown.index(witness) if witness else 0,
    }
