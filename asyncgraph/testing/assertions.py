"""Assertions that search every order of a run. The session's state is left as it was."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, Unpack

from ..check.diagnostics import race_text, source_lines
from ..check.races import RaceReport
from ..search.exploration import Outcome
from ..session import MAX_SECONDS, MAX_STATES, Session
from ..text import show_value
from .judging import Judge
from .trials import Trials

__tracebackhide__ = True
Feeds = Mapping[Any, Any] | None
_NOTHING_JUDGED = (
    "assert_stable judges fetched values, and these fetches are ops, which have none. "
    "The state that they leave may vary: name a variable in only=, or fetch a value that shows it."
)


class Undecided(AssertionError):
    """The search was cut short before it could tell."""


class Options(TypedDict, total=False):
    only: Any  # the fetches or variables to judge, in place of all the fetches
    rtol: float
    atol: float
    sample: int  # try this many adversarial seeds in place of a full search
    max_seconds: float | None
    max_states: int | None
    reset: Callable[[], Any] | None


class _Search:
    def __init__(self, session: Session, fetches: Any, feed_dict: Feeds, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"Unknown option {min(unknown)!r}. Choose from {', '.join(Options.__annotations__)}.")
        reset, self._sampled = options.get("reset"), "sample" in options
        self.trials = Trials(session._request(fetches, feed_dict), session._environment, reset)
        if self._sampled:
            if options["sample"] < 1:
                raise ValueError("sample must be 1 or more.")
            self.exploration = self.trials.sample(options["sample"])
        else:
            seconds, states = options.get("max_seconds", MAX_SECONDS), options.get("max_states", MAX_STATES)
            self.exploration = session.explore(fetches, feed_dict, max_seconds=seconds, max_states=states, reset=reset)
        self.judge = Judge(self.exploration, options.get("only"), options.get("rtol", 0), options.get("atol", 0))

    def require_complete(self) -> None:
        if not self.exploration.complete and not self._sampled:
            raise Undecided(
                f"Undecided: the search was cut short, since {self.exploration.reason}. "
                "Raise max_seconds= or max_states=, or settle for sample=100."
            )

    def require_success(self) -> None:
        """A run that always fails is no evidence about its values: the test should see its error."""
        failures = self.exploration._failures
        if failures and not self.exploration._successes and failures[0].error is not None:
            raise failures[0].error

    def describe(self, label: str, outcome: Outcome) -> str:
        return f"  {label}: {self.judge.show(outcome)}\n    replay: session.run(..., schedule={outcome.schedule!r})"

    def found(self) -> str:
        shown = list(itertools.islice(self.judge.distinct(), 9))
        return "\n".join(
            [*(self.describe("found", outcome) for outcome in shown[:8]), *["  and more"] * (len(shown) > 8)]
        )


def assert_stable(session: Session, fetches: Any, feed_dict: Feeds = None, **options: Unpack[Options]) -> None:
    """Every order gives the same fetched values."""
    search = _Search(session, fetches, feed_dict, options)
    pair = search.judge.differing_pair()
    if pair is None:
        search.require_complete()
        search.require_success()
        if not search.judge.sees_a_value() and search.exploration.stable is not True:
            warnings.warn(_NOTHING_JUDGED, stacklevel=2)
        return
    first, second = search.trials.closest_pair(*pair, search.judge.alike)
    lines = [
        "The result depends on the order.",
        search.describe("one order", first),
        search.describe("another", second),
    ]
    swaps = search.trials.reorderings(first, second)
    for earlier, later in swaps[:3]:
        lines.append(
            f"Reordering: {earlier.name!r} runs before {later.name!r} in the first, and after it in the second."
        )
        lines += [*source_lines(earlier.op), *source_lines(later.op)]
    races = RaceReport(search.exploration._request.plan.flow).races
    involved = {task.op for swap in swaps for task in swap}
    lines += [race_text(race) for race in [race for race in races if involved & set(race.ops)][:2] or races[:1]]
    raise AssertionError("\n".join(lines))


def assert_varies(session: Session, fetches: Any, feed_dict: Feeds = None, **options: Unpack[Options]) -> None:
    """Two orders give different fetched values, or one fails and another does not."""
    search = _Search(session, fetches, feed_dict, options)
    if search.judge.differing_pair() is None:
        search.require_complete()
        search.require_success()
        raise AssertionError(f"No order changes the result.\n{search.found()}")


def assert_outcomes(
    session: Session, fetches: Any, expected: Iterable[Any], feed_dict: Feeds = None, **options: Unpack[Options]
) -> None:
    """The run can give exactly these results. Each is nested like the fetches, or is an error class."""
    search, wanted = _Search(session, fetches, feed_dict, options), list(expected)
    for outcome in search.judge.distinct():
        if not any(search.judge.matches(outcome, each) for each in wanted):
            raise AssertionError(f"The run can give a result that is not listed.\n{search.describe('result', outcome)}")
    search.require_complete()
    for each in wanted:
        _require_possible(search, each)


def assert_possible(
    session: Session, fetches: Any, expected: Any, feed_dict: Feeds = None, **options: Unpack[Options]
) -> None:
    """Some order gives this result, or raises this error class."""
    _require_possible(_Search(session, fetches, feed_dict, options), expected)


def _require_possible(search: _Search, expected: Any) -> None:
    if not search.judge.is_possible(expected):
        search.require_complete()
        raise AssertionError(f"No order gives {show_value(expected, 200)}.\n{search.found()}")
