"""Turns a recording's log into accesses, so that the one definition of conflict applies to them.

An object is several resources: one for each attribute or key, and four that stand for it as a whole.

| resource | written by | read by |
|---|---|---|
| `ALL` | an operation that may change anything | every access |
| `ITEMS` | a write of any part; these commute | a read of the whole |
| `SIZE` | an insert, a delete or an append; these commute | `len`, and a test of its truth |
| `ORDER` | an insert or an append | a read of the whole that sees its order |

Writes to a resource that nothing reads cannot change a result, and are dropped. So inserts of different keys, or
appends, conflict only if somebody looks at their order.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.access import Access
from ..runtime.observer import Sync
from .known import is_a_drivers
from .log import (
    ADDS,
    APPEND,
    DELETE,
    ID_BITS,
    ID_MASK,
    INSERT,
    OF_AN_ITERATOR,
    READ,
    READ_ALL,
    READ_INDEX,
    READ_ITEMS,
    READ_SIZE,
    WORLD,
    WRITE,
    WRITE_ALL,
    Action,
    Entry,
    Hook,
    Thing,
    hooks,
)
from .segments import Recording, Segment, SwitchPoint

ALL, ITEMS, SIZE, ORDER = (("whole", name) for name in ("all", "items", "size", "order"))
WRITES = frozenset((WRITE, INSERT, DELETE, APPEND, WRITE_ALL))
_SEE_EVERY_PART = frozenset((READ_ITEMS, READ_ALL, WRITE_ALL))
_SEE_THE_ORDER = frozenset((READ_INDEX, READ_ALL, WRITE_ALL))
_CLASS = "class"
KERNEL = "kernel"  # the sort of state that processes share, and the kind of the hooks of the system's calls
OUTPUTS = ("file", "stream")  # what is written to these outlives the run, although the run may never read it


@dataclasses.dataclass(slots=True)
class SeenAccess(Access):
    """An access that a watched run made. Among threads, it may stand for many between two switch points."""

    step: Segment
    resource: tuple[Hashable, Hashable]  # the object, and the part
    hook: Hook
    thing: Thing | None
    part: Hashable  # as the program named it, also where the resource is the object as a whole
    action: Action
    first: SwitchPoint | None
    last: SwitchPoint | None
    is_soft: bool


class _Uses:
    """All that a run does to one object."""

    __slots__ = ("actions", "actors", "read_parts", "thing", "uses", "written_parts")

    def __init__(self) -> None:
        self.uses: list[tuple[Segment, Entry, Hashable, Action, Hashable, Hook]] = []
        self.actions: set[Action] = set()
        self.actors: set[Any] = set()
        self.read_parts: set[Hashable] = set()
        self.written_parts: set[Hashable] = set()
        self.thing: Thing | None = None

    def add(self, segment: Segment, entry: Entry, part: Hashable, action: Action, mark: Hashable, hook: Hook) -> None:
        self.uses.append((segment, entry, part, action, mark, hook))
        self.actions.add(action)
        self.actors.add(segment.actor or segment.head)
        (self.written_parts if action in WRITES else self.read_parts).add(part)


def decoded(entry: Entry) -> tuple[Hashable, Hashable, Action, Hashable, Hook]:
    if isinstance(entry, int):
        hook = hooks[entry >> ID_BITS]
        return entry & ID_MASK, hook.name, READ, None, hook
    return entry


def hook_of(entry: Entry) -> Hook:
    return decoded(entry)[4]


def shared_accesses(recording: Recording) -> Iterator[SeenAccess]:
    """The accesses that may conflict with another actor's, in no order."""
    objects = _by_object(recording)
    if (world := objects.pop(WORLD, None)) is not None:
        yield from _of_the_world(recording, world)
    for identity, uses in objects.items():
        if len(uses.actors) > 1 and not uses.actions.isdisjoint(WRITES):
            if all(is_a_drivers(use[5].function.module) for use in uses.uses):
                continue
            if recording.is_all_read and any(not is_library(use[5].function.file) for use in uses.uses):
                uses.actions.add(READ_ALL)
            elif recording.is_all_read or _is_a_compared_file(identity, recording):
                uses.actions.add(READ_ITEMS)
            yield from _expanded(identity, uses)


def _is_a_compared_file(identity: Any, recording: Recording) -> bool:
    directory = recording.compared_directory
    return directory is not None and identity[0] == "file" and identity[1].startswith(directory)


def files_in(recording: Recording) -> list[tuple[str, bool]]:
    """Each path that the run touched, and whether its first access was a write."""
    found: dict[Any, bool] = {}
    for entry in recording.entries:
        if type(entry) is tuple and type(entry[0]) is tuple and entry[0][0] == "file" and type(entry[1]) is not str:
            found.setdefault(entry[0][1], entry[2] in WRITES)
    return list(found.items())


def may_use_the_outside(recording: Recording) -> bool:
    """Whether the run may have read what no list of files has. A call that cannot be seen into may read anything."""
    touches_the_world = any(type(entry) is tuple and entry[0] == WORLD for entry in recording.entries)
    return recording.uses_the_outside or bool(recording.unwatched_calls) or touches_the_world


def writes_in(recording: Recording, segments: Collection[Segment]) -> Iterator[SeenAccess]:
    """What these segments change, whether or not another actor touches it."""
    for identity, uses in _by_object(recording).items():
        for segment, _, part, action, _, hook in uses.uses:
            if action in WRITES and segment in segments and not hook.is_soft:
                yield SeenAccess(segment, (identity, part), True, hook, uses.thing, part, action, None, None, False)


def _by_object(recording: Recording) -> dict[Hashable, _Uses]:
    written, classes = set[Hashable]([WORLD]), set[Hashable]()
    for segment in recording.segments:
        classes.update(key for key, thing in (segment.things or {}).items() if thing.kind == _CLASS)
    class_attributes: set[Hashable] = set()
    same: dict[Any, int] = recording.same_state
    for entry in recording.entries:
        if not isinstance(entry, int) and entry[2] in WRITES:
            written.add(entry[0])
            class_attributes.update(entry[1:2] if entry[0] in classes else ())
    written.update(same, same.values())
    kept = {
        entry: decoded(entry)
        for entry in recording.entries
        if (entry & ID_MASK if isinstance(entry, int) else entry[0]) in written
        or (class_attributes and decoded(entry)[1] in class_attributes)
    }
    objects: dict[Hashable, _Uses] = collections.defaultdict(_Uses)
    writers: dict[Hashable, tuple[Thing, Segment]] = {}  # what each id stood for when it was last written
    lives: dict[Hashable, int] = {}  # how many objects have had each id
    for segment in recording.segments:
        for key in written.intersection(segment.born_before) if segment.born_before else ():
            lives[key] = lives.get(key, 0) + 1
        ended: dict[Hashable, _Uses] = {}
        for key, thing in (segment.things or {}).items():
            earlier, written_in = writers.get(key, (thing, segment))
            writers[key] = thing, segment
            if _is_another(thing, earlier) and (old := objects.get((key, lives.get(key, 0)))) is not None:
                lives[key] = lives.get(key, 0) + 1
                ended[key] = old
                # A read does not show the class, so those between the two writes may be of either object.
                for use in old.uses:
                    if use[0].index >= written_in.index and use[3] not in WRITES:
                        objects[key, lives[key]].add(*use)
        for entry in filter(kept.__contains__, segment.entries):
            key, part, action, mark, hook = kept[entry]
            is_by_name = key in classes and action == READ
            identities = [] if is_by_name else [(key, lives.get(key, 0)) if type(key) is int else key]
            if type(mark) is str and mark == OF_AN_ITERATOR:
                identities = [(key, lives.get(key, 0), OF_AN_ITERATOR)]
            elif key in same:
                identities.append((same[key], lives.get(same[key], 0)))
            if key in classes or (part in class_attributes and action == READ and hook.kind != "item"):
                identities.append((_CLASS, part))  # any instance or subclass may inherit it
            if key in ended and action not in WRITES:
                ended[key].add(segment, entry, part, action, mark, hook)
            for identity in identities:
                uses = objects[identity]
                uses.add(segment, entry, part, action, mark, hook)
                if action in WRITES and segment.things and _names_better(segment.things.get(key), uses.thing):
                    uses.thing = segment.things[key]
        for key in written.intersection(segment.born_after) if segment.born_after else ():
            lives[key] = lives.get(key, 0) + 1
    return objects


def _names_better(thing: Thing | None, known: Thing | None) -> bool:
    return thing is not None and (known is None or known.follows_another or bool(thing.used_by and not known.used_by))


def _is_another(thing: Thing, earlier: Thing) -> bool:
    """An object that unwatched code has made shows only by its other class. A `__dict__` has none of its own."""
    return thing[:2] != earlier[:2] and bool(thing.class_id and earlier.class_id) and not thing.follows_another


def _of_the_world(recording: Recording, world: _Uses) -> Iterator[SeenAccess]:
    """A step that may have written anything conflicts with every step that ran Python.

    One that may have read anything conflicts with every step that wrote.
    """
    for segment, entry, _, action, _, hook in world.uses:
        first, last = ((each or {}).get(entry) for each in (segment.firsts, segment.lasts))
        resource = WORLD, ALL if action in WRITES else ITEMS
        yield SeenAccess(segment, resource, action in WRITES, hook, None, None, action, first, last, False)
    hook = world.uses[0][5]
    for segment in recording.segments:
        writes = [each for each in segment.entries if decoded(each)[2] in WRITES and not hook_of(each).is_soft]
        for entries, part, is_wanted in ((segment.entries, ALL, WRITE_ALL), (writes, ITEMS, READ_ALL)):
            if entries and is_wanted in world.actions:
                points = [(each or {}).get(entry) for each in (segment.firsts, segment.lasts) for entry in entries]
                points.sort(key=lambda point: point.serial if point else 0)
                first, last, mark = points[0], points[-1], "part" if part is ITEMS else None
                resource = WORLD, part
                yield SeenAccess(
                    segment, resource, bool(mark), hook, None, None, READ, first, last, False, commutes=mark
                )


def _expanded(identity: Any, uses: _Uses) -> Iterator[SeenAccess]:
    actions = uses.actions
    sees_every_part, sees_order = not actions.isdisjoint(_SEE_EVERY_PART), not actions.isdisjoint(_SEE_THE_ORDER)
    is_output = identity[0] in OUTPUTS
    has_order = (INSERT in actions or APPEND in actions) and (sees_order or (is_output and APPEND in actions))
    added = _reads_of_adds(uses)
    for segment, entry, part, action, mark, hook in uses.uses:
        if (
            (segment, hook, part) in added
            or hook.kind == "seen later"
            or (segment.head.is_repeat and action not in WRITES)
        ):
            continue
        if mark == ADDS and hook.kind.startswith("set "):
            mark = added.get((segment, hook.details[1], part))
        writes, touched = action in WRITES, list[tuple[Hashable, bool, Hashable]]()
        if action in (READ, READ_INDEX) and part in uses.written_parts:
            touched.append((part, False, None))
        elif action in (WRITE, INSERT, DELETE) and (sees_every_part or part in uses.read_parts or is_output):
            # Which of two equal stores inserts the key decides its place.
            touched.append((part, True, None if has_order and mark != "add" else mark))
        if WRITE_ALL in actions:
            touched.append((ALL, action == WRITE_ALL, None))
        are_items_read = READ_ITEMS in actions or READ_ALL in actions
        if are_items_read and (action in (READ_ITEMS, READ_ALL) or (writes and action != WRITE_ALL)):
            touched.append((ITEMS, writes, "part" if writes else None))
        if READ_SIZE in actions and action in (READ_SIZE, INSERT, DELETE, APPEND):
            touched.append((SIZE, writes, "part" if writes else None))
        if has_order and action in (INSERT, APPEND, READ_INDEX):
            touched.append((ORDER, writes, None))
        first, last = (
            (segment.firsts.get(entry), segment.lasts.get(entry)) if segment.firsts and segment.lasts else (None, None)
        )
        # An output that the run never reads is worth one try the other way round, and no more.
        is_soft = hook.is_soft or (is_output and not sees_every_part and (hook.kind != KERNEL or action == APPEND))
        for resource, is_a_write, commutes in touched:
            yield SeenAccess(
                segment,
                (identity, resource),
                is_a_write,
                hook,
                uses.thing,
                part,
                action,
                first,
                last,
                is_soft,
                commutes=commutes,
            )


def _reads_of_adds(uses: _Uses) -> dict[tuple[Segment, Hook, Hashable], Hashable]:
    """The reads that only serve an integer `+=`, each with the mark of the adds that it commutes with."""
    writes = {
        (segment, hook.details[1], part): entry
        for segment, entry, part, _, mark, hook in uses.uses
        if mark == ADDS and hook.kind.startswith("set ")
    }
    found: dict[tuple[Segment, Hook, Hashable], Hashable] = {}
    for segment, entry, part, action, _, hook in uses.uses if writes else ():
        if action not in WRITES and (write := writes.get((segment, hook, part))) is not None:
            if all(each[entry] == each[write] for each in (segment.firsts, segment.lasts) if each is not None):
                found[segment, hook, part] = ADDS
            elif (lock := _lock_around(segment, entry, write)) is not None:
                found[segment, hook, part] = ADDS, lock
    return found


def _lock_around(segment: Segment, read: Entry, write: Entry) -> Hashable:
    """Another thread can run between this read and its write, but not one that needs the lock held over both."""
    held_by_both = None
    for points in (segment.firsts or {}, segment.lasts or {}):
        start, end = (point.serial if (point := points[entry]) else 0 for entry in (read, write))
        held = set()
        for use in segment.locks if start <= end else ():
            place = use.point.serial if use.point else 0
            if use.operation is Sync.ACQUIRE and place <= start and use.lock[0] in ("lock", "RLock"):
                held.add(use.lock)
            elif use.operation is Sync.RELEASE and place < end:
                held.discard(use.lock)
        held_by_both = held if held_by_both is None else held & held_by_both
    return min(held_by_both or (), default=None)
