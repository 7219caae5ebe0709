"""Runs one pytest test in a controlled scope, around its fixtures too. The marker and `--asyncgraph` share this."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import os
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from ..agent.places import is_library
from ..core.text import shell_command
from ..errors import InternalFailure
from ..runtime.clock import real_time
from ..runtime.control import controlling, within
from ..runtime.current import current_scope
from ..runtime.limits import NO_LIMITS
from ..runtime.patches import virtual_clocks
from ..runtime.preexisting import Preexisting
from ..runtime.replacing import replaced
from ..runtime.scope import Scope
from ..runtime.story import Story
from ..runtime.time_functions import clocks_put_back, keep_clocks_ahead
from ..search.orders import Order, Trial
from ..search.trials import ending_of, trial_of
from ..watch.watcher import Watcher
from ..web import clients, copies
from ..web.noting import Requests
from .protocol import Withheld, run_withheld

__test__ = False


@dataclasses.dataclass
class ScopedRun:
    new_scope: Callable[[], Scope]
    has_own_graph: bool  # it gets a new default graph
    requests: Requests | None = None  # which takes down those that it makes
    scope: Scope | None = None
    withheld: Withheld = dataclasses.field(default_factory=Withheld)
    failure: tuple[Any, ...] = ()  # equal for runs that fail in the same way
    ending: str = ""
    our_failure: InternalFailure | None = None
    earlier_threads: Preexisting = dataclasses.field(default_factory=Preexisting)
    stack: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)

    @property
    def has_order(self) -> bool:
        """Whether anything in it could have gone another way."""
        scope = self.scope
        return scope is not None and bool(
            scope.choices or scope.actors.has_threads or scope.uncontrolled or getattr(scope.order, "choices", ())
            or sum(actor.kind == "task" and bool(actor.label) for actor in Story.of(scope).names()) > 1
        )  # fmt: skip

    def trial(self, order: Order) -> Trial:
        assert self.scope is not None
        return trial_of(self.scope, order, self.failure, self.withheld, self.ending)

    def close(self) -> None:
        """An error of ours is kept for after the run, since pytest would take it for the teardown's."""
        if self.scope is not None and self.scope.is_open and not self.scope.allowance.steps_taken:
            for thread in self.earlier_threads.that_have_run()[:1]:
                self.scope.evidence.doubt(
                    f"thread {thread.name!r}, which began before the test, ran beside it and was not ordered; "
                    "start it in a function-scoped fixture"
                )
        try:
            self.stack.close()
        except InternalFailure as failure:
            self.our_failure = failure


_RUN = pytest.StashKey[ScopedRun]()
_LEFT_RUNNING = pytest.StashKey[list[Any]]()


def run_once(item: pytest.Item, run: ScopedRun) -> ScopedRun:
    item.stash[_RUN] = run
    try:
        run.withheld = run_withheld(item)
    finally:
        del item.stash[_RUN]
        run.close()
        keep_clocks_ahead()
        _replace_children(item, run)
    if run.our_failure is not None:
        raise run.our_failure
    # Another plugin has the last word on a report, as when it allows a retry or expects a failure.
    if not run.withheld.has_failed:
        run.failure, run.ending = (), ""
    elif not run.failure:
        run.failure, run.ending = ("call", None), "the test fails"
    return run


def _replace_children(item: pytest.Item, run: ScopedRun) -> None:
    """A test may leave children for later tests. Each rerun that does so takes the place of the run before it."""
    if run.scope is not None and run.scope.left_running:
        for child in item.stash.get(_LEFT_RUNNING, []):
            child.kill()
        item.stash[_LEFT_RUNNING] = run.scope.left_running


def command_for(item: pytest.Item, *options: str) -> str:
    path = os.path.relpath(item.path, item.config.invocation_params.dir)
    return shell_command(
        ["pytest", "::".join([path, *item.nodeid.partition("[")[0].split("::")[1:-1], item.name]), *options]
    )


def pytest_configure(config: pytest.Config) -> None:
    """Wider fixtures keep readings of the clock, so it must not go back between two tests."""
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    stack.callback(copies.drop_all)
    stack.enter_context(virtual_clocks)
    stack.enter_context(clocks_put_back())


def _fresh_graph() -> contextlib.AbstractContextManager[Any]:
    from ..dataflow.graph.defaults import fresh_global_graph

    return fresh_global_graph()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """The scope opens before the fixtures, which may build graphs, sessions and loops too."""
    if (run := item.stash.get(_RUN, None)) is not None:
        run.failure, run.ending = (), ""
        if run.has_own_graph:
            run.stack.enter_context(_fresh_graph())
        scope = run.scope = run.new_scope()
        scope.are_faults_on = False
        run.earlier_threads.look([threading.current_thread()])
        if run.requests is not None:
            scope.observe(run.requests)
            run.stack.enter_context(clients.installed)
        run.stack.enter_context(controlling(scope))
        function = getattr(item, "obj", None)
        if run.has_own_graph and hasattr(function, "hypothesis"):
            run.stack.enter_context(_restarting_each_example(function.hypothesis, run))  # type: ignore[union-attr]
        for each in (function, inspect.unwrap(function) if callable(function) else None, getattr(item, "cls", None)):
            scope.will_call(each)
        for name in ("setUp", "asyncSetUp", "setup_method", "tearDown", "asyncTearDown"):
            scope.will_call(getattr(getattr(item, "cls", None), name, None))
    yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Faults strike the body, and spare the fixtures."""
    run = item.stash.get(_RUN, None)
    with replaced(run.scope, "are_faults_on", True) if run and run.scope else contextlib.nullcontext():
        yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
    """A wider fixture is made for whichever test comes first, so it must not use up that one's picks."""
    if (outer := current_scope()) is None:
        return (yield)
    if fixturedef.scope == "function":
        outer.will_call(fixturedef.func)
        outer.will_call(inspect.unwrap(fixturedef.func))
        return (yield)
    scope = Scope("fifo", outer.seed, limits=NO_LIMITS)
    scope.orders_processes = False
    scope.observe(Watcher(scope, False))
    started = real_time()
    try:
        with contextlib.suppress(InternalFailure), controlling(scope):  # nothing is concluded from this scope
            result = yield
    finally:
        outer.allowance.leave_out(real_time() - started)
    return result


@contextlib.contextmanager
def _restarting_each_example(handle: Any, run: ScopedRun) -> Iterator[None]:
    """An example must meet the same order whenever Hypothesis runs it, or its failure would be flaky."""
    inner = handle.inner_test

    def example(*arguments: Any, **keywords: Any) -> Any:
        with _fresh_graph(), controlling(scope := run.new_scope()):
            scope.will_call(inner)
            return inner(*arguments, **keywords)

    async def async_example(*arguments: Any, **keywords: Any) -> Any:
        with _fresh_graph():
            return await within(run.new_scope(), lambda: inner(*arguments, **keywords))

    with replaced(
        handle, "inner_test", functools.wraps(inner)(async_example if inspect.iscoroutinefunction(inner) else example)
    ):
        yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    finally:
        if _RUN in item.stash:
            item.stash[_RUN].close()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[Any]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    run = item.stash.get(_RUN, None)
    if run is not None and run.scope is not None and call.when == "call" and call.excinfo is not None:
        Story.of(run.scope).end()  # the teardown is no part of it
    report = yield
    if run is not None and report.failed and not run.failure:
        error = call.excinfo
        own = [entry for entry in error.traceback if not is_library(str(entry.path))] if error else []
        run.failure = call.when, error and error.typename, *(entry.lineno for entry in own[-1:])
        run.ending = ending_of(error.value) if error else "the test fails"
    return report
