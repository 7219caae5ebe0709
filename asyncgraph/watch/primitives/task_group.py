"""A task group, `gather` or `wait`. Children that succeed commute, and whoever waits for all follows each."""

from __future__ import annotations

import asyncio
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute
from ..log import Hook, state
from .future import is_cancelled
from .rules import Primitive, decides, follow, soft

_current_task, _running_loop = asyncio.current_task, asyncio._get_running_loop


def _has_failed(future: Any) -> bool:
    return is_cancelled(future) or stored_attribute(future, "_exception") is not None


def _one_of_many_ended(hook: Hook, group: Any, ends_the_wait: bool, part: str = "") -> None:
    if ends_the_wait:
        decides(hook, group, "first")
    else:
        state.listener.follow(group, part, empties=True)
    state.listener.signal(group, part)


def _gathered(hook: Hook, children: Any, child: Any, return_exceptions: Any) -> None:
    """A list takes no weak reference, so the group is known as a part of its first child."""
    _one_of_many_ended(hook, children[0], _has_failed(child) and not return_exceptions, f"gather {id(children)}")


def _one_waited(hook: Hook, waiter: Any, return_when: Any, child: Any) -> None:
    is_first_failure = return_when == asyncio.FIRST_EXCEPTION and _has_failed(child)
    _one_of_many_ended(hook, waiter, return_when == asyncio.FIRST_COMPLETED or is_first_failure)


def _add_child(hook: Hook, group: Any) -> None:
    """A group stays open for its own tasks. For any other, it matters whether its last child has ended."""
    running = _current_task() if _running_loop() is not None else None
    if running is stored_attribute(group, "_parent_task"):
        return
    if not any(task is running for task in stored_attribute(group, "_tasks") or ()):
        decides(hook, group, "open")


def _child_ended(hook: Hook, group: Any, child: Any) -> None:
    decides(hook, group, "open", writes=False)
    _one_of_many_ended(hook, group, not is_cancelled(child) and _has_failed(child))


PRIMITIVE = Primitive(
    {
        "asyncio.tasks": {
            r"gather\.<locals>\._done_callback": soft("children", "fut", "return_exceptions", on_entry=_gathered),
            r"_wait\.<locals>\._on_completion": soft("waiter", "return_when", "f", on_entry=_one_waited),
            r"gather$|_wait$": soft(),
        },
        "asyncio.taskgroups": {
            r"TaskGroup\._on_task_done": soft("self", "task", on_entry=_child_ended),
            r"TaskGroup\.(__aexit__|_aexit)": soft("self", on_return=follow),
            r"TaskGroup\.create_task": soft("self", on_entry=_add_child),
        },
        "anyio._backends._asyncio": {
            r"TaskGroup\._spawn\.<locals>\.task_done": soft("self", "_task", on_entry=_child_ended),
            r"TaskGroup\.__aexit__": soft("self", on_return=follow),
            r"TaskGroup\.(_spawn|start_soon|create_task)$|CancelScope\.__e(nter|xit)__": soft(),
        },
    }
)
