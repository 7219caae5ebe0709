"""Tells the keys of dicts and sets apart, without calling a `__hash__` or an `__eq__` that is written in Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from datetime import date, timedelta
from decimal import Decimal
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any
from weakref import ref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import class_attribute, ids_of, module_of_class, stored_attribute, stored_text
from .log import PLAIN

ANY_KEY = ("<any key>",)  # the token of a key whose equality only its own code knows
OPAQUE = "<key>"  # begins a token that a report cannot show
_DEEPEST, _LARGEST_SCAN = 6, 64
_SELF_CONTAINED = ids_of(date, timedelta, range)  # they compare in C, and hold no other object
_IDENTITY, _IDENTITY_HASH = vars(object)["__eq__"], vars(object)["__hash__"]
# A subclass that inherits one of these comparisons, as a `StrEnum` does, equals the plain value.
_PLAIN_VALUES: dict[int, Callable[[Any], Hashable]] = {
    id(vars(kind)["__eq__"]): plain
    for kind, plain in (
        (str, str.__str__),
        (int, int.__index__),
        (float, float.__float__),
        (bytes, bytes.__bytes__),
        (Decimal, lambda key: Decimal(key) if Decimal.is_finite(key) else ANY_KEY),
    )
}
_has_plain_keys: dict[int, bool] = {}  # by the id of each dict that has been asked


def token_of(key: Any, depth: int = 0) -> Hashable:
    """Equal for equal keys. It holds none of the program's objects."""
    kind = type(key)
    if id(kind) in PLAIN or id(kind) in _SELF_CONTAINED:
        return key  # type: ignore[no-any-return]
    equals = class_attribute(kind, "__eq__")
    if equals is _IDENTITY:
        return OPAQUE, id(key)
    if id(equals) in _PLAIN_VALUES:
        return _PLAIN_VALUES[id(equals)](key)
    if kind is MethodType or issubclass(kind, BuiltinFunctionType):
        return OPAQUE, id(key.__self__), stored_text(key.__func__ if kind is MethodType else key, "__name__")
    parts = _compared_parts(key, equals) if depth < _DEEPEST else None
    if parts is None:
        return ANY_KEY
    tokens = tuple(token_of(part, depth + 1) for part in parts)
    if ANY_KEY in tokens:
        return ANY_KEY
    if equals is vars(frozenset)["__eq__"]:
        return OPAQUE, frozenset(tokens)
    is_shown = equals is vars(tuple)["__eq__"] and all(id(type(token)) in PLAIN for token in tokens)
    return tokens if is_shown else (OPAQUE, tokens)


def _compared_parts(key: Any, equals: Any) -> list[Any] | None:
    """What its comparison looks at, if that is known."""
    if equals is vars(tuple)["__eq__"]:
        return list(tuple.__iter__(key))
    if equals is vars(frozenset)["__eq__"]:
        return list(frozenset.__iter__(key))
    if equals is vars(ref)["__eq__"]:
        return [ref.__call__(key)]
    if type(equals) is not FunctionType:
        return None
    if equals.__module__ == "uuid":
        return [stored_attribute(key, "int")]
    fields = class_attribute(type(key), "__dataclass_fields__")
    if type(fields) is dict and equals.__code__.co_filename == "<string>":
        names = [
            name for name, field in fields.items() if module_of_class(type(field)) == "dataclasses" and field.compare
        ]
        return [stored_attribute(key, name) for name in names]
    return None


def _is_looked_up_in_c(key: Any) -> bool:
    kind = type(key)
    if id(kind) in PLAIN or id(kind) in _SELF_CONTAINED:
        return True
    if kind is tuple:
        return all(type(each) is not tuple and _is_looked_up_in_c(each) for each in key)
    if kind is ref:
        return type(target := key()) is not ref and target is not None and _is_looked_up_in_c(target)
    return class_attribute(kind, "__eq__") is _IDENTITY and class_attribute(kind, "__hash__") is _IDENTITY_HASH


def has_key(mapping: Any, key: Any) -> bool | None:
    """None if only the program's own code could tell. A lookup also compares the keys that the dict holds."""
    is_plain = _is_looked_up_in_c(key)
    if id(mapping) not in _has_plain_keys:
        _has_plain_keys[id(mapping)] = all(map(_is_looked_up_in_c, list(dict.keys(mapping))))
    if not is_plain:  # it may be about to go in
        _has_plain_keys[id(mapping)] = False
    if _has_plain_keys[id(mapping)]:
        return dict.__contains__(mapping, key)
    if dict.__len__(mapping) > _LARGEST_SCAN or (token := token_of(key)) is ANY_KEY:
        return None
    tokens = list(map(token_of, list(dict.keys(mapping))))
    return None if ANY_KEY in tokens else token in tokens


def forget_dicts() -> None:
    _has_plain_keys.clear()
