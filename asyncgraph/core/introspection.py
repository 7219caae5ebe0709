"""Looks at the program's objects and classes without running any of their code.

Nearly every plain way of looking can be overridden. `isinstance` asks for `__class__`, `kind.__name__` goes through a
metaclass, and `kind in some_set` hashes the class. So these functions go to the interpreter's own descriptors, and
tables of classes are keyed by `id`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from sys import stdlib_module_names
from types import BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

mro_of: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
names_in: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__
name_of: Callable[[type], str] = vars(type)["__name__"].__get__
qualname_of: Callable[[type], str] = vars(type)["__qualname__"].__get__
_flags_of: Callable[[type], int] = vars(type)["__flags__"].__get__
_module_of: Callable[[type], Any] = vars(type)["__module__"].__get__

_MADE_ONLY_BY_C, _IMMUTABLE, _MADE_AT_RUN_TIME = 1 << 7, 1 << 8, 1 << 9
# A getter that a library has written in C may be a proxy's, and pass the question on. These classes' do not.
_FUNCTIONS_IN_C = ("cython_function_or_method", "fused_cython_function", "ufunc", "_ArrayFunctionDispatcher")


def ids_of(*kinds: Any) -> frozenset[int]:
    """For a test such as `id(type(thing)) in ids`. The classes must outlive the set."""
    return frozenset(map(id, kinds))


def is_a(thing: Any, kinds: Any) -> bool:
    """As `isinstance`, for classes whose metaclass is `type` itself."""
    return issubclass(type(thing), kinds)


def module_of_class(kind: type) -> str:
    try:
        module = _module_of(kind)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def is_made_at_run_time(kind: type) -> bool:
    return bool(_flags_of(kind) & _MADE_AT_RUN_TIME)


def is_written_in_c(kind: type) -> bool:
    flags = _flags_of(kind)
    if flags & (_IMMUTABLE | _MADE_ONLY_BY_C) or not flags & _MADE_AT_RUN_TIME:
        return True
    new = names_in(kind).get("__new__")
    return type(new) is BuiltinFunctionType and new.__self__ is kind


def class_attribute(kind: type, name: str) -> Any:
    """What the class or its nearest base holds under the name, or None."""
    for base in mro_of(kind):
        if name in (names := names_in(base)):
            return names[name]
    return None


def is_descriptor(thing: Any) -> bool:
    return class_attribute(type(thing), "__get__") is not None


def stored_attribute(thing: Any, name: str) -> Any:
    """The attribute's value. None if there is none, or if only running code could tell, as for a property."""
    found = class_attribute(type(thing), name)
    if type(found) is GetSetDescriptorType:
        if not _only_reads(found):
            return None
    elif type(found) is not MemberDescriptorType and is_descriptor(found):
        return None
    try:
        return object.__getattribute__(thing, name)
    except (AttributeError, ValueError, RuntimeError, TypeError):  # it is unset, closed or not yet initialized
        return None


def _only_reads(getter: Any) -> bool:
    owner = getter.__objclass__
    if not is_written_in_c(owner):  # the `__dict__` or `__weakref__` that Python gives a class
        return True
    return module_of_class(owner).partition(".")[0] in stdlib_module_names or name_of(owner) in _FUNCTIONS_IN_C


def stored_text(thing: Any, name: str) -> str:
    """The same, for an attribute such as `__name__`. It is empty unless the value is a plain string."""
    value = stored_attribute(thing, name)
    return value if type(value) is str else ""
