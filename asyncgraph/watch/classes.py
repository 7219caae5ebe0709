"""Remembers what has been worked out about the program's classes, without hashing them or keeping them alive.

A table is keyed by a class's id. Python reuses ids, so each entry is taken out when its class goes.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any, TypeVar
from weakref import ref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

T = TypeVar("T")

_entries: dict[int, tuple[ref[type], list[Any]]] = {}  # for each class, a table and a key, then the next two


def remember(kind: type, table: dict[Any, T], key: Hashable, value: T) -> T:
    """Store the value for as long as the class lives, or until `forget_classes`."""
    known = _entries.get(id(kind))
    if known is None:
        known = _entries[id(kind)] = ref(kind, partial(_forget, id(kind))), []
    known[1].extend((table, key))
    table[key] = value
    return value


def _forget(identity: int, reference: Any = None) -> None:
    entries = _entries.pop(identity, (None, []))[1]
    for table, key in zip(entries[::2], entries[1::2], strict=True):
        table.pop(key, None)


def forget_class(kind: type) -> None:
    _forget(id(kind))


def forget_classes() -> None:
    for identity in list(_entries):
        _forget(identity)
