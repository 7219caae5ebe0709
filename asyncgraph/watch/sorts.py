"""Sorts the classes by how their objects hold state, which decides what an operation on one touches."""

from __future__ import annotations

import collections
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import (
    class_attribute,
    ids_of,
    is_written_in_c,
    module_of_class,
    mro_of,
    name_of,
)
from .classes import remember
from .instrument import meet_type

# How an object is treated, by its type.
CONSTANT, PYTHON, DICT, LIST, SET, TUPLE, VIEW, ITERATOR, STREAM, ARRAY, OPAQUE, PROXY = range(12)

# Their objects never change, or are known to the scheduler by what they do.
_CONSTANT_MODULES = frozenset(
    "datetime _datetime decimal _decimal re _sre _struct _thread _queue _asyncio _contextvars weakref zoneinfo time os "
    "posix select _abc typing _typing operator _operator greenlet _ctypes unicodedata pydantic_core._pydantic_core "
    "pydantic_core yarl._quoting_c asyncpg.pgproto.pgproto _socket _json ssl _ssl".split()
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

_PROXIES = ids_of(*weakref.ProxyTypes)

_sorts: dict[int, int] = {}
_of_ctypes: dict[int, bool] = {}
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
    if id(base) in _PROXIES:
        return PROXY
    if id(base) in _PYTHON_BASES or issubclass(base, BaseException) or name_of(base) == "Generic":
        return PYTHON
    if issubclass(base, tuple(CURSORS)):
        return ITERATOR
    if (module, name_of(base)) == ("decimal", "Context"):
        return OPAQUE
    if module == "_ctypes":
        remember(kind, _of_ctypes, id(kind), True)
    if issubclass(base, _CONSTANT_TYPES) or module in _CONSTANT_MODULES or module.startswith("ctypes"):
        return CONSTANT if base is kind or issubclass(base, (int, str, bytes, float, type)) else PYTHON
    if module.startswith("numpy"):
        numpy = sys.modules["numpy"]
        if issubclass(base, numpy.ndarray | numpy.flatiter | numpy.void):
            return ARRAY
        is_constant = issubclass(base, numpy.generic | numpy.dtype) or class_attribute(base, "__call__") is not None
        return CONSTANT if is_constant else OPAQUE
    for sort, kinds in ((DICT, dict), (LIST, (list, collections.deque, bytearray)), (SET, set), (VIEW, _VIEWS)):
        if issubclass(base, kinds):
            return sort
    if issubclass(base, tuple | frozenset):
        return TUPLE
    if module == "_io":
        return PYTHON if name_of(base).endswith("Base") else STREAM
    return ITERATOR if class_attribute(base, "__next__") else OPAQUE


def is_c_memory(kind: type) -> bool:
    """Whether it is of `ctypes`, whose objects may share their bytes with any other. Its sort must have been asked."""
    return id(kind) in _of_ctypes
