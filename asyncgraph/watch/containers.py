"""What the operations of Python's own containers read and write, and what is logged for objects that are opaque."""

from __future__ import annotations

import collections
import itertools
import sys
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from gc import get_referents
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import (
    class_attribute,
    ids_of,
    is_a,
    is_written_in_c,
    module_of_class,
    mro_of,
    name_of,
    stored_attribute,
)
from .classes import remember
from .instrument import discover, meet_type
from .keys import ANY_KEY, has_key, token_of
from .log import (
    ADDS,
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
    note_named,
    note_read,
    note_write,
    state,
)
from .streams import use_stream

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
_PYTHON_BASES = ids_of(object, types.SimpleNamespace, types.CellType, types.MethodType)

_WALK_A_TUPLE = ids_of(zip, map, itertools.product, itertools.zip_longest)
_DEFAULT_FACTORY = vars(collections.defaultdict)["default_factory"]

_sorts: dict[int, int] = {}
CURSORS: dict[type, Callable[[Any], None]] = {}  # a driver's iterators, each with what notes the fetch of a row


def sort_of(kind: type) -> int:
    sort = _sorts.get(id(kind))
    if sort is None:
        sort = remember(kind, _sorts, id(kind), _work_out_sort(kind))
        meet_type(kind)
    return sort


def _work_out_sort(kind: type) -> int:
    # A Python class is what its nearest base that is written in C makes it.
    base = next(each for each in mro_of(kind) if is_written_in_c(each))
    module = module_of_class(base)
    if id(base) in _PYTHON_BASES or issubclass(base, BaseException) or name_of(base) == "Generic":
        return PYTHON
    if issubclass(base, tuple(CURSORS)):
        return ITERATOR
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
        return PYTHON if name_of(base).endswith("Base") else STREAM
    return ITERATOR if class_attribute(base, "__next__") else OPAQUE


def read_key(container: Any, key: Any, hook: Hook) -> None:
    token = _token(key)
    if token is ANY_KEY:
        note_read(container, None, READ_ITEMS, hook)
    else:
        note_read(container, token, READ, hook)


def write_key(container: Any, key: Any, action: Action, hook: Hook, mark: Hashable = None, value: Any = None) -> None:
    token = _token(key)
    if token is ANY_KEY:
        note_write(container, None, WRITE_ALL, hook, value=value)
    else:
        note_write(container, token, action, hook, mark, value)


def _token(key: Any) -> Hashable:
    """The instruction will call the key's own methods, so those are discovered."""
    if id(type(key)) in PLAIN:
        return key  # type: ignore[no-any-return]
    meet_type(type(key))
    return token_of(key)


def _is_fresh(thing: Any) -> bool:
    key = id(thing)
    return aliases.get(key, key) in fresh


def read_item(container: Any, key: Any, hook: Hook, may_insert: bool = True) -> None:
    sort = sort_of(type(container))
    if sort == DICT:
        if _is_fresh(container):
            return
        read_key(container, key, hook)
        if may_insert and is_a(container, collections.defaultdict) and not has_key(container, key):
            discover(factory := _DEFAULT_FACTORY.__get__(container))
            # Inserting a zero commutes with adding to it.
            write_key(container, key, INSERT, hook, ADDS if factory is int else None)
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
            write_key(container, key, WRITE if has_key(container, key) else INSERT, hook, mark, value)
    elif sort == LIST and type(key) is int and key >= 0:
        note_read(container, None, READ_INDEX, hook)
        note_write(container, key, WRITE, hook, mark, value)
    elif sort not in (CONSTANT, PYTHON):
        change(container, hook)


def delete_item(container: Any, key: Any, hook: Hook) -> None:
    sort = sort_of(type(container))
    if sort in (DICT, SET):
        write_key(container, key, DELETE, hook)
        read_key(container, key, hook)  # it fails, or gives a default, if another has been there first
    elif sort not in (CONSTANT, PYTHON):
        change(container, hook)


def test_membership(container: Any, key: Any, hook: Hook) -> None:
    sort = sort_of(type(container))
    if sort in (DICT, SET):
        if not _is_fresh(container):
            read_key(container, key, hook)
    elif sort == ITERATOR:
        advance(container, hook)
    elif sort not in (CONSTANT, PYTHON):
        if id(type(key)) not in PLAIN:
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
    return get_referents(thing)


def _memory_of(array: Any) -> Any:
    while sort_of(type(array)) == ARRAY and (base := array_attribute(array, "base")) is not None:
        array = base
    return array


def array_attribute(array: Any, name: str) -> Any:
    """As NumPy holds it, whatever a subclass says."""
    return vars(sys.modules["numpy"].ndarray)[name].__get__(array)


def advance(iterator: Any, hook: Hook, action: Action = READ_ALL) -> None:
    """Taking items from an iterator changes it, and reads what it walks over."""
    kind = type(iterator)
    if sort_of(kind) == STREAM:
        use_stream(iterator, WRITE_ALL, hook)
        return
    for cursor, note_fetch in CURSORS.items():
        if issubclass(kind, cursor):
            state.note_outside_change()
            note_fetch(iterator)
            return
    note_write(iterator, None, WRITE_ALL, hook)
    state.outside_changes += 1
    if kind is not types.GeneratorType and kind is not _RANGE_ITERATOR:
        read_sources(iterator, hook, action)


_RANGE_ITERATOR = type(iter(range(0)))


def read_sources(iterator: Any, hook: Hook, action: Action = READ_ALL) -> None:
    for source in get_referents(iterator):
        sort = sort_of(type(source))
        if type(source) is tuple and id(type(iterator)) in _WALK_A_TUPLE:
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


def touch_deeply(
    roots: Iterable[Any], hook: Hook, writes: bool, orders_dicts: bool = True, trusts_methods: bool = False
) -> None:
    """For code that cannot be seen into: it reads, or also writes, what it is handed and all that this contains.

    With `trusts_methods`, it reaches into an object of a Python class only through that class's methods.
    """
    pending = [each for each in roots if id(type(each)) not in PLAIN]
    seen = set(map(id, pending))
    for thing in pending:
        kind = type(thing)
        sort = sort_of(kind)
        if sort == CONSTANT:
            if callable(thing):
                discover(thing)
            continue
        if module_of_class(kind).startswith(_NEVER_ENTERED):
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
        inside = get_referents(thing)
        for each in inside if not PLAIN.issuperset(map(id, map(type, inside))) else ():
            if id(type(each)) not in PLAIN and id(each) not in seen:
                seen.add(id(each))
                pending.append(each)
        if len(pending) > _LARGEST_WALK:
            note_named(WORLD, None, WRITE_ALL if writes else READ_ALL, hook)
            return


_SHOWN_BY_C = (types.SimpleNamespace, BaseException)
_NEVER_ENTERED = ("asyncgraph.", "asyncio.", "logging", "threading", "enum", "typing", "_pytest.", "trio._core")


def is_a_librarys(function: Any) -> bool:
    code = stored_attribute(function, "__code__")
    return type(code) is not types.CodeType or is_library(code.co_filename)
