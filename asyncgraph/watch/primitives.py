"""The rules for locks, events, queues, futures and task groups that are written in Python. `known.py` says where.

Their insides are soft. A rule adds the accesses that do decide something, and the edges that always hold.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a, stored_attribute
from ..core.unpatched import program_frame
from ..runtime.current import local
from ..runtime.frames import awaited_frames, module_of, site_of
from ..runtime.loops.asyncio_loop import note_use_outside_the_loop
from ..runtime.observer import Sync
from ..runtime.threads.locks import POOLS as EXECUTORS
from ..runtime.timers import HOLD
from .atomic import START, is_atomic, is_inside
from .files import path_given
from .futures import is_cancelled
from .instrument import functions_of
from .known import POOLS
from .log import READ, READ_ITEMS, WRITE, Function, Hook, hook_for, hook_outside_code, is_skipped, note_read, state

_WAITS = re.compile(r"(Event\.wait|\.acquire\w*|Queue\.(get|put|join)|Memory\w+\.(send|receive))$")
_OF_A_LOOP = ("asyncio.locks", "asyncio.queues")
_current_task, _running_loop = asyncio.current_task, asyncio._get_running_loop


def _hard(hook: Hook) -> Hook:
    """The same place, as one whose accesses count."""
    return hook_outside_code("primitive", hook.function.name, hook.site)


def _decides(hook: Hook, primitive: Any, part: str, writes: bool = True) -> None:
    """The order of the steps that use this part decides something, such as which item is first."""
    state.listener.note_on(primitive, part, READ, _hard(hook))
    if writes:
        state.listener.note_on(primitive, part, WRITE, _hard(hook))


def _number(value: Any, otherwise: float = 1) -> float:
    """An object that only acts as a number is not asked for its value."""
    return float.__float__(value) if is_a(value, float) else int.__index__(value) if is_a(value, int) else otherwise


def _capacity(queue: Any, name: str = "maxsize") -> float:
    return _number(stored_attribute(queue, name))


def _caller_of_the_primitive() -> Any:
    """The frame that called the function whose hook is running."""
    return program_frame().f_back


def _may_give_up(hook: Hook, primitive: Any, blocks: Any, timeout: Any) -> None:
    """A wait that can end without success sees the state of that moment."""
    if hook.function.qualname == "Queue.put" and (_capacity(primitive) <= 0 or _is_a_pools(hook)):  # it always succeeds
        return
    is_brief = timeout is not None and (_number(timeout, 0) <= HOLD or state.listener.allows_delays())
    if _number(blocks) == 0 or is_brief:
        _peek(hook, primitive)
    if timeout is not None:
        state.listener.on_timeout(_number(timeout, 0), lambda: _peek(hook, primitive))


def _peek(hook: Hook, primitive: Any) -> None:
    note_read(primitive, None, READ_ITEMS, _hard(hook))
    for part in ("head", "tail"):
        state.listener.note_on(primitive, part, READ, _hard(hook))


def note_wait_given_up(task: Any) -> None:
    """A cancel that ends a wait on a primitive sees, as a timeout does, that the wait has not yet succeeded."""
    for frame in awaited_frames(task):
        function = functions_of.get(id(frame.f_code))
        if function is None or function.rule is None or not _WAITS.search(function.qualname):
            continue
        primitive = frame.f_locals.get("self")
        if primitive is not None and function.module not in POOLS:
            hook = hook_outside_code("primitive", function.name, site_of(frame))
            _peek(hook, primitive._state if function.qualname.startswith("Memory") else primitive)


def _attempt(hook: Hook, lock: Any, blocks: Any = None, timeout: Any = None) -> None:
    _may_give_up(hook, lock, blocks, timeout)
    state.listener.lock_used(Sync.ATTEMPT, lock, hook)


def _acquired(hook: Hook, result: Any, lock: Any) -> None:
    if result is not False:
        state.listener.lock_used(Sync.ACQUIRE, lock, hook)


def _tried(hook: Hook, result: Any, lock: Any) -> None:
    if not hook.function.is_soft:  # or else it is part of `acquire`
        state.listener.lock_used(Sync.ACQUIRE, lock, hook)


def _release(hook: Hook, lock: Any) -> None:
    state.listener.lock_used(Sync.RELEASE, lock, hook)


def _set(hook: Hook, event: Any) -> None:
    """The first to set it is the one that its waiters follow."""
    is_first = not (any(stored_attribute(event, name) is True for name in ("_value", "_flag")))
    _decides(hook, event, "first", writes=is_first)
    if is_first:
        state.listener.signal(event, replaces=True)


def _waiting(hook: Hook, primitive: Any, timeout: Any) -> None:
    _may_give_up(hook, primitive, True, timeout)


def _woken(hook: Hook, result: Any, primitive: Any) -> None:
    if result is not False or not hook.function.qualname.startswith("Event"):
        state.listener.follow(primitive)


def _finish(hook: Hook, future: Any) -> None:
    _decides(hook, future, "first")
    state.listener.signal(future, replaces=True)


def _finished(hook: Hook, future: Any) -> None:
    state.listener.follow(future)


def _when_done(hook: Hook, future: Any) -> None:
    """Either this thread or the one that finishes the future runs the callback, which comes after both."""
    if stored_attribute(future, "_state") in ("PENDING", "RUNNING"):
        state.listener.signal(future, part="callbacks")


def _has_set(hook: Hook, result: Any, event: Any) -> None:
    state.listener.signal_again(event)


def _invoke(hook: Hook, future: Any) -> None:
    state.listener.signal_again(future)
    state.listener.follow(future, part="callbacks")


def _is_a_pools(hook: Hook) -> bool:
    """Whether the queue belongs to a pool of connections, or feeds one of anyio's workers."""
    pools = (*POOLS, "anyio._backends._asyncio") if hook.function.module == "queue" else POOLS
    frame = _caller_of_the_primitive()
    for _ in range(4):
        if frame is None:
            return False
        if frame.f_globals.get("__name__") in pools:
            return True
        frame = frame.f_back
    return False


def _put(hook: Hook, queue: Any, item: Any) -> None:
    if not _is_a_pools(hook):
        _decides(hook, queue, "tail")
        state.listener.served(queue, "tail")
        if hook.function.qualname.startswith(("Lifo", "Priority")):
            _decides(hook, queue, "head")
    state.listener.item_put(queue, item)


def _take(hook: Hook, queue: Any) -> None:
    if not _is_a_pools(hook):
        _decides(hook, queue, "head")
        state.listener.served(queue, "head")


def _sized(hook: Hook, size: Any, queue: Any) -> None:
    """A thread's `get` that finds no item, or its `put` that finds no room."""
    caller = _caller_of_the_primitive().f_code.co_name if hook.function.is_soft else ""
    is_refused = (caller == "get" and not _number(size)) or (caller == "put" and _number(size) >= _capacity(queue))
    if is_refused and not _is_a_pools(hook):
        state.listener.must_wait(queue, "head" if caller == "get" else "tail", _hard(hook))


def _taken(hook: Hook, item: Any, queue: Any) -> None:
    state.listener.item_taken(queue, item)


def _put_now(hook: Hook, queue: Any) -> None:
    hook.function.is_soft = hook.function.is_soft or _capacity(queue, "_maxsize") <= 0  # it cannot fail


def _send(hook: Hook, stream: Any, item: Any, value: Any) -> None:
    channel = stream._state
    hook.function.is_soft = hook.function.is_soft or channel.max_buffer_size == float("inf")
    _put(hook, channel, value if item is None else item)


def _receive(hook: Hook, stream: Any) -> None:
    _take(hook, stream._state)


def _received(hook: Hook, item: Any, stream: Any) -> None:
    _taken(hook, item, stream._state)


def _arrive(hook: Hook, primitive: Any) -> None:
    state.listener.signal(primitive)


def _join_queue(hook: Hook, queue: Any) -> None:
    _decides(hook, queue, "tail", writes=False)


def _joined_queue(hook: Hook, result: Any, queue: Any) -> None:
    state.listener.follow(queue)
    _decides(hook, queue, "tail", writes=False)


def _has_failed(future: Any) -> bool:
    return is_cancelled(future) or stored_attribute(future, "_exception") is not None


def _one_of_many_ended(hook: Hook, group: Any, decides: bool) -> None:
    """The callbacks of those that succeed commute, and whoever waits for all comes after every one of them."""
    if decides:
        _decides(hook, group, "first")
    else:
        state.listener.follow(group, empties=True)
    state.listener.signal(group)


def _gathered(hook: Hook, children: Any, child: Any, return_exceptions: Any) -> None:
    _one_of_many_ended(hook, children[0], _has_failed(child) and not return_exceptions)


def _one_waited(hook: Hook, waiter: Any, return_when: Any, child: Any) -> None:
    is_first_failure = return_when == asyncio.FIRST_EXCEPTION and _has_failed(child)
    _one_of_many_ended(hook, waiter, return_when == asyncio.FIRST_COMPLETED or is_first_failure)


def _add_child(hook: Hook, group: Any) -> None:
    """A group stays open for its own tasks. For any other, it matters whether its last child has ended."""
    running = _current_task() if _running_loop() is not None else None
    if running is stored_attribute(group, "_parent_task"):
        return
    if not any(task is running for task in stored_attribute(group, "_tasks") or ()):
        _decides(hook, group, "open")


def _child_ended(hook: Hook, group: Any, child: Any) -> None:
    _decides(hook, group, "open", writes=False)
    _one_of_many_ended(hook, group, not is_cancelled(child) and _has_failed(child))


def _call_off(hook: Hook, handle: Any) -> None:
    state.listener.note_on(handle, "called off", WRITE, _hard(hook))


Rule = tuple[Callable[..., None] | None, Callable[[Hook, Any, Any], None] | None]  # on entry, and on return
_RULES: dict[str, Rule] = {
    "": (None, None),
    "acquire": (_attempt, _acquired),
    "try": (None, _tried),
    "release": (_release, None),
    "set": (_set, _has_set),
    "wait": (_waiting, _woken),
    "finish": (_finish, None),
    "finished": (_finished, None),
    "when done": (_when_done, None),
    "invoke": (_invoke, None),
    "timed": (_may_give_up, None),
    "put": (_put, None),
    "put now": (_put_now, None),
    "get": (_take, _taken),
    "size": (None, _sized),
    "send": (_send, None),
    "receive": (_receive, _received),
    "arrive": (_arrive, None),
    "join queue": (_join_queue, _joined_queue),
    "join": (None, _woken),
    "gathered": (_gathered, None),
    "one waited": (_one_waited, None),
    "add child": (_add_child, None),
    "child ended": (_child_ended, None),
    "call off": (_call_off, None),
}


def _is_an_executors_own(function: Function, caller: Any) -> bool:
    """A pool counts its idle workers with a semaphore, which decides only which thread runs a job."""
    return function.qualname.startswith("Semaphore") and caller is not None and module_of(caller) == EXECUTORS


def is_soft_here(frame: Any) -> bool:
    """Whether the function of this frame is running as part of a soft one."""
    function = None if frame is None else functions_of.get(id(frame.f_code))
    return function is not None and function.is_soft


@hook_for("entered")
class Entered(Hook):
    __slots__ = ()

    def note(self, operands: tuple[Any, ...]) -> None:
        function = self.function
        if function.rule is None:
            return
        caller = _caller_of_the_primitive()
        if _is_an_executors_own(function, caller):
            return
        if state.is_threaded and is_atomic(function.module, function.qualname) and not is_inside(caller):
            assert local.place is not None
            local.place[0].switch_point(local.place[1], f"{function.name}.{START}")
        if state.is_threaded and function.module in _OF_A_LOOP and function.rule.rule and _running_loop() is None:
            note_use_outside_the_loop()  # in another order it would have a task to wake
        if not function.rule.is_soft:
            function.is_soft = is_soft_here(caller)
        if (rule := _RULES[function.rule.rule][0]) is not None:
            rule(self, *operands[2:])


@hook_for("left")
class Left(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        has_a_rule = self.function.rule is None or _RULES[self.function.rule.rule][1] is not None
        if has_a_rule and operands[1] is not None and not (state.is_special and is_skipped(self)):
            self.note_safely(operands)

    def note(self, operands: tuple[Any, Any]) -> None:
        if self.function.rule is None:  # it is a `__fspath__`
            path_given(operands[1], operands[0])
            return
        rule = _RULES[self.function.rule.rule][1]
        if rule is not None and not _is_an_executors_own(self.function, _caller_of_the_primitive()):
            rule(self, *operands)
