"""How far a function reaches when C code calls it, as `sorted` does its key. No hook comes before such a call."""

from __future__ import annotations

import enum
import operator
import types
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import (
    class_attribute,
    ids_of,
    is_a,
    is_written_in_c,
    module_of_class,
    mro_of,
    stored_attribute,
    stored_text,
)


class Reach(enum.IntEnum):
    """What it may do to all that its arguments and its owner hold."""

    WATCHED = enum.auto()  # it is Python, and its own hooks say
    READS = enum.auto()  # it enters an object of a Python class only through that class's methods
    READS_ATTRIBUTES = enum.auto()
    CHANGES = enum.auto()
    ANYTHING = enum.auto()  # files and the process too


CHANGING_OPERATORS = [
    "setitem",
    "delitem",
    *"iadd iand iconcat ifloordiv ilshift imatmul imod imul ior ipow irshift isub itruediv ixor".split(),
]
_PURE_MODULES = frozenset(
    "builtins math cmath _operator time unicodedata binascii _codecs _bisect _struct _json _hashlib".split()
)
_OF_PURE_MODULES = {
    **dict.fromkeys("getattr hasattr vars dir".split(), Reach.READS_ATTRIBUTES),
    **dict.fromkeys("setattr delattr insort insort_left insort_right pack_into".split(), Reach.CHANGES),
    **dict.fromkeys(CHANGING_OPERATORS, Reach.CHANGES),
    **dict.fromkeys("exec eval print open input call __import__ breakpoint tzset".split(), Reach.ANYTHING),
}
_VALUE_MODULES = frozenset("builtins collections itertools functools operator decimal datetime re array types".split())
_IMMUTABLE = (str, bytes, int, float, complex, tuple, frozenset, range)
_IMMUTABLE_MODULES = frozenset(["decimal", "datetime", "re"])
_READING_METHODS = frozenset("get keys values items copy count index __getitem__ __contains__ __len__".split())
_GETTERS = {
    id(operator.itemgetter): Reach.READS,
    id(operator.attrgetter): Reach.READS_ATTRIBUTES,
    id(operator.methodcaller): Reach.CHANGES,
}
_UNBOUND = ids_of(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)


def reach_of(function: Any) -> Reach:
    kind = type(function)
    if kind is types.MethodType:
        return reach_of(function.__func__)
    if function is None or kind is types.FunctionType or not is_written_in_c(kind):
        return _of_a_class(function) if issubclass(kind, type) else Reach.WATCHED
    if issubclass(kind, type):
        return _of_a_class(function)
    if id(kind) in _UNBOUND:
        return _of_a_method(function.__objclass__, function.__name__)
    if not issubclass(kind, types.BuiltinFunctionType | types.MethodWrapperType):
        if type(stored_attribute(function, "__wrapped__")) is types.FunctionType:  # such as a cache's wrapper
            return Reach.WATCHED
        return _GETTERS.get(id(kind), Reach.CHANGES)
    owner, name = function.__self__, function.__name__
    if is_a(owner, type):
        return _of_a_class(owner)
    if owner is not None and not is_a(owner, types.ModuleType):
        return _of_a_method(type(owner), name)
    is_pure = stored_text(function, "__module__") in _PURE_MODULES or owner is None
    return _OF_PURE_MODULES.get(name, Reach.READS) if is_pure else Reach.ANYTHING


def _of_a_class(kind: type) -> Reach:
    if any(is_a(class_attribute(kind, name), types.FunctionType | staticmethod) for name in ("__new__", "__init__")):
        return Reach.WATCHED
    module = module_of_class(next(filter(is_written_in_c, mro_of(kind))))
    return Reach.READS if module in _VALUE_MODULES else Reach.ANYTHING if module == "_io" else Reach.CHANGES


def _of_a_method(kind: type, name: str) -> Reach:
    if name.startswith("format") or name == "__getattribute__":
        return Reach.READS_ATTRIBUTES
    if issubclass(kind, _IMMUTABLE) or module_of_class(kind) in _IMMUTABLE_MODULES:
        return Reach.READS
    return Reach.READS if name in _READING_METHODS and module_of_class(kind) != "_queue" else Reach.CHANGES
