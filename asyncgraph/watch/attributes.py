"""The hooks of attributes and variables. `rewrite.py` says where each kind goes.

These run millions of times. So the commonest kinds have a `__getitem__` of their own, which deals with the usual case
by steps that cannot fail, and leaves the rest to `note`.
"""

from __future__ import annotations

import builtins
from _thread import _local, get_ident
from collections.abc import Hashable, Sequence
from gc import get_referents
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import (
    class_attribute,
    is_a,
    is_descriptor,
    module_of_class,
    mro_of,
    names_in,
    stored_attribute,
)
from ..core.unpatched import program_frame
from . import containers, lifetimes, process_state, shared_memory, thread_locals
from .callbacks import Reach, reach_of
from .classes import remember
from .instrument import UNWATCHED, discover, discover_attribute, watch_function
from .log import (
    ADDS,
    NO_TYPES,
    READ,
    WRITE,
    WRITE_ALL,
    Function,
    Hook,
    NumberedHook,
    Thing,
    alias_classes,
    aliases,
    class_name,
    fresh,
    gil_may_pass,
    hook_for,
    is_skipped,
    log,
    mark_of,
    note_read,
    note_write,
    state,
    things,
)
from .sorts import CONSTANT, PROXY, PYTHON, STREAM, is_c_memory, sort_of
from .streams import ask_if_open

# What a read of an attribute amounts to, by the type of its owner.
_OWN, NOTHING, _MAYBE_OF_THE_CLASS, _IN_ITS_DICT, _OF_A_CLASS, _THE_DICT, _INHERITED = range(1, 8)
_COMPUTED, _PROXIED, _OF_A_STREAM, _OF_A_WEAK_COLLECTION, _GOT_BY_C, _OF_THE_INTERPRETER, _OF_C_MEMORY = range(8, 15)
_READ_BY_PYTHON = frozenset("__class__ __bases__ __code__ __defaults__ __kwdefaults__ cell_contents".split())
# These hand out what the interpreter reads or changes with no hook.
_INSIDES = frozenset("__kwdefaults__ __subclasses__ gi_frame gi_running gi_suspended cr_frame ag_frame".split())
class_attributes_written: set[str] = set()
_readers: dict[str, dict[Any, dict[Any, int]]] = {}  # for each name, the tables of the hooks that read it
_names_of_module = vars(ModuleType)["__dict__"].__get__
stand_ins: dict[tuple[int, int], dict[str, Any]] = {}  # for a thread's part of a `threading.local`


def remember_treatment(hook: Hook, kind: type, key: Hashable, treatment: int, name: str = "") -> int:
    if hook.types is NO_TYPES:
        hook.types = {}
    if name and treatment == _OWN:
        remember(kind, _readers.setdefault(name, {}), (id(hook.types), id(kind)), hook.types)
    return remember(kind, hook.types, key, treatment)


def _treatment(kind: type, name: str) -> int:
    sort, found = sort_of(kind), class_attribute(kind, name)
    discover(found)
    if name in _INSIDES:
        return _OF_THE_INTERPRETER
    if sort == PROXY:
        return _PROXIED
    if is_c_memory(kind) and is_descriptor(found) and not name.startswith("_"):
        return _OF_C_MEMORY
    if sort == STREAM and name == "closed":
        return _OF_A_STREAM
    if name == "data" and any(module_of_class(base) in ("weakref", "_weakrefset") for base in mro_of(kind)):
        return _OF_A_WEAK_COLLECTION
    if issubclass(kind, ModuleType | _local):
        return _IN_ITS_DICT
    if kind is super:
        return _INHERITED
    if name == "__dict__":
        return _THE_DICT
    if issubclass(kind, type):
        return _OF_A_CLASS
    if module_of_class(kind) == "_asyncio" or class_attribute(kind, "_asyncio_future_blocking") is not None:
        return NOTHING if is_descriptor(found) and callable(found) else _OWN
    if (sort == CONSTANT and kind is not FunctionType) or (sort != PYTHON and callable(found)):
        return NOTHING  # the call itself has a hook
    if type(getter := class_attribute(type(found), "__get__")) is FunctionType and watch_function(getter) == UNWATCHED:
        return _COMPUTED  # as an enum's `value` is
    if type(found) is property and found.fget is not None and reach_of(found.fget) != Reach.WATCHED:
        return _GOT_BY_C
    is_plain_data = found is not None and not is_descriptor(found)
    return _MAYBE_OF_THE_CLASS if is_plain_data or name in class_attributes_written else _OWN


def read_attribute(hook: Hook, owner: Any, name: str) -> None:
    """The general form, for `getattr` and the like."""
    treatment = hook.types.get(key := (id(type(owner)), name))
    if treatment == _OWN and id(owner) in fresh:
        return
    if treatment is None:
        treatment = remember_treatment(hook, type(owner), key, _treatment(type(owner), name), name)
    if treatment == _MAYBE_OF_THE_CLASS and id(owner) in fresh:
        log[0, name, READ, None, hook] = None
    elif treatment in (_OWN, _MAYBE_OF_THE_CLASS):
        note_read(owner, name, READ, hook)
    elif treatment == _PROXIED:
        containers.note_proxied(owner, name, READ, hook)
    elif treatment != NOTHING:
        _prepare(hook, owner, name, treatment)
        note_read(_namespace(hook, owner, name) if treatment == _IN_ITS_DICT else owner, name, READ, hook)


def read_path(hook: Hook, owner: Any, names: Sequence[str]) -> None:
    """What a property gives cannot be known without running it, so the path is followed only as far as one."""
    for place, name in enumerate(names):
        read_attribute(hook, owner, name)
        if place + 1 < len(names):
            owner = class_attribute(owner, name) if is_a(owner, type) else stored_attribute(owner, name)
            if is_descriptor(owner):
                return


def _prepare(hook: Hook, owner: Any, name: str, treatment: int) -> None:
    if treatment == _OF_A_CLASS:
        discover_attribute(owner, name)
    elif treatment == _THE_DICT:
        alias_dict(owner)
    elif treatment == _INHERITED and (kind := stored_attribute(owner, "__self_class__")) is not None:
        discover_inherited(kind, name)
        log[0, name, READ, None, hook] = None
    elif treatment == _COMPUTED:
        gil_may_pass()
    elif treatment == _OF_A_STREAM:
        ask_if_open(owner, hook)
    elif treatment == _OF_A_WEAK_COLLECTION:
        lifetimes.use_weak_collection()
    elif treatment == _OF_THE_INTERPRETER:
        process_state.change_unseen(hook)
    elif treatment == _OF_C_MEMORY:
        shared_memory.use(owner, False, hook)
    elif treatment == _GOT_BY_C and type(found := class_attribute(type(owner), name)) is property:
        _call_getter(hook, owner, found.fget)


def _call_getter(hook: Hook, owner: Any, getter: Any) -> None:
    """As that of `property(attrgetter("x"))`."""
    if type(getter) is attrgetter:
        for path in getter.__reduce__()[1]:
            read_path(hook, owner, path.split("."))
    else:
        containers.called_by_c(getter, [owner], hook)


def _namespace(hook: Hook, owner: Any, name: str, writes: bool = False) -> Any:
    if not is_a(owner, _local):
        return _names_of_module(owner)
    thread_locals.note_use(hook, owner, name, writes)
    state.listener.thread_identified()
    if type(class_attribute(type(owner), "__init__")) is FunctionType:  # a thread's first look would call it
        return stand_ins.setdefault((id(owner), get_ident()), {})
    return _local.__getattribute__(owner, "__dict__")


def alias_dict(owner: Any) -> None:
    if is_a(owner, type):
        aliases[id(get_referents(names_in(owner))[0])] = id(owner)
    elif not is_a(owner, ModuleType | _local) and (names := stored_attribute(owner, "__dict__")) is not None:
        aliases[id(names)], alias_classes[id(names)] = id(owner), class_name(type(owner))


@hook_for("attribute")
class ReadAttribute(NumberedHook):
    __slots__ = ()

    def __getitem__(self, owner: Any) -> None:
        if state.is_special and is_skipped(self):
            return
        treatment = self.types.get(id(type(owner)))
        if treatment == _OWN:
            key = id(owner)
            if key not in fresh:
                log[key + self.tag] = None
        elif treatment == _MAYBE_OF_THE_CLASS:
            key = id(owner)
            log[self.tag if key in fresh else key + self.tag] = None
        elif type(owner) is ModuleType and treatment == _IN_ITS_DICT and self.name in (names := owner.__dict__):
            log[id(names) + self.tag] = None
        elif treatment != NOTHING:
            self.note_safely(owner)

    def note(self, owner: Any) -> None:
        kind = type(owner)
        treatment = self.types.get(id(kind)) or remember_treatment(
            self, kind, id(kind), _treatment(kind, self.name), self.name
        )
        if treatment == _IN_ITS_DICT:
            log[id(names := _namespace(self, owner, self.name)) + self.tag] = None
            if self.name not in names:  # a module's `__getattr__` makes it
                discover(names.get("__getattr__"))
        elif treatment == _PROXIED:
            containers.note_proxied(owner, self.name, READ, self)
        elif treatment in (_OF_A_CLASS, _COMPUTED, _OF_A_WEAK_COLLECTION, _GOT_BY_C, _OF_THE_INTERPRETER, _OF_C_MEMORY):
            _prepare(self, owner, self.name, treatment)
            log[id(owner) + self.tag] = None
        elif treatment in (_THE_DICT, _INHERITED, _OF_A_STREAM):
            _prepare(self, owner, self.name, treatment)
        elif treatment != NOTHING:
            log[self.tag if id(owner) in fresh else id(owner) + self.tag] = None


@hook_for("super attribute")
class ReadInherited(Hook):
    __slots__ = ()

    def note(self, owner: Any) -> None:
        kind = owner if is_a(owner, type) else type(owner)
        if id(kind) not in self.types:
            remember_treatment(self, kind, id(kind), NOTHING)
            discover_inherited(kind, self.name)
        log[0, self.name, READ, None, self] = None


def discover_inherited(kind: type, name: str) -> None:
    for base in mro_of(kind):
        discover(names_in(base).get(name))


def mark_of_store(hook: Hook, value: Any) -> Hashable:
    if hook.details[1] is not None and state.adds_ints:
        return ADDS
    return mark_of(value)


def _is_read_unseen(owner: Any, name: str, value: Any) -> bool:
    """As a special method is by its operator, a builtin by any function, and C's memory through a pointer."""
    if is_a(owner, type) and name.startswith("__") and (value is None or callable(value)):
        return True
    return name in _READ_BY_PYTHON or owner is builtins or is_c_memory(type(owner))


def write_attribute(hook: Hook, owner: Any, name: str, value: Any, mark: Hashable) -> None:
    kind = type(owner)
    if _is_read_unseen(owner, name, value) and not shared_memory.use(owner, True, hook):
        process_state.change_unseen(hook)
        discover(value)  # Python will call it with no hook in between
    if issubclass(kind, ModuleType | _local):
        owner = _namespace(hook, owner, name, writes=True)
    elif issubclass(kind, type) and name not in class_attributes_written:
        class_attributes_written.add(name)
        for table in list(_readers.pop(name, {}).values()):  # they must now log a read through a fresh object too
            table.clear()
    if sort_of(kind) == PROXY:
        containers.note_proxied(owner, name, WRITE, hook)
    elif name == "__dict__" or name == "__class__":
        note_write(owner, None, WRITE_ALL, hook)
    else:
        note_write(owner, name, WRITE, hook, mark, value)


@hook_for("set attribute")
class WriteAttribute(Hook):
    __slots__ = ()

    def note(self, operands: tuple[Any, Any]) -> None:
        owner, value = operands
        if (treatment := self.types.get(id(kind := type(owner)))) is None:
            treatment = remember_treatment(self, kind, id(kind), _treatment(kind, self.name))
        if self.name == "__dict__" and type(value) is dict:
            state.listener.same_state(owner, value)
        if id(owner) in fresh and state.trail is None and treatment != _PROXIED and not is_c_memory(kind):
            state.changes += 1
        else:
            write_attribute(self, owner, self.name, value, mark_of_store(self, value))


@hook_for("global")
class ReadGlobal(NumberedHook):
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

    def note(self, operands: tuple[None, Any]) -> None:
        names = program_frame().f_globals
        things.setdefault(id(names), Thing("module", self.function.module, None))
        note_write(names, self.name, WRITE, self, mark_of_store(self, operands[1]), operands[1])


@hook_for("cell")
class ReadCell(NumberedHook):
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

    def note(self, operands: tuple[Any, Any]) -> None:
        cell, value = operands
        note_write(cell, self.name, WRITE, self, None if id(cell) in fresh else mark_of_store(self, value), value)
