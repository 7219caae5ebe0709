"""Exact comparison of values, with NaN equal to itself."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Hashable
from typing import Any

import numpy as np

_INLINE_BYTES = 64
_MAX_DEPTH = 20


def exact_key(value: Any, signed_zeros: bool = False, depth: int = 0) -> Hashable:
    """Equal for equal values. A search sets `signed_zeros`, since later ops can tell -0.0 from 0.0."""
    if isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value)
        if array.dtype == object:
            if not array.ndim:
                return exact_key(array[()], signed_zeros, depth + 1)
            return array.shape, tuple(exact_key(item, signed_zeros, depth + 1) for item in array.flat)
        if array.dtype.kind in "fc":
            array = np.where(np.isnan(array), array.dtype.type(np.nan), array if signed_zeros else array + 0)
        data = array.tobytes()
        return array.dtype.char, array.shape, data if len(data) <= _INLINE_BYTES else hashlib.blake2b(data).digest()
    if value is None or isinstance(value, str | bytes | int):
        return type(value).__name__, value
    if depth < _MAX_DEPTH:
        if isinstance(value, list | tuple):
            return type(value).__name__, tuple(exact_key(item, signed_zeros, depth + 1) for item in value)
        if isinstance(value, dict):
            return frozenset((key, exact_key(item, signed_zeros, depth + 1)) for key, item in value.items())
        if _compares_by_identity(type(value)) and getattr(value, "__dict__", None) and not callable(value):
            return type(value).__qualname__, exact_key(
                vars(value), signed_zeros, depth + 1
            )  # a rerun makes a new object
    return _ByEquality(value)


def _compares_by_identity(kind: Any) -> bool:
    return kind.__eq__ is object.__eq__


class _ByEquality:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ByEquality):
            return False
        try:
            return self.value is other.value or bool(self.value == other.value)
        except ValueError:  # it holds arrays, whose comparison has no one truth value
            return exact_key(getattr(self.value, "__dict__", id(self.value))) == exact_key(
                getattr(other.value, "__dict__", id(other.value))
            )


def stable_digest(value: Any) -> str:
    """A digest of `exact_key` that is the same in every process."""
    return hashlib.blake2b(_spelled(exact_key(value)).encode(errors="replace"), digest_size=8).hexdigest()


def _spelled(key: Any) -> str:
    if isinstance(key, _ByEquality):
        value = key.value
        text = repr(sorted(map(repr, value))) if isinstance(value, set | frozenset) else repr(value)
        return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
    if isinstance(key, tuple | frozenset):
        parts = list(map(_spelled, key))
        return "(" + ",".join(parts if isinstance(key, tuple) else sorted(parts)) + ")"
    return repr(key)
