"""What the scheduler needs from an event loop, whichever library it belongs to."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...policies.waits import Actor, Wait
from ..threads.controlled import ControlledThread


class Turn(Wait):
    """The loop runs the callbacks or tasks that are ready."""

    __slots__ = ("control",)
    kind = "Turn"

    def __init__(self, actor: Actor, key: str, control: LoopControl) -> None:
        super().__init__(actor, key)
        self.control = control

    def take(self) -> ControlledThread | None:
        self.control.is_parked = False
        return self.control.thread


class LoopControl:
    """The scheduler's side of one loop."""

    thread: ControlledThread | None = None  # the thread that runs it
    library = "asyncio"
    is_parked = False  # between turns
    turn: Turn | None = None  # the one on offer

    def has_callbacks(self) -> bool:
        """Whether it is between turns, and has work for the next."""
        raise NotImplementedError

    def soon(self, callback: Callable[[], Any]) -> None:
        """Have the loop call this in its next turn."""
        raise NotImplementedError

    def queued(self) -> Any:
        """The callbacks or tasks that are ready, in order."""
        raise NotImplementedError

    def offer_io(self) -> None:
        """Offer a step for each of its sockets that has become ready."""
        raise NotImplementedError

    def descriptors(self) -> list[int]:
        """The sockets and pipes that it waits on."""
        raise NotImplementedError

    def has_other_work(self) -> bool:
        """Whether there is more to the loop than its running task."""
        return len(list(self.tasks())) > 1

    def handles_signals(self) -> bool:
        return False

    def tasks(self) -> Iterable[Any]:
        raise NotImplementedError

    def current_task(self) -> Any:
        """The task that the calling thread is in, if it runs this loop."""
        raise NotImplementedError

    def release(self, lead: float) -> None:
        """Give the loop back. The clock that it saw was `lead` ahead of the real one."""
        raise NotImplementedError


@contextlib.contextmanager
def running_loop_hidden() -> Iterator[None]:
    """A block in which this thread may block, or run another loop, although it is inside one."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop is not None else None
    if task is not None:  # from Python 3.14 on, a thread has one running task, whatever its loop
        asyncio._leave_task(task.get_loop(), task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if task is not None:
            asyncio._enter_task(task.get_loop(), task)
