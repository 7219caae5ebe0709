"""What the operations of Python's own containers read and write, and what is logged for objects that are opaque."""

from __future__ import annotations

import collections
import functools
import itertools
import sys
import types
from collections.abc import Hashable, Iterable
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
from . import shared_memory
from .callbacks import Reach, reach_of
from .instrument import discover, meet_type
from .keys import ANY_KEY, has_key, token_of
from .log import (
    ADDS,
    DELETE,
    INSERT,
    OF_AN_ITERATOR,
    PLAIN,
    READ,
    READ_ALL,
    READ_INDEX,
    READ_ITEMS,
    READ_SIZE,
    WORLD,
    WRITE,
    WRITE_ALL,
    Action,
    Hook,
    fresh,
    gil_may_pass,
    key_of,
    note_entry,
    note_named,
    note_read,
    note_write,
    state,
)
from .process_state import change_unseen
from .sorts import (
    ARRAY,
    CONSTANT,
    CURSORS,
    DICT,
    ITERATOR,
    LIST,
    OPAQUE,
    PROXY,
    PYTHON,
    SET,
    STREAM,
    TUPLE,
    VIEW,
    is_c_memory,
    sort_of,
)
from .streams import ask_if_open, use_map, use_stream

_LARGEST_WALK = 5_000  # objects; a call that is handed more is taken to touch everything
_LARGEST_WALK_FOR_AN_ITEM = 100  # a loop repeats that walk for each

_WALK_A_TUPLE = ids_of(zip, map, itertools.product, itertools.zip_longest)
# These pass items on without looking at them, as the iterators of containers do. Any other may read inside them.
_PASS_ITEMS_ON = _WALK_A_TUPLE | ids_of(
    enumerate, reversed, itertools.islice, itertools.cycle, itertools.repeat, itertools.count, itertools.pairwise
)
_DEFAULT_FACTORY = vars(collections.defaultdict)["default_factory"]


def _behind_a_proxy(mapping: Any) -> Any:
    return get_referents(mapping)[0] if type(mapping) is types.MappingProxyType else mapping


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


def note_hashing(container: Any, key: Any, hook: Hook) -> None:
    """Another thread can go while a key's own `__hash__` runs, which an enum's does with no hooks."""
    if state.is_threaded and id(type(key)) not in PLAIN and sort_of(type(container)) in (DICT, SET):
        parts = key if type(key) is tuple else (key,)
        if any(type(class_attribute(type(each), "__hash__")) is types.FunctionType for each in parts):
            gil_may_pass(hook)


def note_proxied(proxy: Any, part: Hashable, action: Action, hook: Hook) -> None:
    """Only its `repr` tells which object a weak proxy stands for without asking that object."""
    key = int(class_attribute(type(proxy), "__repr__")(proxy).rpartition(" at ")[2].strip(">").partition(";")[0], 16)
    if key not in fresh:
        note_entry((key, part, action, None, hook))
    if action in (WRITE, WRITE_ALL):
        state.changes += 1
        state.listener.publish_fresh()


def _is_fresh(thing: Any) -> bool:
    return key_of(thing) in fresh


def read_item(container: Any, key: Any, hook: Hook, may_insert: bool = True) -> None:
    sort = sort_of(type(container := _behind_a_proxy(container)))
    if sort == DICT:
        if _is_fresh(container):
            return
        read_key(container, key, hook)
        if may_insert and is_a(container, collections.defaultdict) and not has_key(container, key):
            note_read(container, "default_factory", READ, hook)
            called_by_c(factory := _DEFAULT_FACTORY.__get__(container), (), hook)
            # Inserting a zero commutes with adding to it.
            write_key(container, key, INSERT, hook, ADDS if factory is int else None)
    elif sort == LIST and type(key) is int and key >= 0:
        note_read(container, key, READ_INDEX, hook)
    elif sort not in (CONSTANT, PYTHON, TUPLE):
        look_at(container, hook)
        if sort == ARRAY:
            look_inside(key, hook, orders_dicts=True)
    elif is_c_memory(type(container)):
        shared_memory.use(container, False, hook, key)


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
        if sort != LIST or type(key) is slice:
            copy_from(value, hook)
            look_inside(key, hook, orders_dicts=True)
    elif is_c_memory(type(container)) and not shared_memory.use(container, True, hook, key):
        change_unseen(hook)


def copy_from(value: Any, hook: Hook) -> None:
    """Its items go into another container. An array would take those of its items too, and a dict those of pairs."""
    look_at(value, hook)
    if sort_of(type(value)) in (LIST, TUPLE, ITERATOR, VIEW) and _holds_containers(value):
        touch_deeply([value], hook, writes=False, trusts_methods=True, advances=True)


def _holds_containers(thing: Any) -> bool:
    """Whether a comparison or a copy that begins with it can come to a container that may change."""
    pending = [thing]
    for each in pending:
        for inner in get_referents(each):
            sort = sort_of(type(inner))
            if sort not in (CONSTANT, PYTHON, TUPLE) or is_a(inner, _SHOWN_BY_C) or len(pending) > _LARGEST_WALK:
                return True
            if sort == TUPLE:
                pending.append(inner)
    return False


def compare_with(container: Any, item: Any, hook: Hook) -> None:
    """The item is compared with those that the container holds. A number or a text looks inside none of them."""
    if id(type(item)) not in PLAIN and _holds_containers((item,)):
        touch_deeply([container, item], hook, writes=False, orders_dicts=False, trusts_methods=True)


def look_inside(operand: Any, hook: Hook, orders_dicts: bool) -> None:
    """What `==` or `repr` reads. A Python class's own method for that is watched, and says for itself."""
    if sort_of(type(operand)) != CONSTANT:
        touch_deeply([operand], hook, writes=False, orders_dicts=orders_dicts, trusts_methods=True)


def delete_item(container: Any, key: Any, hook: Hook) -> None:
    sort = sort_of(type(container))
    if sort in (DICT, SET):
        write_key(container, key, DELETE, hook)
        read_key(container, key, hook)  # it fails, or gives a default, if another has been there first
    elif sort not in (CONSTANT, PYTHON):
        change(container, hook)


def test_membership(container: Any, key: Any, hook: Hook) -> None:
    sort = sort_of(type(container := _behind_a_proxy(container)))
    if sort in (DICT, SET):
        if not _is_fresh(container):
            read_key(container, key, hook)
        if sort == SET and is_a(key, set):
            look_at(key, hook, READ_ITEMS)
    elif sort == CONSTANT:
        look_at(key, hook)
    elif sort != PYTHON:
        if id(type(key)) not in PLAIN:
            meet_type(type(key))
        look_at(container, hook, READ_ALL if sort == ITERATOR or is_a(container, bytearray) else READ_ITEMS)
        compare_with(container, key, hook)


def look_at(thing: Any, hook: Hook, action: Action = READ_ALL) -> None:
    """A read of the object itself, and not of what it holds."""
    sort = sort_of(type(thing))
    if sort in (DICT, LIST, SET):
        note_read(thing, None, action, hook)
        if sort == SET and action == READ_ALL and set.__len__(thing) > 1:
            _assume_its_order(type(next(set.__iter__(thing))), hook)
    elif sort == OPAQUE:
        note_read(thing, None, action, hook)
        use_map(thing, READ_ALL, hook)
    elif sort == VIEW:
        _ask_if_released(thing, hook)
        for each in _sources(thing):
            look_at(each, hook, action)
    elif sort == ARRAY:
        note_read(memory := _memory_of(thing), None, READ_ALL, hook)
        use_map(memory, READ_ALL, hook)
        gil_may_pass()
    elif sort in (ITERATOR, STREAM):
        advance(thing, hook, action)
    elif sort == PROXY:
        note_proxied(thing, None, READ_ALL, hook)
    elif state.has_processes and action != READ_SIZE:
        shared_memory.use(thing, False, hook)


def _assume_its_order(member: type, hook: Hook) -> None:
    """A set's order follows the addresses of its objects. A search gives tasks and futures a hash, and tries two."""
    is_users = not is_library(hook.function.file)
    if class_attribute(member, "add_done_callback") is not None:
        if is_users or hook.function.name == "as_completed":
            state.listener.assume(f"two orders of the set of tasks or futures at {hook.site} stand for all")
    elif is_users and class_attribute(member, "__hash__") is object.__hash__:
        state.listener.assume(f"it does not matter in which order the set at {hook.site} gives its objects")


def _ask_if_released(view: Any, hook: Hook) -> None:
    if type(view) is memoryview:
        note_read(view, "released", READ, hook)


def _sources(thing: Any) -> list[Any]:
    if type(thing) is memoryview:
        try:
            return get_referents(thing.obj)[-1:] if name_of(type(thing.obj)) == "_BytesIOBuffer" else [thing.obj]
        except ValueError:  # it has been released
            return []
    return get_referents(thing)


def _memory_of(array: Any) -> Any:
    while sort_of(type(array)) == ARRAY and (base := array_attribute(array, "base")) is not None:
        array = base
    return next(iter(_sources(array)), array) if type(array) is memoryview else array


def array_attribute(array: Any, name: str) -> Any:
    """As NumPy holds it, whatever a subclass says."""
    getter = class_attribute(next(filter(is_written_in_c, mro_of(type(array)))), name)
    return None if getter is None else getter.__get__(array)


def advance(iterator: Any, hook: Hook, action: Action = READ_ALL, is_one_item: bool = False) -> None:
    """Taking items from an iterator changes it, and reads what it walks over."""
    kind = type(iterator)
    if _take_from(iterator, hook) and kind is not types.GeneratorType and kind is not _RANGE_ITERATOR:
        read_sources(iterator, hook, action, is_one_item)


def _take_from(iterator: Any, hook: Hook) -> bool:
    """Returns whether its items come from other objects, and not from a file or a database."""
    if sort_of(type(iterator)) == STREAM:
        use_stream(iterator, WRITE_ALL, hook)
        return False
    for cursor, note_fetch in CURSORS.items():
        if is_a(iterator, cursor):
            state.note_outside_change()
            note_fetch(iterator)
            return False
    note_write(iterator, None, WRITE_ALL, hook, OF_AN_ITERATOR)
    state.outside_changes += 1
    return True


_RANGE_ITERATOR, _CALLABLE_ITERATOR = type(iter(range(0))), type(iter(int, 0))


def read_sources(iterator: Any, hook: Hook, action: Action = READ_ALL, is_one_item: bool = False) -> None:
    kind, sources = type(iterator), get_referents(iterator)
    most = _LARGEST_WALK_FOR_AN_ITEM if is_one_item else _LARGEST_WALK
    functions = [each for each in sources if each is not kind and callable(each)]
    for function in functions:
        called_by_c(function, sources, hook, most)
    is_of_a_container = "iterator" in name_of(kind) and kind is not _CALLABLE_ITERATOR
    if not (is_of_a_container or id(kind) in _PASS_ITEMS_ON or (functions and kind is filter)):
        touch_deeply(sources, hook, writes=False, trusts_methods=True, most=most, advances=True)
        return
    for source in sources:
        if type(source) is tuple and id(kind) in _WALK_A_TUPLE:
            for each in source:
                if sort_of(type(each)) in (ITERATOR, STREAM):
                    advance(each, hook, action, is_one_item)
        elif sort_of(type(source)) == ITERATOR:
            advance(source, hook, action, is_one_item)
        else:
            look_at(source, hook, action)


def called_by_c(function: Any, arguments: Iterable[Any], hook: Hook, most: int = _LARGEST_WALK) -> None:
    """C code is handed a function, such as a sort's key, and may call it on anything that its other arguments hold."""
    discover(function)
    handed = [function, *arguments]
    while type(function) is functools.partial:
        function = function.func
    reach = reach_of(function)
    if reach == Reach.ANYTHING:
        note_named(WORLD, None, WRITE_ALL, hook)
    elif reach != Reach.WATCHED:
        writes, trusts_methods = reach == Reach.CHANGES, reach == Reach.READS
        touch_deeply(handed, hook, writes, trusts_methods=trusts_methods, most=most, advances=True)


def change(thing: Any, hook: Hook, action: Action = WRITE_ALL) -> None:
    sort = sort_of(type(thing))
    if sort == VIEW:
        _ask_if_released(thing, hook)
        for each in _sources(thing):
            change(each, hook)
    elif sort == STREAM:
        use_stream(thing, action, hook)
    elif sort == ARRAY:
        note_write(memory := _memory_of(thing), None, WRITE_ALL, hook)
        use_map(memory, WRITE_ALL, hook)
        gil_may_pass()
    elif sort == PROXY:
        note_proxied(thing, None, WRITE_ALL, hook)
    elif sort == ITERATOR:
        note_write(thing, None, WRITE_ALL, hook, OF_AN_ITERATOR)
    elif sort not in (CONSTANT, TUPLE):
        note_write(thing, None, action, hook)
        use_map(thing, WRITE_ALL, hook)
    if sort in (ARRAY, OPAQUE, ITERATOR, VIEW):
        state.outside_changes += 1


def touch_deeply(
    roots: Iterable[Any],
    hook: Hook,
    writes: bool,
    orders_dicts: bool = True,
    trusts_methods: bool = False,
    most: int = _LARGEST_WALK,
    advances: bool = False,
) -> None:
    """For code that cannot be seen into: it reads, or also writes, what it is handed and all that this contains.

    With `trusts_methods`, it reaches into an object of a Python class only through that class's methods. It then
    takes nothing from an iterator or a stream either, unless it `advances`.
    """
    pending = [each for each in roots if id(type(each)) not in PLAIN]
    seen = set(map(id, pending))
    for thing in pending:
        kind = type(thing)
        sort = sort_of(kind)
        if sort == CONSTANT:
            if callable(thing):
                discover(thing)
            owner = thing.__self__ if issubclass(kind, _BOUND_IN_C) else None
            if id(owner) not in seen:
                seen.add(id(owner))
                pending.append(owner)
            continue
        if id(kind) not in _BUILT_IN and module_of_class(kind).startswith(_NEVER_ENTERED):
            continue
        if kind is types.MethodType:  # its code is watched when it runs
            discover(thing)
            continue
        if trusts_methods and sort == PYTHON and not is_a(thing, _SHOWN_BY_C):
            continue
        if trusts_methods and not advances and sort in (ITERATOR, STREAM):
            if sort == STREAM:
                ask_if_open(thing, hook)
            note_read(thing, None, READ_ALL, hook, OF_AN_ITERATOR)  # the `repr` of a counter shows where it is
            continue
        if sort in (ITERATOR, STREAM):
            _take_from(thing, hook)
        elif writes:
            change(thing, hook)
        elif sort == PYTHON:
            note_read(thing, None, READ_ITEMS, hook)
            shared_memory.use(thing, False, hook)
        else:
            is_unordered = not orders_dicts and sort in (DICT, SET) and not is_a(thing, collections.OrderedDict)
            look_at(thing, hook, READ_ITEMS if is_unordered else READ_ALL)
        if sort == STREAM or kind is types.GeneratorType:
            continue
        inside = _objects_in(thing) if sort == ARRAY else get_referents(thing)
        for each in inside if not PLAIN.issuperset(map(id, map(type, inside))) else ():
            if id(type(each)) not in PLAIN and id(each) not in seen:
                seen.add(id(each))
                pending.append(each)
        if len(pending) > most:
            note_named(WORLD, None, WRITE_ALL if writes else READ_ALL, hook)
            return


def _objects_in(array: Any) -> list[Any]:
    """The collector does not know what an array of objects holds."""
    ndarray = sys.modules["numpy"].ndarray
    if is_a(array, ndarray) and array_attribute(array, "dtype").hasobject:
        return [ndarray.tolist(array)]
    return get_referents(array)


_BUILT_IN = ids_of(list, tuple, dict, set)
_BOUND_IN_C = (types.BuiltinFunctionType, types.MethodWrapperType)
_SHOWN_BY_C = (types.SimpleNamespace, BaseException)
_NEVER_ENTERED = ("asyncgraph.", "asyncio.", "logging", "threading", "enum", "typing", "_pytest.", "trio._core")


def is_a_librarys(function: Any) -> bool:
    code = stored_attribute(function, "__code__")
    return type(code) is not types.CodeType or is_library(code.co_filename)
