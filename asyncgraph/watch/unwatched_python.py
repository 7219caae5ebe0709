"""What the functions of the modules that `known.py` leaves unwatched touch, where that is anything."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from os import environ
from socket import socket
from types import FunctionType, MethodType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import is_a, stored_attribute, stored_text
from . import files, process_state
from .classes import forget_class
from .containers import change, look_at, look_inside, touch_deeply
from .effects import looks_inside
from .log import (
    PLAIN,
    READ,
    READ_ALL,
    READ_ITEMS,
    WRITE,
    WRITE_ALL,
    Hook,
    awaited,
    note_named,
    note_read,
    note_write,
    state,
)
from .sorts import PYTHON, sort_of


def _of_warnings(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    is_a_change = name in ("simplefilter", "filterwarnings", "resetwarnings", "__enter__", "__exit__")
    (process_state.change_warnings if is_a_change else process_state.read_warnings)(hook)


def _of_paths(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    if name in ("abspath", "relpath"):
        note_named(process_state.DIRECTORY, None, READ_ALL, hook)
    elif name == "realpath" and arguments:
        files.with_path(arguments[0], hook, functools.partial(files.ask, hook))
    elif name.startswith("expand"):
        look_at(stored_attribute(environ, "_data"), hook, READ_ITEMS)
    elif name.startswith("common"):
        looks_inside(hook, None, arguments, {})


def _of_imports(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    if arguments and type(arguments[0]) is str:
        process_state.read_module(arguments[0], hook)


def _of_signals(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    note_named(process_state.settings_of("signal"), None, WRITE_ALL if name == "signal" else READ_ALL, hook)


def _reads(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    for each in arguments:
        if id(type(each)) not in PLAIN:
            look_inside(each, hook, orders_dicts=True)


def _inspects(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    for each in arguments if name.startswith(("getmembers", "getattr")) else ():
        if sort_of(type(each)) == PYTHON:
            note_read(each, None, READ_ITEMS, hook)


def _of_abstract_classes(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    if name == "register":
        process_state.change_unseen(hook)


def _of_dataclasses(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    """The decorator is about to add methods, which must get their hooks when the class is next met."""
    if name in ("dataclass", "wrap") and arguments and is_a(arguments[0], type):
        forget_class(arguments[0])


def _of_source_lines(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    if arguments and not is_library(hook.function.file):
        files.with_path(arguments[0], hook, functools.partial(files.ask, hook))


def _of_syntax_trees(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    if not is_library(hook.function.file):
        touch_deeply(arguments, hook, writes=True)


def _of_tracebacks(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    if not is_library(hook.function.file):
        streams = [process_state.read_stream_name("stderr", hook)] if name.startswith("print") else []
        touch_deeply([*arguments, *streams], hook, writes=False)


def _of_sockets(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    """These are the scheduler's own methods, which say what they do to the connection but not to a buffer."""
    for each in arguments:
        if is_a(each, socket):
            if not is_library(hook.function.file):
                note_read(each, "_closed", READ, hook)
                if name == "end":
                    note_write(each, "_closed", WRITE, hook)
        elif id(type(each)) not in PLAIN:
            (change if name == "receive" else look_at)(each, hook)


def _of_psycopg2(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    """The adapter stands in for this C function. Its result must not be taken for the last connection with that id."""
    if name == "_connect":
        awaited.append((hook, None))


def _of_raw_files(hook: Hook, name: str, arguments: Sequence[Any]) -> None:
    """Among processes these are our own methods, which say what they do to the file but not to a buffer."""
    state.note_outside_change()
    for each in arguments:
        if id(type(each)) not in PLAIN:
            change(each, hook)


_MODULES: dict[str, Callable[[Hook, str, Sequence[Any]], None]] = {
    **dict.fromkeys(["warnings", "_py_warnings"], _of_warnings),
    **dict.fromkeys(["re", "reprlib", "codecs"], _reads),
    "posixpath": _of_paths,
    **dict.fromkeys(["importlib", "importlib.util"], _of_imports),
    **dict.fromkeys(["linecache", "tokenize"], _of_source_lines),
    "abc": _of_abstract_classes,
    "dataclasses": _of_dataclasses,
    "ast": _of_syntax_trees,
    "traceback": _of_tracebacks,
    "asyncgraph.runtime.sockets": _of_sockets,
    "asyncgraph.runtime.processes.files": _of_raw_files,
    "psycopg2._psycopg": _of_psycopg2,
    "signal": _of_signals,
    "inspect": _inspects,
}


def note_call(hook: Hook, function: FunctionType, operands: Sequence[Any]) -> None:
    """The first operand is what is called."""
    if (effect := _MODULES.get(stored_text(function, "__module__"))) is not None:
        owner = [operands[0].__self__] if type(operands[0]) is MethodType and effect is _of_sockets else []
        effect(hook, function.__name__, [*owner, *operands[1:]])
