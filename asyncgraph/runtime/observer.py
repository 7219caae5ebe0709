"""What a scope tells those who follow it: the story, the faults, the recorder of accesses, a command."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.sites import Site
from ..policies.waits import Actor, Wait
from .failures import guarded


class Sync(enum.Enum):
    """What a thread did with a lock, a queue, another thread or a socket."""

    ATTEMPT = enum.auto()  # it is about to take a lock or a queue's item, and may have to wait
    ACQUIRE = enum.auto()
    RELEASE = enum.auto()
    PEEK = enum.auto()  # it asked for the state, or made a try that could have failed
    PUT = enum.auto()
    GET = enum.auto()
    JOIN = enum.auto()
    SEND = enum.auto()
    RECEIVE = enum.auto()
    TRY = enum.auto()  # it looks at a socket without waiting, and so may come before what is sent
    LISTEN = enum.auto()  # a loop will be told when the socket is ready
    ARRANGE = enum.auto()  # it has made a step that will be offered later
    HAND_OVER = enum.auto()  # it has queued a callback on another thread's loop
    CANCEL = enum.auto()
    CLEAR = enum.auto()  # a timer is called off
    REQUEST = enum.auto()  # a server has been sent one
    RESUME = enum.auto()  # a request that waited for another's lock has gone on


class Observer:
    """Each method does nothing, so an observer defines only what it cares about."""

    follows_steps = False  # whether it wants the calls that come for each step, which cost time
    only_looks = False  # it has no say in how the program runs, so any error that it raises is a fault of ours

    def guard(self) -> None:
        """Keep its errors from the program. The scope calls this, when it takes the observer on."""
        for name, inherited in vars(Observer).items() if self.only_looks else ():
            if type(inherited) is FunctionType and getattr(type(self), name) is not inherited:
                setattr(self, name, guarded(getattr(self, name)))

    def scope_opens(self, stack: contextlib.ExitStack) -> None:
        """What is put on `stack` is undone when the scope closes."""

    def scope_closes(self) -> None:
        """The program has ended."""

    def loop_starts(self, loop: Any) -> None:
        """`loop` is the scheduler's side of it."""

    def threads_begin(self) -> None:
        """A second thread takes turns from now on."""

    def actor_made(self, actor: Actor, thing: Any) -> None:
        """`thing` is the task, the thread or the job's function."""

    def job_submitted(self, job: Actor, future: Any) -> None:
        """An executor has taken a job, and given this future for it."""

    def will_call(self, function: Any) -> None:
        """asyncgraph itself is going to call this function of the program's."""

    def first_call(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """A thread or a job begins with this call, which no watched code makes."""

    def timer_set(self, timer: Any) -> None:
        pass

    def store_called(self, call: Any) -> None:
        """A statement or a command is about to be sent. `call` is an adapter's `StoreCall`."""

    def reordered(self, picked: Wait, passed: Wait) -> None:
        """The policy has not taken the oldest step."""

    def fault_injected(self, kind: str, actor: Actor, what: str, delay: float) -> None:
        """`what` has a `{}` for the actor's name."""

    def error_lost(self, error: BaseException, how: str) -> None:
        """An exception ended a task, a callback or a thread, and reached nobody."""

    def tasks_left(self, tasks: list[Any]) -> None:
        """These are still running at the end, and are about to be cancelled."""

    def program_stopped(self, error: Exception) -> None:
        """The scheduler has found a deadlock, or a limit was passed. What follows is only cleanup."""

    def before_run(self, session: Any, request: Any, setting: Any) -> Any:
        """A session is about to run a graph. This may return a schedule for the run to follow."""

    def after_run(self, session: Any, request: Any, trace: Any, result: list[Any] | Exception) -> None:
        """`result` is the flat list of fetched values, or the error."""

    def background_run(self, session: Any, request: Any) -> None:
        """A queue runner is about to make one."""

    def op_runs(self, actor: Actor, name: str, site: Site | None) -> None:
        """An op of a run that has company touches state."""

    # These come only in a scope that has several processes.

    def processes_begin(self, group: Any) -> None:
        """`group` is this process's part among them."""

    def for_a_child(self, is_forked: bool) -> Callable[[Any], Observer] | None:
        """What makes its twin in a child's scope. That is pickled, and gives an observer of the same class."""

    def process_made(self, actor: Actor, thing: Any) -> None:
        """A child, or the job of a pool of them. `thing` is its `Process`, its function or its name."""

    def actor_ends(self, actor: Actor, how: str) -> None:
        """A child, or the job of any pool."""

    def will_run(self, code: CodeType, names: dict[str, Any]) -> CodeType | None:
        """A child's main code is about to run. This may return the code to run in its place."""

    def turn_leaves(self, shared: Any) -> None:
        """Another process is about to run. What is put in `shared` goes with the turn."""

    def turn_arrives(self, shared: Any) -> None:
        pass

    def update_for_root(self) -> Any:
        """In a child, what its twin in the root is given with the next message."""

    def take_update(self, update: Any) -> None:
        pass

    # The rest come only if `follows_steps` is set.

    def offered(self, wait: Wait) -> None:
        pass

    def withdrawn(self, wait: Wait) -> None:
        pass

    def taken(self, wait: Wait) -> None:
        """Just before it takes effect."""

    def turn_begins(self, loop: Any) -> None:
        """A loop that has the scope to itself takes its turns with no pick."""

    def callback_begins(self, actor: Actor | None, callback: Any, task: Any) -> None:
        """A loop is about to run a step of a task, or with no actor and task, a plain callback."""

    def callback_ends(self, actor: Actor | None, task: Any) -> None:
        pass

    def thread_stops(self, thread: Any) -> None:
        """It gives up the turn."""

    def thread_resumes(self, thread: Any, wait: Wait | None) -> None:
        """It has the turn, by that step if there was one."""

    def future_changes(self, future: Any) -> None:
        """A pool's worker is about to mark its job as running, or as done."""

    def job_taken(self, thread: Any, job: Actor) -> None:
        """A pool's worker is about to become this job."""

    def point_reached(self, actor: Actor, label: str, count: int) -> None:
        """A thread goes on from a switch point."""

    def synchronized(self, operation: Sync, thing: Any) -> None:
        pass
