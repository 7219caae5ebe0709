"""The pickles that cross between a child and the root. Both ends are this package's own code, in one run."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable
from io import BytesIO
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]


def _reference(*fields: Any) -> Any:
    """It stands in a pickle for what `loads` is given."""
    raise NotImplementedError


class _Pickler(pickle.Pickler):
    refer: Callable[[Any], tuple[Hashable, ...] | None]

    def reducer_override(self, thing: Any) -> Any:
        fields = None if thing is _reference else self.refer(thing)
        return NotImplemented if fields is None else (_reference, fields)


class _Unpickler(pickle.Unpickler):
    resolve: Callable[..., Any]

    def find_class(self, module: str, name: str) -> Any:
        return self.resolve if (module, name) == (__name__, "_reference") else super().find_class(module, name)


def dumps(message: Any, refer: Callable[[Any], tuple[Any, ...] | None]) -> bytes:
    """An object for which `refer` gives a tuple is sent as that, and stands for one that the other end has."""
    pickler = _Pickler(file := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.refer = refer
    pickler.dump(message)
    return file.getvalue()


def loads(data: bytes, resolve: Callable[..., Any]) -> Any:
    unpickler = _Unpickler(BytesIO(data))
    unpickler.resolve = resolve
    return unpickler.load()
