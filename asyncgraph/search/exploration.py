"""What a search found."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.display import Displayed
from ..core.equality import exact_key
from ..core.outcome import OBSERVED, Subject, outcome_key
from ..core.race import Race
from ..core.schedule import Ending
from ..core.stories import tell
from ..core.verdict import Evidence

if TYPE_CHECKING:
    from .rerun import Reruns

UNSEEN_STATE = "ops race on state outside the graph, which a search cannot see"
ALWAYS_FAILS = "it fails in every order, so what comes after the failure never ran"


class Partial(NamedTuple):
    """One way in which a region, or the whole, can end, and the racing steps that lead there."""

    facts: dict[Subject, Any]
    steps: tuple[Any, ...]
    error: Exception | None = None
    ending: Ending = Ending.FINISHED
    trial: Any = None  # if its schedule must name waits, the trial that found it

    def key(self) -> Hashable:
        return outcome_key(self.error, self.facts)


def uncomparable(types: Sequence[str]) -> str:
    return f"the outcome holds a {types[0]!r}, which cannot be compared; return plain data, or use observe="


class Variables(dict[str, Any]):
    """Final values by variable name. A Variable works as a key too."""

    def __missing__(self, key: Any) -> Any:
        name = getattr(key, "name", key).removesuffix(":0")
        if name not in self:
            raise KeyError(key)
        return self[name]


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """One way in which a run can end. A failed run has its `error` alone, and what was `observed` after it.

    `schedule` repeats it. Where waits or threads had a part, `story` tells what happened.
    """

    values: Any
    variables: Variables
    queues: dict[str, Any]
    error: Exception | None
    schedule: str
    _facts: dict[Subject, Any] = dataclasses.field(repr=False)
    _steps: tuple[Any, ...] = dataclasses.field(repr=False)
    _trial: Any = dataclasses.field(default=None, repr=False)

    @property
    def observed(self) -> Any:
        """What `observe=` returned."""
        return self._facts.get(OBSERVED)

    @property
    def story(self) -> str:
        """What happened, in the user's own lines."""
        return tell(self._trial.events, self._trial.notes) if self._trial else ""


class Findings:
    """What a search gathers as it goes. A successful outcome takes one option from each region."""

    def __init__(self) -> None:
        self.fixed: dict[Subject, Any] = {}
        self.regions: list[dict[Hashable, Partial]] = []
        self.failures: dict[Hashable, Partial] = {}
        self.evidence = Evidence()
        self.races: list[Race] = []

    def add_failure(self, error: Exception, steps: Sequence[Any], ending: Ending) -> None:
        failure = Partial({}, tuple(steps), error, ending)
        self.failures.setdefault(failure.key(), failure)

    @classmethod
    def of(cls, reruns: Reruns, needs_waits: bool = True) -> Findings:
        findings = cls()
        findings.evidence.add(reruns.evidence)
        findings.regions.append({})
        for key, trial in reruns.found.items():
            place = findings.regions[0] if trial.outcome.error is None else findings.failures
            place[key] = trial.outcome._replace(trial=trial) if needs_waits else trial.outcome
        return findings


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
    """The distinct outcomes of a run or a function. If `complete` is false there may be more, and `reason` says why.

    `count` is their number, `outcomes` lists them, and `states` says how many states were seen. `assumptions` are
    what a verdict of stable rests on, and `races` say why it is unstable.
    """

    _structure: Any = None  # the nesting of the result
    _tells_errors_apart = True

    def __init__(self, findings: Findings, states: int) -> None:
        self.complete = not findings.evidence.doubts
        self.reason = "; ".join(findings.evidence.doubts) or None
        self.assumptions = tuple(findings.evidence.assumptions)
        self.states = states
        self._races = findings.races
        self._searched = findings.evidence
        self._fixed = findings.fixed
        self._regions = [list(options.values()) for options in findings.regions]
        self._failures = [self._outcome(each.facts, [each]) for each in findings.failures.values()]
        self._successes = math.prod(map(len, self._regions)) if self._regions else 0
        self._region_of = {s: place for place, options in enumerate(self._regions) for o in options for s in o.facts}
        self.count = self._successes + len(self._failures)
        self.outcomes = Outcomes(self.count, self._outcome_at)

    @property
    def stable(self) -> bool | None:
        """Whether there is one result. None if it saw one, but was cut short or could not see all state."""
        return self._evidence.is_stable()

    @property
    def verdict(self) -> str:
        """`stable` in a word: "stable", "unstable" or "undecided"."""
        return self._evidence.verdict()

    @property
    def races(self) -> list[Race]:
        """The races behind its outcomes, each with its state, its accesses and a fix."""
        return [race for race in self._races if not race._is_note]

    @functools.cached_property
    def _evidence(self) -> Evidence:
        evidence = self._evidence_for(self._successes)
        if not evidence.varies:
            evidence.doubt(self._further_doubt())
        return evidence

    def _further_doubt(self) -> str | None:
        return ALWAYS_FAILS if self._failures and not self._successes else None

    def _evidence_for(self, distinct: int) -> Evidence:
        left = {exact_key(failure._facts) for failure in self._failures}
        evidence = Evidence(distinct + len(self._failures if self._tells_errors_apart else left) > 1)
        evidence.add(self._searched)
        return evidence

    def is_stable(self, fetch: Any) -> bool | None:
        """`stable`, for one fetch or variable. A fetched variable must also end the same."""
        return self._evidence_for(max(len(self._options_for(subject)) for subject in self._subjects(fetch))).is_stable()

    def values_of(self, fetch: Any = None) -> list[Any]:
        """The distinct values of a fetch, or the final values of a variable that is not fetched.

        For a function, give no fetch.
        """
        return [value for value, _ in self._options_for(self._subjects(fetch)[0])]

    def _subjects(self, fetch: Any) -> list[Subject]:
        return [0]

    def _options_for(self, subject: Subject) -> list[tuple[Any, dict[int, int]]]:
        """Each distinct value, with a choice of option that gives it."""
        if not self._successes:
            return []
        region = self._region_of.get(subject)
        if region is None:
            return [(self._fixed.get(subject), {})]
        distinct: dict[Hashable, tuple[Any, dict[int, int]]] = {}
        for place, option in enumerate(self._regions[region]):
            value = option.facts.get(subject)
            distinct.setdefault(exact_key(value), (value, {region: place}))
        return list(distinct.values())

    def _all_subjects(self) -> list[Subject]:
        return sorted({*self._fixed, *self._region_of}, key=lambda subject: (isinstance(subject, str), subject))

    def _has_value(self, subject: Subject) -> bool:
        return True

    def _label(self, subject: Subject) -> str:
        return subject if isinstance(subject, str) else "result"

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
        return self._outcome(facts, picked)

    def _outcome(self, facts: dict[Subject, Any], parts: Sequence[Partial]) -> Outcome:
        error, trial = parts[0].error, parts[0].trial
        return Outcome(None if error else facts.get(0), Variables(), {}, error, trial.schedule or "", facts, (), trial)

    def __repr__(self) -> str:
        return f"<Exploration: count={self.count}, complete={self.complete}>"

    def __str__(self) -> str:
        from .tables import exploration_text

        return exploration_text(self)
