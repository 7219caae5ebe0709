"""Gives functions their watched code, just before they are first called, and gives them back their own at the end.

Rewriting every loaded function would take many seconds. So the hooks *discover* what is about to run: the function of a
call, the property behind an attribute, the special methods of an operand's class, a callback that is handed to C.
"""

from __future__ import annotations

import functools
import inspect
import types
import weakref
import zlib
from types import CodeType
from typing import Any

from ..agent.places import is_library
from ..runtime.clock import overhead
from .known import is_watched, known
from .log import HOOK_KINDS, Function, Hook, awaited, hooks_off
from .rewrite import Rewritten, rewrite

WATCHED, GENERATOR, UNWATCHED = range(3)
CodeKey = tuple[str, str, int, int]

code_kinds: dict[int, int] = {}  # by the id of each code object that needs nothing more
rewritten: dict[CodeKey, Rewritten] = {}  # which another process may have worked out
substitutes: dict[tuple[str, str, int], CodeType] = {}  # code with a fix applied, while that is being checked
functions_of: dict[int, Function] = {}  # by the id of watched code
met_types: set[type] = set()
_watched: dict[tuple[int, int], tuple[CodeType, CodeType]] = {}  # by the ids of the original and of its globals
_originals: dict[int, CodeType] = {}
_unwatched: list[CodeType] = []
_swapped: weakref.WeakSet[types.FunctionType] = weakref.WeakSet()
_WRAPPED = ("__func__", "func", "fget", "fset", "fdel", "__wrapped__", "wrapped")


class Inherits(Hook):
    """Stands for a hard and a soft hook, in a function whose accesses are soft only when a soft one calls it."""

    __slots__ = ("twins",)
    twins: tuple[Any, Any]

    def __getitem__(self, operands: Any) -> None:
        self.twins[self.function.is_soft][operands]


def key_of(code: CodeType) -> CodeKey:
    return (
        code.co_filename,
        code.co_qualname,
        code.co_firstlineno,
        zlib.crc32(code.co_code + repr(code.co_names).encode()),
    )


def watched_code(code: CodeType, globals_: dict[str, Any]) -> CodeType:
    """The same code if it is not to be watched, or is watched already."""
    if id(code) in code_kinds:
        return code
    if (found := _watched.get((id(code), id(globals_)))) is not None:
        return found[1]
    module = globals_.get("__name__")
    module = module if isinstance(module, str) else ""
    if not is_watched(module, code.co_qualname, code.co_filename == "<string>"):
        code_kinds[id(code)] = UNWATCHED
        _unwatched.append(code)
        return code
    source = substitutes.get((code.co_filename, code.co_qualname, code.co_firstlineno), code)
    new = _with_hooks(source, module, globals_)
    _watched[id(code), id(globals_)], _originals[id(new)] = (code, new), code
    code_kinds[id(new)] = GENERATOR if code.co_flags & inspect.CO_GENERATOR else WATCHED
    return new


def _with_hooks(code: CodeType, module: str, globals_: dict[str, Any]) -> CodeType:
    meaning, key = known(module, code.co_qualname), key_of(code)
    if key not in rewritten:
        rewritten[key] = rewrite(code, None if meaning is None else meaning.variables)
    assembled, specs, extra_stack = rewritten[key]
    function = Function(code.co_filename, module, code.co_qualname, id(globals_))
    function.rule, function.is_soft = meaning, meaning is not None and meaning.is_soft
    made = [HOOK_KINDS[spec.kind](function, *spec) for spec in specs]
    _link(made)
    if meaning is not None and meaning.is_soft:
        for hook in made:
            hook.is_soft = True
    elif meaning is not None:
        made = _with_soft_twins(function, made, [HOOK_KINDS[spec.kind](function, *spec) for spec in specs])
    # The functions of a library's module or class are many, and are left until they are called.
    is_lazy = not code.co_flags & inspect.CO_OPTIMIZED and is_library(code.co_filename)
    constants = [
        watched_code(each, globals_) if type(each) is CodeType and not is_lazy else each for each in code.co_consts
    ]
    new = code.replace(
        co_code=assembled.code,
        co_linetable=assembled.line_table,
        co_exceptiontable=assembled.exception_table,
        co_consts=(*constants, None, awaited, *made),
        co_stacksize=code.co_stacksize + extra_stack,
    )
    functions_of[id(new)] = function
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


def watch_function(function: types.FunctionType) -> int:
    code = function.__code__
    if (kind := code_kinds.get(id(code))) is not None:
        return kind
    with hooks_off(), overhead():  # the library functions that rewriting calls may be watched themselves
        new = watched_code(code, function.__globals__)
        if new is not code:
            function.__code__ = new
            _swapped.add(function)
    return code_kinds[id(new)]


def discover(thing: Any, depth: int = 0) -> None:
    """Watch the Python code that calling this object, or using it as a descriptor, would run."""
    kind = type(thing)
    if kind is types.FunctionType:
        if watch_function(thing) == UNWATCHED and depth < 4:  # such as a decorator of typing's or dataclasses'
            discover(vars(thing).get("__wrapped__"), depth + 1)
    elif kind is types.MethodType:
        discover(thing.__func__, depth + 1)
    elif kind is functools.partial:
        for each in (thing.func, *thing.args, *thing.keywords.values()) if depth < 4 else ():
            discover(each, depth + 1)
    elif issubclass(kind, type):
        meet_type(thing)
    elif thing is not None and depth < 4 and (hasattr(kind, "__get__") or hasattr(kind, "__call__")):  # noqa: B004
        meet_type(kind)
        for name in _WRAPPED if kind is not types.BuiltinFunctionType else ():
            try:
                discover(object.__getattribute__(thing, name), depth + 1) if _is_stored(kind, name) else None
            except AttributeError:
                continue


def _is_stored(kind: type, name: str) -> bool:
    """Whether reading the attribute runs no code of the class's."""
    found = class_attribute(kind, name)
    return found is None or type(found) in (types.MemberDescriptorType, types.GetSetDescriptorType)


def class_attribute(kind: type, name: str) -> Any:
    for base in type.__getattribute__(kind, "__mro__"):
        if name in (names := type.__getattribute__(base, "__dict__")):
            return names[name]
    return None


def meet_type(kind: type) -> None:
    """Watch the special methods of a class, which operators and C code call with no hook in between."""
    if kind in met_types:
        return
    met_types.add(kind)
    for base in type.__getattribute__(kind, "__mro__")[1:-1]:
        meet_type(base)
    if type.__getattribute__(kind, "__flags__") & (1 << 9):  # only a class that was made at run time can have any
        for name, value in list(type.__getattribute__(kind, "__dict__").items()):
            if type(name) is str and name.endswith("__") and type(value) in _METHODS and name not in _RARELY_CALLED:
                discover(value)
        meet_type(type(kind))


_METHODS = (types.FunctionType, staticmethod, classmethod)
_RARELY_CALLED = ("__init_subclass__", "__class_getitem__", "__set_name__", "__annotate_func__", "__annotate__")


def restore_all() -> None:
    """Give every function its own code back. The watched code is kept for the next time."""
    for function in list(_swapped):
        function.__code__ = _originals.get(id(function.__code__), function.__code__)
    _swapped.clear()
    met_types.clear()
    for hook in hooks_with_types:
        hook.types.clear()
    hooks_with_types.clear()


hooks_with_types: list[Hook] = []


def set_substitutes(new: dict[tuple[str, str, int], CodeType]) -> None:
    if new != substitutes:
        files = {file for file, _, _ in (*new, *substitutes)}
        restore_all()
        substitutes.clear()
        substitutes.update(new)
        for key in [key for key, (code, _) in _watched.items() if code.co_filename in files]:
            _unwatched.extend(_watched.pop(key))  # they are known by id, and so must stay alive
