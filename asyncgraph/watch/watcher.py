"""Turns the hooks on for a scope. By itself that only gives threads their switch points; `Recorder` keeps the log."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import importlib.machinery
import marshal
import sys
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
from ..runtime.replacing import Redirect, SharedPatches, copy_of_builtin, replaced, when_imported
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
from .instrument import Rewrites, discover, original_of, restore_all, tidy, watched_code
from .keys import forget_dicts
from .log import (
    INSERT,
    IS_FREE_THREADED,
    Action,
    Hook,
    aliases,
    awaited,
    fresh,
    hook_outside_code,
    hooks_off,
    latest_hooks,
    log,
    made_by,
    note_write,
    outside_hooks,
    stacks,
    state,
    things,
)
from .unseen import UnseenCode, found_earlier, stop_inherited_tracing

_SLOWDOWN = 12  # at worst, which is among threads
_THREAD_WORDS = ("thread", "executor", "concurrent", "multiprocessing", "subprocess", "fork")
_TASK_WORDS = ("asyncio", "anyio", "trio")
_get_code = importlib.machinery.SourceFileLoader.get_code


def _watched_module_code(loader: Any, name: str) -> Any:
    """Another thread can find a module half made, so among threads its top level is watched too."""
    code = _get_code(loader, name)
    place, module = current_place(), sys.modules.get(name)
    if code is None or module is None or place is None or not state.is_on or len(place[0].threads) < 2:
        return code
    process_state.imported.add(name)
    note_write(sys.modules, name, INSERT, hook_outside_code("import", "sys.modules", None))
    with hooks_off(), overhead():
        return watched_code(code, vars(module))


def _hidden_from_debuggers(bdb: Any) -> list[Any]:
    dispatch_call = bdb.Bdb.dispatch_call

    def dispatch(debugger: Any, frame: Any, argument: Any) -> Any:
        caller = frame
        while caller is not None and not caller.f_globals.get("__name__", "").startswith(__package__):
            caller = caller.f_back
        return dispatch_call(debugger, frame, argument) if caller is None else None

    return [replaced(bdb.Bdb, "dispatch_call", dispatch)]


def _as_written(value: Any) -> Any:
    """The same value, with the original in place of each watched code object."""
    kind = type(value)
    if kind is types.CodeType:
        return original_of(value)
    if kind is dict:
        return {key: _as_written(item) for key, item in value.items()}
    return kind(map(_as_written, value)) if kind is tuple or kind is list else value


def _marshalling(builtin: Any) -> Redirect:
    """Hooks are constants of their code, and `marshal` cannot write them."""
    real = copy_of_builtin(builtin)

    def write(*arguments: Any, **options: Any) -> Any:
        try:
            return real(*arguments, **options)
        except ValueError as error:
            if "unmarshallable" not in str(error):
                raise
        return real(_as_written(arguments[0]), *arguments[1:], **options)

    return Redirect(builtin, write)


_MARSHALLING = _marshalling(marshal.dumps), _marshalling(marshal.dump)


def _forget_the_run() -> None:
    for table in (
        made_by,
        aliases,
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


def _collection(phase: str, details: Any) -> None:
    """Finalizers run when the collector likes, so their hooks must take the slow way, which leaves them out."""
    state.set_on(state.is_on)
    state.is_special |= phase == "start"


def _install(stack: contextlib.ExitStack) -> None:
    gc.callbacks.append(_collection)
    stack.callback(gc.callbacks.remove, _collection)
    stack.callback(restore_all)
    for patch in _MARSHALLING:
        stack.enter_context(patch)
    stack.enter_context(replaced(importlib.machinery.SourceFileLoader, "get_code", _watched_module_code))
    stack.enter_context(when_imported("bdb", _hidden_from_debuggers))
    stack.enter_context(replaced(overhead, "slowdown", _SLOWDOWN))


watching = SharedPatches(_install)  # a search holds it across its runs, so that functions stay watched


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

    def news(self) -> Any:
        """What a child has rewritten, so that later runs need not."""
        told, self._rewrites_told = self._rewrites_told, len(Rewrites.by_digest)
        return dict(list(Rewrites.by_digest.items())[told:]) if told < self._rewrites_told else {}

    def hear(self, news: Any) -> None:
        Rewrites.by_digest.update(news)

    def will_run(self, code: types.CodeType, names: dict[str, Any]) -> types.CodeType:
        with hooks_off(), overhead():
            return watched_code(code, names) if self.is_watching else code

    def _begin(self) -> None:
        scope, outer, place = self._scope, state.listener, current_place()
        if not scope.rules.has_switch_points or place is None:
            return
        if not IS_SUPPORTED or (outer is not None and outer._scheduler is not place[0]):
            reason = "another thread's scope is being watched" if IS_SUPPORTED else "this version of Python is too new"
            scope.evidence.doubt(f"what its steps touch was not watched, since {reason}")
            return
        self._scheduler, self._holder, self.is_watching = place[0], place[1], True
        self._stack.enter_context(watching)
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
