"""`--asyncgraph` and `@pytest.mark.schedules`. pytest always loads this module, so it imports the rest on demand."""

from __future__ import annotations

import collections
import contextlib
import importlib
import inspect
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .core.examples import EXAMPLES
from .pytest_options import add_options, is_left_alone, option

_UNDECIDED = "asyncgraph undecided"
_INPUTS = pytest.StashKey[Any]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def _load(config: pytest.Config, name: str) -> Any:
    module = importlib.import_module(f"{__package__}.testing.{name}")
    if not config.pluginmanager.is_registered(module):
        config.pluginmanager.register(module)
    return module


def _runs_whole_tests(config: pytest.Config) -> bool:
    """Whether tests keep their ids, and the suite's search or one printed schedule orders them."""
    if option(config, "seed") is not None or option(config, "seeds"):
        return False
    return bool(option(config, "") or option(config, "schedule"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Settings are read as the project's first modules load, so noting what is read must begin before that."""
    if vars(early_config.known_args_namespace).get("asyncgraph") or early_config.getini("asyncgraph"):
        _inputs(early_config)
    try:
        yield
    except Exception:  # a conftest.py is broken, so no session will start
        for file in vars(early_config.known_args_namespace).get("asyncgraph_report") or ():
            importlib.import_module(f"{__package__}.testing.suite_report").withdraw(Path(file).absolute())
        raise


def _inputs(config: pytest.Config) -> Any:
    from .testing.inputs import Inputs

    if _INPUTS not in config.stash:
        inputs = config.stash[_INPUTS] = Inputs()
        stack = contextlib.ExitStack()
        stack.enter_context(inputs.noting())
        config.add_cleanup(stack.close)
    return config.stash[_INPUTS]


def pytest_configure(config: pytest.Config) -> None:
    description = "run the test under that many asyncgraph seeds, after its pinned schedules; False leaves it alone"
    config.addinivalue_line(
        "markers", f"schedules(count=20, policy='adversarial', faults=(), pinned=()): {description}"
    )
    config.addinivalue_line("markers", "no_overlap: under --asyncgraph, do not run this test's requests at once")
    if (seeds := option(config, "seeds")) is not None and seeds < 1:
        raise pytest.UsageError("--asyncgraph-seeds must be 1 or more.")
    if faults := option(config, "fault"):
        from .runtime.scope import check_faults

        try:
            check_faults(faults)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
    if _runs_whole_tests(config):
        from .testing.suite import Suite
        from .testing.suite_report import SuiteReport

        config.pluginmanager.register(SuiteReport(config))
        config.pluginmanager.register(Suite(config, _inputs(config)))
        _load(config, "test_runs")


def _is_governed(item: Any) -> bool:
    if not isinstance(item, pytest.Function) or hasattr(item, "asyncgraph_seed") or is_left_alone(item):
        return False
    if item.get_closest_marker("schedules") is not None:
        return not _runs_whole_tests(item.config)
    if not option(item.config, "seeds"):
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
        _load(collector.config, "test_runs")
        marked, items = _load(collector.config, "marked"), list[Any]()
        for item in report.result:
            # One that the command line names in full must still be there for pytest to find. It is copied later.
            is_named = item.name.endswith("]") and any(
                each.endswith(f"::{item.name}") for each in collector.config.args
            )
            items += marked.for_each_seed(item) if _is_governed(item) and not is_named else [item]
        report.result = items
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if any(map(_is_governed, items)):
        marked = _load(config, "marked")
        items[:] = [each for item in items for each in (marked.for_each_seed(item) if _is_governed(item) else [item])]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Hypothesis has no hook for the end of a test, so the examples of `assert_linearizable` are counted here."""
    examples: list[str | None] = []
    token = EXAMPLES.set(examples)
    try:
        yield
    finally:
        EXAMPLES.reset(token)
    if reasons := list(filter(None, examples)):
        count = f"{len(reasons)} of {len(examples)} examples were undecided"
        item.user_properties.append((_UNDECIDED, count))
        if 2 * len(reasons) > len(examples):
            pytest.fail(f"{count}; in the first, {reasons[0]}. Draw fewer calls, or raise max_states=.", pytrace=False)


@pytest.fixture
def asyncgraph_seed(request: pytest.FixtureRequest) -> int | None:
    """The seed under which a marked test is running."""
    return getattr(request.node, "asyncgraph_seed", None)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    ends = [each for each in terminalreporter.stats.get("", ()) if getattr(each, "when", "") == "teardown"]
    facts = [(each.nodeid, each.asyncgraph) for each in ends if hasattr(each, "asyncgraph")]
    lines = [f"{test}: {known['warning']}" for test, known in facts if known.get("warning")]
    lines += [f"{each.nodeid}: {text}" for each in ends for name, text in each.user_properties if name == _UNDECIDED]
    sorts = collections.Counter(known["uncontrolled"] for _, known in facts if known.get("uncontrolled"))
    lines += [
        f"{count} tests ran on {sort}, whose waits the seeds do not control." for sort, count in sorted(sorts.items())
    ]
    if option(config, "seeds") and (left_out := len(ends) - len(facts)):
        lines.append(
            f"the seeds left out {left_out} of the tests, which are not async or opt out; "
            "--asyncgraph covers plain tests too."
        )
    for line in lines:
        terminalreporter.write_line(f"asyncgraph: {line}", yellow=True)
