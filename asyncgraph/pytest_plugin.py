"""`@pytest.mark.schedules`. pytest always loads this module, so it imports the rest only for a marked test."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import os
import shlex
from collections.abc import Generator, Iterator
from typing import Any

import pytest

_SEED = "asyncgraph_seed"
_ACTIVE = pytest.StashKey[contextlib.ExitStack]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--asyncgraph-seed", type=int, metavar="N", help="run tests marked `schedules` under this seed only"
    )


def pytest_configure(config: pytest.Config) -> None:
    description = "schedules(count=20, policy='adversarial'): run the test under that many asyncgraph seeds"
    config.addinivalue_line("markers", description)


def _settings(count: int = 20, policy: Any = "adversarial") -> tuple[int, Any]:
    if not isinstance(count, int) or count < 1:
        raise TypeError(f"the count must be 1 or more, not {count!r}")
    return count, policy


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("schedules")
    if marker is None:
        return
    try:
        count, _ = _settings(*marker.args, **marker.kwargs)
    except TypeError as error:
        pytest.fail(f"Write @pytest.mark.schedules(50, policy='adversarial'): {error}", pytrace=False)
    only = metafunc.config.getoption("--asyncgraph-seed")
    if _SEED not in metafunc.fixturenames:
        metafunc.fixturenames.append(_SEED)
    metafunc.parametrize(_SEED, range(count) if only is None else [only], ids="seed{}".format)


def _seed_of(item: pytest.Item) -> int | None:
    seed: int | None = getattr(getattr(item, "callspec", None), "params", {}).get(_SEED)
    return seed


def _command(item: pytest.Item) -> str:
    path = os.path.relpath(item.path, item.config.invocation_params.dir)
    return shlex.join(["pytest", f"{path}::{item.nodeid.partition('::')[2]}", f"--asyncgraph-seed={_seed_of(item)}"])


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """The governor takes charge before the fixtures, which may build graphs and sessions too."""
    marker, seed = item.get_closest_marker("schedules"), _seed_of(item)
    if marker is not None and seed is not None:
        from .governor import Governor
        from .graph.defaults import fresh_global_graph

        governor = Governor(_settings(*marker.args, **marker.kwargs)[1], seed)
        governor.how_to_repeat = _command(item)
        stack = item.stash[_ACTIVE] = contextlib.ExitStack()
        stack.enter_context(governor.in_charge())
        stack.enter_context(fresh_global_graph())
        if hasattr(getattr(item, "obj", None), "hypothesis"):
            stack.enter_context(_restarting_each_example(item.obj.hypothesis, governor))  # type: ignore[attr-defined]
    yield


@contextlib.contextmanager
def _restarting_each_example(handle: Any, governor: Any) -> Iterator[None]:
    """An example must meet the same order whenever Hypothesis runs it, or its failure would be flaky."""
    from .graph.defaults import fresh_global_graph

    inner = handle.inner_test

    def restart() -> contextlib.AbstractContextManager[None]:
        governor.session_indices = itertools.count()
        return fresh_global_graph()

    def example(*arguments: Any, **keywords: Any) -> Any:
        with restart():
            return inner(*arguments, **keywords)

    async def async_example(*arguments: Any, **keywords: Any) -> Any:
        with restart():
            return await inner(*arguments, **keywords)

    handle.inner_test = functools.wraps(inner)(async_example if inspect.iscoroutinefunction(inner) else example)
    try:
        yield
    finally:
        handle.inner_test = inner


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    with item.stash.get(_ACTIVE, contextlib.ExitStack()):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _seed_of(item) is not None:
        text = f"Repeat with: {_command(item)}"
        add_section = getattr(report.longrepr, "addsection", None)
        if add_section is None:
            report.sections.append(("asyncgraph", text))
        else:
            add_section("asyncgraph", text)
    return report
