"""`@pytest.mark.schedules`. pytest always loads this module, so it imports the rest only for a test that needs it."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Generator
from typing import Any

import pytest

_RUNNER = "asyncgraph.testing.marked"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("asyncgraph").addoption
    add("--asyncgraph-seeds", type=int, metavar="N", help="run every async test under N seeds, as if it were marked")
    add("--asyncgraph-policy", metavar="P", help="the policy for those, and for markers that name none")
    add(
        "--asyncgraph-fault",
        action="append",
        choices=["delay", "timeout", "cancel"],
        help="likewise, a fault to inject",
    )
    add("--asyncgraph-seed", type=int, metavar="N", help="run tests marked `schedules` under this seed only")
    add("--asyncgraph-schedule", metavar="S", help="with --asyncgraph-seed, follow a printed schedule")


def pytest_configure(config: pytest.Config) -> None:
    description = "schedules(count=20, policy='adversarial', faults=()): run the test under that many asyncgraph seeds"
    config.addinivalue_line("markers", description)
    if (seeds := config.getoption("--asyncgraph-seeds")) is not None and seeds < 1:
        raise pytest.UsageError("--asyncgraph-seeds must be 1 or more.")


def _is_governed(item: Any) -> bool:
    if not isinstance(item, pytest.Function) or hasattr(item, "asyncgraph_seed"):
        return False
    if item.get_closest_marker("schedules") is not None:
        return True
    if not item.config.getoption("--asyncgraph-seeds"):
        return False
    function = getattr(getattr(item.obj, "hypothesis", None), "inner_test", item.obj)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Items are copied, and not parametrized, since unittest's methods and single parameters can be marked too."""
    report = yield
    if any(map(_is_governed, report.result)):
        runner = importlib.import_module(_RUNNER)
        if not collector.config.pluginmanager.is_registered(runner):
            collector.config.pluginmanager.register(runner)
        report.result = [
            each for item in report.result for each in (runner.for_each_seed(item) if _is_governed(item) else [item])
        ]
    return report


@pytest.fixture
def asyncgraph_seed(request: pytest.FixtureRequest) -> int | None:
    """The seed under which a marked test is running."""
    return getattr(request.node, "asyncgraph_seed", None)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    sorts = [
        sort
        for report in terminalreporter.stats.get("", ())
        if (sort := getattr(report, "asyncgraph_uncontrolled", None))
    ]
    for sort in sorted(set(sorts)):
        terminalreporter.write_line(
            f"asyncgraph: {sorts.count(sort)} tests ran on {sort}, whose waits the seeds do not control.", yellow=True
        )
