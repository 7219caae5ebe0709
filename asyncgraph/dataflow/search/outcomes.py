"""The outcomes of one run of a graph, by its fetches, variables and queues."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ...core import nest
from ...core.outcome import OBSERVED, UNRETRIEVED, Subject
from ...core.race import Race
from ...core.schedule import Schedule
from ...search.exploration import UNSEEN_STATE, Exploration, Findings, Outcome, Partial, Variables
from ..analysis.flow import Flow
from ..check.races import report_on
from ..executor.request import Request
from ..executor.store import Store
from ..graph.ops import Operand, Tensor, unwrapped
from ..graph.values import QueueContents, to_caller
from ..ops.cells import contents, state_name


class GraphExploration(Exploration):
    """The distinct outcomes of a run."""

    _tells_errors_apart = False  # which op fails first is no race, but what the failures leave, if observed, is

    def __init__(self, request: Request, findings: Findings, states: int) -> None:
        self._request, self._structure, self._fetches = request, request.structure, request.plan.flow.fetches
        super().__init__(findings, states)

    @property
    def races(self) -> list[Race]:
        """The graph's own races, and those among the waits inside its ops."""
        in_the_graph = report_on(self._request.plan.flow).races if self.count > 1 else []
        return [*in_the_graph, *super().races]

    def _further_doubt(self) -> str | None:
        plan = self._request.plan
        may_be_unseen = OBSERVED not in self._region_of and any(function.keys for function in plan.functions)
        return UNSEEN_STATE if may_be_unseen and report_on(plan.flow)._races_outside() else None

    def _subjects(self, fetch: Any) -> list[Subject]:
        return subjects_of(self._request.plan.flow, fetch)

    def _has_value(self, subject: Subject) -> bool:
        return isinstance(subject, str) or isinstance(self._fetches[subject], Tensor)

    def _label(self, subject: Subject) -> str:
        if isinstance(subject, str):
            return subject if subject in (OBSERVED, UNRETRIEVED) else f"final {subject}"
        return self._fetches[subject].name

    def _outcome(self, facts: dict[Subject, Any], parts: Sequence[Partial]) -> Outcome:
        steps, (*_, error, ending, trial) = tuple(step for part in parts for step in part.steps), parts[0]
        facts = {subject: to_caller(value) for subject, value in facts.items()}
        state = {
            name: value
            for name, value in facts.items()
            if isinstance(name, str) and name not in (OBSERVED, UNRETRIEVED)
        }
        fetched = [facts.get(position) for position in range(len(self._fetches))]
        return Outcome(
            None if error else nest.pack(self._structure, fetched),
            Variables({name: value for name, value in state.items() if not isinstance(value, QueueContents)}),
            {name: value for name, value in state.items() if isinstance(value, QueueContents)},
            error,
            str(Schedule.of(steps, ending)) if trial is None else trial.schedule or "",
            facts,
            steps,
            trial,
        )


def state_facts(store: Store, names: Iterable[str]) -> dict[Subject, Any]:
    facts: dict[Subject, Any] = {}
    for name in names:
        if name in store.queues:
            queue = store.queues[name]
            parts = [[to_caller(contents(part)) for part in element] for element in queue.elements]
            facts[name] = QueueContents([p[0] if len(p) == 1 else p for p in parts], queue.closed)
        elif name in store.cells and (buffer := store.cells[name].buffer) is not None:
            facts[name] = to_caller(buffer.value)
    return facts


def subjects_of(flow: Flow, fetch: Any) -> list[Subject]:
    element = flow.graph.as_graph_element(getattr(unwrapped(fetch), "queue_ref", fetch))
    subjects: list[Subject] = [flow.fetches.index(element)] if element in flow.fetches else []
    op = flow.graph.as_operation(fetch if isinstance(fetch, Operand) else element)
    if op.record.creates is not None:
        subjects.append(state_name(op))
    if not subjects:
        raise ValueError(f"{element.name!r} is neither a fetch of this run nor a variable.")
    return subjects
