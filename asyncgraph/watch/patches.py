"""What Python itself needs while functions have hooks: its imports, its collector, `marshal` and the debugger."""

from __future__ import annotations

import contextlib
import gc
import importlib.machinery
import marshal
import sys
import types
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.clock import overhead
from ..runtime.current import current_place
from ..runtime.replacing import Redirect, SharedPatches, copy_of_builtin, replaced, when_imported
from . import process_state
from .instrument import original_of, restore_all, watched_code
from .log import (
    INSERT,
    hook_outside_code,
    hooks_off,
    note_write,
    state,
)

_SLOWDOWN = 12  # at worst, which is among threads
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
