"""Follows the one real run of a test. It takes down each request, and keeps the state from before those that may race.

Nothing here changes what the test does. The overlapping comes afterwards, and works on what was kept.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.clock import real_time
from ..runtime.current import program_place
from ..runtime.observer import Observer
from ..runtime.scheduler import Scheduler
from ..runtime.threads.controlled import ControlledThread
from ..watch.adapters.stores import StoreCall, call_listener, unwatched
from . import copies
from .forks import Fork
from .messages import Place, Refused, Request, Step
from .steps import may_write, step_of, uses_data

Describe = Callable[[], tuple[Request, Sequence[Any]]]  # the request, and an object for each of its needs
Caller = tuple[Scheduler, ControlledThread] | None
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_MOST_FORKS = 12  # that one test keeps


@dataclasses.dataclass(eq=False)
class Seen:
    """A request as the test made it."""

    number: int = 0  # among the test's, from 1
    request: Request | None = None  # None if it could not be taken down
    status: str | None = None  # None if it raised, or had not begun its response
    body: bytes = b""  # as far as the application has asked for it
    steps: list[Step] = dataclasses.field(default_factory=list)
    fork: Fork | None = None
    snapshots: dict[Place, copies.Snapshot] = dataclasses.field(default_factory=dict)
    problem: str | None = None  # why its state could not be kept

    @property
    def writes(self) -> bool:
        return any(map(may_write, self.steps))

    @property
    def may_use_memory(self) -> bool:
        """Whether it is meant to change something, and uses no store for that."""
        return self.request is not None and self.request.method not in SAFE_METHODS and not self.steps

    def drop_state(self) -> None:
        if self.fork is not None:
            self.fork.close()
        for snapshot in self.snapshots.values():
            snapshot.release()
        self.fork, self.snapshots = None, {}


class Requests(Observer):
    """`is_wanted` says, of a request and its number, whether to keep the state from before it."""

    only_looks = True

    def __init__(self, is_wanted: Callable[[int, Request], bool], keeps_all: bool = False) -> None:
        self.seen: list[Seen] = []
        self.seconds = 0.0  # that keeping state has taken
        self.overlaps_them_itself = False  # the test does, so its own search is the one for it
        self._is_wanted, self._keeps_all = is_wanted, keeps_all
        self._kept: dict[Hashable, Any] = {}
        self._current: Seen | None = None

    def close(self) -> None:
        for seen in self.seen:
            seen.drop_state()

    def begin(self, describe: Describe, scheduler: Scheduler, is_in_another_thread: bool) -> Seen:
        self.overlaps_them_itself |= is_in_another_thread or self._current is not None
        if self.overlaps_them_itself:
            return Seen()
        self.seen.append(seen := Seen(len(self.seen) + 1))
        self._current, started = seen, real_time()
        try:
            seen.request, objects = describe()
            self._kept.update(zip(seen.request.needs, objects, strict=True))
            if self._is_wanted(seen.number, seen.request):
                if sum(each.fork is not None for each in self.seen) >= _MOST_FORKS:
                    raise Refused(f"over {_MOST_FORKS} of the test's requests write; split it")
                seen.fork = Fork(self._kept, scheduler.clock.peek() + scheduler.clock.origins["time"])
                self.seconds += real_time() - started
        except Exception as error:
            seen.problem = _reason(error, "it could not be kept")
        return seen

    def end(self, seen: Seen) -> None:
        if seen is not self._current:
            return
        self._current = None
        if seen.request is not None and seen.body:
            seen.request = seen.request._replace(body=seen.body)
        if not (seen.writes or seen.may_use_memory or self._keeps_all):
            seen.drop_state()

    def store_called(self, call: StoreCall) -> None:
        if self._current is None or self.overlaps_them_itself:
            return
        with unwatched():
            self._current.steps.append(step_of(call))
            if uses_data(call.server, call.text):
                self._snapshot(call)

    def _snapshot(self, call: StoreCall) -> None:
        """No request has changed a database before its first use, so that is soon enough."""
        forked, started = [each for each in self.seen if each.fork is not None and not each.problem], real_time()
        try:
            place = copies.place_of(call) if forked else None
            forked = [each for each in forked if place not in each.snapshots]
            if place is not None and forked:
                snapshot = copies.snapshot_of(call)
                for each in forked:
                    each.snapshots[place] = snapshot
        except Exception as error:
            for each in forked:
                each.problem = _reason(error, f"no copy of its database could be made on {call.server}")
        self.seconds += real_time() - started


def _reason(error: Exception, otherwise: str) -> str:
    return str(error) if isinstance(error, Refused) else f"{otherwise} ({type(error).__name__})"


class noted:
    """The block in which a client makes a request. A request that the application itself makes is a part of another.

    `caller` is where the test called the client, which may serve the request in a thread from before the test.
    This is a class, since the functions of `contextlib` are watched themselves.
    """

    def __init__(self, describe: Describe, is_in_a_task: bool = False, caller: Caller = None) -> None:
        self._describe, self._is_in_a_task, self._caller = describe, is_in_a_task, caller
        self._requests: Requests | None = None

    def __enter__(self) -> Seen:
        place = program_place() or self._caller
        if place is None or call_listener.get() is not None or (requests := place[0].scope.find(Requests)) is None:
            return Seen()
        self._requests, self._token = requests, call_listener.set(requests.store_called)
        is_in_another_thread = not self._is_in_a_task and place[1] is not place[0].first
        with unwatched():
            self._seen = requests.begin(self._describe, place[0], is_in_another_thread)
        return self._seen

    def __exit__(self, *details: object) -> None:
        if self._requests is not None:
            with unwatched():
                self._requests.end(self._seen)
            with contextlib.suppress(ValueError):  # the collector may close a coroutine, in another context
                call_listener.reset(self._token)
