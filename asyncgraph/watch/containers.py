"""What the operations of Python's own containers read and write, and what is logged for objects that are opaque."""

from __future__ import annotations

import collections
import gc
import io
import itertools
import os
import sys
import types
import weakref
from collections.abc import Hashable, Iterable
from typing import Any

from ..agent.places import is_library
from .instrument import class_attribute, discover, meet_type, met_types
from .log import (
    ADDS,
    APPEND,
    DELETE,
    INSERT,
    PLAIN,
    READ,
    READ_ALL,
    READ_INDEX,
    READ_ITEMS,
    WORLD,
    WRITE,
    WRITE_ALL,
    Action,
    Hook,
    aliases,
    fresh,
    is_a,
    note_named,
    note_read,
    note_write,
    state,
)

# How an object is treated, by its type.
CONSTANT, PYTHON, DICT, LIST, SET, TUPLE, VIEW, ITERATOR, STREAM, ARRAY, OPAQUE = range(11)
_LARGEST_WALK = 5_000  # objects; a call that is handed more is taken to touch everything

# Their objects never change, or are known to the scheduler by what they do.
_CONSTANT_MODULES = frozenset(
    "datetime _datetime decimal _decimal re _sre _struct _thread _queue _asyncio _contextvars weakref zoneinfo time os "
    "posix select _abc typing _typing operator _operator greenlet _ctypes unicodedata pydantic_core._pydantic_core "
    "pydantic_core yarl._quoting_c asyncpg.pgproto.pgproto _socket sqlite3 _sqlite3 _json ssl _ssl".split()
)
_CONSTANT_TYPES = (
    int, float, complex, str, bytes, range, slice, type, types.ModuleType, types.FunctionType, types.CodeType,
    types.BuiltinFunctionType, types.FrameType, types.TracebackType, types.CoroutineType, types.AsyncGeneratorType,
    types.NoneType, types.EllipsisType, types.NotImplementedType, types.GenericAlias, types.UnionType, property,
    types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType, types.MemberDescriptorType,
    classmethod, staticmethod, super, weakref.ref,
)  # fmt: skip
_VIEWS: tuple[type, ...] = (
    *(
        type(view)
        for each in (dict[Any, Any], collections.OrderedDict[Any, Any])
        for view in (each().keys(), each().values(), each().items())
    ),
)
_VIEWS += (types.MappingProxyType, memoryview)
_PYTHON_BASES = (object, types.SimpleNamespace, types.CellType, types.MethodType)

_sorts: dict[type, int] = {}


def sort_of(kind: type) -> int:
    sort = _sorts.get(kind)
    if sort is None:
        sort = _sorts[kind] = _work_out_sort(kind)
    if kind not in met_types:
        meet_type(kind)
    return sort


def forget_types() -> None:
    _sorts.clear()


def _work_out_sort(kind: type) -> int:
    # A Python class is what its nearest base that is written in C makes it.
    base = next(each for each in type.__getattribute__(kind, "__mro__") if is_written_in_c(each))
    module = str(base.__module__)
    if base in _PYTHON_BASES or issubclass(base, BaseException) or base.__name__ == "Generic":
        return PYTHON
    if issubclass(base, _CONSTANT_TYPES) or module in _CONSTANT_MODULES or module.startswith("ctypes"):
        return CONSTANT if base is kind or issubclass(base, (int, str, bytes, float, type)) else PYTHON
    if module.startswith("numpy"):
        return ARRAY if issubclass(base, sys.modules["numpy"].ndarray) else OPAQUE if "random" in module else CONSTANT
    for sort, kinds in ((DICT, dict), (LIST, (list, collections.deque, bytearray)), (SET, set), (VIEW, _VIEWS)):
        if issubclass(base, kinds):
            return sort
    if issubclass(base, tuple | frozenset):
        return TUPLE
    if module == "_io":
        return PYTHON if base.__name__.endswith("Base") else STREAM
    return ITERATOR if hasattr(base, "__next__") else OPAQUE


def is_written_in_c(kind: type) -> bool:
    flags, names = type.__getattribute__(kind, "__flags__"), type.__getattribute__(kind, "__dict__")
    return not flags & (1 << 9) or type(names.get("__new__")) is types.BuiltinFunctionType or bool(flags & (1 << 8))


def token_of(key: Any) -> Hashable:
    """Equal for equal keys, without holding the key."""
    kind = type(key)
    if kind in PLAIN:
        return key  # type: ignore[no-any-return]
    was_on = state.is_on
    state.set_on(False)
    try:
        if kind is tuple and all(type(each) in PLAIN for each in key):
            return key  # type: ignore[no-any-return]
        return _HASHED, hash(key)
    except Exception:  # the operation itself will raise it
        return None
    finally:
        state.set_on(was_on)
        if kind not in met_types:
            meet_type(kind)


_HASHED = "<key>"


def has_key(mapping: Any, key: Any) -> bool:
    was_on = state.is_on
    state.set_on(False)
    try:
        return dict.__contains__(mapping, key)
    except Exception:
        return False
    finally:
        state.set_on(was_on)


def _is_fresh(thing: Any) -> bool:
    key = id(thing)
    return aliases.get(key, key) in fresh


def read_item(container: Any, key: Any, hook: Hook, may_insert: bool = True) -> None:
    sort = sort_of(type(container))
    if sort == DICT:
        if _is_fresh(container):
            return
        note_read(container, token := token_of(key), READ, hook)
        if may_insert and is_a(container, collections.defaultdict) and not has_key(container, key):
            discover(container.default_factory)
            # Inserting a zero commutes with adding to it.
            note_write(container, token, INSERT, hook, ADDS if container.default_factory is int else None)
    elif sort == LIST and type(key) is int and key >= 0:
        note_read(container, key, READ_INDEX, hook)
    elif sort not in (CONSTANT, PYTHON, TUPLE):
        look_at(container, hook)


def write_item(container: Any, key: Any, value: Any, hook: Hook, mark: Hashable) -> None:
    sort = sort_of(type(container))
    if sort == DICT:
        if _is_fresh(container):
            note_write(container, None, WRITE, hook, value=value)
        else:
            note_write(container, token_of(key), WRITE if has_key(container, key) else INSERT, hook, mark, value)
    elif sort == LIST and type(key) is int and key >= 0:
        note_read(container, None, READ_INDEX, hook)
        note_write(container, key, WRITE, hook, mark, value)
    elif sort not in (CONSTANT, PYTHON):
        change(container, hook)


def delete_item(container: Any, key: Any, hook: Hook) -> None:
    sort = sort_of(type(container))
    if sort in (DICT, SET):
        note_write(container, token := token_of(key), DELETE, hook)
        note_read(container, token, READ, hook)  # it fails, or gives a default, if another has been there first
    elif sort not in (CONSTANT, PYTHON):
        change(container, hook)


def test_membership(container: Any, key: Any, hook: Hook) -> None:
    sort = sort_of(type(container))
    if sort in (DICT, SET):
        if not _is_fresh(container):
            note_read(container, token_of(key), READ, hook)
    elif sort == ITERATOR:
        advance(container, hook)
    elif sort not in (CONSTANT, PYTHON):
        if type(key) not in PLAIN:
            meet_type(type(key))
        look_at(container, hook, READ_ITEMS)


def look_at(thing: Any, hook: Hook, action: Action = READ_ALL) -> None:
    """A read of the object itself, and not of what it holds."""
    sort = sort_of(type(thing))
    if sort in (DICT, LIST, SET, OPAQUE):
        note_read(thing, None, action, hook)
        if sort == SET and action == READ_ALL and _follows_addresses(thing) and not is_library(hook.function.file):
            state.listener.assume(f"it does not matter in which order the set at {hook.site} gives its objects")
    elif sort == VIEW:
        for each in _sources(thing):
            look_at(each, hook, action)
    elif sort == ARRAY:
        note_read(_memory_of(thing), None, READ_ALL, hook)
    elif sort in (ITERATOR, STREAM):
        advance(thing, hook, action)


def _follows_addresses(members: set[Any]) -> bool:
    """A task is left out, since a search gives it a hash, and tries two."""
    return (
        set.__len__(members) > 1 and class_attribute(type(next(set.__iter__(members))), "__hash__") is object.__hash__
    )


def _sources(thing: Any) -> list[Any]:
    if type(thing) is memoryview:
        try:
            return [thing.obj]
        except ValueError:  # it has been released
            return []
    return gc.get_referents(thing)


def _memory_of(array: Any) -> Any:
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return array


def advance(iterator: Any, hook: Hook, action: Action = READ_ALL) -> None:
    """Taking items from an iterator changes it, and reads what it walks over."""
    kind = type(iterator)
    if sort_of(kind) == STREAM:
        use_stream(iterator, WRITE_ALL, hook)
        return
    note_write(iterator, None, WRITE_ALL, hook)
    state.outside_changes += 1
    if kind is not types.GeneratorType and kind is not _RANGE_ITERATOR:
        read_sources(iterator, hook, action)


_RANGE_ITERATOR = type(iter(range(0)))


def read_sources(iterator: Any, hook: Hook, action: Action = READ_ALL) -> None:
    for source in gc.get_referents(iterator):
        sort = sort_of(type(source))
        if sort == TUPLE and type(iterator) in (zip, map, itertools.product, itertools.zip_longest):
            for each in source:
                if sort_of(type(each)) == ITERATOR:
                    advance(each, hook, action)
        elif sort == CONSTANT:
            discover(source)
        elif sort != TUPLE:
            look_at(source, hook, action)


def change(thing: Any, hook: Hook, action: Action = WRITE_ALL) -> None:
    sort = sort_of(type(thing))
    if sort == VIEW:
        for each in _sources(thing):
            change(each, hook)
    elif sort == STREAM:
        use_stream(thing, action, hook)
    elif sort == ARRAY:
        note_write(_memory_of(thing), None, WRITE_ALL, hook)
    elif sort not in (CONSTANT, TUPLE):
        note_write(thing, None, action, hook)
    if sort in (ARRAY, OPAQUE, ITERATOR, VIEW):
        state.outside_changes += 1


def stream_name(stream: Any) -> tuple[str, Hashable] | None:
    """A file is the same state through every object that has it open."""
    try:
        descriptor, name = stream.fileno(), getattr(stream, "name", None)
        if descriptor in (1, 2) and (not isinstance(name, str) or name.startswith("<")):
            return "stream", "stdout" if descriptor == 1 else "stderr"
        if isinstance(name, str | bytes | os.PathLike):
            return "file", os.path.realpath(os.fsdecode(name))
        return "stream", os.fstat(descriptor).st_ino
    except (OSError, ValueError):
        return None


def use_stream(stream: Any, action: Action, hook: Hook) -> None:
    for wrapper, inner in ((io.TextIOWrapper, "buffer"), (io.BufferedIOBase, "raw")):
        if is_a(stream, wrapper) and type(stream) is not io.BytesIO:
            try:
                stream = getattr(wrapper if inner == "buffer" else type(stream), inner).__get__(stream)
            except (AttributeError, ValueError):
                break
    state.note_outside_change()
    name = stream_name(stream) if type(stream) is io.FileIO else None
    if name is not None:
        is_a_read = action == WRITE_ALL and not stream.closed and not stream.writable()
        note_named(name, None, READ_ALL if is_a_read else action, hook)
    if name is None or action != APPEND:
        if action == READ_ALL:
            note_read(stream, None, action, hook)
        else:
            note_write(stream, None, action, hook)


def touch_deeply(
    roots: Iterable[Any], hook: Hook, writes: bool, orders_dicts: bool = True, trusts_methods: bool = False
) -> None:
    """For code that cannot be seen into: it reads, or also writes, what it is handed and all that this contains.

    With `trusts_methods`, it reaches into an object of a Python class only through that class's methods.
    """
    pending = [each for each in roots if type(each) not in PLAIN]
    seen = set(map(id, pending))
    for thing in pending:
        kind = type(thing)
        sort = sort_of(kind)
        if sort == CONSTANT:
            if callable(thing):
                discover(thing)
            continue
        if str(kind.__module__).startswith(_NEVER_ENTERED):
            continue
        if kind is types.MethodType:  # its code is watched when it runs
            discover(thing)
            continue
        if trusts_methods and sort in (PYTHON, ITERATOR, STREAM) and not is_a(thing, _SHOWN_BY_C):
            continue
        if sort in (ITERATOR, STREAM):
            advance(thing, hook)
        elif writes:
            change(thing, hook)
        elif sort == PYTHON:
            note_read(thing, None, READ_ITEMS, hook)
        else:
            is_unordered = not orders_dicts and sort in (DICT, SET) and not is_a(thing, collections.OrderedDict)
            look_at(thing, hook, READ_ITEMS if is_unordered else READ_ALL)
        if sort == STREAM or kind is types.GeneratorType:
            continue
        inside = gc.get_referents(thing)
        for each in inside if not PLAIN.issuperset(map(type, inside)) else ():
            if type(each) not in PLAIN and id(each) not in seen:
                seen.add(id(each))
                pending.append(each)
        if len(pending) > _LARGEST_WALK:
            note_named(WORLD, None, WRITE_ALL if writes else READ_ALL, hook)
            return


_SHOWN_BY_C = (types.SimpleNamespace, BaseException)
_NEVER_ENTERED = ("asyncgraph.", "asyncio.", "logging", "threading", "enum", "typing", "_pytest.", "trio._core")


def is_a_librarys(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is None or is_library(code.co_filename)
