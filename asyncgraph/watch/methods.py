"""The tables that say what the methods of containers, streams and other classes written in C touch."""

from __future__ import annotations

import collections
import re
import types
from _socket import socket
from collections.abc import Callable
from os import DirEntry
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import ids_of, is_a, module_of_class, mro_of, name_of, names_in, stored_attribute
from ..runtime.current import current_place
from ..runtime.observer import Sync
from . import containers
from .containers import change, compare_with, copy_from, look_at, read_key, write_key
from .effects import (
    Arguments,
    Effect,
    Keywords,
    changes_first,
    changes_its_owner,
    collects,
    computes_arrays,
    effect_of_module,
    gets_attribute,
    look,
    looks_at_its_owner,
    looks_inside,
    makes,
    nothing,
    reads,
    reads_arguments,
    reads_its_attributes,
    reduces,
    rows,
    sets_attribute,
    shows,
    varies,
)
from .files import use_entry
from .keys import has_key
from .log import (
    APPEND,
    DELETE,
    INSERT,
    PLAIN,
    READ,
    READ_ALL,
    READ_ITEMS,
    READ_SIZE,
    WORLD,
    WRITE,
    WRITE_ALL,
    Action,
    Hook,
    fresh,
    mark_of,
    note_named,
    note_read,
    note_write,
)
from .sorts import ARRAY, CONSTANT, DICT, ITERATOR, LIST, OPAQUE, PYTHON, SET, STREAM, TUPLE, VIEW, sort_of
from .streams import ask_if_open, close_stream, flush_stream, use_stream

_FIELD_WITH_AN_ATTRIBUTE = re.compile(r"\{[^{}:!]*\.")
_SLOTS = ids_of(types.MemberDescriptorType, types.GetSetDescriptorType)
_KEEP_OPTIONS = ("_socket", "_ssl", "sqlite3")
_COLLECTIONS = ids_of(list, tuple, set, frozenset)


def _on_key(operation: Callable[[Any, Any, Hook], None]) -> Effect:
    def on_key(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        if arguments or "key" in keywords:  # an `OrderedDict` takes it by name too
            key = arguments[0] if arguments else keywords["key"]
            containers.note_hashing(owner, key, hook)
            operation(owner, key, hook)

    return on_key


def _get(owner: Any, key: Any, hook: Hook) -> None:
    containers.read_item(owner, key, hook, may_insert=False)


def _set_item(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if len(arguments) == 2:
        containers.write_item(owner, arguments[0], arguments[1], hook, mark_of(arguments[1]))


def _set_default(owner: Any, key: Any, hook: Hook) -> None:
    read_key(owner, key, hook)
    if not has_key(owner, key):
        write_key(owner, key, INSERT, hook)


def _pop_key(owner: Any, key: Any, hook: Hook) -> None:
    if has_key(owner, key) is not False:
        containers.delete_item(owner, key, hook)
    else:
        read_key(owner, key, hook)


def _update(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in arguments:
        copy_from(each, hook)
    if id(owner) in fresh or any(type(each) is not dict or len(each) > 100 for each in arguments):
        change(owner, hook)
        return
    for key, value in [pair for each in (*arguments, keywords) for pair in each.items()]:
        containers.write_item(owner, key, value, hook, mark_of(value))


def _add_to_set(owner: Any, item: Any, hook: Hook) -> None:
    write_key(owner, None if id(owner) in fresh else item, INSERT, hook, "add")


def _discard(owner: Any, item: Any, hook: Hook) -> None:
    write_key(owner, item, DELETE, hook, "discard")


def _update_set(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    collects(hook, None, arguments, {})
    if id(owner) in fresh or any(id(type(each)) not in _COLLECTIONS or len(each) > 100 for each in arguments):
        change(owner, hook)
        return
    for item in [item for each in arguments for item in each]:
        _add_to_set(owner, item, hook)


_MAXLEN = vars(collections.deque)["maxlen"]


def _append(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    is_bounded = is_a(owner, collections.deque) and _MAXLEN.__get__(owner) is not None
    note_write(owner, None, WRITE_ALL if is_bounded else APPEND, hook)


def _extend(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    look(hook, None, arguments, {})
    _append(hook, owner, arguments, keywords)


def _searching(effect: Effect) -> Effect:
    """The same, for one that compares its argument with the items."""

    def searching(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        effect(hook, owner, arguments, keywords)
        for each in arguments[:1]:
            compare_with(owner, each, hook)

    return searching


def _sort(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    change(owner, hook)
    reduces(hook, None, [owner], keywords)


def _changes_both(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """For a method with no row: it may fill what it is handed, as `readinto` does."""
    for each in (owner, *arguments, *keywords.values()):
        change(each, hook)


def _changes_an_array(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    changes_first(hook, None, (owner, *arguments), keywords)


def _changes_it(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    changes_its_owner(hook, owner, arguments, keywords)
    for each in arguments:
        if sort_of(type(owner)) != LIST:
            copy_from(each, hook)


def _formats(hook: Hook, text: Any, arguments: Arguments, keywords: Keywords) -> None:
    """A field such as `{0.state}` reads attributes with no method of their owner's."""
    has_attribute = is_a(text, str) and _FIELD_WITH_AN_ATTRIBUTE.search(text) is not None
    (reads if has_attribute else shows)(hook, text, arguments, keywords)


def _sends_encrypted(hook: Hook, tls: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Unless an event loop drives it, OpenSSL writes to the socket itself."""
    varies(hook, tls, arguments, keywords)
    sock, place = stored_attribute(tls, "owner"), current_place()
    if is_a(sock, socket) and place is not None and (descriptor := socket.fileno(sock)) >= 0:
        place[0].scope.synchronized(Sync.REQUEST, place[0].world.connections.of(descriptor))


def _releases_a_view(hook: Hook, view: Any, arguments: Arguments, keywords: Keywords) -> None:
    change(view, hook)  # its object can be resized again
    note_write(view, None, WRITE_ALL, hook)


def _on_slot(effect: Effect) -> Effect:
    def on_slot(hook: Hook, descriptor: Any, arguments: Arguments, keywords: Keywords) -> None:
        if arguments and arguments[0] is not None:
            effect(hook, arguments[0], (descriptor.__name__, *arguments[1:]), keywords)

    return on_slot


def _on_option(effect: Effect, writes: bool) -> Effect:
    """Such as a socket's timeout. A library sets those of a connection that is still its own."""

    def on_option(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        effect(hook, owner, arguments, keywords)
        if not writes:
            note_read(owner, "options", READ, hook)
        elif not is_library(hook.function.file):
            note_write(owner, "options", WRITE, hook)

    return on_option


def _polls(hook: Hook, poller: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Which descriptors it holds cannot be asked."""
    varies(hook, poller, arguments, keywords)
    if not is_library(hook.function.file):
        note_named(WORLD, None, READ_ALL, hook)


def _flush(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    flush_stream(owner, hook)


def _asks_if_open(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    ask_if_open(owner, hook)


def _on_owner(action: Action) -> Effect:
    def on_owner(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        look_at(owner, hook, action)
        for each in arguments:
            if id(type(each)) not in PLAIN:
                look_at(each, hook, action)

    return on_owner


def _on_stream(action: Action) -> Effect:
    def on_stream(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        use_stream(owner, action, hook)
        for each in arguments:
            copy_from(each, hook)

    return on_stream


def _close_stream(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    close_stream(owner, hook)


_EVERY_CONTAINER = {
    "__len__": _on_owner(READ_SIZE),
    "__contains__": _on_key(containers.test_membership),
    "__getitem__": _on_key(containers.read_item),
    "__setitem__": _set_item,
    "__delitem__": _on_key(containers.delete_item),
    **rows(makes(_on_owner(READ_ALL)), "copy __copy__ __iter__ __reversed__"),
    **rows(shows, "__repr__ __str__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __reduce__ __reduce_ex__ __sizeof__"),
}
_METHODS: dict[int, dict[str, Effect]] = {
    DICT: {
        "get": _on_key(_get),
        "setdefault": _on_key(_set_default),
        "pop": _on_key(_pop_key),
        "update": _update,
        **rows(nothing, "keys values items"),  # a view reads its dict when it is used
        **rows(makes(looks_at_its_owner), "__or__"),
    },
    LIST: {
        "append": _append,
        "extend": _extend,
        **rows(_searching(_on_owner(READ_ALL)), "index"),
        "count": _searching(_on_owner(READ_ITEMS)),
        "remove": _searching(changes_its_owner),
        "sort": _sort,
        **rows(looks_at_its_owner, "find rfind decode startswith endswith hex partition split __add__"),
    },
    SET: {
        "add": _on_key(_add_to_set),
        "discard": _on_key(_discard),
        "remove": _on_key(containers.delete_item),
        "update": _update_set,
        **rows(_on_owner(READ_ITEMS), "issubset issuperset isdisjoint"),
        **rows(makes(_on_owner(READ_ITEMS)), "union intersection difference symmetric_difference"),
    },
    STREAM: {
        **rows(_on_stream(APPEND), "write writelines"),
        **rows(_on_stream(READ_ALL), "getvalue getbuffer tell"),
        **rows(_close_stream, "close __exit__"),
        **rows(_on_stream(WRITE_ALL), "read read1 readall readline readlines peek seek truncate __next__"),
        **rows(_asks_if_open, "__enter__ __iter__ fileno isatty readable writable seekable"),
        "flush": _flush,
        "detach": _close_stream,
    },
}
_OF_EVERY_OBJECT = {
    "__getattribute__": gets_attribute,
    **rows(sets_attribute, "__setattr__ __delattr__"),
    **rows(
        nothing, "__init_subclass__ __subclasshook__ __subclasses__ mro __instancecheck__ __subclasscheck__ __get__"
    ),
    **rows(nothing, "__hash__ __class_getitem__ __call__ with_traceback"),
    "cache_info": looks_at_its_owner,
    "__new__": makes(nothing),
}
_CHANGE_AN_ARRAY = "fill sort put resize itemset partition setfield byteswap setflags".split()


def class_in_c(kind: type, name: str) -> type:
    """The base that has this method written in C."""
    return next((each for each in mro_of(kind) if id(type(names_in(each).get(name))) in _C_METHODS), kind)


def effect_of_method(owner: Any, name: str) -> Effect | None:
    kind = type(owner)
    sort = sort_of(kind)
    if id(kind) in _SLOTS and name in ("__get__", "__set__", "__delete__"):
        return _on_slot(gets_attribute if name == "__get__" else sets_attribute)
    if kind is types.MappingProxyType and name == "get":
        return _on_key(_get)
    if name in _OF_EVERY_OBJECT:
        return _OF_EVERY_OBJECT[name]
    if is_a(owner, type):  # a class method, such as `dict.fromkeys`
        return effect_of_module(module_of_class(owner)) if module_of_class(owner) != "builtins" else makes(look)
    base = class_in_c(kind, name)
    if sort in (DICT, LIST, SET):
        return _METHODS[sort].get(name) or _EVERY_CONTAINER.get(name) or _changes_it
    if sort == STREAM:
        return _METHODS[STREAM].get(name) or _changes_both
    if name == "write" and name_of(kind) == "_SSLSocket":
        return _sends_encrypted
    if name == "poll" and module_of_class(kind) == "select":
        return _polls
    if kind is DirEntry:
        return use_entry
    if name_of(kind) == "ufunc" and name == "at":
        return changes_first
    if sort == ARRAY:
        if name in ("tofile", "dump"):
            return None
        if name in ("conj", "conjugate"):  # their first argument is the output
            return _changes_both
        return _changes_an_array if name in _CHANGE_AN_ARRAY or name.startswith(("__i", "__set")) else computes_arrays
    if issubclass(kind, str | bytes):
        if name.startswith(("format", "__mod")):
            return _formats
        if name == "translate":  # a `defaultdict` as its table gains keys
            return _changes_both
        return makes(look) if "split" in name else looks_inside if name == "join" else look
    if type(owner) is memoryview and name in ("__setitem__", "__delitem__"):
        return changes_its_owner
    if type(owner) is memoryview and name in ("release", "__exit__"):
        return _releases_a_view
    if module_of_class(base) == "builtins" and sort in (CONSTANT, TUPLE, VIEW):
        if name.endswith(("send", "throw", "close")):
            return varies
        return looks_at_its_owner if sort == CONSTANT else looks_inside
    if base is object or (sort == PYTHON and name == "__init__"):
        return reads_its_attributes if name.startswith(("__reduce", "__getstate")) else nothing
    if sort == ITERATOR and module_of_class(base) in ("builtins", "itertools"):
        return looks_at_its_owner
    effect = effect_of_module(module_of_class(base))
    if sort in (OPAQUE, ITERATOR) and (effect in (look, reads_arguments) or "random" in module_of_class(base)):
        # A hash, a compressor or a generator of numbers has state of its own, whatever its module's functions do.
        return looks_at_its_owner if name in _ONLY_READ else changes_its_owner
    if effect in (varies, nothing) and name.startswith(("get", "set")) and module_of_class(base) in _KEEP_OPTIONS:
        return _on_option(effect, writes=name.startswith("set"))
    if effect is changes_its_owner and name in _ONLY_READ:
        return looks_at_its_owner
    return effect


_C_METHODS = ids_of(
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.BuiltinFunctionType,
)
_ONLY_READ = "digest hexdigest copy get getall getone items keys values getstate __contains__ __getitem__ union".split()
