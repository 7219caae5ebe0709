"""The hooks of attributes, variables, items and operators. `rewrite.py` says where each kind goes.

These run millions of times, so each starts with the quickest test that lets it return.
"""

from __future__ import annotations

import _thread
import sys
import types
from collections.abc import Hashable
from typing import Any

from . import containers
from .containers import CONSTANT, DICT, ITERATOR, LIST, PYTHON, SET, TUPLE, VIEW, look_at, sort_of, touch_deeply
from .instrument import class_attribute, discover, hooks_with_types, meet_type
from .log import (
    ADDS,
    APPEND,
    PLAIN,
    READ,
    READ_ALL,
    READ_ITEMS,
    READ_SIZE,
    WRITE,
    WRITE_ALL,
    Function,
    Hook,
    Thing,
    aliases,
    awaited,
    fresh,
    hook_for,
    is_a,
    is_skipped,
    log,
    mark_of,
    note_read,
    note_write,
    state,
    things,
)

# What a read of an attribute amounts to, by the type of its owner.
_OWN, _NOTHING, _MAYBE_OF_THE_CLASS, _IN_ITS_DICT, _OF_A_CLASS, _THE_DICT, _INHERITED = range(1, 8)
class_attributes_written: set[str] = set()
_readers: dict[str, set[Hook]] = {}


def _remember(hook: Hook, kind: Any, treatment: int) -> int:
    if not hook.types:
        hooks_with_types.append(hook)
    hook.types[kind] = treatment
    return treatment


def _treatment(kind: type, name: str) -> int:
    sort, found = sort_of(kind), class_attribute(kind, name)
    discover(found)
    if issubclass(kind, types.ModuleType | _thread._local):
        return _IN_ITS_DICT
    if kind is super:
        return _INHERITED
    if name == "__dict__":
        return _THE_DICT
    if issubclass(kind, type):
        return _OF_A_CLASS
    if kind.__module__ == "_asyncio" or class_attribute(kind, "_asyncio_future_blocking") is not None:
        return _NOTHING if found is not None and hasattr(type(found), "__get__") and callable(found) else _OWN
    if (sort == CONSTANT and kind is not types.FunctionType) or (sort != PYTHON and callable(found)):
        return _NOTHING  # the call itself has a hook
    is_plain_data = found is not None and not hasattr(type(found), "__get__")
    return _MAYBE_OF_THE_CLASS if is_plain_data or name in class_attributes_written else _OWN


def read_attribute(hook: Hook, owner: Any, name: str) -> None:
    """The general form, for `getattr` and the like."""
    treatment = hook.types.get(key := (type(owner), name))
    if treatment is None:
        _readers.setdefault(name, set()).add(hook)
        treatment = _remember(hook, key, _treatment(*key))
    if treatment == _MAYBE_OF_THE_CLASS and id(owner) in fresh:
        log[0, name, READ, None, hook] = None
    elif treatment in (_OWN, _MAYBE_OF_THE_CLASS):
        note_read(owner, name, READ, hook)
    elif treatment != _NOTHING:
        _prepare(owner, name, treatment)
        note_read(_namespace(owner) if treatment == _IN_ITS_DICT else owner, name, READ, hook)


def _prepare(owner: Any, name: str, treatment: int) -> None:
    if treatment == _OF_A_CLASS:
        discover(class_attribute(owner, name))
    elif treatment == _THE_DICT:
        alias_dict(owner)
    elif treatment == _INHERITED and owner.__self_class__ is not None:
        discover_inherited(owner.__self_class__, name)


def _namespace(owner: Any) -> Any:
    return _thread._local.__getattribute__(owner, "__dict__") if is_a(owner, _thread._local) else vars(owner)


def alias_dict(owner: Any) -> None:
    if not is_a(owner, type | types.ModuleType):
        try:
            aliases[id(object.__getattribute__(owner, "__dict__"))] = id(owner)
        except AttributeError:
            return


@hook_for("attribute")
class ReadAttribute(Hook):
    __slots__ = ()

    def __getitem__(self, owner: Any) -> None:
        if state.is_special and is_skipped(self):
            return
        treatment = self.types.get(type(owner))
        if treatment == _OWN:
            key = id(owner)
            if key not in fresh:
                log[key + self.tag] = None
        elif treatment == _MAYBE_OF_THE_CLASS:
            key = id(owner)
            log[self.tag if key in fresh else key + self.tag] = None
        elif treatment != _NOTHING:
            self._read_slowly(owner, treatment)

    def _read_slowly(self, owner: Any, treatment: int | None) -> None:
        if treatment is None:
            _readers.setdefault(self.name, set()).add(self)
            treatment = _remember(self, type(owner), _treatment(type(owner), self.name))
        if treatment == _IN_ITS_DICT:
            log[id(names := _namespace(owner)) + self.tag] = None
            if self.name not in names:  # a module's `__getattr__` makes it
                discover(names.get("__getattr__"))
        elif treatment == _OF_A_CLASS:
            _prepare(owner, self.name, treatment)
            log[id(owner) + self.tag] = None
        elif treatment in (_THE_DICT, _INHERITED):
            _prepare(owner, self.name, treatment)
        elif treatment != _NOTHING:
            log[self.tag if id(owner) in fresh else id(owner) + self.tag] = None


@hook_for("super attribute")
class ReadInherited(Hook):
    __slots__ = ()

    def __getitem__(self, owner: Any) -> None:
        if not (state.is_special and is_skipped(self)) and (kind := _class_of(owner)) not in self.types:
            _remember(self, kind, _NOTHING)
            discover_inherited(kind, self.name)


def _class_of(owner: Any) -> type:
    return owner if is_a(owner, type) else type(owner)


def discover_inherited(kind: type, name: str) -> None:
    for base in kind.__mro__:
        discover(vars(base).get(name))


def _mark(hook: Hook, value: Any) -> Hashable:
    if hook.details[1] is not None and state.adds_ints:
        return ADDS
    return mark_of(value)


def write_attribute(hook: Hook, owner: Any, name: str, value: Any, mark: Hashable) -> None:
    kind = type(owner)
    if issubclass(kind, types.ModuleType | _thread._local):
        owner = _namespace(owner)
    elif issubclass(kind, type) and name not in class_attributes_written:
        class_attributes_written.add(name)
        for reader in _readers.pop(name, ()):  # they must now log a read through a fresh object too
            reader.types.clear()
    if name == "__dict__" or name == "__class__":
        note_write(owner, None, WRITE_ALL, hook)
    else:
        note_write(owner, name, WRITE, hook, mark, value)


@hook_for("set attribute")
class WriteAttribute(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if state.is_special and is_skipped(self):
            return
        owner, value = operands
        if type(owner) not in self.types:
            _remember(self, type(owner), _treatment(type(owner), self.name))
        if id(owner) in fresh and state.trail is None:
            state.changes += 1
        else:
            write_attribute(self, owner, self.name, value, _mark(self, value))


@hook_for("global")
class ReadGlobal(Hook):
    __slots__ = ("entry",)

    def __init__(self, function: Function, *spec: Any) -> None:
        super().__init__(function, *spec)
        self.entry = function.globals_id + self.tag

    def __getitem__(self, nothing: None) -> None:
        if not (state.is_special and is_skipped(self)):
            log[self.entry] = None


@hook_for("set global")
class WriteGlobal(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[None, Any]) -> None:
        if not (state.is_special and is_skipped(self)):
            frame: Any = sys._getframe(1)
            names = frame.f_globals if id(frame.f_globals) == self.function.globals_id else frame.f_back.f_globals
            things.setdefault(id(names), Thing("module", self.function.module, None))
            note_write(names, self.name, WRITE, self, _mark(self, operands[1]), operands[1])


@hook_for("cell")
class ReadCell(Hook):
    __slots__ = ()

    def __getitem__(self, cell: Any) -> None:
        if state.is_special and is_skipped(self):
            return
        key = id(cell)
        if key not in fresh:
            log[key + self.tag] = None


@hook_for("set cell")
class WriteCell(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if not (state.is_special and is_skipped(self)):
            note_write(operands[0], self.name, WRITE, self, _mark(self, operands[1]), operands[1])


@hook_for("item")
class ReadItem(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if state.is_special and is_skipped(self):
            return
        container, key = operands
        kind = type(container)
        if kind is dict and type(key) in PLAIN:
            owner = id(container)
            if owner not in fresh and (owner := aliases.get(owner, owner)) not in fresh:
                log[owner, key, READ, None, self] = None
        elif kind is not tuple and kind is not str and not (kind is list and id(container) in fresh):
            containers.read_item(container, key, self)


@hook_for("set item")
class WriteItem(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any, Any]) -> None:
        if state.is_special and is_skipped(self):
            return
        container, key, value = operands
        if type(container) is dict and id(container) in fresh and state.trail is None and type(key) in PLAIN:
            state.changes += 1
        else:
            containers.write_item(container, key, value, self, _mark(self, value))


@hook_for("delete item")
class DeleteItem(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if not (state.is_special and is_skipped(self)):
            containers.delete_item(operands[0], operands[1], self)


@hook_for("contains")
class Contains(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if not (state.is_special and is_skipped(self)) and type(operands[0]) not in PLAIN:
            containers.test_membership(operands[0], operands[1], self)


@hook_for("truth")
class Truth(Hook):
    __slots__ = ()

    def __getitem__(self, operand: Any) -> None:
        if (state.is_special and is_skipped(self)) or type(operand) in PLAIN:
            return
        if sort_of(type(operand)) not in (ITERATOR, containers.STREAM):
            look_at(operand, self, READ_SIZE)


@hook_for("look", "operand")
class Look(Hook):
    __slots__ = ()

    def __getitem__(self, operand: Any) -> None:
        if (state.is_special and is_skipped(self)) or type(operand) in PLAIN:
            return
        is_set_algebra = self.kind == "operand" and sort_of(type(operand)) == SET
        look_at(operand, self, READ_ITEMS if is_set_algebra else READ_ALL)


@hook_for("compare", "show")
class LookInside(Hook):
    __slots__ = ()

    def __getitem__(self, operand: Any) -> None:
        if (state.is_special and is_skipped(self)) or type(operand) in PLAIN:
            return
        look_inside(operand, self, orders_dicts=self.kind == "show")


def look_inside(operand: Any, hook: Hook, orders_dicts: bool) -> None:
    """What `==` or `repr` reads. A Python class's own method for that is watched, and says for itself."""
    if sort_of(type(operand)) != CONSTANT:
        touch_deeply([operand], hook, writes=False, orders_dicts=orders_dicts, trusts_methods=True)


@hook_for("change")
class Change(Hook):
    __slots__ = ()

    def __getitem__(self, container: Any) -> None:
        if not (state.is_special and is_skipped(self)) and sort_of(type(container)) != PYTHON:
            containers.change(container, self)


@hook_for("add")
class InPlace(Hook):
    """An operator such as `+=`. `details` says whether it adds or subtracts."""

    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        left, right = operands
        state.adds_ints = type(left) is int and type(right) is int
        if state.adds_ints or (state.is_special and is_skipped(self)):
            return
        if type(right) not in PLAIN:
            look_at(right, self)
        if (sort := sort_of(type(left))) not in (CONSTANT, PYTHON, TUPLE):
            containers.change(left, self, APPEND if sort == LIST and self.details else WRITE_ALL)


@hook_for("iterate")
class Iterate(Hook):
    __slots__ = ()

    def __getitem__(self, iterable: Any) -> None:
        if state.is_special and is_skipped(self):
            return
        sort = sort_of(type(iterable))
        if sort == ITERATOR or sort == containers.STREAM:
            containers.advance(iterable, self)
            return
        if sort in (DICT, LIST, SET, VIEW) or sort > ITERATOR:
            look_at(iterable, self)
        if sort != PYTHON:
            awaited.append((self, None))


@hook_for("next")
class Next(Hook):
    __slots__ = ()

    def __getitem__(self, iterator: Any) -> None:
        if state.is_special:
            if is_skipped(self):
                return
        elif id(iterator) in fresh:  # so the step has read what it walks over
            return
        sort = sort_of(type(iterator))
        if id(iterator) in fresh:
            if sort == ITERATOR and type(iterator) is not types.GeneratorType:
                containers.read_sources(iterator, self)
        elif sort != PYTHON:
            look_at(iterator, self)


@hook_for("enter")
class Enter(Hook):
    __slots__ = ()

    def __getitem__(self, manager: Any) -> None:
        state.entered = self
        if type(manager) not in self.types and not (state.is_special and is_skipped(self)):
            meet_type(type(manager))
            _remember(self, type(manager), _NOTHING)


@hook_for("made")
class Made(Hook):
    __slots__ = ()

    def __getitem__(self, thing: Any) -> None:
        if not (state.is_special and is_skipped(self)):
            fresh[key := id(thing)] = self
            if key in aliases:
                del aliases[key]


@hook_for("begin")
class BeginInit(Hook):
    """`__init__` is also called on old objects, to reset them, so only the call of a class makes one fresh."""

    __slots__ = ()

    def __getitem__(self, thing: Any) -> None:
        expected = state.expected
        if expected is not None and expected[0] is type(thing) and not (state.is_special and is_skipped(self)):
            fresh[id(thing)], state.expected = expected[1], None


@hook_for("returned")
class Returned(Hook):
    """Gives a result to the hook before it, if that has asked. With nothing to call, the result is a new object."""

    __slots__ = ()

    def __getitem__(self, result: Any) -> None:
        if not awaited or awaited[-1][0] is not self.details:
            # An inner call that raised has left its request behind.
            if len(awaited) < 2 or awaited[-2][0] is not self.details:
                return
            awaited.pop()
        if state.is_special and is_skipped(self):
            return
        hook, then = awaited.pop()
        if then is not None:
            then(result, hook)
        elif hook.kind != "iterate" or sort_of(type(result)) == ITERATOR:
            fresh[key := id(result)] = hook
            if key in aliases:
                del aliases[key]
