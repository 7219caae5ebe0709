"""The hook of a call. A Python function is made watched. For one written in C, a table says what it touches.

C code that no table names reads and writes whatever it is handed, and all that this contains. It also reads the
process's own state.
"""

from __future__ import annotations

import builtins
import contextvars
import functools
import operator
import sys
import threading
import types
import weakref
from collections.abc import Mapping, Sequence
from inspect import CO_GENERATOR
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
    qualname_of,
    stored_attribute,
    stored_text,
)
from . import containers, files, futures, lifetimes, process_state, unwatched_python
from .attributes import read_path
from .callbacks import Reach, reach_of
from .classes import remember
from .containers import look_at, touch_deeply
from .effects import Effect, effect_of_function, look, looks_inside, makes
from .instrument import (
    GENERATOR,
    REFUSED,
    UNWATCHED,
    WATCHED,
    code_kinds,
    discover,
    discover_attribute,
    meet_type,
    watch_function,
)
from .keys import token_of
from .known import is_a_drivers
from .log import (
    INSERT,
    PLAIN,
    READ,
    READ_ALL,
    WORLD,
    WRITE_ALL,
    Hook,
    awaited,
    hook_for,
    is_skipped,
    note_named,
    note_read,
    note_write,
    state,
)
from .methods import class_in_c, effect_of_method
from .sorts import CONSTANT, ITERATOR, LIST, PYTHON, TUPLE, sort_of

_FUNCTION, _METHOD, _BUILTIN = types.FunctionType, types.MethodType, types.BuiltinFunctionType
_UNBOUND = ids_of(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_CACHE = type(functools.lru_cache(len))
_NO_KEYWORDS: Mapping[str, Any] = types.MappingProxyType({})
_GETTERS = ids_of(operator.attrgetter, operator.itemgetter, operator.methodcaller)
# The scheduler knows what these modules' unwatched functions do, so a loop that calls them may still be polling.
_WAITING_MODULES = (
    "asyncgraph",
    "threading",
    "asyncio",
    "concurrent",
    "trio",
    "sniffio",
    "selectors",
    "posixpath",
    "typing",
    "enum",
)
_current_thread = threading.current_thread
_effects: dict[Any, Effect] = {}  # a class is in a key by its id


@hook_for("call")
class Call(Hook):
    """`details` has the expression of each operand, and the names of the keyword arguments among them."""

    __slots__ = ()
    may_call_python = True

    def __getitem__(self, operands: tuple[Any, ...]) -> None:
        if state.is_special and is_skipped(self):
            return
        function = operands[0]
        kind = type(function)
        if kind is _METHOD:
            if type(function := function.__func__) is _FUNCTION and code_kinds.get(id(function.__code__)) == WATCHED:
                return
        elif kind is _FUNCTION:
            if code_kinds.get(id(function.__code__)) == WATCHED:
                return
        elif id(function) in _HARMLESS:
            return
        elif len(operands) == 2 and id(type(operands[1])) in PLAIN:  # it has no argument, or a number or a text
            if id(function) in _ONLY_USE_THEIR_ARGUMENT:
                return
            if kind is _BUILTIN and _effects.get((id(type(function.__self__)), function.__name__, False)) is look:
                return
        self.note_safely(operands)

    def note(self, operands: tuple[Any, ...]) -> None:
        function = operands[0]
        kind = type(function)
        if kind is _METHOD and type(function.__func__) is _FUNCTION:
            _call_python(self, function.__func__, operands)
            return
        expressions, names = self.details
        if kind is _BUILTIN:
            owner = function.__self__
            if owner is builtins:
                effect = _effects.get(("builtins", function.__name__))
            elif id(type(owner)) in _COMMON_OWNERS:
                effect = _effects.get((id(type(owner)), function.__name__, False))
            else:
                effect = None
            if effect is not None and not names:  # the short way for most calls of C code
                effect(self, None if owner is builtins else owner, operands[1 : len(expressions)], _NO_KEYWORDS)
                return
        if names:
            call(self, operands[0], operands[1 : -len(names)], dict(zip(names, operands[-len(names) :], strict=True)))
        else:
            call(self, operands[0], operands[1 : len(expressions)], _NO_KEYWORDS)


_HARMLESS = ids_of(isinstance, issubclass, id, callable, ord, chr)
_ONLY_USE_THEIR_ARGUMENT = ids_of(str, int, float, bool, type, len)
_COMMON_OWNERS = ids_of(str, bytes, dict, list, set, tuple)


@hook_for("call with stars")
class CallWithStars(Hook):
    __slots__ = ()
    may_call_python = True

    def note(self, operands: tuple[Any, ...]) -> None:
        function, arguments, *keywords = operands
        if type(arguments) is not tuple:
            look_at(arguments, self)
        given = tuple(arguments) if type(arguments) is tuple or type(arguments) is list else ()
        call(self, function, given, keywords[0] if keywords and type(keywords[0]) is dict else _NO_KEYWORDS)


def _call_python(hook: Hook, function: types.FunctionType, arguments: Sequence[Any]) -> None:
    kind = watch_function(function)
    if kind == GENERATOR:
        awaited.append((hook, None))
    elif kind == REFUSED:
        state.listener.unseen.note_refused(function)
        _touch_all(hook, None, arguments, _NO_KEYWORDS)
    elif kind == UNWATCHED:  # it may call what it is given
        state.changes += not stored_text(function, "__module__").startswith(_WAITING_MODULES)
        if function.__code__.co_flags & CO_GENERATOR:
            awaited.append((hook, None))
        if function is _current_thread:
            state.listener.thread_identified()
        for each in arguments:
            if callable(each):
                discover(each)
        unwatched_python.note_call(hook, function, arguments)


def call(hook: Hook, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    kind = type(function)
    if issubclass(kind, _BUILTIN) or kind is types.MethodWrapperType:  # some bound methods have a subclass
        owner = function.__self__
        if owner is None or is_a(owner, types.ModuleType):
            _call_function(hook, function, arguments, keywords)
        else:
            _call_method(hook, owner, function.__name__, arguments, keywords)
    elif kind is _FUNCTION:
        _call_python(hook, function, [function, *arguments, *keywords.values()])
    elif kind is _METHOD:
        call(hook, function.__func__, (function.__self__, *arguments), keywords)
    elif issubclass(kind, type):
        _construct(hook, function, arguments, keywords)
    elif id(kind) in _UNBOUND:
        if arguments:
            _call_method(hook, arguments[0], function.__name__, arguments[1:], keywords)
    elif kind is types.GenericAlias:
        call(hook, function.__origin__, arguments, keywords)
    elif kind is functools.partial:
        containers.look_at(function.keywords, hook)
        call(hook, function.func, (*function.args, *arguments), {**function.keywords, **keywords})
    elif kind is _CACHE:
        _call_cached(hook, function, arguments, keywords)
    elif id(kind) in _GETTERS:
        _call_getter(hook, function, arguments)
    elif kind is weakref.CallableProxyType:  # what it stands for cannot be asked
        note_named(WORLD, None, WRITE_ALL, hook)
    elif type(method := class_attribute(kind, "__call__")) is _FUNCTION:
        meet_type(kind)
        _call_python(hook, method, [*arguments, *keywords.values()])
    elif name_of(kind) == "ufunc" and is_written_in_c(kind):  # NumPy's: what follows its inputs is written
        outputs = {"out": arguments[function.nin :]} if len(arguments) > function.nin else {}
        _call_function(hook, function, arguments[: function.nin], {**keywords, **outputs})
    elif kind is weakref.ref:
        if not is_library(hook.function.file):
            lifetimes.follow(function, hook)
    else:  # a function that Cython or NumPy has made, for one
        _call_function(hook, function, arguments, keywords)


def _call_function(hook: Hook, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    kind = type(function)
    module = (is_written_in_c(kind) and stored_text(function, "__module__")) or module_of_class(kind)
    key = module, stored_text(function, "__qualname__") or stored_text(function, "__name__")
    if key not in _effects:
        _effects[key] = _complete(_SPECIAL.get(key) or files.effect_of(*key) or effect_of_function(*key), module)
    _effects[key](hook, None, arguments, keywords)


def _call_method(hook: Hook, owner: Any, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    kind = type(owner)
    subject = owner if issubclass(kind, type) else kind
    effect = _effects.get(key := (id(subject), name, subject is owner))
    if effect is None:
        base = class_in_c(subject, name)
        module = module_of_class(base) if is_written_in_c(base) else "builtins"
        known = futures.effect_of(kind, name) or effect_of_method(owner, name)
        effect = _complete(known, module)
        if name == "cursor" and (
            is_a_drivers(module) or module == "sqlite3"
        ):  # or it would be taken for the last cursor that had its id
            effect = makes(effect)
        remember(subject, _effects, key, effect)
    if kind is contextvars.ContextVar and name == "set":
        state.listener.thread_identified()
    if kind is contextvars.Context:  # one thread at a time can be in it, and may set its variables
        (note_write if name == "run" else note_read)(owner, None, WRITE_ALL if name == "run" else READ_ALL, hook)
    if name == "run" and kind is contextvars.Context and arguments:
        call(hook, arguments[0], arguments[1:], keywords)
    else:
        effect(hook, owner, arguments, keywords)


def _touch_all(hook: Hook, owner: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.note_outside_change()
    state.listener.runs_unwatched(hook)
    process_state.read_all(hook)
    handed = [*arguments, *keywords.values()]
    touch_deeply([owner, *handed], hook, writes=True)
    for each in handed:
        files.change_if_a_path(each, hook)
    if any(callable(each) and reach_of(each) == Reach.ANYTHING for each in handed):
        note_named(WORLD, None, WRITE_ALL, hook)


def _complete(known: Effect | None, module: str) -> Effect:
    """Python's own C code calls back only what it is handed, or a special method, and those have been discovered."""
    package = module.partition(".")[0]
    is_pythons = package in sys.stdlib_module_names and package.lstrip("_") != "ctypes"
    if known is not None and is_pythons:
        return known
    is_unknown = not is_pythons and (known is None or package.lstrip("_") == "ctypes")

    def effect(hook: Hook, owner: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        (known or _touch_all)(hook, owner, arguments, keywords)
        if is_unknown and _is_a_driver(package):
            note_named(("server", package), None, WRITE_ALL, hook)
            state.listener.doubt(f"{package} is a database driver that has no adapter, so its statements were not seen")
        elif is_unknown:
            state.listener.assume(f"the C code that {package} runs shares nothing but the objects that it is handed")
        state.listener.may_call_back()

    return effect


def _is_a_driver(package: str) -> bool:
    """A DB-API module says so by its `apilevel`. Its C code may be in a module such as `_duckdb`."""
    modules = [sys.modules.get(name) for name in (package, package.lstrip("_"), package.lstrip("_").replace("_", "."))]
    return package == "apsw" or any(type(each) is types.ModuleType and "apilevel" in vars(each) for each in modules)


def _construct(hook: Hook, kind: type, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    plan = _effects.get(id(kind)) or remember(kind, _effects, id(kind), _plan_construction(kind))
    sort_of(kind)
    plan(hook, kind, arguments, keywords)


def _plan_construction(kind: type) -> Effect:
    is_in_python = [is_a(class_attribute(kind, name), _FUNCTION | staticmethod) for name in ("__new__", "__init__")]
    if type(class_attribute(type(kind), "__call__")) is _FUNCTION or is_in_python[0]:
        return _expect_if_plain  # it may return an old object, and `object.__new__` says when it does not
    if is_in_python[1]:
        return _expect
    base = next(filter(is_written_in_c, mro_of(kind)))
    module, name = module_of_class(base), qualname_of(base)
    special = files.effect_of(module, name) if module != "posix" else None
    special = special or (effect_of_function(module, name) if module == "builtins" else None)
    if special is not None and (kind is base or module != "builtins"):
        return _without_its_class(special)
    if sort_of(kind) == PYTHON or kind is functools.partial:
        return _make_holder
    # A lazy iterator reads its sources when it is advanced. A container or a value copies from them now.
    is_shallow = sort_of(kind) in (ITERATOR, LIST) or module == "operator"
    return makes(_without_its_class(look if is_shallow else looks_inside))


def _without_its_class(effect: Effect) -> Effect:
    return lambda hook, kind, arguments, keywords: effect(hook, None, arguments, keywords)


def _expect(hook: Hook, kind: type, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.expected = id(kind), hook


def _expect_if_plain(hook: Hook, kind: type, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.expected = None


def _make_holder(hook: Hook, kind: type, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """It keeps what it is given, and looks at none of it."""
    awaited.append((hook, None))
    for each in arguments:
        if callable(each):
            discover(each)


def _call_cached(hook: Hook, cached: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """`functools.lru_cache`. Only afterwards is it known whether the call filled an entry."""
    discover(wrapped := stored_attribute(cached, "__wrapped__"))
    token, misses = token_of((*arguments, *keywords.values())), cached.cache_info().misses
    note_read(cached, token, READ, hook)
    is_a_librarys = containers.is_a_librarys(wrapped)

    def then(result: Any, hook: Hook) -> None:
        if cached.cache_info().misses != misses:
            # If it has no identity to compare, it matters to nobody who worked the result out first.
            is_plain = sort_of(type(result)) in (CONSTANT, TUPLE)
            if not is_plain or not is_a_librarys:
                note_write(cached, token, INSERT, hook)

    awaited.append((hook, then))


def _call_getter(hook: Hook, getter: Any, arguments: Sequence[Any]) -> None:
    for owner in arguments[:1]:
        names = getter.__reduce__()[1]
        if type(getter) is operator.itemgetter:
            for key in names:
                containers.read_item(owner, key, hook)
        elif type(getter) is operator.attrgetter:
            for name in names:
                read_path(hook, owner, name.split("."))
        else:
            if names and type(names[0]) is str:
                discover_attribute(type(owner), names[0])
            touch_deeply([owner, getter], hook, writes=True, trusts_methods=True, advances=True)


def _run_code(hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """`exec` and `eval` run code that has no hooks. A library's is taken to use only the names that it is given."""
    state.changes += 1
    state.listener.runs_unwatched(hook)
    namespaces = [each for each in arguments[1:] if each is not None]
    if not (namespaces and is_library(hook.function.file)):
        note_named(WORLD, None, WRITE_ALL, hook)
    for each in namespaces:
        containers.change(each, hook)


def _call_first(hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    if arguments:
        call(hook, arguments[0], arguments[1:], keywords)


def _seeds_numpy(hook: Hook, owner: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """The other functions of `numpy.random` are bound methods of this generator."""
    _touch_all(hook, vars(sys.modules["numpy.random.mtrand"])["_rand"], arguments, keywords)


def _identifies(hook: Hook, owner: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.thread_identified()


_SPECIAL: dict[tuple[str, str], Effect] = {
    ("builtins", "exec"): _run_code,
    ("builtins", "eval"): _run_code,
    ("_operator", "call"): _call_first,
    **{
        (module, name): _seeds_numpy
        for module in ("numpy.random", "numpy.random.mtrand")
        for name in ("seed", "sample", "ranf", "set_bit_generator")
    },
    ("_thread", "get_ident"): _identifies,
    ("_thread", "get_native_id"): _identifies,
}
