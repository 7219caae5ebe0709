"""Nested lists, tuples, named tuples and dicts of leaves."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

_SEQUENCES, _NESTS = (list, tuple), (list, tuple, dict)


def flatten(structure: Any) -> list[Any]:
    if isinstance(structure, _SEQUENCES):
        children: Iterable[Any] = structure
    elif isinstance(structure, dict):
        children = structure.values()
    else:
        return [structure]
    leaves = []
    for child in children:
        if isinstance(child, _NESTS):
            leaves += flatten(child)
        else:
            leaves.append(child)
    return leaves


def map_leaves(change: Callable[[Any], Any], structure: Any) -> Any:
    if isinstance(structure, list):
        return [map_leaves(change, child) for child in structure]
    if isinstance(structure, tuple):
        children = [map_leaves(change, child) for child in structure]
        return type(structure)(*children) if hasattr(structure, "_fields") else tuple(children)
    if isinstance(structure, dict):
        items = {key: map_leaves(change, child) for key, child in structure.items()}
        if isinstance(structure, collections.defaultdict):
            return collections.defaultdict(structure.default_factory, items)
        return type(structure)(items)
    return change(structure)


def pack(structure: Any, leaves: Iterable[Any]) -> Any:
    """Put `leaves` into the places of `structure`'s own."""
    if type(structure) is list and not any(map(isinstance, structure, itertools.repeat(_NESTS))):
        return list(itertools.islice(leaves, len(structure)))
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), structure)


def flatten_like(model: Any, structure: Any) -> list[Any]:
    """The leaves of `structure` in `model`'s order. Lists and tuples stand in for each other."""
    if isinstance(model, dict):
        if isinstance(structure, Mapping) and model.keys() == structure.keys():
            return [leaf for key in model for leaf in flatten_like(model[key], structure[key])]
    elif isinstance(model, list | tuple):
        if isinstance(structure, list | tuple) and len(model) == len(structure):
            return [leaf for pair in zip(model, structure, strict=True) for leaf in flatten_like(*pair)]
    elif not isinstance(structure, list | tuple | dict):
        return [structure]
    raise ValueError(f"The two structures differ: {model!r} and {structure!r}")
