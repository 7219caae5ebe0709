"""A thread's future, whose waiters follow whoever finishes it. asyncio's is written in C: see `watch/futures.py`."""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute, stored_text
from ..log import READ, Hook, note_read, state
from .rules import Primitive, as_its_caller, decides, follow, hard, may_give_up, soft


def is_done(future: Any) -> bool:
    return stored_text(future, "_state") != "PENDING"


def is_cancelled(future: Any) -> bool:
    return stored_text(future, "_state") == "CANCELLED"


def part_that_changes(future: Any) -> str:
    """When its worker next changes it. Few methods can tell a job that has started from one that is pending."""
    return "running" if stored_text(future, "_state") == "PENDING" else "_state"


def _sees_the_start(hook: Hook, future: Any) -> None:
    note_read(future, "running", READ, hard(hook))


def _finish(hook: Hook, future: Any) -> None:
    decides(hook, future, "first")
    state.listener.signal(future, replaces=True)


def _finished(hook: Hook, future: Any) -> None:
    state.listener.follow(future)


def _when_done(hook: Hook, future: Any) -> None:
    """Either this thread or the one that finishes the future runs the callback, which comes after both."""
    if stored_attribute(future, "_state") in ("PENDING", "RUNNING"):
        state.listener.signal(future, part="callbacks")


def _invoke(hook: Hook, future: Any) -> None:
    state.listener.signal_again(future)
    state.listener.follow(future, part="callbacks")


_OPERATIONS = {
    r"Future\.(set_result|set_exception)": soft("self", on_entry=_finish),
    r"Future\.(result|exception)": soft("self", "timeout", on_entry=may_give_up, on_return=follow),
    # `result` may raise, and forgets `self` before it returns.
    r"Future\.__get_result": soft("self", on_entry=_finished),
    r"Future\.(running|cancel|__repr__)$": as_its_caller("self", on_entry=_sees_the_start),
    r"Future\.add_done_callback": soft("self", on_entry=_when_done),
    r"Future\._invoke_callbacks": as_its_caller("self", on_entry=_invoke),
    r"Future\.(set_running_or_notify_cancel|__init__)|_result_or_cancel": soft(),
}
PRIMITIVE = Primitive({"concurrent.futures._base": _OPERATIONS}, atomic={"concurrent.futures._base": ("Future",)})
