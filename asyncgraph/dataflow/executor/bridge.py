"""Runs async code from sync code, also where an event loop is already running."""

from __future__ import annotations

import asyncio
import contextvars
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import anyio

from ...runtime.current import suspended
from .signals import Signal

T = TypeVar("T")


def run_to_end(function: Callable[[], Awaitable[T]], backend: str | None, awaits: bool = True) -> T:
    """Without `awaits` the loop only hands kernels to threads, which is no concern of a controlled scope."""
    if awaits and backend != "trio":
        return _run(function, backend)
    with suspended():
        return _run(function, backend)


def _run(function: Callable[[], Awaitable[T]], backend: str | None) -> T:
    if (running := _running_backend()) is not None:
        return _on_helper_thread(function, backend or running)
    return anyio.run(function, backend=backend or "asyncio")


def _running_backend() -> str | None:
    if asyncio._get_running_loop() is not None:
        return "asyncio"
    try:
        sys.modules["trio"].lowlevel.current_trio_token()
    except (KeyError, RuntimeError):
        return None
    return "trio"


def _on_helper_thread(function: Callable[[], Awaitable[T]], backend: str) -> T:
    interrupted = Signal()
    results: list[T] = []
    errors: list[BaseException] = []

    async def until_interrupted() -> None:
        async with anyio.create_task_group() as group:

            async def watch() -> None:
                await interrupted.wait_async(None)
                group.cancel_scope.cancel()

            group.start_soon(watch)
            try:
                results.append(await function())
            except (Exception, KeyboardInterrupt, SystemExit) as error:
                errors.append(error)  # raised out here, the task group would wrap it
            group.cancel_scope.cancel()

    context = contextvars.copy_context()
    for variable in context:
        if variable.name == "current_async_library_cvar":  # or the new thread seems to be in a loop too
            context.run(variable.set, None)
    with ThreadPoolExecutor(1, "asyncgraph") as pool:
        try:
            pool.submit(context.run, lambda: anyio.run(until_interrupted, backend=backend)).result()
        finally:
            interrupted.wake()
    if errors:
        raise errors.pop()
    return results[0]
