"""Threads that were running before the scope began.

Such a thread runs freely until it meets the program: by calling its loop, taking a job from it, or using one of its
locks or queues. It is then *adopted*, and takes turns like any other. Until then the scheduler only looks at it, to
know whether it may still be working for the program.
"""

from __future__ import annotations

import threading
import weakref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .frames import frames_of, module_of
from .outside import activity, progress, thread_path, waits_on_a_lock

# The threads of test runners, debuggers, notebooks and progress bars never work for the program.
_TOOLS: tuple[str, ...] = (
    "execnet",
    "pytest_",
    "tqdm",
    "ipykernel",
    "IPython",
    "debugpy",
    "pydevd",
    "_pydev",
    "distributed",
)
_TOOLS += ("trio._core._thread_cache", "rich.live", "coverage", "asyncgraph.scripts")
_BENEFIT_OF_THE_DOUBT = 2.0  # real seconds, in all, for a sleeping thread to show that it works for the program

_waited_for: weakref.WeakKeyDictionary[threading.Thread, float] = weakref.WeakKeyDictionary()


class Preexisting:
    def __init__(self) -> None:
        self.threads: dict[threading.Thread, bytes] = {}  # each with its progress when first seen
        self.shared: dict[int, int] = {}  # the ids of the locks and queues that the program has used, numbered

    def look(self, own: list[threading.Thread]) -> None:
        others = [thread for thread in threading.enumerate() if thread not in own]
        self.threads = {thread: progress(thread_path(thread)) for thread in others if not is_a_tool(thread)}

    def alive(self) -> list[threading.Thread]:
        return [thread for thread in self.threads if thread.ident in vars(threading)["_active"]]

    def that_have_run(self) -> list[threading.Thread]:
        """Those that have been woken since the scope began, and so may be working for it."""
        return [
            thread
            for thread in self.alive()
            if progress(path := thread_path(thread)) != self.threads[thread] or not activity(path).is_asleep
        ]

    def may_act_later(self, taking_turns: list[threading.Thread]) -> bool:
        """Whether one of them will wake by itself, and may then do something for the program."""
        have_run = self.that_have_run()
        return any(
            _wakes_by_itself(thread) and (thread in have_run or _waited_for.get(thread, 0) < _BENEFIT_OF_THE_DOUBT)
            for thread in self.alive()
            if thread not in taking_turns
        )

    def note_waiting(self, seconds: float) -> None:
        for thread in self.threads:
            _waited_for[thread] = _waited_for.get(thread, 0) + seconds


def is_a_tool(thread: threading.Thread) -> bool:
    if thread is threading.main_thread():  # which runs the program in another thread, and waits for that
        return False
    modules = [type(thread).__module__, getattr(getattr(thread, "function", None), "__module__", None) or ""]
    modules += map(module_of, frames_of(thread)[:6])
    return thread.name.startswith(_TOOLS) or any(module.startswith(_TOOLS) for module in modules)


def _wakes_by_itself(thread: threading.Thread) -> bool:
    """It sleeps, waits for I/O, or waits on a lock with a timeout."""
    if not waits_on_a_lock(thread_path(thread)):
        return True
    waits = [frame for frame in frames_of(thread)[-3:] if "timeout" in frame.f_code.co_varnames]
    return any((frame.f_locals.get("timeout") or -1) > 0 for frame in waits)
