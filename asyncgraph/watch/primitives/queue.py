"""A queue, or a library's memory stream. Puts conflict at its tail and gets at its head. A get follows its put."""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute
from ..log import Hook, state
from .rules import Primitive, as_its_caller, caller_of_the_operation, decides, hard, may_give_up, number, soft

# Pools of connections to a database. Which of them a task is given is assumed not to matter.
POOLS = ("sqlalchemy.pool.base", "sqlalchemy.pool.impl", "sqlalchemy.util.queue", "asyncpg.pool")


def _capacity(queue: Any, name: str = "maxsize") -> float:
    return number(stored_attribute(queue, name))


def is_a_tasks(hook: Hook) -> bool:
    return hook.function.module.startswith("asyncio.")


def _is_a_pools(hook: Hook) -> bool:
    """Whether the queue belongs to a pool of connections, or feeds one of anyio's workers."""
    pools = (*POOLS, "anyio._backends._asyncio") if hook.function.module == "queue" else POOLS
    frame = caller_of_the_operation()
    for _ in range(4):
        if frame is None:
            return False
        if frame.f_globals.get("__name__") in pools:
            return True
        frame = frame.f_back
    return False


def _before_put(hook: Hook, queue: Any, timeout: Any, blocks: Any) -> None:
    if _capacity(queue) > 0 and not _is_a_pools(hook):  # or else it always succeeds
        may_give_up(hook, queue, timeout, blocks)


def _before_get(hook: Hook, queue: Any, timeout: Any, blocks: Any) -> None:
    state.listener.asks_for_item(queue)
    may_give_up(hook, queue, timeout, blocks)


def _put(hook: Hook, queue: Any, item: Any) -> None:
    if not _is_a_pools(hook):
        decides(hook, queue, "tail")
        if hook.function.qualname.startswith(("Lifo", "Priority")):
            decides(hook, queue, "head")
    state.listener.item_put(queue, item)


def _take(hook: Hook, queue: Any) -> None:
    if not _is_a_pools(hook):
        decides(hook, queue, "head")


def _taken(hook: Hook, item: Any, queue: Any) -> None:
    state.listener.item_taken(queue, item)


def _sized(hook: Hook, size: Any, queue: Any) -> None:
    """A thread's `get` that finds no item, or its `put` that finds no room."""
    caller = caller_of_the_operation().f_code.co_name if hook.function.is_soft else ""
    is_refused = (caller == "get" and not number(size)) or (caller == "put" and number(size) >= _capacity(queue))
    if is_refused and not _is_a_pools(hook):
        state.listener.must_wait(queue, "head" if caller == "get" else "tail", hard(hook))


def _asked_by_a_task(hook: Hook, must_wait: Any, queue: Any) -> None:
    caller = caller_of_the_operation().f_code.co_name if hook.function.is_soft else ""
    if must_wait is True and caller in ("get", "put") and not _is_a_pools(hook):
        state.listener.must_wait(queue, "head" if caller == "get" else "tail", hard(hook))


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


def _task_done(hook: Hook, queue: Any) -> None:
    state.listener.signal(queue)


def _join(hook: Hook, queue: Any) -> None:
    decides(hook, queue, "tail", writes=False)


def _joined(hook: Hook, result: Any, queue: Any) -> None:
    state.listener.follow(queue)
    decides(hook, queue, "tail", writes=False)


_OF_ANY_QUEUE = {
    r"\w*Queue\._put$": as_its_caller("self", "item", on_entry=_put),
    r"\w*Queue\._get$": as_its_caller("self", on_entry=_take, on_return=_taken),
    r"Queue\.task_done": soft("self", on_entry=_task_done),
    r"Queue\.join": soft("self", on_entry=_join, on_return=_joined, may_wait=True),
}
_OF_THREADS = {
    r"Queue\.put$": soft("self", "timeout", "block", on_entry=_before_put),
    r"Queue\.get$": soft("self", "timeout", "block", on_entry=_before_get),
    r"\w*Queue\._qsize$": as_its_caller("self", on_return=_sized),
}
_OF_TASKS = {
    r"Queue\.(empty|full)$": as_its_caller("self", on_return=_asked_by_a_task),
    r"Queue\.(put|get)$": soft(may_wait=True),
    r"Queue\.put_nowait": as_its_caller("self", on_entry=_put_now),
}
_OF_STREAMS = {
    r"Memory\w+\.send_nowait": as_its_caller("self", "item", "value", on_entry=_send),
    r"Memory\w+\.receive_nowait": as_its_caller("self", on_entry=_receive, on_return=_received),
    r"Memory\w+\.(send|receive)$": soft(may_wait=True),
}
PRIMITIVE = Primitive(
    {
        "queue": _OF_ANY_QUEUE | _OF_THREADS,
        "asyncio.queues": _OF_ANY_QUEUE | _OF_TASKS,
        "anyio.streams.memory": _OF_STREAMS,
        "trio._channel": _OF_STREAMS,
    },
    atomic={"queue": ("Queue", "LifoQueue", "PriorityQueue")},
)
