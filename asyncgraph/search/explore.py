"""Chooses the search that a run needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.request import Request
from ..engine.run import Environment
from .budget import Budget, Spent
from .exploration import Exploration, Findings
from .rerun import Rerunner
from .rewind import Rewinder


def must_rerun(request: Request) -> bool:
    """Outside state cannot be rewound, and ops that suspend may need each other to finish."""
    return any(function.writes or function.is_async or function.in_thread for function in request.plan.functions)


def explore(request: Request, environment: Environment, budget: Budget, reset: Callable[[], Any] | None) -> Exploration:
    if must_rerun(request):
        from ..engine.bridge import run_to_end

        return run_to_end(lambda: explore_async(request, environment, budget, reset), environment.backend)
    findings, store = Findings(), environment.store.copy()
    conflicts = request.plan.conflicts(store.unset(request.plan.ref_variables))
    if reset is not None:
        reset()
    try:
        with np.errstate(all="ignore"):
            Rewinder(request, store, conflicts, budget, findings).search()
    except Spent as limit:
        findings.stopped_because = str(limit)
    return Exploration(request, conflicts, findings, budget.states)


async def explore_async(
    request: Request, environment: Environment, budget: Budget, reset: Callable[[], Any] | None
) -> Exploration:
    if not must_rerun(request):
        import anyio.to_thread

        return await anyio.to_thread.run_sync(explore, request, environment, budget, reset)
    findings, unset = Findings(), environment.store.unset(request.plan.ref_variables)
    try:
        await Rerunner(request, environment, unset, budget, findings).search(reset)
    except Spent as limit:
        findings.stopped_because = str(limit)
    return Exploration(request, request.plan.conflicts(unset), findings, budget.states)
