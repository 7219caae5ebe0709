"""The tables that say what functions and methods written in C touch."""

from __future__ import annotations

import collections
import functools
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import ids_of, is_a, module_of_class, mro_of, name_of, names_in
from . import containers
from .containers import (
    ARRAY,
    CONSTANT,
    DICT,
    ITERATOR,
    LIST,
    OPAQUE,
    PYTHON,
    SET,
    STREAM,
    TUPLE,
    VIEW,
    array_attribute,
    change,
    look_at,
    read_key,
    sort_of,
    touch_deeply,
    write_key,
)
from .hooks import alias_dict, look_inside, read_attribute, write_attribute
from .instrument import discover, discover_attribute
from .keys import has_key
from .log import (
    APPEND,
    DELETE,
    INSERT,
    PLAIN,
    READ_ALL,
    READ_ITEMS,
    READ_SIZE,
    WRITE_ALL,
    Action,
    Hook,
    awaited,
    fresh,
    mark_of,
    note_read,
    note_write,
    state,
)
from .streams import close_stream, use_stream

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
Effect = Callable[[Hook, Any, Arguments, Keywords], None]  # given the hook, the method's owner, and the arguments

_EXACT = ids_of(int, str, bytes)
_SEQUENCES = ids_of(list, tuple)
_COLLECTIONS = _SEQUENCES | ids_of(set, frozenset)
# Walking over one of these hashes nothing. An `OrderedDict` looks each of its keys up.
_WALKED_IN_C = ids_of(
    list, set, dict, bytearray, collections.deque, collections.defaultdict, collections.Counter,
    *map(type, ({}.keys(), {}.values(), {}.items())),
)  # fmt: skip


def nothing(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in (*arguments, *keywords.values()) if keywords else arguments:
        if callable(each):
            discover(each)


def look(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """It reads its arguments, but not what they hold."""
    for each in (*arguments, *keywords.values()) if keywords else arguments:
        if id(type(each)) not in PLAIN:
            look_at(each, hook)
            if callable(each):
                discover(each)


def reads(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    touch_deeply([owner, *arguments, *keywords.values()], hook, writes=False)


def _reads_its_attributes(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """As `__reduce__` does. Whoever copies or pickles what it returns then reads that."""
    alias_dict(owner)
    note_read(owner, None, READ_ITEMS, hook)
    look_at(owner, hook)


def _reads_arguments(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    touch_deeply([*arguments, *keywords.values()], hook, writes=False)


def _shows(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in (owner, *arguments, *keywords.values()):
        if id(type(each)) not in PLAIN:
            look_inside(each, hook, orders_dicts=True)


def _varies(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """It touches no state that a step can race on, but a loop that calls it is not just polling."""
    state.note_outside_change()
    look(hook, owner, arguments, keywords)


def _changes_its_owner(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if owner is None and arguments:  # Cython's methods are plain functions
        owner, arguments = arguments[0], arguments[1:]
    change(owner, hook)
    look(hook, None, arguments, keywords)


def _looks_at_its_owner(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    look(hook, None, (owner, *arguments), keywords)


def makes(effect: Effect) -> Effect:
    """The same, for one whose result is always a new object."""

    def making(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        effect(hook, owner, arguments, keywords)
        awaited.append((hook, None))

    return making


def _note_new_contents(result: Any, hook: Hook) -> None:
    pending = [result]
    for each in pending:
        if type(each) is list or type(each) is dict:
            fresh[id(each)] = hook
            pending += each.values() if type(each) is dict else each
        elif type(each) is tuple:
            pending += each


def _parses(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Its result, and the lists and dicts in that, are new."""
    look(hook, owner, arguments, keywords)
    awaited.append((hook, _note_new_contents))


def _first(action: Action) -> Effect:
    def read_first(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        if arguments and id(type(arguments[0])) not in PLAIN and sort_of(type(arguments[0])) not in (ITERATOR, STREAM):
            look_at(arguments[0], hook, action)

    return read_first


def _reduces(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """As `sum` and `sorted`, whose results do not depend on the order of whole numbers or of texts."""
    is_by_value = len(arguments) == 1 and keywords.get("key") is None
    if (
        is_by_value
        and id(type(items := arguments[0])) in _WALKED_IN_C
        and (id(items) not in fresh or sort_of(type(items)) == VIEW)
    ):
        items = list(items)
        if all(type(item) is tuple for item in items):
            items = [part for item in items for part in item]
        kinds = ids_of(*map(type, items))
        if kinds <= _EXACT or (kinds == {id(float)} and not hook.name.endswith("sum")):
            look_at(arguments[0], hook, READ_ITEMS)
            return
    look(hook, owner, arguments, keywords)
    for each in arguments[:1] if is_by_value else ():
        if sort_of(type(each)) in (LIST, TUPLE):
            look_inside(each, hook, orders_dicts=False)


def _collects(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in arguments:
        if id(type(each)) not in PLAIN:
            look_at(each, hook, READ_ITEMS)


def _getattr(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    subject, name = (*arguments, None)[:2] if owner is None else (owner, *arguments[:1], None)[:2]
    if type(name) is str:
        read_attribute(hook, subject, name)


def _setattr(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    subject, name, value = (*(() if owner is None else (owner,)), *arguments, None, None, None)[:3]
    if type(name) is str:
        discover_attribute(type(subject), name)
        sort_of(type(subject))
        write_attribute(
            hook, subject, name, value, mark_of(value) if len(arguments) + (owner is not None) > 2 else None
        )


def _vars(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in arguments:
        alias_dict(each)


def _iter(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if len(arguments) == 1 and sort_of(type(arguments[0])) not in (ITERATOR, STREAM, PYTHON):
        look_at(arguments[0], hook)
        awaited.append((hook, None))
    else:
        nothing(hook, owner, arguments, keywords)


def _next(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    look(hook, owner, arguments[:1], {})


def _print(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    _shows(hook, None, arguments, {})
    stream = sys.stdout if keywords.get("file") is None else keywords["file"]
    if sort_of(type(stream)) == STREAM:
        use_stream(stream, APPEND, hook)
    else:
        for name in ("write", "flush"):
            read_attribute(hook, stream, name)


def _changes_first(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if arguments:
        change(arguments[0], hook)
        _shows(hook, None, arguments[1:], keywords)


def _computes_arrays(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    reads(hook, owner, arguments, keywords)
    if "out" in keywords or len(arguments) > 2:
        touch_deeply([keywords.get("out"), *arguments[2:]], hook, writes=True)
    handed = [owner, *arguments, *keywords.values()]
    handed += [item for each in handed if id(type(each)) in _SEQUENCES for item in each if id(type(item)) not in PLAIN]
    if not any(map(_may_hide_an_array, handed)):
        awaited.append((hook, functools.partial(_note_if_new, set(map(id, handed)))))


def _may_hide_an_array(thing: Any) -> bool:
    """`np.asarray` and the like can return an old array that such an object holds."""
    kind = type(thing)
    if sort_of(kind) == ARRAY:
        return bool(array_attribute(thing, "dtype").hasobject)
    return id(kind) not in PLAIN and id(kind) not in _SEQUENCES and sort_of(kind) != CONSTANT


def _note_if_new(handed: set[int], result: Any, hook: Hook) -> None:
    if sort_of(type(result)) == ARRAY and array_attribute(result, "base") is None and id(result) not in handed:
        fresh[id(result)] = hook


def _with(effect: Effect, names: str) -> dict[str, Effect]:
    return dict.fromkeys(names.split(), effect)


_BUILTINS = {
    **_with(nothing, "isinstance issubclass id callable type super object property classmethod staticmethod globals"),
    **_with(nothing, "locals __build_class__ __import__ compile slice range aiter anext dir"),
    **_with(look, "abs bin chr divmod hex oct ord pow round int float complex bytes tuple memoryview hash"),
    **_with(makes(look), "list dict bytearray enumerate zip map filter reversed"),
    **_with(makes(_collects), "set"),
    **_with(_collects, "frozenset"),
    **_with(_first(READ_SIZE), "len bool"),
    **_with(_reduces, "sum min max any all"),
    **_with(makes(_reduces), "sorted"),
    **_with(_shows, "str repr ascii format"),
    **_with(_getattr, "getattr hasattr"),
    **_with(_setattr, "setattr delattr"),
    "vars": _vars,
    "iter": _iter,
    "next": _next,
    "print": _print,
    "input": _varies,
}
# By the start of a module's name. These hold for its functions, and for the methods of its classes.
_MODULES: dict[str, Effect] = {
    **_with(_varies, "time posix nt select _socket _ssl _signal _uuid resource gc fcntl _posixsubprocess pwd grp"),
    **_with(_varies, "datetime _datetime termios _multiprocessing psutil _sqlite3 sqlite3 _tracemalloc"),
    **_with(nothing, "sys _thread _queue _contextvars _weakref weakref _abc _warnings _imp greenlet atexit _typing"),
    **_with(nothing, "_asyncio typing _opcode _symtable faulthandler _locale _stat _ctypes ctypes"),
    **_with(look, "math cmath _codecs binascii unicodedata _string zoneinfo _zoneinfo decimal _decimal _statistics"),
    **_with(look, "_functools _operator operator _bisect markupsafe yarl propcache _sre _hashlib _blake2 _sha _md5"),
    **_with(look, "zlib _bz2 _lzma _zstd _struct _hmac"),
    **_with(makes(look), "itertools _collections _csv"),
    **_with(_parses, "re"),
    **_with(_reads_arguments, "_json _pickle marshal orjson ujson msgspec pydantic_core jiter"),
    **_with(_changes_first, "_heapq"),
    **_with(_computes_arrays, "numpy"),
    # A driver's adapter says what it does to the server. Its own objects serve one connection, or never change.
    **_with(_changes_its_owner, "asyncpg psycopg_binary psycopg_c hiredis httptools aiohttp multidict frozenlist"),
    **_with(look, "sqlalchemy asyncpg.pgproto"),
}
_FUNCTIONS: dict[tuple[str, str], Effect] = {
    **{("builtins", name): effect for name, effect in _BUILTINS.items()},
    **{("_bisect", name): _changes_first for name in ("insort", "insort_left", "insort_right")},
    **{("_operator", name): _changes_first for name in "setitem delitem iadd iconcat ior iand isub imul".split()},
    **{("numpy", name): _changes_first for name in "copyto put putmask place fill_diagonal".split()},
    ("_struct", "pack_into"): lambda hook, owner, arguments, keywords: _changes_first(hook, None, arguments[1:], {}),
    ("_collections", "_count_elements"): _changes_first,
    ("_weakref", "_remove_dead_weakref"): nothing,
}


def _by_module(module: str) -> Effect | None:
    while module and module not in _MODULES:
        module = module.rpartition(".")[0]
    return _MODULES.get(module)


def effect_of_function(module: str, name: str) -> Effect | None:
    if module.startswith("numpy.random"):
        return None
    return _FUNCTIONS.get((module, name)) or _by_module(module)


# The methods of containers.


def _on_key(operation: Callable[[Any, Any, Hook], None]) -> Effect:
    def on_key(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        if arguments:
            operation(owner, arguments[0], hook)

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
    look(hook, None, arguments, {})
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
    _collects(hook, None, arguments, {})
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
        look(hook, None, arguments, keywords)

    return on_stream


def _close_stream(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    close_stream(owner, hook)


_EVERY_CONTAINER = {
    "__len__": _on_owner(READ_SIZE),
    "__contains__": _on_key(containers.test_membership),
    "__getitem__": _on_key(containers.read_item),
    "__setitem__": _set_item,
    "__delitem__": _on_key(containers.delete_item),
    **_with(makes(_on_owner(READ_ALL)), "copy __copy__ __iter__ __reversed__"),
    **_with(_shows, "__repr__ __str__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __reduce__ __reduce_ex__ __sizeof__"),
}
_METHODS: dict[int, dict[str, Effect]] = {
    DICT: {
        "get": _on_key(_get),
        "setdefault": _on_key(_set_default),
        "pop": _on_key(_pop_key),
        "update": _update,
        **_with(nothing, "keys values items"),  # a view reads its dict when it is used
        **_with(makes(_looks_at_its_owner), "__or__"),
    },
    LIST: {
        "append": _append,
        "extend": _extend,
        **_with(_on_owner(READ_ITEMS), "count"),
        **_with(_looks_at_its_owner, "index find rfind decode startswith endswith hex partition split __add__"),
    },
    SET: {
        "add": _on_key(_add_to_set),
        "discard": _on_key(_discard),
        "remove": _on_key(containers.delete_item),
        "update": _update_set,
        **_with(_on_owner(READ_ITEMS), "issubset issuperset isdisjoint"),
        **_with(makes(_on_owner(READ_ITEMS)), "union intersection difference symmetric_difference"),
    },
    STREAM: {
        **_with(_on_stream(APPEND), "write writelines"),
        **_with(_on_stream(READ_ALL), "getvalue getbuffer tell"),
        **_with(_close_stream, "close __exit__"),
        **_with(nothing, "flush __enter__ fileno isatty readable writable seekable"),
    },
}
_OF_EVERY_OBJECT = {
    "__getattribute__": _getattr,
    **_with(_setattr, "__setattr__ __delattr__"),
    **_with(
        nothing, "__init_subclass__ __subclasshook__ __subclasses__ mro __instancecheck__ __subclasscheck__ __get__"
    ),
    **_with(nothing, "__hash__ __class_getitem__ __call__ cache_info with_traceback"),
    "__new__": makes(nothing),
}
_CHANGE_AN_ARRAY = "fill sort put resize itemset partition setfield byteswap setflags".split()


def class_in_c(kind: type, name: str) -> type:
    """The base that has this method written in C."""
    return next((each for each in mro_of(kind) if id(type(names_in(each).get(name))) in _C_METHODS), kind)


def effect_of_method(owner: Any, name: str) -> Effect | None:
    kind = type(owner)
    sort = sort_of(kind)
    if name in _OF_EVERY_OBJECT:
        return _OF_EVERY_OBJECT[name]
    if is_a(owner, type):  # a class method, such as `dict.fromkeys`
        return _by_module(module_of_class(owner)) if module_of_class(owner) != "builtins" else makes(look)
    base = class_in_c(kind, name)
    if sort in (DICT, LIST, SET):
        return _METHODS[sort].get(name) or _EVERY_CONTAINER.get(name) or _changes_its_owner
    if sort == STREAM:
        return _METHODS[STREAM].get(name) or _on_stream(WRITE_ALL)
    if name_of(kind) == "ufunc" and name == "at":
        return _changes_first
    if sort == ARRAY:
        return _changes_its_owner if name in _CHANGE_AN_ARRAY or name.startswith(("__i", "__set")) else _computes_arrays
    if issubclass(kind, str | bytes):
        return _shows if name.startswith(("format", "__mod")) else makes(look) if "split" in name else look
    if module_of_class(base) == "builtins" and sort in (CONSTANT, TUPLE, VIEW):
        return _varies if name.endswith(("send", "throw", "close")) else _looks_at_its_owner
    if base is object or (sort == PYTHON and name == "__init__"):
        return _reads_its_attributes if name.startswith(("__reduce", "__getstate")) else nothing
    if sort == ITERATOR and module_of_class(base) in ("builtins", "itertools"):
        return _looks_at_its_owner
    effect = _by_module(module_of_class(base))
    if sort in (OPAQUE, ITERATOR) and (effect in (look, _reads_arguments) or "random" in module_of_class(base)):
        # A hash, a compressor or a generator of numbers has state of its own, whatever its module's functions do.
        return _looks_at_its_owner if name in _ONLY_READ else _changes_its_owner
    if effect is _changes_its_owner and name in _ONLY_READ:
        return _looks_at_its_owner
    return effect


_C_METHODS = ids_of(
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.BuiltinFunctionType,
)
_ONLY_READ = "digest hexdigest copy get getall getone items keys values getstate __contains__ __getitem__ union".split()
