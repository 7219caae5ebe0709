"""What a search found."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..check.races import RaceReport
from ..engine.request import Request
from ..engine.store import Store
from ..graph import nest
from ..graph.display import Displayed
from ..graph.equality import exact_key
from ..graph.ops import Operand, Operation, Tensor
from ..graph.values import QueueContents, to_caller
from ..ops.cells import contents, state_name
from ..program.conflicts import Conflicts
from ..program.flow import Task
from ..program.schedule import Ending, Schedule

Subject = int | str  # a fetch by its position, or a variable or queue by its name
UNSEEN_STATE = "ops race on state outside the graph, which a search cannot see"


class Partial(NamedTuple):
    """One way in which a region can end, and the racing steps that lead there."""

    facts: dict[Subject, Any]
    steps: tuple[Task, ...]

    def key(self) -> Hashable:
        return tuple((subject, exact_key(value)) for subject, value in self.facts.items())


class Variables(dict[str, Any]):
    """Final values by variable name. A Variable works as a key too."""

    def __missing__(self, key: Any) -> Any:
        name = getattr(key, "name", key).removesuffix(":0")
        if name not in self:
            raise KeyError(key)
        return self[name]


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """One way in which a run can end. A failed run has its error alone."""

    values: Any
    variables: Variables
    queues: dict[str, QueueContents]
    error: Exception | None
    schedule: str
    _facts: dict[Subject, Any] = dataclasses.field(repr=False)
    _steps: tuple[Task, ...] = dataclasses.field(repr=False)

    @classmethod
    def _failure(cls, error: Exception, steps: Sequence[Task], ending: Ending) -> Outcome:
        return cls(None, Variables(), {}, error, str(Schedule.of(steps, ending)), {}, tuple(steps))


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


class Findings:
    """What a search gathers as it goes. A successful outcome takes one option from each region."""

    def __init__(self) -> None:
        self.fixed: dict[Subject, Any] = {}
        self.regions: list[dict[Hashable, Partial]] = []
        self.failures: dict[type[Exception], Outcome] = {}  # which op fails first is no race
        self.stopped_because: str | None = None

    def add_failure(self, error: Exception, steps: Sequence[Task], ending: Ending) -> None:
        if type(error) not in self.failures:
            self.failures[type(error)] = Outcome._failure(error, steps, ending)


class Outcomes:
    """A lazy sequence: successes first, then failures. It may be too long for `len`; see `count`."""

    def __init__(self, count: int, at: Callable[[int], Outcome]) -> None:
        self._count = count
        self._at = at

    def __iter__(self) -> Iterator[Outcome]:
        return map(self._at, range(self._count))

    def __len__(self) -> int:
        return self._count

    def __bool__(self) -> bool:
        return self._count > 0

    def __getitem__(self, index: Any) -> Any:
        place = range(self._count)[index]
        return [self._at(each) for each in place] if isinstance(place, range) else self._at(place)


class Exploration(Displayed):
    """The distinct outcomes of one run. If `complete` is false there may be more, and `reason` says why."""

    def __init__(self, request: Request, conflicts: Conflicts, findings: Findings, states: int) -> None:
        self.complete = findings.stopped_because is None
        self.reason = findings.stopped_because
        self.states = states
        self._request = request
        self._conflicts = conflicts
        self._fixed = findings.fixed
        self._regions = [list(options.values()) for options in findings.regions]
        self._failures = list(findings.failures.values())
        self._successes = math.prod(map(len, self._regions)) if self._regions else 0
        self.count = self._successes + len(self._failures)
        self.outcomes = Outcomes(self.count, self._outcome_at)

    @property
    def stable(self) -> bool | None:
        """Whether the run has one result. None if it saw one, but was cut short or could not see all state."""
        verdict = self._verdict(self._successes)
        return None if verdict and self._races_unseen else verdict

    @functools.cached_property
    def _races_unseen(self) -> bool:
        plan = self._request.plan
        return any(function.writes for function in plan.functions) and RaceReport(plan.flow)._races_outside()

    def is_stable(self, fetch: Any) -> bool | None:
        """`stable`, for one fetch or variable. A fetched variable must also end the same."""
        return self._verdict(max(len(self._options_for(subject)) for subject in self._subjects(fetch)))

    def values_of(self, fetch: Any) -> list[Any]:
        """The distinct values of a fetch, or the final values of a variable that is not fetched."""
        return [value for value, _ in self._options_for(self._subjects(fetch)[0])]

    def _verdict(self, distinct: int) -> bool | None:
        if distinct + bool(self._failures) > 1:
            return False
        return True if self.complete else None

    def _subjects(self, fetch: Any) -> list[Subject]:
        flow = self._request.plan.flow
        element = flow.graph.as_graph_element(getattr(fetch, "queue_ref", fetch))
        subjects: list[Subject] = [flow.fetches.index(element)] if element in flow.fetches else []
        op = flow.graph.as_operation(fetch if isinstance(fetch, Operand) else element)
        if op.record.creates is not None:
            subjects.append(state_name(op))
        if not subjects:
            raise ValueError(f"{element.name!r} is neither a fetch of this run nor a variable.")
        return subjects

    def _region_of(self, subject: Subject) -> int | None:
        return next((i for i, options in enumerate(self._regions) if any(subject in o.facts for o in options)), None)

    def _options_for(self, subject: Subject) -> list[tuple[Any, dict[int, int]]]:
        """Each distinct value, with a choice of option that gives it."""
        if not self._successes:
            return []
        region = self._region_of(subject)
        if region is None:
            return [(self._fixed.get(subject), {})]
        distinct: dict[Hashable, tuple[Any, dict[int, int]]] = {}
        for place, option in enumerate(self._regions[region]):
            value = option.facts.get(subject)
            distinct.setdefault(exact_key(value), (value, {region: place}))
        return list(distinct.values())

    def _all_subjects(self) -> list[Subject]:
        varying = (subject for options in self._regions for option in options for subject in option.facts)
        return sorted({*self._fixed, *varying}, key=lambda subject: (isinstance(subject, str), subject))

    def _label(self, subject: Subject) -> str:
        return self._request.plan.flow.fetches[subject].name if isinstance(subject, int) else f"final {subject}"

    def _outcome_at(self, index: int) -> Outcome:
        if index >= self._successes:
            return self._failures[index - self._successes]
        choice = {}
        for region in reversed(range(len(self._regions))):
            index, choice[region] = divmod(index, len(self._regions[region]))
        return self._outcome_of(choice)

    def _outcome_of(self, choice: dict[int, int]) -> Outcome:
        picked = [options[choice.get(region, 0)] for region, options in enumerate(self._regions)]
        facts = dict(self._fixed)
        for option in picked:
            facts |= option.facts
        facts = {subject: to_caller(value) for subject, value in facts.items()}
        steps = tuple(itertools.chain.from_iterable(option.steps for option in picked))
        state = {name: value for name, value in facts.items() if isinstance(name, str)}
        fetched: Sequence[Tensor | Operation] = self._request.plan.flow.fetches
        return Outcome(
            nest.pack(self._request.structure, [facts[position] for position in range(len(fetched))]),
            Variables({name: value for name, value in state.items() if not isinstance(value, QueueContents)}),
            {name: value for name, value in state.items() if isinstance(value, QueueContents)},
            None,
            str(Schedule.of(steps)),
            facts,
            steps,
        )

    def __repr__(self) -> str:
        return f"<Exploration: count={self.count}, complete={self.complete}>"

    def __str__(self) -> str:
        from .tables import exploration_text

        return exploration_text(self)
