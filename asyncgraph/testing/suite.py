"""`pytest --asyncgraph`: runs each test once under the scheduler, and searches those whose order can vary."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..core.stories import tell
from ..core.verdict import Evidence
from ..errors import InternalFailure
from ..pytest_options import is_left_alone, option, overlaps_requests
from ..runtime.clock import real_time
from ..scripts.baseline import Baseline, Finding
from ..scripts.status import BadInput
from ..search.budget import Budget
from ..search.diagnostics import headline, race_text, story_of
from ..search.explain import explain, other_races
from ..search.leads import lead_key
from ..search.orders import Order, Trial
from ..search.program_races import ProgramRace
from ..search.rerun import AS_BEFORE, Reruns, play
from ..watch.patches import watching
from . import overlaps, protocol
from .cache import SearchCache
from .inputs import Inputs
from .marked import misfit_warning
from .overlaps import Overlapped, Overlaps
from .protocol import Withheld
from .suite_budget import RUNS_FOR_A_PROOF, SuiteBudget
from .suite_page import NOTHING_TO_ORDER
from .suite_report import cause_facts
from .suite_test import SuiteTest
from .test_runs import ScopedRun

_UNDER_HYPOTHESIS = (
    "Hypothesis draws other examples in each run; order them with schedules(), or with the marker's seeds"
)
_NO_BUDGET = "its order can vary, and the budget had no time for it; raise it, or keep the cache and run again"
_FIRST_RUN_UNWATCHED = "its first run was not watched, since no search was expected to follow; run it again"
_OUT_OF_REACH = "another plugin ran it where it could not be watched, such as in a fork"
_ONLY_WHEN_WATCHED = "it fails only while it is watched, so it has the result of a run that was not"
_SET_UP_UNWATCHED = (
    "the calls that were under way when a test first started a task or thread set up nothing racy on first use"
)
_LEANS_ON_TIMING = "The test leans on timing: it sleeps, and then checks. Wait for the work itself, or for an event."


@dataclasses.dataclass
class _Judged:
    """The run whose result the test gets, and what is known of its other orders."""

    run: Withheld
    evidence: Evidence | None  # None if it has nothing to order
    more: dict[str, Any] = dataclasses.field(default_factory=dict)

    def add_requests(self, overlapped: Overlapped, causes: list[dict[str, Any]]) -> None:
        """Their orders are only sampled, so finding nothing in them is no evidence for the test."""
        if overlapped.numbers:
            self.more["requests"] = len(overlapped.numbers)
        if causes:
            self.more["causes"] = [*self.more.get("causes", ()), *causes]
        varies = any(map(overlapped.fails, overlapped.races))
        if varies or overlapped.doubts:
            self.evidence = self.evidence or Evidence()
            self.evidence.add(Evidence(varies, overlapped.doubts))

    def facts(self) -> dict[str, Any]:
        if self.evidence is None:
            return {"verdict": NOTHING_TO_ORDER, **self.more}
        return {"verdict": self.evidence.verdict(), **self.evidence.as_json(), **self.more}


def _undecided(run: Withheld, *doubts: str | None) -> _Judged:
    evidence = Evidence(is_unfinished=True)
    evidence.doubt(*doubts)
    return _Judged(run, evidence)


class Suite:
    def __init__(self, config: pytest.Config, inputs: Inputs) -> None:
        self._config, self._inputs, self._cache = config, inputs, SearchCache(config, inputs)
        self._budget = SuiteBudget(config)
        config.pluginmanager.register(self._budget)
        self._overlaps = Overlaps(self._cache, self._budget.ledger)
        self._checked_files: set[Path] = set()
        self._first_with_cause: dict[str, str] = {}
        self._baseline = None
        if path := option(config, "baseline"):
            try:
                self._baseline = Baseline(Path(path), is_renewed=False)
            except BadInput as error:
                raise pytest.UsageError(error.message) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        self._budget.expect(len(session.items))
        self._cache.note_collection()
        try:
            with watching:
                return (yield)
        finally:
            self._cache.save_inputs()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if protocol.is_being_run(item):
            return None
        self._budget.test_begins()
        self._cache.test_begins(item)
        if not isinstance(item, pytest.Function) or is_left_alone(item):
            return None
        protocol.begin(item)
        test = SuiteTest(item)
        if schedule := option(self._config, "schedule"):
            withheld, warning = test.replay(schedule)
            protocol.report(item, nextitem, withheld, warning=warning)
            return True
        try:
            judged = self._judge(test)
        except (pytest.exit.Exception, pytest.UsageError):
            raise
        except Exception as error:
            judged = self._after_our_error(test, error)
        if getattr(nextitem, "originalname", None) != item.originalname:
            test.release_code()
        protocol.report(item, nextitem, judged.run, **judged.facts())
        return True

    def _after_our_error(self, test: SuiteTest, error: Exception) -> _Judged:
        """Our own error is never the test's result. A first run that passed needs no second."""
        first = test.first_run
        has_passed = first is not None and first.withheld.reports and not first.withheld.has_failed
        cause = (error.__cause__ or error) if isinstance(error, InternalFailure) else error
        judged = _undecided(
            first.withheld if first and has_passed else test.run_unwatched(),
            f"asyncgraph itself failed, with {type(cause).__name__}; -v shows where",
        )
        judged.more["failure"] = "".join(traceback.format_tb(cause.__traceback__))
        return judged

    def _judge(self, test: SuiteTest) -> _Judged:
        base = Order(watches_failures=True, faults=test.marker.faults)
        if hasattr(test.item.obj, "hypothesis"):
            run = test.run(Order(seed=0, policy="fifo"), is_watched=False)
            judged = _undecided(run.withheld, _UNDER_HYPOTHESIS) if run.has_order else _Judged(run.withheld, None)
            if run.withheld.has_failed and not (unwatched := test.run_unwatched()).has_failed:
                return _undecided(unwatched, _ONLY_WHEN_WATCHED)
            return judged
        # A file's tests reach their libraries in much the same ways, so one of them is traced throughout.
        # Until one of them has had an order, the others are not expected to.
        is_checked = test.item.path not in self._checked_files
        is_late = is_checked and not test.looks_concurrent()
        faults = () if "cancel" in base.faults else base.faults
        order = base._replace(is_checked=is_checked and not is_late, is_watched_late=is_late, faults=faults)
        if self._needs_no_hooks(test):
            order = base._replace(has_hooks=False, faults=faults)
        run, overlapped = self._first_run(test, order)
        if run.has_order and order.has_hooks:
            self._checked_files.add(test.item.path)
        causes = [self._cause_of(race, overlaps.command_of(test.item, race)) for race in overlapped.races]
        pairs = zip(overlapped.races, causes, strict=True)
        if failures := [race for race, cause in pairs if overlapped.fails(race) and not cause["is_accepted"]]:
            overlaps.fail(test.item, run.withheld, failures[0])
            judged = _Judged(run.withheld, Evidence(varies=True))
        else:
            judged = self._judge_its_own_order(test, base, order, run)
        judged.add_requests(overlapped, causes)
        return judged

    def _needs_no_hooks(self, test: SuiteTest) -> bool:
        """A first run is watched for the search that follows. If none will, it need not be."""
        if test.marker.pinned:
            return False
        if self._cache.is_settled(test.marker.faults):
            return True
        return self._budget.is_spent and not test.marker.faults and not self._cache.holds_a_search()

    def _first_run(self, test: SuiteTest, order: Order) -> tuple[ScopedRun, Overlapped]:
        """Its requests are overlapped straight afterwards, so that their forks do not wait through a search."""
        pinned, is_on = test.marker.pinned_requests, overlaps_requests(test.item)
        if not (is_on or pinned):
            return test.run(order), Overlapped()
        if not pinned and self._cache.were_overlapped():
            return test.run(order), Overlapped()
        pace = self._budget.pace()
        with self._overlaps.requests_for(pinned, is_on and pace.seconds_left > 0) as requests:
            run, started = test.run(order, requests=requests), real_time()
            if run.withheld.has_failed or run.withheld.was_skipped or run.withheld.was_expected_to_fail:
                return run, Overlapped()
            overlapped = self._overlaps.search(requests, pinned, pace) if is_on else overlaps.replay(requests, pinned)
        if requests.seen:
            self._budget.spend_on_requests(real_time() - started + requests.seconds)
            self._cache.keep_overlaps(test.item, overlapped.clean_leads)
        return run, overlapped

    def _cause_of(self, race: ProgramRace, command: str) -> dict[str, Any]:
        folder = Path(option(self._config, "baseline") or "file").resolve().parent
        return cause_facts(Finding(race, None, command), race, folder, self._is_accepted(race))

    def _judge_its_own_order(self, test: SuiteTest, base: Order, order: Order, run: ScopedRun) -> _Judged:
        if run.withheld.was_skipped:
            return _Judged(run.withheld, None)
        if run.scope is None:
            return _undecided(run.withheld, _OUT_OF_REACH)
        if not (run.has_order or run.withheld.has_failed or base.faults or test.marker.pinned):
            doubts = run.scope.evidence.doubts
            if order.has_hooks and not (order.is_watched_late or doubts):
                self._cache.keep_that_it_has_no_order(test.item)
            return _undecided(run.withheld, *doubts) if doubts else _Judged(run.withheld, None)
        first = run.trial(order)
        test.seconds = first.seconds
        for path, is_written in first.files:
            self._inputs.note(path, is_written)
        may_be_struck = not order.has_hooks or first.analysis.asks_for_more or "cancel" in base.faults
        if run.has_order or test.marker.pinned or (base.faults and may_be_struck):
            judged = self._search(test, base, first)
        elif any(first.doubts):
            judged = _undecided(first.outcome, *first.doubts)
        else:
            judged = _Judged(first.outcome, None)
        is_a_race = judged.evidence is not None and judged.evidence.varies
        if first.has_failed and not is_a_race and not test.marker.pinned:
            return self._unless_watching_is_the_cause(test, order, judged, was_stopped=run.scope.error is not None)
        return judged

    def _unless_watching_is_the_cause(
        self, test: SuiteTest, order: Order, failed: _Judged, was_stopped: bool
    ) -> _Judged:
        """A test that passes on any second run keeps its failure, which it would have without the flag too.

        That does not hold if the scheduler stopped it, as for a deadlock, since that error is not the test's own.
        """
        if self._config.getoption("usepdb", False):
            return failed
        unwatched = test.run_unwatched()
        if unwatched.has_failed or not (was_stopped or test.run(order).withheld.has_failed):
            return failed
        return _undecided(unwatched, _ONLY_WHEN_WATCHED)

    def _search(self, test: SuiteTest, base: Order, first: Trial) -> _Judged:
        started, kept = real_time(), self._cache.kept(first, base.faults, test.has_run_with_hooks)
        if "proved" in kept and not (first.has_failed or test.marker.pinned or any(first.doubts)):
            return _Judged(first.outcome, Evidence(assumptions=[*kept["proved"], AS_BEFORE]))
        seconds = round(self._budget.share_for(first), 2)
        needs_no_run = not (
            first.choices or first.has_threads or first.analysis.asks_for_more or base.faults or first.is_partial
        )
        if not (seconds or needs_no_run or first.has_failed or test.marker.pinned or kept.get("failures")):
            return _undecided(first.outcome, *first.doubts, _NO_BUDGET)
        reruns = Reruns(base, Budget(None if needs_no_run else seconds, None, None), _has_a_pass_and_a_failure)
        reruns.hunter.next_seed = option(self._config, "first-seed") or kept.get("seed", 0)
        reruns.sweeps_until = started + self._budget.seconds_for_a_sweep()
        reruns.evidence.doubt(None if test.has_run_with_hooks else _FIRST_RUN_UNWATCHED)
        reruns.resumed = kept.get("tree")
        reruns.known = [*test.marker.pinned, *kept.get("failures", ())]
        test.ready = None if "cancel" in base.faults else first
        with self._budget.spending(seconds, first):
            play(reruns.search(), test.try_all)
            self._budget.note_tried(reruns.tree.leads)
        failures = [each for each in reruns.found.values() if each.has_failed]
        passes = [each for each in reruns.found.values() if not each.has_failed]
        self._cache.keep(test.item, first, reruns, failures if passes else [])
        warnings = [misfit_warning(reruns.replayed[each]) for each in test.marker.pinned if each in reruns.replayed]
        if first.is_partial:
            reruns.evidence.assume(_SET_UP_UNWATCHED)
        if failures and passes:
            judged = self._unstable(test, reruns, passes[0], failures[0], seconds)
        else:
            judged = _Judged(first.outcome, reruns.evidence)
            if first.has_failed:
                differs = bool(passes or reruns.unconfirmed)
                why = "it differs between reruns of one order" if differs else "it fails in every order that was tried"
                reruns.evidence.doubt(why)
                first.outcome.add_section(f"This is no race that asyncgraph can name: {why}.")
            elif failures or any(each.has_failed for each in reruns.unconfirmed.values()):
                reruns.evidence.doubt(
                    "it differs between reruns of one order: a rerun failed, and its schedule did not repeat that"
                )
        judged.more |= {"orders": reruns.runs, "swept": reruns.swept, "warning": next(filter(None, warnings), None)}
        return judged

    def _is_accepted(self, race: ProgramRace) -> bool:
        finding = Finding(race, None)
        return finding.is_ignored() or (self._baseline is not None and self._baseline.accepts(finding))

    def _unstable(self, test: SuiteTest, reruns: Reruns, passed: Trial, failed: Trial, seconds: float) -> _Judged:
        lead = reruns.causes.get(failed.key)
        is_known = lead is not None and lead_key(lead) in self._first_with_cause
        races = play(explain(reruns, advises=not is_known, most=1), test.try_all)
        failed = reruns.found[failed.key]
        judged = _Judged(failed.outcome, Evidence(varies=True))
        if not races:
            failed.outcome.add_section(
                f"{tell(failed.events, failed.notes)}\nRepeat with: {test.command(failed.schedule)}"
            )
            return judged
        if self._is_accepted(races[0]):
            seconds = max(seconds, RUNS_FOR_A_PROOF * passed.seconds)
            further = Reruns(reruns.base, Budget(seconds, None, None))
            with self._budget.spending(seconds, passed):
                races += play(other_races(further, races, self._is_accepted), test.try_all)
            judged = _Judged(passed.outcome, Evidence(varies=True, doubts=further.evidence.doubts))
            lead = None
        judged.more["causes"] = causes = [self._cause_of(race, test.command(race.schedule)) for race in races]
        if not causes[-1]["is_accepted"]:
            if len(races) > 1 and races[-1]._witness is not None:
                judged.run = races[-1]._witness.outcome
            earlier = self._first_with_cause.setdefault(causes[-1]["key"], test.item.nodeid)
            if lead is not None:
                self._first_with_cause.setdefault(lead_key(lead), earlier)
            _tell_of(races[-1], judged.run, test, earlier)
        return judged


def _has_a_pass_and_a_failure(reruns: Reruns) -> bool:
    return len(reruns.found) > 1 and not all(each.has_failed for each in reruns.found.values())


def _tell_of(race: ProgramRace, failed: Withheld, test: SuiteTest, explained_for: str) -> None:
    repeat = f"Repeat with: {test.command(race.schedule)}"
    if explained_for != test.item.nodeid:
        text = f"race[{race.code}]: {headline(race)}\n  It is the race that is explained for {explained_for}."
        for report in failed.reports:
            report.longrepr = f"{text}\n{repeat}" if report.failed else report.longrepr
        return
    lines = [race_text(race), *([_LEANS_ON_TIMING] if race._leans_on_timing else []), story_of(race)]
    lines.append("Its schedule repeated it {} times in {}.".format(*race._replays))
    lines += [f"Pin it with: @pytest.mark.schedules(0, pinned=[{race.schedule!r}])", repeat]
    failed.add_section("\n".join(lines))
