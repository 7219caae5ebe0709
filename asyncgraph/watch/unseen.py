"""Finds Python code that runs with no hooks, such as a validator that only pydantic's C code calls.

No hook comes before such a call to discover it, so each call is looked at as it begins. From Python 3.12,
`sys.monitoring` does that, and skips the code that is known. Before it a trace function must, which more than doubles a
run's time. So only some runs are traced throughout, and the others while C code runs that may call back.
"""

from __future__ import annotations

import contextlib
import gc
import inspect
import itertools
import sys
import threading
import types
import weakref
from _thread import get_ident
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.unpatched import getframe
from ..runtime.clock import overhead
from ..runtime.current import local
from ..runtime.replacing import replaced
from .instrument import REFUSED, UNWATCHED, code_kinds, watch_function, watched_code
from .known import is_watched
from .log import state

_SLOWDOWN_OF_TRACING = 4
_MONITORING: Any = getattr(sys, "monitoring", None)
_TOOL = 4  # one of the two numbers that Python keeps for no kind of tool
found_earlier: weakref.WeakSet[types.FunctionType] = weakref.WeakSet()  # later scopes watch these from their start


def function_named(name: str) -> Any:
    """What `module:name` stands for, or None if it is not loaded or is local to a function."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = inspect.getattr_static(found, part, None)
    return found


def _free_setter() -> str | None:
    """A debugger, a profiler or coverage may have one of the two."""
    return "settrace" if sys.gettrace() is None else "setprofile" if sys.getprofile() is None else None


def _stop_monitoring() -> None:
    if _MONITORING is not None and _MONITORING.get_tool(_TOOL) == __name__:
        _MONITORING.set_events(_TOOL, 0)
        for event in (_MONITORING.events.PY_START, _MONITORING.events.PY_RESUME):
            _MONITORING.register_callback(_TOOL, event, None)
        _MONITORING.free_tool_id(_TOOL)


def stop_inherited_tracing() -> None:
    """In a forked child, where the parent's would go on."""
    _stop_monitoring()
    for module, name in itertools.product((sys, threading), ("trace", "profile")):
        if str(getattr(getattr(module, "get" + name)(), "__module__", "")) == __name__:
            getattr(module, "set" + name)(None)


def _is_ours(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(__package__)


class UnseenCode:
    def __init__(self) -> None:
        self.modules: dict[types.CodeType, str] = {}  # each code object that was found, with its module
        self.is_tracing = False  # throughout
        self.could_not_trace = False
        self._tracers: dict[int, tuple[str, Any]] = {}  # by thread, while a call of C code is traced

    def trace_throughout(self, stack: contextlib.ExitStack) -> None:
        self.stop_tracing_call()
        if self._monitor(stack):
            self.is_tracing = True
            return
        if (setter := _free_setter()) is None:
            self.could_not_trace = True
            return
        self.is_tracing = True
        stack.enter_context(replaced(overhead, "slowdown", overhead.slowdown * _SLOWDOWN_OF_TRACING))
        for module in (sys, threading):
            stack.callback(getattr(module, setter), getattr(module, setter.replace("set", "get"))())
            getattr(module, setter)(self._note_call)

    def _monitor(self, stack: contextlib.ExitStack) -> bool:
        if _MONITORING is None or _MONITORING.get_tool(_TOOL) is not None:
            return False
        _MONITORING.use_tool_id(_TOOL, __name__)
        stack.callback(_stop_monitoring)
        events = _MONITORING.events
        for event in (events.PY_START, events.PY_RESUME):
            _MONITORING.register_callback(_TOOL, event, self._note_start)
        _MONITORING.set_events(_TOOL, events.PY_START | events.PY_RESUME)
        return True

    def _note_start(self, code: types.CodeType, offset: int) -> Any:
        frame: Any = getframe(1)
        if frame.f_builtins is __builtins__ or code_kinds.get(id(code), REFUSED) != REFUSED:
            return _MONITORING.DISABLE
        self._note_call(frame, "call", None)
        return None

    def trace_call(self) -> None:
        """From a hook, for the call that comes after it."""
        if self.is_tracing or get_ident() in self._tracers:
            return
        if (setter := _free_setter()) is None:
            self.could_not_trace = True
            return
        caller: Any = getframe(1)
        while _is_ours(caller):
            caller = caller.f_back
        place = id(caller)  # the frame itself would keep the program's objects alive

        def trace(frame: Any, event: str, argument: Any) -> None:
            if event != "call":
                return
            outer = frame.f_back
            while outer is not None and id(outer) != place:
                outer = outer.f_back
            # The call is over once its caller has gone, or has come to its next hook.
            if outer is None or (outer is frame.f_back and frame.f_code.co_name == "__getitem__" and _is_ours(frame)):
                self.stop_tracing_call()
            else:
                self._note_call(frame, event, argument)

        self._tracers[get_ident()] = setter, trace
        getattr(sys, setter)(trace)

    def stop_tracing_call(self) -> None:
        setter, trace = self._tracers.pop(get_ident(), ("settrace", None))
        if trace is not None and getattr(sys, setter.replace("set", "get"))() is trace:
            getattr(sys, setter)(None)

    def _note_call(self, frame: Any, event: str, argument: Any) -> None:
        # Most calls are of our own hooks. Those are told by their builtins, since to look at code is slow.
        if frame.f_builtins is __builtins__ or event != "call" or not state.is_on:
            return
        if code_kinds.get(id(frame.f_code), REFUSED) == REFUSED:
            self._note(frame)

    def _note(self, frame: Any) -> None:
        code, place, module = frame.f_code, local.place, str(frame.f_globals.get("__name__"))
        if module.startswith("asyncgraph.") or not is_watched(module, code.co_qualname, False):
            watched_code(code, frame.f_globals)  # which notes that it needs no hooks
            return
        if (
            place is None
            or place[1].is_picking
            or place[1].is_collecting
            or place[1].hides
            or not code.co_flags & inspect.CO_OPTIMIZED
        ):
            return
        caller = frame.f_back
        # What unwatched Python calls is its own business, as what an import runs is.
        if caller is not None and code_kinds.get(id(caller.f_code), UNWATCHED) != UNWATCHED:
            self.modules[code] = module

    def note_refused(self, function: types.FunctionType) -> None:
        self.modules[function.__code__] = str(dict.get(function.__globals__, "__name__"))

    def watch_from_now_on(self) -> list[str]:
        """Returns the names of what was found, in the form that `function_named` takes."""
        for function in gc.get_referrers(*self.modules) if self.modules else ():
            if type(function) is types.FunctionType:
                found_earlier.add(function)
                watch_function(function)
        return [f"{module}:{code.co_qualname}" for code, module in self.modules.items()]
