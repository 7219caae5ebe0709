"""Runs a test under `@pytest.mark.schedules`: once for each pinned schedule, and once for each seed."""

from __future__ import annotations

import dataclasses
import unittest
from collections.abc import Sequence
from typing import Any, NamedTuple

import _pytest.python
import pytest

from .. import policies
from ..core.schedule import ScopeSchedule, parse_schedule
from ..core.stories import tell
from ..core.text import listing
from ..errors import ScheduleError
from ..pytest_options import option
from ..runtime.limits import MAX_SECONDS, MAX_STEPS, Limits
from ..runtime.scope import Scope, check_faults
from ..search.diagnostics import race_text
from ..search.explain import race_between
from ..search.orders import Order, Trial
from ..search.rerun import play
from ..search.shrinking import shrunk
from ..search.trials import follow, set_to_try
from ..watch.guessing import function_may_start_threads
from ..web.noting import Requests
from ..web.schedule import RequestSchedule, parse_request_schedule
from . import overlaps, protocol
from .test_runs import ScopedRun, command_for, run_once


class Marker(NamedTuple):
    seeds: int
    policy: Any
    faults: tuple[str, ...]
    limits: Limits
    pinned: tuple[str, ...]
    pinned_requests: tuple[RequestSchedule, ...]


@dataclasses.dataclass
class _Seeded:
    marker: Marker
    original: pytest.Function
    seed: int
    schedule: str | None  # in place of the seed's order, for its waits
    label: str
    is_pinned: bool = False


_CallSpec: Any = vars(_pytest.python).get("CallSpec") or vars(_pytest.python)["CallSpec2"]
PLAIN_ORDER = Order(seed=0, policy="fifo", is_watched_late=True)  # for a run whose own order is not searched
_SEEDED = pytest.StashKey[_Seeded]()
_TARGETS = pytest.StashKey[Sequence[str]]()
_FIRST_FAILURE = pytest.StashKey[dict[Any, str]]()


def marker_of(item: pytest.Item) -> Marker:
    config = item.config

    def settings(
        count: int = 20,
        policy: Any = None,
        faults: Any = None,
        max_steps: float = MAX_STEPS,
        max_seconds: float = MAX_SECONDS,
        pinned: Any = (),
    ) -> Marker:
        pinned = (pinned,) if isinstance(pinned, str) else tuple(pinned)
        if not isinstance(count, int) or count < (0 if pinned else 1):
            raise TypeError(f"the count must be 1 or more, not {count!r}")
        requests = tuple(filter(None, map(parse_request_schedule, pinned)))
        pinned = tuple(each for each in pinned if parse_request_schedule(each) is None)
        if not all(isinstance(parse_schedule(each), ScopeSchedule) for each in pinned):
            raise ValueError("a pinned schedule is one that a failing test has printed")
        policy = option(config, "policy") or "adversarial" if policy is None else policy
        policies.resolve(policy)
        faults = check_faults(option(config, "fault") or () if faults is None else faults)
        return Marker(count, policy, faults, Limits(max_steps, max_seconds), pinned, requests)

    mark = item.get_closest_marker("schedules")
    try:
        return settings(option(config, "seeds") or 1) if mark is None else settings(*mark.args, **mark.kwargs)
    except (TypeError, ValueError, ScheduleError) as error:
        raise pytest.UsageError(
            f"{item.nodeid}: write @pytest.mark.schedules(50, policy='adversarial'): {error}"
        ) from None


def for_each_seed(item: pytest.Function) -> list[pytest.Function]:
    marker, only = marker_of(item), option(item.config, "seed")
    if only is not None:
        return [_copy(_Seeded(marker, item, only, option(item.config, "schedule"), f"seed{only}"))]
    first = option(item.config, "first-seed") or 0
    schedules = enumerate([*marker.pinned, *map(str, marker.pinned_requests)], 1)
    pinned = [_Seeded(marker, item, 0, each, f"pinned{number}", True) for number, each in schedules]
    seeded = [_Seeded(marker, item, seed, None, f"seed{seed}") for seed in range(first, first + marker.seeds)]
    return list(map(_copy, [*pinned, *seeded]))


def _copy(seeded: _Seeded) -> pytest.Function:
    item = seeded.original
    callspec = getattr(item, "callspec", None) or _CallSpec()
    callspec = dataclasses.replace(callspec, _idlist=[*callspec._idlist, seeded.label])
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
    vars(copy)["asyncgraph_original"] = item
    return copy


def _command(item: pytest.Item, schedule: str | None = None) -> str:
    seeded, config = item.stash[_SEEDED], item.config
    if seeded.is_pinned:
        return command_for(item)
    words = [f"--asyncgraph-seed={seeded.seed}"]
    if item.get_closest_marker("schedules") is None:
        words.append("--asyncgraph-seeds=1")
    if option(config, "policy"):
        words.append(f"--asyncgraph-policy={option(config, 'policy')}")
    if schedule := schedule or seeded.schedule:
        return command_for(item, *words, f"--asyncgraph-schedule={schedule}")
    return command_for(item, *words, *(f"--asyncgraph-fault={fault}" for fault in option(config, "fault") or ()))


def _run(
    item: pytest.Item, order: Order | None, targets: Sequence[str] = (), requests: Requests | None = None
) -> ScopedRun:
    seeded = item.stash[_SEEDED]
    marker, function = seeded.marker, seeded.original.function

    def new_scope() -> Scope:
        scope = Scope(
            marker.policy,
            seeded.seed,
            limits=marker.limits,
            takes_every_run=False,
            real_time=bool(option(item.config, "real-time")),
        )
        scope.how_to_repeat = _command(item)
        if order is not None:
            set_to_try(scope, order)
        else:
            scope.set_order(marker.policy, marker.faults, targets)
            follow(scope, watches_from_the_start=function_may_start_threads(function))
        return scope

    return run_once(item, ScopedRun(new_scope, has_own_graph=True, requests=requests))


def misfit_warning(trial: Trial) -> str | None:
    if not trial.misfit or trial.has_failed:
        return None
    return f"its schedule no longer fits the code: it names {listing(list(trial.misfit))}, which did not happen"


def _report_on(item: pytest.Item, trial: Trial) -> str:
    """Only the first seed that fails in each way is shrunk and explained."""
    seeded = item.stash[_SEEDED]
    firsts = seeded.original.stash.setdefault(_FIRST_FAILURE, {})
    if trial.key in firsts:
        return f"It fails as {firsts[trial.key]} does.\nRepeat with: {_command(item)}"
    firsts[trial.key], short, lines = item.name, trial, []

    def try_all(orders: list[Order]) -> list[Trial]:
        return [_run(_copy(seeded), order).trial(order) for order in orders]

    can_rerun = not item.config.getoption("usepdb", False) and not hasattr(seeded.original.obj, "hypothesis")
    if can_rerun and seeded.schedule is None and trial.key is not None:
        short = play(shrunk(trial), try_all)
        (usual,) = try_all([Order()])
        if usual.key != short.key and (race := play(race_between(usual, short, Order(), None, False), try_all)):
            lines.append(race_text(race))
    told = tell(short.events, short.notes)
    return "\n".join(
        [*lines, *filter(None, [told]), f"Repeat with: {_command(item, None if short is trial else short.schedule)}"]
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """As pytest's own, but a failure is shrunk before it is reported."""
    if (seeded := item.stash.get(_SEEDED, None)) is None or protocol.is_being_run(item):
        return None
    shared, order = seeded.original.stash, None if seeded.schedule is None else Order(schedule=seeded.schedule)
    protocol.begin(item)
    if seeded.schedule is not None and (of_requests := parse_request_schedule(seeded.schedule)) is not None:
        withheld, doubt = overlaps.replayed(
            seeded.original, of_requests, lambda requests: _run(item, PLAIN_ORDER, (), requests).withheld
        )
        protocol.report(item, nextitem, withheld, warning=doubt)
        return True
    if "cancel" in seeded.marker.faults and order is None and _TARGETS not in shared:
        shared[_TARGETS] = _run(_copy(seeded), probe := Order(targets=None)).trial(probe).cancelled
    run = _run(item, order, shared.get(_TARGETS, ()))
    if order is not None and not run.failure and run.scope is not None and run.trial(order).misfit:
        run = _run(item, order)  # the schedule may be from a run that found its pools and caches warm
    scope, warning = run.scope, None
    if run.failure:
        has_waits = scope is not None and scope.actors.has_any
        run.withheld.add_section(
            _report_on(item, run.trial(Order())) if has_waits else f"Repeat with: {_command(item)}"
        )
    elif order is not None and scope is not None:
        warning = misfit_warning(run.trial(order))
    protocol.report(item, nextitem, run.withheld, uncontrolled=scope and scope.uncontrolled, warning=warning)
    return True
