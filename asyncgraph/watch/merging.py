"""Moves a child's segments into the root's recording, as plain values.

An object's id means nothing in another process, so a child's ids are moved to a range of their own. A child that had
only one thread and no loop sends none: nothing could race on its memory.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Hashable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from types import BuiltinFunctionType, FunctionType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.actors import Actors
from ..runtime.processes.pickles import dumps, loads
from .log import WORLD, Entry, Function, Hook
from .names import OUTSIDE
from .parts import WRITES, decoded
from .segments import Recording, Segment

_OF_ONE_PROCESS = ("process", "descriptor", "session", "variable")
_PICKLED_AS_THEY_ARE = (type, tuple, enum.Enum, Segment, date, timedelta, Decimal, range, complex)
_ONLY_THE_ROOTS = ("segments", "entries", "stopped_at", "daemons", "is_detailed", "is_all_read", "compared_directory")
_ID_BITS = 64


def _is_in_memory(key: Any) -> bool:
    return type(key) is int or key[0] in _OF_ONE_PROCESS or key[0] not in OUTSIDE


class _Renamer:
    def __init__(self, recording: Recording, number: int, keeps_memory: bool) -> None:
        self._number = number
        entries = {entry: decoded(entry) for entry in recording.entries}
        writes = [each for each in entries.values() if each[2] in WRITES] if keeps_memory else []
        written = {each[0] for each in writes}.union(recording.same_state, recording.same_state.values())
        names = {each[1] for each in writes if type(each[1]) is str}  # which may be a class's attributes
        self.entries: dict[Entry, Entry] = {
            entry: (self.key(key), part, *rest)  # type: ignore[misc]
            for entry, (key, part, *rest) in entries.items()
            if not _is_in_memory(key) or (keeps_memory and (key in written or key == WORLD or part in names))
        }
        self._written = written

    def key(self, key: Any) -> Any:
        if type(key) is int:
            return key + (self._number << _ID_BITS)
        return (key[0], self._number, key[1]) if key[0] in _OF_ONE_PROCESS else key

    def fields_of(self, segment: Segment) -> dict[str, Any]:
        fields, entries = {name: getattr(segment, name) for name in Segment.__slots__}, self.entries
        fields["entries"] = tuple(entries[each] for each in segment.entries if each in entries)
        for name in ("firsts", "lasts"):
            if fields[name] is not None:
                fields[name] = {entries[each]: point for each, point in fields[name].items() if each in entries}
        for name in ("born_before", "born_after"):
            fields[name] = [self.key(each) for each in fields[name] if each in self._written]
        fields["things"] = {self.key(key): each for key, each in (segment.things or {}).items() if key in self._written}
        return fields


def pack(recording: Recording, own: Sequence[Segment], number: int, keeps_memory: bool, actors: Actors) -> bytes:
    renamer, segments = _Renamer(recording, number, keeps_memory), recording.segments

    def refer(thing: Any) -> tuple[Any, ...] | None:
        if type(thing) is Segment and thing.index < len(segments) and segments[thing.index] is thing:
            return "segment", thing.index
        if isinstance(thing, Hook):
            function = thing.function
            place = function.file, function.module, function.qualname
            return "hook", place, thing.kind, thing.name, thing.line, thing.details, thing.index, thing.is_soft
        if (fields := actors.refer(thing)) is not None:
            return "actor", *fields
        is_ours = type(thing) is FunctionType or type(thing) is BuiltinFunctionType  # pickle's own helpers
        return None if is_ours or isinstance(thing, _PICKLED_AS_THEY_ARE) else ("object",)

    rest = {each.name: getattr(recording, each.name) for each in dataclasses.fields(recording)}
    rest = {name: value for name, value in rest.items() if name not in _ONLY_THE_ROOTS}
    rest["same_state"] = {renamer.key(one): renamer.key(other) for one, other in recording.same_state.items()}
    rest["calls"] = {}  # so no two of a child's threads are taken for twins
    return dumps(([(segment, renamer.fields_of(segment)) for segment in own], rest), refer)


def unpack(parcel: bytes, recording: Recording, actors: Actors) -> None:
    functions: dict[Hashable, Function] = {}

    def resolve(sort: str, *fields: Any) -> Any:
        if sort == "segment":
            return recording.segments[fields[0]]
        if sort == "hook":
            place, kind, name, line, details, index, is_soft = fields
            function = functions.get(place) or functions.setdefault(place, Function(place[0], place[1], place[2], 0))
            hook = Hook(function, kind, name, line, False, details, index)
            hook.is_soft = is_soft
            return hook
        return actors.resolve(*fields) if sort == "actor" else object()

    segments, rest = loads(parcel, resolve)
    for segment, fields in segments:
        for name, value in fields.items():
            setattr(segment, name, value)
        recording.entries.update(zip(segment.entries, segment.entries, strict=True))
    for name, theirs in rest.items():
        ours = getattr(recording, name)
        if name == "shortest_timeout":
            recording.shortest_timeout = min(ours, theirs)
        elif name == "permits":  # of which the fewest is the safest
            ours.update({lock: min(count, ours.get(lock, count)) for lock, count in theirs.items()})
        elif isinstance(ours, bool):
            setattr(recording, name, ours or theirs)
        elif isinstance(ours, list):
            ours.extend(theirs)
        else:
            ours |= theirs if isinstance(ours, set) else {**theirs, **ours}
