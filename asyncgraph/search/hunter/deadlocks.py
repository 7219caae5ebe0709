"""Locks that nest both ways can deadlock when a timer's thread meets another. The clock excuses nothing there."""

from __future__ import annotations

import math

from ...runtime.clock import real_time
from ..dpor.tree import Branch, Tree
from ..orders import DEADLOCKS, Analysis, Order, Trial, Trying, replay_of

_MOST_RUNS = 80


def late_deadlock(base: Order, seconds: float | None, width: int) -> Trying[Trial | None]:
    """Try each lead once with the fault `delay`, and return a deadlock that its schedule repeats."""
    base, deadline = base._replace(faults=(*base.faults, "delay")), real_time() + (seconds or math.inf)
    tree, branches = Tree(), list[Branch | None]([None])
    for _ in range(_MOST_RUNS // width):
        trials = yield [branch.order(base) if branch else base for branch in branches]
        for branch, trial in zip(branches, trials, strict=True):
            if trial.ending == DEADLOCKS and trial.schedule is not None:
                (again,) = yield [replay_of(trial.schedule, base)]
                if again.key == trial.key:
                    return trial._replace(replays=(1, 1))
            tree.grow(branch, _with_delays_first(trial.analysis))
        if not tree.has_new_lead() or real_time() > deadline:
            break
        branches = list(tree.take(width))
    return None


def _with_delays_first(analysis: Analysis) -> Analysis:
    backtracks = [
        each._replace(lead=each.lead._replace(is_own=True)) if each.delay and each.lead else each
        for each in analysis.backtracks
    ]
    return analysis._replace(backtracks=backtracks)
