"""Guesses whether a run is worth watching from its start. A wrong guess only costs time."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

_THREAD_WORDS = ("thread", "executor", "concurrent", "multiprocessing", "subprocess", "fork")
_TASK_WORDS = ("asyncio", "anyio", "trio")


def may_start_threads(code: types.CodeType, globals_: dict[str, Any], words: Sequence[str] = _THREAD_WORDS) -> bool:
    """Whether this code or its module mentions threads. If so it is worth watching before the first one starts."""
    pending, names = [code], list(globals_)
    for each in pending:
        names += each.co_names
        pending += [constant for constant in each.co_consts if type(constant) is types.CodeType]
    text = " ".join(map(str, names)).lower()
    return any(word in text for word in words)


def function_may_start_threads(function: Any, or_tasks: bool = False) -> bool:
    code, words = getattr(function, "__code__", None), (*_THREAD_WORDS, *(_TASK_WORDS if or_tasks else ()))
    return code is not None and may_start_threads(code, getattr(function, "__globals__", {}), words)
