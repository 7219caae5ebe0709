"""What a weak reference gives depends on when another step drops its object's last strong one."""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import ref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.sites import Site
from ..core.unpatched import program_frame
from ..runtime.current import local
from .log import COLLECTIONS, READ_ALL, WORLD, WRITE_ALL, Hook, note_named, state

_LIFETIME = "lifetime of an object"
followed: dict[int, ref[Any]] = {}  # by the id of an object, our own reference, which tells when it goes


def follow(reference: ref[Any], hook: Hook) -> None:
    """The user's code is about to call it."""
    if (thing := reference()) is None:  # any step that has written something may have dropped it
        note_named(WORLD, None, READ_ALL, hook)
        return
    if id(thing) not in followed:
        followed[id(thing)] = ref(thing, partial(_gone, id(thing), hook))
    note_named((_LIFETIME, id(thing)), None, READ_ALL, hook)


def _gone(key: int, hook: Hook, reference: ref[Any]) -> None:
    followed.pop(key, None)
    if state.is_on and (place := local.place) is not None and not place[1].is_collecting:
        note_named((_LIFETIME, key), None, WRITE_ALL, hook)


def use_weak_collection() -> None:
    """It drops its entries in callbacks that are not watched, since the collector may run those at any time."""
    frame: Any = program_frame()
    while frame.f_back is not None and frame.f_globals.get("__name__") in COLLECTIONS:
        frame = frame.f_back
    if not is_library(file := frame.f_code.co_filename):
        state.listener.assume(f"the weak collection at {Site(file, frame.f_lineno)} keeps its objects in every order")
