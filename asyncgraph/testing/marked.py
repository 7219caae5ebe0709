"""Runs a test under `@pytest.mark.schedules`: one controlled scope for each seed, around its fixtures too."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import math
import os
import shlex
import unittest
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import _pytest.python
import pytest
from _pytest.runner import runtestprotocol

from .. import policies
from ..agent.places import is_library
from ..dataflow.graph.defaults import fresh_global_graph
from ..runtime.current import current_scope
from ..runtime.patches import replaced
from ..runtime.scope import MAX_SECONDS, MAX_STEPS, Scope, check_faults
from ..runtime.story import tell
from ..search.guide import Order
from ..search.rerun import Trial, play, shrunk
from ..search.trials import set_to_try, trial_of


class _Marker(NamedTuple):
    seeds: int
    policy: Any
    faults: tuple[str, ...]
    max_steps: float
    max_seconds: float


@dataclasses.dataclass
class _Seeded:
    marker: _Marker
    original: pytest.Function
    seed: int
    order: Order | None  # in place of the seed's, for its waits
    targets: Sequence[str] = ()
    scope: Scope | None = None
    stack: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)
    failure: Any = None

    def new_scope(self) -> Scope:
        marker = self.marker
        scope = Scope(
            marker.policy,
            self.seed,
            faults=marker.faults,
            targets=self.targets,
            max_steps=marker.max_steps,
            max_seconds=marker.max_seconds,
        )
        scope.takes_every_run = False
        if self.order is not None:
            set_to_try(scope, self.order)
        return scope


_CallSpec: Any = vars(_pytest.python).get("CallSpec") or vars(_pytest.python)["CallSpec2"]
_SEEDED = pytest.StashKey[_Seeded]()
_TARGETS = pytest.StashKey[Sequence[str]]()
_WAS_SHRUNK = pytest.StashKey[bool]()


def _marker_of(item: pytest.Function) -> _Marker:
    option = item.config.getoption

    def settings(
        count: int = 20,
        policy: Any = None,
        faults: Any = None,
        max_steps: float = MAX_STEPS,
        max_seconds: float = MAX_SECONDS,
    ) -> _Marker:
        if not isinstance(count, int) or count < 1:
            raise TypeError(f"the count must be 1 or more, not {count!r}")
        policy = option("--asyncgraph-policy") or "adversarial" if policy is None else policy
        policies.resolve(policy)
        return _Marker(
            count,
            policy,
            check_faults(option("--asyncgraph-fault") or () if faults is None else faults),
            max_steps,
            max_seconds,
        )

    mark = item.get_closest_marker("schedules")
    return settings(option("--asyncgraph-seeds")) if mark is None else settings(*mark.args, **mark.kwargs)


def for_each_seed(item: pytest.Function) -> list[pytest.Function]:
    try:
        marker = _marker_of(item)
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(
            f"{item.nodeid}: write @pytest.mark.schedules(50, policy='adversarial'): {error}"
        ) from None
    only, schedule = item.config.getoption("--asyncgraph-seed"), item.config.getoption("--asyncgraph-schedule")
    order = None if schedule is None else Order(schedule=schedule)
    return [_copy(_Seeded(marker, item, seed, order)) for seed in (range(marker.seeds) if only is None else [only])]


def _copy(seeded: _Seeded) -> pytest.Function:
    item = seeded.original
    callspec = getattr(item, "callspec", None) or _CallSpec()
    callspec = dataclasses.replace(callspec, _idlist=[*callspec._idlist, f"seed{seeded.seed}"])
    name = f"{item.name.partition('[')[0]}[{callspec.id}]"
    fields: dict[str, Any] = {
        "callspec": callspec,
        "fixtureinfo": item._fixtureinfo,
        "originalname": item.originalname,
    }
    fields |= {"callobj": item.obj} if item.cls is None else {}  # a method gets an instance of its own
    assert item.parent is not None
    is_unittest = item.cls is not None and issubclass(item.cls, unittest.TestCase)  # its name is that of its method
    copy = type(item).from_parent(item.parent, name=item.name if is_unittest else name, **fields)
    if copy.nodeid == item.nodeid:  # before pytest 9.2 it comes from the name
        vars(copy)["_nodeid"] = f"{item.parent.nodeid}::{name}"
    # Hypothesis lets a parametrized method run on several instances.
    copy.own_markers = [*item.own_markers, pytest.mark.parametrize("asyncgraph_seed", [seeded.seed]).mark]
    copy.keywords.update({mark.name: mark for mark in item.own_markers})
    copy.stash[_SEEDED], vars(copy)["asyncgraph_seed"] = seeded, seeded.seed
    return copy


def _command(item: pytest.Item, schedule: str | None = None) -> str:
    seeded, option = item.stash[_SEEDED], item.config.getoption
    path = os.path.relpath(item.path, item.config.invocation_params.dir)
    words = [
        "pytest",
        "::".join([path, *item.nodeid.partition("[")[0].split("::")[1:-1], item.name]),
        f"--asyncgraph-seed={seeded.seed}",
    ]
    words += ["--asyncgraph-seeds=1"] * (item.get_closest_marker("schedules") is None)
    words += [f"--asyncgraph-policy={option('--asyncgraph-policy')}"] * bool(option("--asyncgraph-policy"))
    if schedule := schedule or option("--asyncgraph-schedule"):
        return shlex.join([*words, f"--asyncgraph-schedule={schedule}"])
    return shlex.join([*words, *(f"--asyncgraph-fault={fault}" for fault in option("--asyncgraph-fault") or ())])


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """The scope opens before the fixtures, which may build graphs, sessions and loops too."""
    if (seeded := item.stash.get(_SEEDED, None)) is not None:
        scope = seeded.scope = seeded.new_scope()
        scope.how_to_repeat = _command(item)
        seeded.stack.enter_context(scope.controlling())
        seeded.stack.enter_context(fresh_global_graph())
        if hasattr(seeded.original.obj, "hypothesis"):
            seeded.stack.enter_context(_restarting_each_example(seeded.original.obj.hypothesis, seeded))
    yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
    """A wider fixture is made for whichever test comes first, so it must not use up that one's picks."""
    if fixturedef.scope == "function" or (outer := current_scope()) is None:
        return (yield)
    with Scope("fifo", outer.seed, max_steps=math.inf, max_seconds=math.inf).controlling():
        return (yield)


@contextlib.contextmanager
def _restarting_each_example(handle: Any, seeded: _Seeded) -> Iterator[None]:
    """An example must meet the same order whenever Hypothesis runs it, or its failure would be flaky."""
    inner = handle.inner_test

    def example(*arguments: Any, **keywords: Any) -> Any:
        with fresh_global_graph(), seeded.new_scope().controlling():
            return inner(*arguments, **keywords)

    async def async_example(*arguments: Any, **keywords: Any) -> Any:
        with fresh_global_graph():
            return await seeded.new_scope().within(lambda: inner(*arguments, **keywords))

    with replaced(
        handle, "inner_test", functools.wraps(inner)(async_example if inspect.iscoroutinefunction(inner) else example)
    ):
        yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    with item.stash[_SEEDED].stack if _SEEDED in item.stash else contextlib.nullcontext():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[Any]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    seeded = item.stash.get(_SEEDED, None)
    if seeded is not None and report.failed and seeded.failure is None:
        own = [entry for entry in call.excinfo.traceback if not is_library(str(entry.path))] if call.excinfo else []
        seeded.failure = call.when, call.excinfo and call.excinfo.typename, [entry.lineno for entry in own[-1:]]
    if seeded is not None and seeded.scope is not None and call.when == "call" and report.failed:
        seeded.scope.story.has_room = False  # the teardown is no part of it
    return report


def _trial(seeded: _Seeded) -> Trial:
    assert seeded.scope is not None
    return trial_of(seeded.scope, repr(seeded.failure), None, seeded.failure is not None)


def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """As pytest's own, but a failure is shrunk before it is reported."""
    if (seeded := item.stash.get(_SEEDED, None)) is None:
        return None

    def rehearse(order: Order) -> Trial:
        again = _Seeded(seeded.marker, seeded.original, seeded.seed, order)
        runtestprotocol(_copy(again), log=False, nextitem=nextitem)
        return _trial(again)

    shared = seeded.original.stash
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    if "cancel" in seeded.marker.faults and seeded.order is None:
        if _TARGETS not in shared:
            shared[_TARGETS] = rehearse(Order(targets=None)).cancelled
        seeded.targets = shared[_TARGETS]
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if failed := next((report for report in reports if report.failed), None):
        text = f"Repeat with: {_command(item)}"
        if seeded.scope is not None and seeded.scope.has_engaged:
            trial = short = _trial(seeded)
            is_plain = (
                seeded.order is None
                and not item.config.getoption("usepdb", False)
                and not hasattr(seeded.original.obj, "hypothesis")
            )
            if is_plain and trial.key is not None and not shared.get(_WAS_SHRUNK, False):
                shared[_WAS_SHRUNK], short = True, play(shrunk(trial), lambda orders: list(map(rehearse, orders)))
            told = tell(short.events, short.notes)
            text = "\n".join(
                [*[told] * bool(told), f"Repeat with: {_command(item, None if short is trial else short.schedule)}"]
            )
        getattr(failed.longrepr, "addsection", lambda *section: failed.sections.append(section))("asyncgraph", text)
    if seeded.scope is not None and seeded.scope.uncontrolled:
        vars(reports[-1])["asyncgraph_uncontrolled"] = seeded.scope.uncontrolled
    seeded.scope = None
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
