"""Gives functions their watched code, just before they are first called, and gives them back their own at the end.

Rewriting every loaded function would take many seconds. So the hooks *discover* what is about to run: the function of a
call, the property behind an attribute, the special methods of an operand's class, a callback that is handed to C.
"""

from __future__ import annotations

import reprlib
from functools import partial
from gc import get_objects, get_referents
from hashlib import blake2b
from inspect import CO_GENERATOR, CO_OPTIMIZED
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any
from weakref import ref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import (
    class_attribute,
    ids_of,
    is_descriptor,
    is_made_at_run_time,
    module_of_class,
    mro_of,
    names_in,
    stored_attribute,
)
from ..runtime.clock import overhead
from .classes import forget_classes, remember
from .known import is_watched, known
from .log import HOOK_KINDS, Function, Hook, awaited, hooks_off, release_numbers
from .rewrite import Rewritten, rewrite

# A function is *refused* if its rewritten code could not be verified. It runs as it was written.
WATCHED, GENERATOR, UNWATCHED, REFUSED = range(4)

code_kinds: dict[int, int] = {}  # by the id of each code object that needs nothing more
functions_of: dict[int, Function] = {}  # by the id of watched code
substitutes: dict[tuple[str, str, int], CodeType] = {}  # code with a fix applied, while that is being checked
met_types: dict[int, None] = {}
_watched: dict[str, dict[tuple[int, int], CodeType]] = {}  # by file, then by the ids of the original and its globals
_alive: dict[int, ref[CodeType]] = {}  # the code in `code_kinds`
_gone: list[Function] = []  # whose code has been freed
_swapped: dict[int, ref[FunctionType]] = {}
_taken_out: dict[int, CodeType] = {}  # for some of those, the watched code that they are without for now
_WRAPPED = ("__func__", "func", "fget", "fset", "fdel", "__wrapped__", "wrapped")
_OF_REPRLIB = vars(reprlib)
_METHODS = ids_of(FunctionType, staticmethod, classmethod)
_RARELY_CALLED = ("__init_subclass__", "__class_getitem__", "__set_name__", "__annotate_func__", "__annotate__")
_FREED_BEFORE_TIDYING = 200  # functions


class Rewrites:
    """What another process has worked out, or will want. Only a server that forks keeps these."""

    are_kept = False
    by_digest: dict[bytes, Rewritten | str] = {}  # noqa: RUF012


class Inherits(Hook):
    """Stands for a hard and a soft hook, in a function whose accesses are soft only when a soft one calls it."""

    __slots__ = ("twins",)
    twins: tuple[Any, Any]

    def __getitem__(self, operands: Any) -> None:
        self.twins[self.function.is_soft][operands]


def _rewritten(code: CodeType, told: tuple[str, ...] | None) -> Rewritten | str:
    if not Rewrites.are_kept:
        return rewrite(code, told)
    # The digest covers all that rewriting reads, so that code is never given another's instructions.
    constants = [each.co_name if type(each) is CodeType else type(each) is tuple and each for each in code.co_consts]
    names = code.co_name, code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars, told
    counts = code.co_flags, code.co_argcount, code.co_kwonlyargcount, code.co_firstlineno, code.co_stacksize
    key = blake2b(repr((code.co_code, code.co_linetable, code.co_exceptiontable, constants, names, counts)).encode())
    if (digest := key.digest()) not in Rewrites.by_digest:
        Rewrites.by_digest[digest] = rewrite(code, told)
    return Rewrites.by_digest[digest]


def _note_kind(code: CodeType, kind: int) -> None:
    code_kinds[id(code)], _alive[id(code)] = kind, ref(code, partial(_code_freed, id(code)))


def _code_freed(identity: int, reference: Any) -> None:
    del code_kinds[identity], _alive[identity]
    if identity in functions_of:
        _gone.append(functions_of.pop(identity))


def watched_code(code: CodeType, globals_: dict[str, Any]) -> CodeType:
    """The same code if it is not to be watched, cannot be, or is watched already."""
    if id(code) in code_kinds:
        return code
    if (found := _watched.get(code.co_filename, {}).get((id(code), id(globals_)))) is not None:
        return found
    module = dict.get(globals_, "__name__")
    module = module if type(module) is str else ""
    if not is_watched(module, code.co_qualname, code.co_filename == "<string>"):
        _note_kind(code, UNWATCHED)
        return code
    new = _with_hooks(code, module, globals_)
    if new is not code and code.co_flags & CO_OPTIMIZED:  # the top level of a module or a class runs once
        _watched.setdefault(code.co_filename, {})[id(code), id(globals_)] = new
    return new


def gives_a_path(code: CodeType) -> bool:
    """Whether `files.py` is told its result. Since Python 3.15, a path's `__fspath__` is its `__str__`."""
    return code.co_name == "__fspath__" or code.co_qualname == "PurePath.__str__"


def _with_hooks(original: CodeType, module: str, globals_: dict[str, Any]) -> CodeType:
    code = substitutes.get((original.co_filename, original.co_qualname, original.co_firstlineno), original)
    meaning = known(module, code.co_qualname)
    told = code.co_varnames[:1] if gives_a_path(code) else None
    result = _rewritten(code, told if meaning is None else meaning.variables)
    if type(result) is not Rewritten:
        _note_kind(original, REFUSED)
        return original
    function = Function(code.co_filename, module, code.co_qualname, id(globals_))
    function.rule, function.is_soft, function.original = meaning, meaning is not None and meaning.is_soft, original
    made = [HOOK_KINDS[spec.kind](function, *spec) for spec in result.hooks]
    _link(made)
    if meaning is not None and meaning.is_soft:
        for hook in made:
            hook.is_soft = True
    elif meaning is not None:
        made = _with_soft_twins(function, made, [HOOK_KINDS[spec.kind](function, *spec) for spec in result.hooks])
    # The functions of a library's module or class are many, and are left until they are called.
    is_lazy = not code.co_flags & CO_OPTIMIZED and is_library(code.co_filename)
    constants = [
        watched_code(each, globals_) if type(each) is CodeType and not is_lazy else each for each in code.co_consts
    ]
    new = result.applied_to(code, (*constants, None, awaited, *made))
    functions_of[id(new)] = function
    _note_kind(new, GENERATOR if code.co_flags & CO_GENERATOR else WATCHED)
    return new


def _link(made: list[Hook]) -> None:
    """Some hooks name another of their function's by its number."""
    for hook in made:
        if hook.kind == "returned":
            hook.details = made[hook.details]
        elif hook.kind.startswith("set ") and hook.details[1] is not None:
            hook.details = hook.details[0], made[hook.details[1]]


def _with_soft_twins(function: Function, hard: list[Hook], soft: list[Hook]) -> list[Hook]:
    _link(soft)
    both: list[Hook] = []
    for one, other in zip(hard, soft, strict=True):
        other.is_soft = True
        if one.kind in ("entered", "left", "made", "begin"):
            both.append(one)
        else:
            both.append(either := Inherits(function, one.kind, one.name, one.line, False, None))
            either.twins = one, other
    return both


def original_of(code: CodeType) -> CodeType:
    function = functions_of.get(id(code))
    return code if function is None else function.original


def watch_function(function: FunctionType) -> int:
    code = function.__code__
    if (kind := code_kinds.get(id(code))) is not None:
        return kind
    with hooks_off(), overhead():  # the library functions that rewriting calls may be watched themselves
        new = watched_code(code, function.__globals__)
        if new is not code:
            function.__code__ = new
            _swapped[id(function)] = ref(function, partial(_swapped.pop, id(function)))
    return code_kinds[id(new)]


def watch_the_users_functions() -> None:
    """All that are loaded, but for tests, which are many and which only pytest calls."""
    for each in get_objects():
        file = each.__code__.co_filename if type(each) is FunctionType else "<none>"
        if not (file.startswith("<") or is_library(file) or each.__name__.startswith("test")):
            watch_function(each)


def discover(thing: Any, depth: int = 0) -> None:
    """Watch the Python code that calling this object, or using it as a descriptor, would run."""
    kind = type(thing)
    if kind is FunctionType:
        if watch_function(thing) == UNWATCHED and depth < 4:  # such as a decorator of typing's or dataclasses'
            discover(stored_attribute(thing, "__wrapped__"), depth + 1)
            for inner in get_referents(*thing.__closure__ or ()) if thing.__globals__ is _OF_REPRLIB else ():
                discover(inner, depth + 1)  # `recursive_repr` does not say what it wraps
    elif kind is MethodType:
        discover(thing.__func__, depth + 1)
    elif kind is partial:
        for each in (thing.func, *thing.args, *thing.keywords.values()) if depth < 4 else ():
            discover(each, depth + 1)
    elif issubclass(kind, type):
        meet_type(thing)
    elif (
        thing is not None
        and depth < 4
        and not issubclass(kind, BuiltinFunctionType)
        and (callable(thing) or is_descriptor(thing))
    ):
        meet_type(kind)
        for name in _WRAPPED:
            discover(stored_attribute(thing, name), depth + 1)


def discover_attribute(kind: type, name: str) -> None:
    discover(class_attribute(kind, name))


def meet_type(kind: type) -> None:
    """Watch the special methods of a class, which operators and C code call with no hook in between."""
    if id(kind) in met_types:
        return
    remember(kind, met_types, id(kind), None)
    for base in mro_of(kind)[1:-1]:
        meet_type(base)
    # No other class can have any. Hooks use our own, whose generated methods must therefore get none.
    if is_made_at_run_time(kind) and not module_of_class(kind).startswith("asyncgraph."):
        for name, value in list(names_in(kind).items()):
            if type(name) is str and name.endswith("__") and id(type(value)) in _METHODS and name not in _RARELY_CALLED:
                discover(value)
        meet_type(type(kind))


def take_hooks_out() -> None:
    """Give every function its own code, until `put_hooks_back`. All that has been discovered stays known."""
    for identity, reference in list(_swapped.items()) if not _taken_out else ():
        if (function := reference()) is not None:
            _taken_out[identity], function.__code__ = function.__code__, original_of(function.__code__)


def put_hooks_back() -> None:
    for identity, code in _taken_out.items():
        function = _swapped[identity]() if identity in _swapped else None
        if function is not None and function.__code__ is original_of(code):
            function.__code__ = code
    _taken_out.clear()


def restore_all() -> None:
    """Give every function its own code back. The watched code is kept for the next time."""
    for reference in list(_swapped.values()):
        if (function := reference()) is not None:
            function.__code__ = original_of(function.__code__)
    _swapped.clear()
    _taken_out.clear()
    forget_classes()


def unwatch(function: FunctionType) -> None:
    """Let go of the watched code of a function that will not run again, such as a test."""
    pending = [_taken_out.pop(id(function), function.__code__)]
    function.__code__ = original_of(function.__code__)
    for code in pending:
        pending += [each for each in code.co_consts if type(each) is CodeType]
        _watched.get(code.co_filename, {}).pop((id(original_of(code)), id(function.__globals__)), None)


def tidy() -> None:
    """Between two runs, free what was kept for code that has gone, so that a long session does not grow."""
    for file in [file for file in _watched if file.startswith("<") and not file.startswith("<frozen")]:
        del _watched[file]  # generated code lasts as long as its functions do
    if len(_gone) > _FREED_BEFORE_TIDYING:
        forget_classes()
        while _gone:
            release_numbers(_gone.pop())


def set_substitutes(new: dict[tuple[str, str, int], CodeType]) -> None:
    if new != substitutes:
        restore_all()
        for file, _, _ in (*new, *substitutes):
            _watched.pop(file, None)
        substitutes.clear()
        substitutes.update(new)
