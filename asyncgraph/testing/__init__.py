"""Assertions about a run's outcomes, and Hypothesis strategies for orders, programs and concurrent calls."""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from ..errors import MissingExtraError
from ..search.histories import ConcurrentCalls
from ..web.clients.functions import as_request
from .assertions import (
    assert_always,
    assert_always_async,
    assert_outcomes,
    assert_outcomes_async,
    assert_possible,
    assert_possible_async,
    assert_stable,
    assert_stable_async,
    assert_varies,
    assert_varies_async,
)
from .checks import Undecided
from .linearizable import assert_linearizable

__all__ = [
    "ConcurrentCalls",
    "Program",
    "Undecided",
    "as_request",
    "assert_always",
    "assert_always_async",
    "assert_linearizable",
    "assert_outcomes",
    "assert_outcomes_async",
    "assert_possible",
    "assert_possible_async",
    "assert_stable",
    "assert_stable_async",
    "assert_varies",
    "assert_varies_async",
    "concurrent_calls",
    "programs",
    "schedules",
]

if TYPE_CHECKING:
    from .drawn_calls import concurrent_calls
    from .drawn_programs import Program, programs
    from .drawn_schedules import schedules
else:
    _STRATEGIES = {
        "Program": ".drawn_programs",
        "programs": ".drawn_programs",
        "schedules": ".drawn_schedules",
        "concurrent_calls": ".drawn_calls",
    }

    def __getattr__(name: str) -> Any:
        if name not in _STRATEGIES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if importlib.util.find_spec("hypothesis") is None:
            raise MissingExtraError.needed(f"asyncgraph.testing.{name}", "testing")
        return getattr(importlib.import_module(_STRATEGIES[name], __name__), name)
