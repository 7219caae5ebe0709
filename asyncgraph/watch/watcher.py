"""Turns the hooks on for a scope. By itself that only gives threads their switch points; `Recorder` keeps the log."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import class_attribute, is_a, stored_attribute
from ..core.sites import Site
from ..policies.waits import Actor, Wait
from ..runtime.clock import overhead
from ..runtime.current import current_place, local
from ..runtime.observer import Observer, Sync
from ..runtime.scope import Scope
from ..runtime.threads.controlled import AWAY, ControlledThread, at_once
from . import (  # noqa: F401 - these register their hooks
    adapters,
    attributes,
    calls,
    files,
    futures,
    hooks,
    lifetimes,
    operations,
    polling,
    process_state,
    shared_memory,
    streams,
)
from .bytecode import IS_SUPPORTED
from .instrument import Rewrites, discover, put_hooks_back, take_hooks_out, tidy, watched_code
from .keys import forget_dicts
from .log import (
    IS_FREE_THREADED,
    Action,
    Hook,
    alias_classes,
    aliases,
    awaited,
    fresh,
    hook_outside_code,
    hooks_off,
    latest_hooks,
    log,
    made_by,
    outside_hooks,
    stacks,
    state,
    things,
)
from .patches import watching
from .unseen import UnseenCode, found_earlier, stop_inherited_tracing


def _forget_the_run() -> None:
    for table in (
        made_by,
        aliases,
        alias_classes,
        outside_hooks,
        attributes.stand_ins,
        files.awaited_paths,
        lifetimes.followed,
        process_state.imported,
        streams.locked,
        streams.duplicated,
    ):
        table.clear()
    forget_dicts()
    shared_memory.forget()


def _in_a_child(kind: type[Watcher], checks: bool, rewrites: dict[bytes, Any] | None, scope: Scope) -> Watcher:
    """A fork has a copy of its parent's log, which is no part of its own."""
    state.listener = state.trail = state.noted = None
    overhead.depth = 0
    stop_inherited_tracing()
    if rewrites is not None:
        Rewrites.are_kept = True
        Rewrites.by_digest.update(rewrites)
    watcher = kind.from_the_start(scope)
    watcher.checks_for_unseen_code = checks
    watcher._forget()
    return watcher


class Watcher(Observer):
    """Unless `from_the_start`, it begins with the scope's second thread, so that a run with none pays nothing.

    `entry_points` are functions that unwatched code will call.
    """

    only_looks = True

    def __init__(self, scope: Scope, from_the_start: bool, *entry_points: Any) -> None:
        self.is_watching = False
        self.has_hooks = True  # if not, it begins only where it must: among processes, or in another's scope
        self.unseen = UnseenCode()
        self.checks_for_unseen_code = False  # throughout, and not only in calls of C code
        self.outcome: list[Any] = []  # what will be compared after the run, and so counts as read
        self.outcome_is_everything = False
        self.outcome_directory: str | None = None  # the files below it are compared afterwards
        self.preempts = IS_FREE_THREADED or "preempt" in scope.faults
        self._scope = scope
        self._from_the_start = from_the_start
        self._entry_points = list(entry_points)
        self._holder: ControlledThread | None = None
        self._changes_of_thread = 0
        self._callbacks = 0
        self._rewrites_told = len(Rewrites.by_digest)

    def scope_opens(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        stack.enter_context(adapters.installed)
        place = current_place()
        if self._from_the_start or (place is not None and place[0].has_others) or state.listener is not None:
            self._begin()
        if state.listener is None and place is not None:
            self._scheduler = place[0]
            take_hooks_out()  # so that it does not pay for those of earlier runs

    def threads_begin(self) -> None:
        if self.is_watching and state.is_threaded and local.place is None:
            return  # a free thread is being adopted, while the one that has the turn runs on
        if not self.is_watching and self._scope.is_open:
            self._begin()
        self._look_for_unseen_code()
        self._set_threaded()

    def processes_begin(self, group: Any) -> None:
        if group.is_root:
            self.threads_begin()

    def for_a_child(self, is_forked: bool) -> Callable[[Scope], Observer]:
        rewrites = Rewrites.by_digest if Rewrites.are_kept and not is_forked else None
        return functools.partial(_in_a_child, type(self), self.checks_for_unseen_code, rewrites)

    @classmethod
    def from_the_start(cls, scope: Scope) -> Watcher:
        return cls(scope, True)

    def update_for_root(self) -> Any:
        """What a child has rewritten, so that later runs need not."""
        told, self._rewrites_told = self._rewrites_told, len(Rewrites.by_digest)
        return dict(list(Rewrites.by_digest.items())[told:]) if told < self._rewrites_told else {}

    def take_update(self, update: Any) -> None:
        Rewrites.by_digest.update(update)

    def will_run(self, code: types.CodeType, names: dict[str, Any]) -> types.CodeType:
        with hooks_off(), overhead():
            return watched_code(code, names) if self.is_watching else code

    def _begin(self) -> None:
        scope, outer, place = self._scope, state.listener, current_place()
        if not scope.rules.has_switch_points or place is None:
            return
        if not self.has_hooks and outer is None and place[0].processes is None:
            return
        if not IS_SUPPORTED or (outer is not None and outer._scheduler is not place[0]):
            reason = "another thread's scope is being watched" if IS_SUPPORTED else "this version of Python is too new"
            scope.evidence.doubt(f"what its steps touch was not watched, since {reason}")
            return
        self._scheduler, self._holder, self.is_watching = place[0], place[1], True
        self._stack.enter_context(watching)
        put_hooks_back()
        if outer is not None:
            outer.suspend()
        else:
            tidy()
        self._stack.callback(self._end, outer, (state.is_threaded, state.is_detailed, state.preempts))
        state.listener, state.is_detailed = self, False
        state.preempts = self.preempts = IS_FREE_THREADED or "preempt" in scope.faults
        scope.follow_steps(self)
        for each in (*found_earlier, *self._entry_points):
            discover(each)
        self._stack.callback(self.unseen.stop_tracing_call)
        if self._scheduler.loops or len(self._scheduler.threads) > 1:
            self._look_for_unseen_code()
        self._set_threaded()
        state.set_on(True)

    def _look_for_unseen_code(self) -> None:
        """What runs before there is a loop or a second thread can race with nothing."""
        if self.checks_for_unseen_code and self.is_watching and self._scope.is_open and not self.unseen.is_tracing:
            self.unseen.trace_throughout(self._stack)

    def loop_starts(self, loop: Any) -> None:
        self._look_for_unseen_code()

    def suspend(self) -> None:
        """An inner scope takes over the hooks."""
        self._forget()

    def _end(self, outer: Watcher | None, settings: tuple[bool, bool, bool]) -> None:
        self._forget()
        state.listener, state.trail = outer, None
        state.is_threaded, state.is_detailed, state.preempts = settings
        state.has_processes = False
        state.set_on(outer is not None)
        if outer is not None:
            outer._set_threaded()
        else:
            _forget_the_run()

    def _set_threaded(self) -> None:
        if self.is_watching and state.listener is self:
            scheduler = self._scheduler
            state.is_threaded = scheduler.has_others or bool(scheduler.world.preexisting.threads)
            state.has_processes = scheduler.processes is not None
            state.set_on(state.is_on)

    def _forget(self) -> None:
        for each in (log, fresh, things, stacks, latest_hooks, awaited):
            each.clear()

    def will_call(self, function: Any) -> None:
        self._entry_points.append(function)
        if self.is_watching:
            discover(function)

    def actor_made(self, actor: Actor, thing: Any) -> None:
        if is_a(thing, threading.Thread):
            self.will_call(class_attribute(type(thing), "run"))
            self.will_call(stored_attribute(thing, "_target"))
        elif type(thing) is tuple:
            self.will_call(thing[0])
        if self.is_watching:
            self._entry_points.clear()

    def first_call(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """It may be a method written in C, such as a list's `append`, which has no hooks of its own."""
        if not is_a(function, types.FunctionType | types.MethodType) and state.is_on and state.listener is self:
            place = current_place()
            origin = place[0].current_actor(place[1]).origin if place else None
            calls.call(
                hook_outside_code("call", "", origin and origin.site, details=(("",),)), function, arguments, keywords
            )

    def thread_stops(self, thread: ControlledThread) -> None:
        state.set_on(False)
        self._forget()

    def thread_resumes(self, thread: ControlledThread, wait: Wait | None) -> None:
        self._changes_of_thread += thread is not self._holder
        self._holder = thread
        state.set_on(True)
        self._set_threaded()

    def callback_begins(self, actor: Actor | None, callback: Any, task: Any) -> None:
        self._callbacks += 1
        if task is None:
            discover(callback._callback if is_a(callback, asyncio.Handle) else callback)

    def callback_ends(self, actor: Actor | None, task: Any) -> None:
        self._forget()

    def point_reached(self, actor: Actor, label: str, count: int) -> None:
        log.clear()
        if self._holder is not None:
            self._holder.instructions.clear()

    # What the hooks ask of it.

    def takes_turn_again(self, me: ControlledThread) -> bool:
        if me.state != AWAY or me.is_picking or not self.is_watching or self._scheduler.is_closed:
            return False
        if local.place is None or local.place[0] is not self._scheduler:
            return False
        self._scheduler.block(me, at_once, "")
        return state.is_on

    def steps_by_others(self, me: ControlledThread) -> int:
        """It stays the same for as long as nothing but this thread's current step has run."""
        return self._changes_of_thread + self._callbacks

    def allows_delays(self) -> bool:
        return "delay" in self._scope.faults

    def publish_fresh(self) -> None:
        fresh.clear()

    def assume(self, limit: str) -> None:
        """The run has met a limit of what can be seen. That matters only to a search."""

    def same_state(self, owner: Any, names: dict[str, Any]) -> None:
        """The dict is the object's `__dict__`, and may be another's too."""

    def wants_statements(self) -> bool:
        """Whether it is worth working out what a SQL statement touches."""
        return False

    def place_now(self) -> Any:
        """For `note_earlier`."""

    def note_earlier(self, place: Any, entry: Any) -> None:
        """An access that is only now known to have been made there, as a snapshot's is."""

    def note_unique_keys(self, table: str, keys: tuple[tuple[str, ...], ...] | None) -> None:
        pass

    def doubt(self, reason: str) -> None:
        """What the run has touched cannot be known. That matters only to a search."""

    def runs_unwatched(self, hook: Hook) -> None:
        """No table says what the call touches."""

    def may_call_back(self) -> None:
        """The call that is about to be made is of C code that may hold Python functions."""

    def round_repeated(self) -> None:
        pass

    def note_on(self, thing: Any, part: Hashable, action: Action, hook: Hook) -> None:
        """An access to an object whose making no hook sees, such as a future."""

    def on_timeout(self, seconds: float, note: Callable[[], None]) -> None:
        """Call this if the wait that is about to begin times out."""

    def lock_used(self, operation: Sync, lock: Any, hook: Hook) -> None:
        pass

    def signal(self, thing: Any, part: str = "", replaces: bool = False) -> None:
        """What this step has done so far comes before whatever `follow`s the thing."""

    def signal_again(self, thing: Any) -> None:
        """If this operation has signalled, so does what it has done since: the primitive's own change of its state."""

    def follow(self, thing: Any, part: str = "", empties: bool = False) -> None:
        pass

    def item_put(self, queue: Any, item: Any) -> None:
        pass

    def item_taken(self, queue: Any, item: Any) -> None:
        pass

    def must_wait(self, queue: Any, end: str, hook: Hook) -> None:
        pass

    def asks_for_item(self, queue: Any) -> None:
        """A thread begins a `get`."""

    def has_permits(self, semaphore: Any, count: float) -> None:
        """So many are free, just before it is used."""

    def at_barrier(self, barrier: Any, parties: float, arrives_from: Site | None) -> None:
        pass

    def thread_identified(self) -> None:
        """The running thread asks which it is, or uses state that is its own."""

    def future_completes(self, future: Any, hook: Hook) -> None:
        state.changes += not hook.is_soft

    def future_cancelled(self, future: Any, hook: Hook) -> None:
        state.changes += 1

    def future_awaited(self, future: Any, hook: Hook) -> None:
        pass

    def callback_added(self, future: Any, callback: Any, hook: Hook) -> None:
        pass
