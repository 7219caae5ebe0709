"""Extends the ordering of calls from threads to asyncio's tasks."""

from __future__ import annotations

import asyncio
import functools
import sys
from collections.abc import Callable, Generator
from typing import Any

from ..agent.ordering import Ordering, Party, after, before
from ..agent.places import is_library
from ..runtime.loops.asyncio_loop import ControlledTask
from ..runtime.replacing import when_imported


class TaskOrdering(Ordering):
    def me(self) -> Party:
        task = asyncio.current_task() if asyncio._get_running_loop() else None
        party: Party | None = getattr(task, "_party", None)
        return party or super().me()

    def task_class(self) -> type:
        """A task comes after what its maker had done, and before what follows an await of it."""
        ordering = self

        class OrderedTask(ControlledTask):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                self._party = ordering.child()
                super().__init__(*arguments, **options)

            def __await__(self) -> Generator[Any, None, Any]:
                ordering.me().awaits(self)
                return super().__await__()

            def add_done_callback(self, callback: Any, /, *, context: Any = None) -> None:
                # `gather`, a task group and `run` wait in this way. A user's callback, as for a set of tasks, does not.
                if is_library(sys._getframe(1).f_code.co_filename):
                    ordering.me().awaits(self)
                super().add_done_callback(callback, **({"context": context} if context else {}))

        OrderedTask.__name__ = "Task"
        return OrderedTask

    def _follow_lock(self, kind: type) -> None:
        _after_awaiting(kind, "acquire", self.acquired)
        before(kind, "release", self.released)

    def _follow_anyio(self, backend: Any) -> list[Any]:
        self._follow_lock(getattr(backend, "Lock", sys.modules["anyio"].Lock))
        return []

    def install(self) -> None:
        super().install()
        self._follow_lock(asyncio.Lock)
        self._listening = when_imported("anyio._backends._asyncio", self._follow_anyio)
        self._listening.__enter__()
        after(asyncio.Semaphore, "__init__", lambda it: vars(it).update(_is_lock=it._value == 1), always=True)
        _after_awaiting(asyncio.Semaphore, "acquire", self.took_permit)
        before(asyncio.Semaphore, "release", self.gives_permit)
        before(asyncio.Event, "set", self.send)
        _after_awaiting(asyncio.Event, "wait", self.receive)
        after(asyncio.Queue, "put_nowait", self.put, always=True)
        after(asyncio.Queue, "get_nowait", self.got, always=True)
        before(asyncio.Queue, "task_done", self.send)
        _after_awaiting(asyncio.Queue, "join", self.receive)


def _after_awaiting(kind: Any, name: str, note: Callable[[Any], None]) -> None:
    original = getattr(kind, name)

    @functools.wraps(original)
    async def noted(this: Any) -> Any:
        result = await original(this)
        note(this)
        return result

    setattr(kind, name, noted)
