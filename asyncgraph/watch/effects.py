"""The tables that say what functions written in C touch. Each row narrows the rule in `calls.py`."""

from __future__ import annotations

import collections
import functools
import re
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import ids_of, is_a
from .attributes import alias_dict, read_attribute, write_attribute
from .callbacks import CHANGING_OPERATORS, Reach, reach_of
from .containers import (
    array_attribute,
    called_by_c,
    change,
    compare_with,
    copy_from,
    look_at,
    look_inside,
    read_item,
    touch_deeply,
)
from .instrument import discover, discover_attribute
from .log import (
    APPEND,
    PLAIN,
    READ_ALL,
    READ_ITEMS,
    READ_SIZE,
    WORLD,
    WRITE_ALL,
    Action,
    Hook,
    awaited,
    fresh,
    mark_of,
    note_named,
    note_read,
    state,
)
from .process_state import change_unseen, read_module, read_stream_name, read_warnings, settings_of
from .sorts import ARRAY, CONSTANT, ITERATOR, PYTHON, STREAM, VIEW, sort_of
from .streams import ask_if_open, use_stream

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
Effect = Callable[[Hook, Any, Arguments, Keywords], None]  # given the hook, the method's owner, and the arguments

_EXACT = ids_of(int, str, bytes)
_SEQUENCES = ids_of(list, tuple)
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
                called_by_c(each, (*arguments, *keywords.values()), hook)


def _copies(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """As `dict`, which reads the pairs in its argument too."""
    for each in arguments:
        copy_from(each, hook)


def looks_inside(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """It may compare, add or test the items that it is handed."""
    look(hook, owner, arguments, keywords)
    touch_deeply((owner, *arguments, *keywords.values()), hook, False, trusts_methods=True, advances=True)


def reads(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    touch_deeply([owner, *arguments, *keywords.values()], hook, writes=False)


def reads_its_attributes(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """As `__reduce__` does. Whoever copies or pickles what it returns then reads that."""
    alias_dict(owner)
    note_read(owner, None, READ_ITEMS, hook)
    look_at(owner, hook)


def reads_arguments(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    touch_deeply([*arguments, *keywords.values()], hook, writes=False)


def shows(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in (owner, *arguments, *keywords.values()):
        if id(type(each)) not in PLAIN:
            look_inside(each, hook, orders_dicts=True)


def varies(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """It touches no state that a step can race on, but a loop that calls it is not just polling."""
    state.note_outside_change()
    look(hook, owner, arguments, keywords)


def changes_its_owner(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if owner is None and arguments:  # Cython's methods are plain functions
        owner, arguments = arguments[0], arguments[1:]
    change(owner, hook)
    look(hook, None, arguments, keywords)


def looks_at_its_owner(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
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


def reduces(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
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
    is_by_python = (key := keywords.get("key")) is not None and reach_of(key) == Reach.WATCHED
    (look if is_by_python else looks_inside)(hook, owner, arguments, keywords)


def collects(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in arguments:
        if id(type(each)) not in PLAIN:
            look_at(each, hook, READ_ITEMS)


def gets_attribute(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    operands = arguments if owner is None else (owner, *arguments)
    if len(operands) > 1 and type(operands[1]) is str:
        read_attribute(hook, operands[0], operands[1])


def sets_attribute(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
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


def _lists_attributes(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    for each in arguments:
        note_read(vars(each) if type(each) is types.ModuleType else each, None, READ_ITEMS, hook)


def _imports(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if arguments and type(arguments[0]) is str:
        read_module(arguments[0], hook)


def _warns(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    read_warnings(hook)


def _input(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    _print(hook, None, arguments, {})
    look_at(read_stream_name("stdin", hook), hook)
    state.note_outside_change()


def _on_settings(module: str, action: Action) -> Effect:
    def on_settings(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        note_named(settings_of(module), None, action, hook)
        (varies if module != "sys" else nothing)(hook, owner, arguments, keywords)

    return on_settings


def _changes_a_setting(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Such as the time zone or the locale, which the C code of any module may read."""
    state.note_outside_change()
    if not (hook.name.endswith("setlocale") and (len(arguments) < 2 or arguments[1] is None)):  # that only asks
        note_named(WORLD, None, WRITE_ALL, hook)


def _registers(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    nothing(hook, owner, arguments, keywords)
    change_unseen(hook)


def _iter(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if len(arguments) == 1 and sort_of(type(arguments[0])) not in (ITERATOR, STREAM, PYTHON):
        look_at(arguments[0], hook)
        awaited.append((hook, None))
    else:
        nothing(hook, owner, arguments, keywords)
        for each in arguments[:1]:
            if sort_of(type(each)) == STREAM:
                ask_if_open(each, hook)


def _gets_item(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if len(arguments) == 2:
        read_item(arguments[0], arguments[1], hook)


def _next(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    look(hook, owner, arguments[:1], {})


def _print(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    shows(hook, None, arguments, {})
    stream = read_stream_name("stdout", hook) if keywords.get("file") is None else keywords["file"]
    if sort_of(type(stream)) == STREAM:
        use_stream(stream, APPEND, hook)
    else:
        for name in ("write", "flush"):
            read_attribute(hook, stream, name)


def changes_first(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    if arguments:
        change(arguments[0], hook)
        looks_inside(hook, None, arguments, keywords)


def _on_a_sorted_list(changes: bool) -> Effect:
    """As the functions of `heapq` and `bisect`, which compare an item, or the list's last, with some of the others."""

    def on_a_sorted_list(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        items, *others = (*arguments, *keywords.values(), None)
        look(hook, None, arguments, keywords)
        for each in (*others, *(list.__getitem__(items, slice(-1, None)) if is_a(items, list) else ())):
            compare_with(items, each, hook)
        if changes:
            change(items, hook)

    return on_a_sorted_list


def computes_arrays(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
    reads(hook, owner, arguments, keywords)
    later = arguments[1 if sort_of(type(owner)) == ARRAY else 2 :]  # any of these may be the output
    if "out" in keywords or later:
        touch_deeply([keywords.get("out"), *later], hook, writes=True)
    handed = [owner, *arguments, *keywords.values()]
    handed += [item for each in handed if id(type(each)) in _SEQUENCES for item in each if id(type(item)) not in PLAIN]
    if not any(map(_may_hide_an_array, handed)):
        awaited.append((hook, functools.partial(_note_if_new, set(map(id, handed)))))


def _may_hide_an_array(thing: Any) -> bool:
    """`np.asarray` and the like can return an old array that such an object holds."""
    kind = type(thing)
    if sort_of(kind) == ARRAY:
        return bool(getattr(array_attribute(thing, "dtype"), "hasobject", True))
    return id(kind) not in PLAIN and id(kind) not in _SEQUENCES and sort_of(kind) != CONSTANT


def _note_if_new(handed: set[int], result: Any, hook: Hook) -> None:
    if sort_of(type(result)) == ARRAY and array_attribute(result, "base") is None and id(result) not in handed:
        fresh[id(result)] = hook


def rows(effect: Effect, names: str) -> dict[str, Effect]:
    return dict.fromkeys(names.split(), effect)


_BUILTINS = {
    **rows(nothing, "isinstance issubclass id callable type super object property classmethod staticmethod globals"),
    **rows(nothing, "locals __build_class__ slice range aiter anext"),
    "dir": _lists_attributes,
    "__import__": _imports,
    **rows(look, "abs bin chr divmod hex oct ord pow round int float complex bytes tuple memoryview hash compile"),
    "dict": makes(_copies),
    **rows(makes(look), "list bytearray enumerate zip map filter reversed"),
    **rows(makes(collects), "set"),
    **rows(collects, "frozenset"),
    **rows(_first(READ_SIZE), "len bool"),
    **rows(reduces, "sum min max any all"),
    **rows(makes(reduces), "sorted"),
    **rows(shows, "str repr ascii format"),
    **rows(gets_attribute, "getattr hasattr"),
    **rows(sets_attribute, "setattr delattr"),
    "vars": _vars,
    "iter": _iter,
    "next": _next,
    "print": _print,
    "input": _input,
}
# By the start of a module's name. These hold for its functions, and for the methods of its classes.
_MODULES: dict[str, Effect] = {
    **rows(varies, "time posix nt select _socket _ssl _signal _uuid resource gc fcntl _posixsubprocess pwd grp"),
    **rows(varies, "datetime _datetime termios _multiprocessing psutil _sqlite3 sqlite3 _tracemalloc"),
    **rows(nothing, "sys _thread _queue _contextvars _weakref weakref _abc _imp greenlet atexit _typing"),
    **rows(nothing, "_asyncio typing _opcode _symtable faulthandler _locale _stat _ctypes ctypes"),
    **rows(look, "math cmath _codecs binascii unicodedata _string zoneinfo _zoneinfo decimal _decimal _statistics"),
    **rows(look, "markupsafe yarl propcache _sre _hashlib _blake2 _sha _md5"),
    **rows(look, "zlib _bz2 _lzma _zstd _struct _hmac"),
    **rows(looks_inside, "_functools _operator operator"),
    **rows(makes(look), "itertools"),
    **rows(makes(_copies), "_collections"),
    "_bisect": _on_a_sorted_list(changes=False),
    "_heapq": _on_a_sorted_list(changes=True),
    "_warnings": _warns,
    **rows(_parses, "re"),
    **rows(reads_arguments, "_json _pickle marshal orjson ujson msgspec pydantic_core jiter"),
    **rows(computes_arrays, "numpy"),
    # A driver's adapter says what it does to the server. Its own objects serve one connection, or never change.
    **rows(changes_its_owner, "asyncpg psycopg_binary psycopg_c hiredis httptools aiohttp multidict frozenlist"),
    **rows(look, "sqlalchemy asyncpg.pgproto psycopg2 MySQLdb _mysql"),
}
_FUNCTIONS: dict[tuple[str, str], Effect] = {
    **{("builtins", name): effect for name, effect in _BUILTINS.items()},
    **{("_bisect", name): _on_a_sorted_list(changes=True) for name in ("insort", "insort_left", "insort_right")},
    **{("_operator", name): changes_first for name in CHANGING_OPERATORS},
    **{("_csv", name): makes(nothing) for name in ("reader", "writer")},
    **{("numpy", name): changes_first for name in "copyto put putmask place fill_diagonal".split()},
    ("_struct", "pack_into"): lambda hook, owner, arguments, keywords: changes_first(hook, None, arguments[1:], {}),
    ("_operator", "getitem"): _gets_item,
    ("_collections", "_count_elements"): changes_first,
    ("_contextvars", "copy_context"): makes(nothing),
    ("_weakref", "_remove_dead_weakref"): nothing,
}


# These modules keep settings for the whole process. Their other functions are taken to change those.
_ONLY_READ_SETTINGS = {
    "sys": r"_?get|is|_current|exc_info|exception|exit|intern|audit|set_asyncgen|set_coroutine|settrace|setprofile",
    "time": r"(?!tzset|clock_settime)",
    "gc": r"get|is",
    "resource": r"get",
    "_signal": r"get|valid|strsignal|default|pthread_sigmask",
    "_locale": r"get|localeconv|nl_langinfo|str",
    "_socket": r"(?!set)",
}
_SETTERS = re.compile("tzset|setlocale|setdefaulttimeout|setrecursionlimit|set_int_max_str_digits")
_REGISTRARS = re.compile("(un)?register($|_)|field_size_limit")
_READERS = {module: re.compile(pattern) for module, pattern in _ONLY_READ_SETTINGS.items()}


def effect_of_module(module: str) -> Effect | None:
    while module and module not in _MODULES:
        module = module.rpartition(".")[0]
    return _MODULES.get(module)


def effect_of_function(module: str, name: str) -> Effect | None:
    if module.startswith("numpy.random") or (module.startswith("numpy") and name == "fromfile"):
        return None
    if module in _READERS and _SETTERS.match(name):
        return _changes_a_setting
    if module in ("_codecs", "_csv", "_sqlite3") and _REGISTRARS.match(name):
        return _registers
    if module in _READERS:
        return _on_settings(module, READ_ALL if _READERS[module].match(name) else WRITE_ALL)
    return _FUNCTIONS.get((module, name)) or effect_of_module(module)
