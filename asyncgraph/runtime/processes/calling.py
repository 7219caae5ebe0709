"""How a replaced call finds its place among the processes, and how a library's own work is hidden."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site, user_site
from ...core.unpatched import getframe
from ...policies.waits import Actor
from ..current import program_place
from ..frames import module_of
from ..threads.controlled import ControlledThread, Hides
from ..threads.locks import wait_until
from ..timers import HOLD
from .notes import Kernel, Notes

if TYPE_CHECKING:
    from .group import Group

_NOT_THE_PROGRAM = ("asyncgraph.", "importlib.", "_frozen_importlib", "zipimport", "linecache", "tokenize", "coverage.")
_CALL_FOR_THE_PROGRAM = (".processes.jobs", ".processes.pools", ".threads.lifecycle", ".agent.hosting")


class Holding(NamedTuple):
    lock: Kernel
    actor: Actor
    site: Site | None


def life_of(pid: int) -> Kernel:
    return Kernel(("child", pid), "the end of a process")


class Caller:
    """A thread that makes a call among processes."""

    def __init__(self, group: Group, me: ControlledThread) -> None:
        self.group, self.me, self.scheduler, self.shared = group, me, group.scheduler, group.shared
        self.is_hidden = me.hides is Hides.EVERYTHING
        self.notes = _NO_NOTES if self.is_hidden else group.notes

    def point(self, label: str) -> None:
        """Another process could go here."""
        self.scheduler.switch_point(self.me, label, is_outside=True)

    def wait(self, is_done: Any, can_go: Any, why: str, timeout: float | None = None) -> float | bool | None:
        """As `wait_until`. The first try is made at once."""
        if is_done():
            return True
        return False if timeout is not None and timeout <= 0 else wait_until(is_done, can_go, why, timeout)

    def may_give_up(self, timeout: float | None) -> bool:
        """Whether a wait is so short that another order could outlast it."""
        return timeout is not None and (timeout <= HOLD or "delay" in self.group.scope.faults)

    def takes(self, key: Hashable, lock: Kernel) -> None:
        if not self.is_hidden:
            self.group.held[key] = Holding(lock, self.scheduler.current_actor(self.me), user_site(getframe(1)))

    def waits_for_lock(self, lock: Kernel, take: Any, is_free: Any, timeout: float | None) -> float | bool | None:
        self.me.waits_for = lock
        try:
            return self.wait(take, is_free, lock.title, timeout)
        finally:
            self.me.waits_for = None


_NO_NOTES = Notes()


def caller() -> Caller | None:
    """None unless the calling thread takes turns in a scope that has several processes."""
    place = program_place()
    return None if place is None or place[0].processes is None else Caller(place[0].processes, place[1])


def program_caller() -> Caller | None:
    """The same, for a replaced builtin. Our own calls of it, and those that load code, are no steps."""
    found = caller()
    if found is None or (frame := getframe(1).f_back) is None:
        return None
    module = module_of(frame)
    if (module, frame.f_code.co_name) == ("subprocess", "_execute_child"):  # which waits only for the system
        return None
    is_ours = frame.f_builtins is getframe().f_builtins or module.startswith(_NOT_THE_PROGRAM)
    return None if is_ours and not module.endswith(_CALL_FOR_THE_PROGRAM) else found


def label_for(call: str) -> str:
    """A switch point is named after the program's function that makes the call."""
    frame: Any = getframe(1)
    while frame.f_back is not None and module_of(frame).startswith("asyncgraph."):
        frame = frame.f_back
    name = "".join(
        letter for letter in frame.f_code.co_name if letter.isascii() and (letter.isalnum() or letter == "_")
    )
    return f"{name}.os_{call}"


def is_called_by(*modules: str, functions: Collection[str] = (), depth: int = 1) -> bool:
    """Whether one of the program's `depth` innermost frames is in one of these modules, and of any `functions`."""
    frame: Any = getframe(1)
    while frame is not None and depth:
        if (module := module_of(frame)).startswith(modules) and (not functions or frame.f_code.co_name in functions):
            return True
        depth -= not module.startswith("asyncgraph.")
        frame = frame.f_back
    return False


class hidden:
    """A block of a library's own work, which stands for one operation. Its waits still give up the turn.

    If it `is_prompt`, each of them ends as soon as it can, with no pick.
    """

    def __init__(self, me: ControlledThread, hides: Hides = Hides.EVERYTHING, is_prompt: bool | None = None) -> None:
        self._me, self._inside = me, (hides, me.is_idle_worker if is_prompt is None else is_prompt)

    def __enter__(self) -> None:
        self._outside = self._me.hides, self._me.is_idle_worker
        self._me.hides, self._me.is_idle_worker = self._inside

    def __exit__(self, *details: object) -> None:
        self._me.hides, self._me.is_idle_worker = self._outside


class acting_as:
    """A block in which a hidden thread works as an actor that is seen. Unless it `may_pause`, that is one event."""

    def __init__(self, found: Caller, actor: Actor, may_pause: bool = False) -> None:
        self._scheduler, self._me, self._actor = found.scheduler, found.me, actor
        self._shown = hidden(found.me, Hides.NOTHING, is_prompt=not may_pause)

    def _become(self, actor: Actor) -> None:
        for observer in self._scheduler.scope.step_observers:
            observer.job_taken(self._me, actor)
        self._scheduler.scope.actors.known[self._me] = actor

    def __enter__(self) -> None:
        self._own = self._scheduler.actor_of(self._me)
        self._become(self._actor)
        self._shown.__enter__()

    def __exit__(self, *details: object) -> None:
        self._shown.__exit__()
        if not self._scheduler.is_closed:
            self._become(self._own)


class scheduler_work:
    """A block in which the calling thread keeps the turn however long it waits, and each call is the real one."""

    def __enter__(self) -> None:
        self._place = program_place()
        if self._place is not None:
            self._place[1].is_picking = self._place[1].reads_real_time = True

    def __exit__(self, *details: object) -> None:
        if self._place is not None:
            self._place[1].is_picking = self._place[1].reads_real_time = False
