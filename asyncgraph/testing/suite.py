"""`pytest --asyncgraph`: watches each test once, and searches those that have leads."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .. import __version__
from ..core.events import tell
from ..core.verdict import STABLE, UNDECIDED, UNSTABLE, Evidence
from ..errors import ScheduleError
from ..pytest_options import is_left_alone, option
from ..runtime.clock import real_time
from ..runtime.scope import Limits, Scope
from ..scripts.baseline import Baseline, Finding
from ..scripts.status import BadInput
from ..search.budget import Budget
from ..search.diagnostics import headline, race_text, story_of
from ..search.explain import explain, race_between
from ..search.frontier import lead_key
from ..search.orders import Order, Trial
from ..search.program_races import ProgramRace
from ..search.rerun import AS_BEFORE, Reruns, play
from ..search.trials import set_to_try
from ..watch.instrument import rewritten
from ..watch.watcher import watching
from .marked import marker_of, misfit_warning
from .suite_report import NOTHING_TO_ORDER, cause_facts
from .test_runs import ScopedRun, add_section, command_for, log_reports, run_once

_BUDGET = 60.0
_SHARE_FOR_NEW_LEADS = 0.1  # of what is left, since most tests have none
_RESERVE = 0.3  # of the budget, which a test with no new lead does not draw on for more than its share
_RUNS_FOR_A_PROOF, _RUNS_FOR_A_LEAD = 12, 2
_LEAST_RUN_SECONDS = 5.0
_UNDER_HYPOTHESIS = (
    "Hypothesis draws other examples in each run; order them with schedules(), or with the marker's seeds"
)
_NO_BUDGET = "it has leads, and the budget had no time for them; raise it, or keep the cache and run again"
_LEANS_ON_TIMING = "The test leans on timing: it sleeps, and then checks. Wait for the work itself, or for an event."


class Suite:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._seconds_left = _BUDGET if option(config, "budget") is None else float(option(config, "budget"))
        self._reserve = self._seconds_left * _RESERVE
        self._tests_left = 1
        self._tried_leads: set[str] = set()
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
        workers = getattr(self._config, "workerinput", {}).get("workercount", 1)
        self._tests_left = max(len(session.items) // workers, 1)
        with watching:
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        self._tests_left = max(self._tests_left - 1, 0)
        if not isinstance(item, pytest.Function) or is_left_alone(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        test = _Test(item)
        if schedule := option(self._config, "schedule"):
            reports, facts = test.replay(schedule)
        else:
            reports, facts = self._judge(test)
        log_reports(item, nextitem, reports, **facts)
        return True

    def _judge(self, test: _Test) -> tuple[list[pytest.TestReport], dict[str, Any]]:
        base = Order(watches_failures=True, faults=test.marker.faults)
        if hasattr(test.item.obj, "hypothesis"):
            run = test.run(Order(seed=0, policy="fifo"), is_watched=False)
            return run.reports, _facts(Evidence(doubts=[_UNDER_HYPOTHESIS]) if run.has_order else None)
        # A file's tests reach their libraries in much the same ways, so one of them is traced throughout.
        is_checked = test.item.path not in self._checked_files
        order = base._replace(is_checked=is_checked, faults=() if "cancel" in base.faults else base.faults)
        started, run = real_time(), test.run(order)
        if run.has_order:
            self._checked_files.add(test.item.path)
        if run.scope is None or any(report.skipped and not hasattr(report, "context") for report in run.reports):
            return run.reports, _facts(None)
        first, test.seconds = run.trial(order), real_time() - started
        is_done = not (first.analysis.reversals or first.analysis.unseen_code or "cancel" in base.faults)
        if not test.marker.pinned and (is_done or not (run.has_order or base.faults)):
            evidence = Evidence()
            evidence.doubt(*first.doubts)
            evidence.assume(*first.assumptions)
            if first.analysis.margins:
                evidence.assume("orders that only the clock gives hold (the faults delay and timeout try otherwise)")
            if first.has_failed and run.has_order:
                evidence.doubt("it fails, and no other order was seen that could matter")
            return run.reports, _facts(evidence if run.has_order or evidence.doubts else None)
        return self._search(test, base, first)

    def _share_for(self, first: Trial) -> float:
        """Leads that no test has tried yet come first. A share that is too small to try one is none."""
        leads = {lead_key(each.lead) for each in first.analysis.reversals if each.lead and each.lead.is_own}
        share = 1 / (self._tests_left + 1)
        spare = self._seconds_left - self._reserve
        if leads - self._tried_leads:
            share, spare = min(max(3 * share, _SHARE_FOR_NEW_LEADS), 1), self._seconds_left
        seconds = max(self._seconds_left * share, min(_RUNS_FOR_A_PROOF * first.seconds, spare))
        return seconds if seconds > _RUNS_FOR_A_LEAD * first.seconds else 0

    def _search(self, test: _Test, base: Order, first: Trial) -> tuple[list[pytest.TestReport], dict[str, Any]]:
        started, kept = real_time(), test.kept()
        is_unchanged = kept.get("code") == _code_digest(kept.get("files", []), base)
        if is_unchanged and "proved" in kept and not (first.has_failed or test.marker.pinned):
            return first.outcome, _facts(Evidence(assumptions=[*kept["proved"], AS_BEFORE]))
        seconds = round(self._share_for(first), 2)
        if not (seconds or first.has_failed or test.marker.pinned or kept.get("failures")):
            return first.outcome, _facts(Evidence(doubts=[_NO_BUDGET]))
        budget = Budget(seconds, None, None)
        reruns = Reruns(
            base, budget, lambda it: len(it.found) > 1 and not all(each.has_failed for each in it.found.values())
        )
        reruns.first_seed = option(self._config, "first-seed") or kept.get("seed", 0)
        reruns.resumed = kept.get("frontier") if is_unchanged else None
        reruns.known = [*test.marker.pinned, *kept.get("failures", ())]
        test.ready = None if "cancel" in base.faults else first
        play(reruns.search(), test.try_all)
        self._seconds_left -= real_time() - started
        self._tried_leads.update(key for key, is_tried in reruns.frontier.leads.items() if is_tried)
        failures = [each for each in reruns.found.values() if each.has_failed]
        passes = [each for each in reruns.found.values() if not each.has_failed]
        test.keep(reruns, failures if passes else [])
        warnings = [misfit_warning(reruns.replayed[each]) for each in test.marker.pinned if each in reruns.replayed]
        evidence = Evidence()
        evidence.add(reruns.evidence)
        more = {"orders": reruns.runs, "warning": next(filter(None, warnings), None)}
        if failures and passes:
            reports, facts = self._unstable(test, reruns, passes[0], failures[0])
            return reports, facts | more
        if first.has_failed:
            differs = bool(passes or reruns.unconfirmed)
            why = "it differs between reruns of one order" if differs else "it fails in every order that was tried"
            evidence.doubt(why)
            add_section(first.outcome, f"This is no race that asyncgraph can name: {why}.")
        elif failures or any(each.has_failed for each in reruns.unconfirmed.values()):
            evidence.doubt(
                "it differs between reruns of one order: a rerun failed, and its schedule did not repeat that"
            )
        return first.outcome, _facts(evidence) | more

    def _unstable(
        self, test: _Test, reruns: Reruns, passed: Trial, failed: Trial
    ) -> tuple[list[pytest.TestReport], dict[str, Any]]:
        lead = reruns.causes.get(failed.key)
        is_known = lead is not None and lead_key(lead) in self._first_with_cause
        races = play(explain(reruns, advises=not is_known, most=1), test.try_all)
        failed = reruns.found[failed.key]
        command = test.command(failed.schedule)
        facts = _facts(Evidence(varies=True))
        if not races:
            add_section(failed.outcome, f"{tell(failed.events, failed.notes)}\nRepeat with: {command}")
            return failed.outcome, facts
        finding = Finding(races[0], None, command)
        facts["cause"] = cause = cause_facts(
            finding, races[0], Path(option(self._config, "baseline") or "file").resolve().parent
        )
        if finding.is_ignored() or (self._baseline is not None and self._baseline.accepts(finding)):
            return passed.outcome, facts | {"is_accepted": True}
        earlier = self._first_with_cause.setdefault(cause["key"], test.item.nodeid)
        if lead is not None:
            self._first_with_cause.setdefault(lead_key(lead), earlier)
        if earlier == test.item.nodeid:
            text = _explanation(races[0], failed.schedule)
        else:
            text = f"race[{races[0].code}]: {headline(races[0])}\n  It is the race that is explained for {earlier}."
            for report in failed.outcome:
                report.longrepr = f"{text}\nRepeat with: {command}" if report.failed else report.longrepr
            return failed.outcome, facts
        add_section(failed.outcome, f"{text}\nRepeat with: {command}")
        return failed.outcome, facts


def _explanation(race: ProgramRace, schedule: str | None) -> str:
    lines = [race_text(race), *([_LEANS_ON_TIMING] if race._leans_on_timing else []), story_of(race)]
    lines.append("Its schedule repeated it {} times in {}.".format(*race._replays))
    return "\n".join([*lines, f"Pin it with: @pytest.mark.schedules(0, pinned=[{schedule!r}])"])


def _facts(evidence: Evidence | None) -> dict[str, Any]:
    if evidence is None:
        return {"verdict": NOTHING_TO_ORDER}
    return {"verdict": {True: STABLE, False: UNSTABLE, None: UNDECIDED}[evidence.is_stable()], **evidence.as_json()}


def _code_digest(files: list[str], base: Order) -> str:
    """A search goes on from where it stopped only if none of the code that ran has changed."""
    digest = hashlib.sha256(repr((__version__, base.faults)).encode())
    for file in files:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            digest.update(repr((file, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


class _Test:
    ready: Trial | None = None  # the first run, which a search need not make again
    seconds: float | None = None  # that the first run took

    def __init__(self, item: pytest.Function) -> None:
        self.item, self.marker = item, marker_of(item)
        self._cache: Any = getattr(item.config, "cache", None)
        self._cache_key = f"asyncgraph/{hashlib.sha256(item.nodeid.encode()).hexdigest()[:24]}"
        if item.get_closest_marker("schedules") is not None:
            vars(item)["asyncgraph_seed"] = 0

    def run(self, order: Order, is_watched: bool = True) -> ScopedRun:
        limits = self.marker.limits
        if self.seconds is not None:
            limits = Limits(limits.steps, min(limits.seconds, _LEAST_RUN_SECONDS + 5 * self.seconds))

        def new_scope() -> Scope:
            scope = Scope(
                "fifo", limits=limits, takes_every_run=is_watched, real_time=bool(option(self.item.config, "real-time"))
            )
            set_to_try(scope, order, is_watched=is_watched)
            return scope

        return run_once(
            self.item, ScopedRun(new_scope, has_own_graph=self.item.get_closest_marker("schedules") is not None)
        )

    def try_all(self, orders: list[Order]) -> list[Trial]:
        if self.ready is not None and len(orders) == 1 and orders[0].is_checked:
            ready, self.ready = self.ready, None
            return [ready]
        return [self.run(order).trial(order) for order in orders]

    def command(self, schedule: str | None) -> str:
        if schedule is None:
            return command_for(self.item, "--asyncgraph")
        is_real_time = option(self.item.config, "real-time")
        return command_for(
            self.item, f"--asyncgraph-schedule={schedule}", *(["--asyncgraph-real-time"] if is_real_time else [])
        )

    def replay(self, schedule: str) -> tuple[list[pytest.TestReport], dict[str, Any]]:
        """The schedule comes from a run that found pools and caches warm, so it may need a second run to fit."""
        order = Order(schedule=schedule)
        try:
            set_to_try(Scope("fifo"), order)
        except ScheduleError as error:
            raise pytest.UsageError(str(error)) from None
        (trial,) = self.try_all([order])
        if not trial.has_failed:
            (trial,) = self.try_all([order])
        if trial.has_failed:
            lines = [tell(trial.events, trial.notes), f"Repeat with: {self.command(schedule)}"]
            if not self.item.config.getoption("usepdb", False) and not (usual := self.try_all([Order()])[0]).has_failed:
                race = play(race_between(usual, trial, Order(), None, advises=False), self.try_all)
                lines[:0] = [race_text(race)] if race else []
            add_section(trial.outcome, "\n".join(lines))
        return trial.outcome, {"warning": misfit_warning(trial)}

    def kept(self) -> dict[str, Any]:
        kept = self._cache.get(self._cache_key, {}) if self._cache else {}
        return kept if isinstance(kept, dict) and kept.get("version") == __version__ else {}

    def keep(self, reruns: Reruns, failures: list[Trial]) -> None:
        if self._cache is None:
            return
        kept: dict[str, Any] = {"version": __version__, "seed": reruns.next_seed}
        kept["failures"] = [each.schedule for each in failures if each.schedule]
        if reruns.frontier and reruns.can_resume and len(reruns.found) == 1:
            kept["frontier"] = reruns.frontier.saved()
        elif not reruns.evidence.doubts and [each.has_failed for each in reruns.found.values()] == [False]:
            kept["proved"] = reruns.evidence.assumptions
        if "frontier" in kept or "proved" in kept:
            files = sorted({key[0] for key in rewritten})
            kept |= {"files": files, "code": _code_digest(files, reruns.base)}
        self._cache.set(self._cache_key, kept)
