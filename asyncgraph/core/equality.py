"""Exact comparison of values, with NaN equal to itself, and snapshots that later changes cannot reach."""

from __future__ import annotations

import collections
import copy
import dataclasses
import enum
import math
import re
import struct
import sys
import types
from collections.abc import Hashable
from typing import Any

_INLINE_BYTES = 64
_MAX_DEPTH = 100
_NAMED = type | types.ModuleType | types.BuiltinFunctionType | enum.Enum


def is_array(value: Any) -> bool:
    """Whether it is NumPy's array or scalar. A program that has not loaded NumPy has none, and need not load it."""
    np = sys.modules.get("numpy")
    return hasattr(np, "generic") and isinstance(value, (np.ndarray, np.generic))  # type: ignore[union-attr]


def exact_key(value: Any, is_strict: bool = False) -> Hashable:
    """Equal for equal values. With `is_strict`, also for all that later ops could tell apart, such as -0.0."""
    return _Keys(is_strict).of(value)


class _Keys:
    def __init__(self, is_strict: bool = False) -> None:
        self.kept: dict[int, Any] = {}  # what a copy must share with the original
        self.opaque: list[str] = []  # the types of what cannot be looked into
        self._is_strict = is_strict
        self._open: dict[int, int] = {}

    def of(self, value: Any) -> Hashable:
        if isinstance(value, float):
            number = math.nan if value != value else value if self._is_strict else value + 0
            return "d", (), struct.pack("d", number)  # as for an array of one such number
        if is_array(value) and value.dtype != object:
            return self._of_array(value)
        if value is None or isinstance(value, str | bytes | int):
            return type(value).__name__, value
        if id(value) in self._open:
            return "cycle", self._open[id(value)]
        if len(self._open) > _MAX_DEPTH:
            return self._cannot_see(value)
        self._open[id(value)] = len(self._open)
        try:
            return self._of_parts(value)
        finally:
            del self._open[id(value)]

    def _of_array(self, value: Any) -> Hashable:
        import hashlib

        np = sys.modules["numpy"]
        array = np.asarray(value)
        if array.dtype.kind in "fc":
            array = np.where(np.isnan(array), array.dtype.type(np.nan), array if self._is_strict else array + 0)
        data = array.tobytes()
        return array.dtype.char, array.shape, data if len(data) <= _INLINE_BYTES else hashlib.blake2b(data).digest()

    def _of_parts(self, value: Any) -> Hashable:
        kind: Any = type(value)
        if is_array(value):
            return (value.shape, tuple(map(self.of, value.flat))) if value.ndim else self.of(value[()])
        if isinstance(value, list | tuple | collections.deque):
            return kind.__name__, tuple(map(self.of, value))
        if isinstance(value, dict):
            items = ((self.of(key), self.of(item)) for key, item in value.items())
            return tuple(items) if isinstance(value, collections.OrderedDict) else frozenset(items)
        if isinstance(value, set | frozenset):
            return "set", frozenset(collections.Counter(map(self.of, value)).items())
        if isinstance(value, types.FunctionType) and not self._is_strict:
            return "function", value.__qualname__  # a rerun makes a new one
        if isinstance(value, BaseException):
            return kind.__qualname__, self.of(value.args)
        if isinstance(value, _NAMED | types.FunctionType) or kind is object:
            self.kept[id(value)] = value
            return _ByEquality(value)
        if dataclasses.is_dataclass(value):
            compared = [getattr(value, field.name, None) for field in dataclasses.fields(value) if field.compare]
            return kind.__qualname__, self.of(compared)
        if kind.__eq__ is not object.__eq__ and _equals_its_copy(value):
            return _ByEquality(value)
        try:
            parts = value.__reduce_ex__(4)  # all that it holds; nothing is pickled
        except Exception:
            return self._cannot_see(value)
        parts = [parts] if isinstance(parts, str) else [*parts[1:3], *(list(each or ()) for each in parts[3:5])]
        return kind.__qualname__, self.of(parts)

    def _cannot_see(self, value: Any) -> Hashable:
        self.kept[id(value)] = value
        self.opaque.append(type(value).__name__)
        return _ByEquality(value) if self._is_strict else ("opaque", type(value).__name__)


def _equals_its_copy(value: Any) -> bool:
    """Its own comparison is no use if it holds arrays, or things that compare by identity."""
    try:
        return (value == copy.deepcopy(value)) is True
    except Exception:
        return False


class _ByEquality:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ByEquality) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or (self.value == other.value) is True


def snapshot(value: Any) -> tuple[Any, list[str]]:
    """A deep copy, and the types of the parts that can be neither copied nor compared."""
    if is_array(value) and value.dtype != object:
        return value, []
    keys = _Keys()
    keys.of(value)
    try:
        return copy.deepcopy(value, dict(keys.kept)), keys.opaque
    except Exception:
        return value, keys.opaque or [type(value).__name__]


def stable_digest(value: Any) -> str:
    """A digest of `exact_key` that is the same in every process."""
    import hashlib

    return hashlib.blake2b(_spelled(exact_key(value)).encode(errors="replace"), digest_size=8).hexdigest()


def _spelled(key: Any) -> str:
    if isinstance(key, _ByEquality):
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(key.value))
    if isinstance(key, tuple | frozenset):
        parts = list(map(_spelled, key))
        return "(" + ",".join(parts if isinstance(key, tuple) else sorted(parts)) + ")"
    return repr(key)
