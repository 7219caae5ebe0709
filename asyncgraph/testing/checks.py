"""What each assertion checks. A check is a search's generator, so one serves the plain and the awaited form."""

from __future__ import annotations

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from ..core import nest
from ..core.text import show_error, show_value
from ..core.verdict import STABLE, Evidence
from ..search.budget import SEARCH_SECONDS, SEARCH_STATES, Budget
from ..search.exploration import UNSEEN_STATE, Exploration, Outcome
from ..search.functions import FunctionSearch
from ..search.orders import Trying
from .judge import Judge

if TYPE_CHECKING:
    from ..dataflow.search.graphs import GraphSearch

__tracebackhide__ = True

Feeds = Mapping[Any, Any] | None

_NOTHING_JUDGED = (
    "assert_stable judges fetched values, and these fetches are ops, which have none. "
    "The state that they leave may vary: name a variable in only=, or fetch a value that shows it."
)


class Undecided(AssertionError):
    """The search could not tell: it was cut short, or could not see all that varies."""


class Options(TypedDict, total=False):
    """What every assertion takes by keyword."""

    only: Any  # the fetches or variables to judge, in place of all the fetches
    rtol: float
    atol: float
    sample: int  # try this many adversarial seeds in place of a full search
    schedule: str  # or only this order of a function's waits
    max_seconds: float | None
    max_states: int | None
    reset: Callable[[], Any] | None
    observe: Callable[[], Any] | None
    faults: str | Iterable[str]
    args: Sequence[Any]  # for the function
    assume_nothing: bool


def is_session(subject: Any) -> bool:
    """It does not ask for the class, whose module loads NumPy."""
    return hasattr(subject, "_environment") and hasattr(subject, "_request")


class Check:
    def __init__(self, subject: Any, fetches: Any, feed_dict: Feeds, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"Unknown option {min(unknown)!r}. Choose from {', '.join(Options.__annotations__)}.")
        if options.get("sample", 1) < 1:
            raise ValueError("sample must be 1 or more.")
        self._options = options
        hooks = options.get("reset"), options.get("observe"), options.get("faults", ())
        self.search: GraphSearch | FunctionSearch
        if is_session(subject):
            from ..dataflow.search.graphs import GraphSearch  # a plain program's search loads no NumPy
            from ..dataflow.search.outcomes import subjects_of

            self.search = GraphSearch(subject._request(fetches, feed_dict), subject._environment, *hooks)
            named = [
                s
                for leaf in nest.flatten(options.get("only", []))
                if leaf is not None
                for s in subjects_of(self.search.request.plan.flow, leaf)
            ]
            self.search.watched = [each for each in named if isinstance(each, str)]
        elif fetches is not None or feed_dict is not None or options.get("only") is not None:
            raise TypeError("Fetches, feeds and only= go with a session. Give a function its arguments as args=(...).")
        else:
            self.search = FunctionSearch(subject, options.get("args", ()), *hooks)
        self.search.base = self.search.base._replace(schedule=options.get("schedule"))

    def _judge(self, exploration: Exploration) -> Judge:
        return Judge(exploration, self._options.get("only"), self._options.get("rtol", 0), self._options.get("atol", 0))

    def _explore(self, is_enough: Callable[[Judge], Any]) -> Trying[Judge]:
        options = self._options
        limits = options.get("max_seconds", SEARCH_SECONDS), options.get("max_states", SEARCH_STATES)
        self._budget = Budget(*((None, None) if "sample" in options else limits), None)
        exploration = yield from self.search.explore(
            self._budget, options.get("sample"), lambda found: bool(is_enough(self._judge(found)))
        )
        self.judge = self._judge(exploration)
        return self.judge

    def _require_evidence(self, *doubts: str | None) -> None:
        evidence = Evidence()
        evidence.add(self.judge.exploration._searched)
        evidence.doubt(*doubts)
        if evidence.verdict(self._options.get("assume_nothing", False)) != STABLE:
            is_limited = any("limit" in each for each in evidence.doubts)
            advice = ["Raise max_seconds= or max_states=, or settle for sample=100."] if is_limited else []
            raise Undecided(
                "\n".join(["Undecided: the search does not cover every order.", *evidence.lines(), *advice])
            )

    def _require_success(self) -> None:
        """A run that always fails is no evidence about its values: the test should see its error."""
        exploration = self.judge.exploration
        if exploration._failures and not exploration._successes and (error := exploration._failures[0].error):
            raise error

    def _describe(self, label: str, outcome: Outcome) -> str:
        call = (
            f"asyncgraph.run({self.search.name}, " if isinstance(self.search, FunctionSearch) else "session.run(..., "
        )
        return f"  {label}: {self.judge.show(outcome)}\n    replay: {call}schedule={outcome.schedule!r})"

    def _found(self) -> str:
        shown = list(itertools.islice(self.judge.distinct(), 9))
        return "\n".join(
            [*(self._describe("found", outcome) for outcome in shown[:8]), *(["  and more"] if len(shown) > 8 else [])]
        )

    def _failure(self, lines: list[str], witness: Outcome) -> AssertionError:
        races = [str(race) for race in self.judge.exploration._races if not race._is_note]
        error = AssertionError("\n".join([*lines, *races, *filter(None, [witness.story])]))
        error.__cause__ = witness.error if witness._trial else None
        return error

    def stable(self) -> Trying[None]:
        judge = yield from self._explore(Judge.differing_pair)
        exploration, pair = judge.exploration, judge.differing_pair()
        if pair is None:
            is_unseen = UNSEEN_STATE in exploration._evidence.doubts and self._options.get("only") is None
            self._require_evidence(
                f"{UNSEEN_STATE}; read it with observe=, or declare commutes=True" if is_unseen else None
            )
            self._require_success()
            if not judge.sees_a_value() and exploration.stable is not True:
                warnings.warn(_NOTHING_JUDGED, stacklevel=2)
            return
        first, second = pair
        if not isinstance(self.search, FunctionSearch) and first._trial is None:
            from ..dataflow.search.swaps import closest_pair

            first, second = yield from closest_pair(self.search, first, second, judge.alike)
        lines = [
            "The result depends on the order.",
            self._describe("one order", first),
            self._describe("another", second),
        ]
        if not isinstance(self.search, FunctionSearch):
            lines += _explained(self.search, first, second)
        raise self._failure(lines, first if first.error and not second.error else second)

    def varies(self) -> Trying[None]:
        self.search.explains = False
        if (yield from self._explore(Judge.differing_pair)).differing_pair() is None:
            self._require_evidence()
            self._require_success()
            raise AssertionError(f"No order changes the result.\n{self._found()}")

    def outcomes(self, expected: Iterable[Any]) -> Trying[None]:
        wanted = list(expected)

        def unlisted(judge: Judge) -> Outcome | None:
            return next(
                (each for each in judge.distinct() if not any(judge.matches(each, value) for value in wanted)), None
            )

        if (outcome := unlisted((yield from self._explore(unlisted)))) is not None:
            raise self._failure(
                ["The run can give a result that is not listed.", self._describe("result", outcome)], outcome
            )
        self._require_evidence()
        for each in wanted:
            self._require_possible(each)

    def possible(self, expected: Any) -> Trying[None]:
        self.search.explains = False
        yield from self._explore(lambda judge: judge.is_possible(expected))
        self._require_possible(expected)

    def _require_possible(self, expected: Any) -> None:
        if not self.judge.is_possible(expected):
            self._require_evidence()
            raise AssertionError(f"No order gives {show_value(expected, 200)}.\n{self._found()}")

    def always(self, invariant: Callable[[Outcome], Any]) -> Trying[None]:
        if not callable(invariant) or inspect.iscoroutinefunction(invariant):
            raise TypeError("The invariant is a plain function of an outcome. Read outside state with observe=.")

        def broken(judge: Judge) -> list[tuple[Outcome, str]]:
            outcomes = itertools.islice(judge.exploration.outcomes, _CHECKED_OUTCOMES)
            return [(outcome, why) for outcome in outcomes if (why := _objection(invariant, outcome)) is not None]

        judge = yield from self._explore(broken)
        if found := broken(judge):
            outcome, why = min(found, key=lambda pair: len(pair[0].schedule))
            raise self._failure([f"An order breaks the invariant{why}.", self._describe("result", outcome)], outcome)
        is_partial = judge.exploration.count > _CHECKED_OUTCOMES
        self._require_evidence(f"only the first {_CHECKED_OUTCOMES:,} outcomes were checked" if is_partial else None)


_CHECKED_OUTCOMES = 100_000


def _objection(invariant: Callable[[Outcome], Any], outcome: Outcome) -> str | None:
    try:
        holds = invariant(outcome)
    except Exception as error:
        if outcome.error is None and not isinstance(error, AssertionError):
            raise
        return f": {show_error(error, 300)}"
    uses_asserts = holds is None and getattr(invariant, "__name__", "") != "<lambda>"
    return None if uses_asserts or holds else ""


def _explained(search: GraphSearch, first: Outcome, second: Outcome) -> list[str]:
    from ..dataflow.check.diagnostics import race_text, source_lines
    from ..dataflow.check.races import report_on
    from ..dataflow.search.swaps import reorderings

    lines, swaps = [], reorderings(search.setting.conflicts, first, second)
    for earlier, later in swaps[:3]:
        lines.append(
            f"Reordering: {earlier.name!r} runs before {later.name!r} in the first, and after it in the second."
        )
        lines += [*source_lines(earlier.op), *source_lines(later.op)]
    races, involved = report_on(search.request.plan.flow).races, {task.op for swap in swaps for task in swap}
    return lines + [race_text(race) for race in [race for race in races if involved & set(race.ops)][:2] or races[:1]]
