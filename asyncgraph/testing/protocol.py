"""Runs a test through pytest's own protocol any number of times, and reports one of those runs.

Each run goes through every plugin's hooks, so each has its own time limit, warning filters and allowed retries. What
a run reports is withheld until it has been chosen.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import pytest

from ..runtime.replacing import replaced

_IS_INNER = pytest.StashKey[bool]()


@dataclasses.dataclass
class Withheld:
    """What one run of a test would have reported."""

    reports: list[pytest.TestReport] = dataclasses.field(default_factory=list)
    warnings: list[Callable[[], None]] = dataclasses.field(default_factory=list)
    failed_subtests: dict[Any, int] = dataclasses.field(default_factory=dict)

    @property
    def has_failed(self) -> bool:
        return any(report.failed for report in self.reports)

    @property
    def was_skipped(self) -> bool:
        """As a whole. An expected failure is reported as a skip too, but it has run."""
        return any(
            report.skipped and not hasattr(report, "context") and not hasattr(report, "wasxfail")
            for report in self.reports
        )

    @property
    def was_expected_to_fail(self) -> bool:
        return any(hasattr(report, "wasxfail") for report in self.reports)

    def add_section(self, text: str) -> None:
        for report in [each for each in self.reports if each.failed][:1]:
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("asyncgraph", text)  # type: ignore[union-attr]
            else:
                report.sections.append(("asyncgraph", text))


class _Warnings:
    def __init__(self, hook: Any, withheld: Withheld) -> None:
        self._hook, self._withheld = hook, withheld

    def call_historic(self, *arguments: Any, **options: Any) -> None:
        self._withheld.warnings.append(functools.partial(self._hook.call_historic, *arguments, **options))


class _Withholding:
    """Stands for pytest's hooks during a run."""

    def __init__(self, hooks: Any, withheld: Withheld) -> None:
        self._hooks, self._withheld = hooks, withheld

    def __getattr__(self, name: str) -> Any:
        hook = getattr(self._hooks, name)
        return _Warnings(hook, self._withheld) if name == "pytest_warning_recorded" else hook

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._withheld.reports.append(report)

    def pytest_runtest_logstart(self, **place: Any) -> None:
        pass

    def pytest_runtest_logfinish(self, **place: Any) -> None:
        pass


def _failed_subtests(config: pytest.Config) -> dict[Any, int]:
    """pytest 9 counts these by test, and fails the test by that count."""
    key = getattr(config.pluginmanager.get_plugin("subtests"), "failed_subtests_key", None)
    counts: dict[Any, int] = {} if key is None else config.stash.get(key, {})
    return counts


def is_being_run(item: pytest.Item) -> bool:
    """Whether the protocol has been called by `run_withheld`, and so is for the other plugins to carry out."""
    return item.stash.get(_IS_INNER, False)


def begin(item: pytest.Item) -> None:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    if hasattr(item.config.hook, "pytest_timeout_cancel_timer"):  # its limit is for one run, and each sets its own
        item.config.hook.pytest_timeout_cancel_timer(item=item)


def run_withheld(item: pytest.Item) -> Withheld:
    """Function-scoped fixtures are made and torn down. Wider ones stay, until `report`."""
    session, hooks_for, withheld = item.session, item.session.gethookproxy, Withheld()
    subtests = _failed_subtests(item.config)
    earlier = dict(subtests)
    item._report_sections.clear()
    if vars(item).pop("_instance", None) is not None:  # a method gets a new instance of its class
        vars(item)["_obj"] = None
    item.stash[_IS_INNER] = True
    try:
        with replaced(session, "gethookproxy", lambda path: _Withholding(hooks_for(path), withheld)):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)
    finally:
        del item.stash[_IS_INNER]
    withheld.failed_subtests = {test: subtests.pop(test) for test in list(subtests) if test not in earlier}
    return withheld


def report(item: pytest.Item, nextitem: pytest.Item | None, run: Withheld, **facts: Any) -> None:
    """`facts` go with the last report, which is how they reach the summary from a worker of xdist."""
    stops = item.session.shouldfail or item.session.shouldstop
    ending = functools.partial(item.session._setupstate.teardown_exact, None if stops else nextitem)
    call, reports = (
        pytest.CallInfo.from_call(ending, "teardown", (pytest.exit.Exception, KeyboardInterrupt)),
        run.reports,
    )
    if call.excinfo is not None:
        reports = [*reports[:-1], item.ihook.pytest_runtest_makereport(item=item, call=call)]
    _failed_subtests(item.config).update(run.failed_subtests)
    for last in reports[-1:]:
        vars(last)["asyncgraph"] = facts
    for each in reports:
        item.ihook.pytest_runtest_logreport(report=each)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    for warn in run.warnings:
        warn()
