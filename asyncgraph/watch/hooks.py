"""The hooks of attributes, variables, items and operators. `rewrite.py` says where each kind goes.

These run millions of times. So the commonest kinds have a `__getitem__` of their own, which deals with the usual case
by steps that cannot fail, and leaves the rest to `note`.
"""

from __future__ import annotations

from _thread import _local, get_ident
from collections.abc import Hashable
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import (
    class_attribute,
    is_a,
    is_descriptor,
    module_of_class,
    mro_of,
    name_of,
    names_in,
    stored_attribute,
)
from ..core.unpatched import program_frame
from . import containers, process_state, thread_locals
from .classes import remember
from .containers import CONSTANT, DICT, ITERATOR, LIST, PROXY, PYTHON, SET, TUPLE, VIEW, look_at, look_inside, sort_of
from .instrument import UNWATCHED, discover, discover_attribute, meet_type, watch_function
from .log import (
    ADDS,
    APPEND,
    NO_TYPES,
    PLAIN,
    READ,
    READ_ALL,
    READ_ITEMS,
    READ_SIZE,
    WRITE,
    WRITE_ALL,
    Function,
    Hook,
    NumberedHook,
    Thing,
    aliases,
    awaited,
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
from .streams import ask_if_open

# What a read of an attribute amounts to, by the type of its owner.
_OWN, _NOTHING, _MAYBE_OF_THE_CLASS, _IN_ITS_DICT, _OF_A_CLASS, _THE_DICT, _INHERITED = range(1, 8)
_COMPUTED, _PROXIED, _OF_A_STREAM = range(8, 11)
class_attributes_written: set[str] = set()
_readers: dict[str, dict[Any, dict[Any, int]]] = {}  # for each name, the tables of the hooks that read it
_names_of_module = vars(ModuleType)["__dict__"].__get__
stand_ins: dict[tuple[int, int], dict[str, Any]] = {}  # for a thread's part of a `threading.local`


def _remember(hook: Hook, kind: type, key: Hashable, treatment: int, name: str = "") -> int:
    if hook.types is NO_TYPES:
        hook.types = {}
    if name and treatment == _OWN:
        remember(kind, _readers.setdefault(name, {}), (id(hook.types), id(kind)), hook.types)
    return remember(kind, hook.types, key, treatment)


def _treatment(kind: type, name: str) -> int:
    sort, found = sort_of(kind), class_attribute(kind, name)
    discover(found)
    if sort == PROXY:
        return _PROXIED
    if sort == containers.STREAM and name == "closed":
        return _OF_A_STREAM
    if issubclass(kind, ModuleType | _local):
        return _IN_ITS_DICT
    if kind is super:
        return _INHERITED
    if name == "__dict__":
        return _THE_DICT
    if issubclass(kind, type):
        return _OF_A_CLASS
    if module_of_class(kind) == "_asyncio" or class_attribute(kind, "_asyncio_future_blocking") is not None:
        return _NOTHING if is_descriptor(found) and callable(found) else _OWN
    if (sort == CONSTANT and kind is not FunctionType) or (sort != PYTHON and callable(found)):
        return _NOTHING  # the call itself has a hook
    if type(getter := class_attribute(type(found), "__get__")) is FunctionType and watch_function(getter) == UNWATCHED:
        return _COMPUTED  # as an enum's `value` is
    is_plain_data = found is not None and not is_descriptor(found)
    return _MAYBE_OF_THE_CLASS if is_plain_data or name in class_attributes_written else _OWN


def read_attribute(hook: Hook, owner: Any, name: str) -> None:
    """The general form, for `getattr` and the like."""
    treatment = hook.types.get(key := (id(type(owner)), name))
    if treatment is None:
        treatment = _remember(hook, type(owner), key, _treatment(type(owner), name), name)
    if treatment == _MAYBE_OF_THE_CLASS and id(owner) in fresh:
        log[0, name, READ, None, hook] = None
    elif treatment in (_OWN, _MAYBE_OF_THE_CLASS):
        note_read(owner, name, READ, hook)
    elif treatment == _PROXIED:
        containers.note_proxied(owner, name, READ, hook)
    elif treatment != _NOTHING:
        _prepare(hook, owner, name, treatment)
        note_read(_namespace(hook, owner, name) if treatment == _IN_ITS_DICT else owner, name, READ, hook)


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


def _namespace(hook: Hook, owner: Any, name: str, writes: bool = False) -> Any:
    if not is_a(owner, _local):
        return _names_of_module(owner)
    thread_locals.note_use(hook, owner, name, writes)
    state.listener.thread_identified()
    if type(class_attribute(type(owner), "__init__")) is FunctionType:  # a thread's first look would call it
        return stand_ins.setdefault((id(owner), get_ident()), {})
    return _local.__getattribute__(owner, "__dict__")


def alias_dict(owner: Any) -> None:
    if not is_a(owner, type | ModuleType | _local) and (names := stored_attribute(owner, "__dict__")) is not None:
        aliases[id(names)] = id(owner)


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
        elif treatment != _NOTHING:
            self.note_safely(owner)

    def note(self, owner: Any) -> None:
        kind = type(owner)
        treatment = self.types.get(id(kind)) or _remember(self, kind, id(kind), _treatment(kind, self.name), self.name)
        if treatment == _IN_ITS_DICT:
            log[id(names := _namespace(self, owner, self.name)) + self.tag] = None
            if self.name not in names:  # a module's `__getattr__` makes it
                discover(names.get("__getattr__"))
        elif treatment == _PROXIED:
            containers.note_proxied(owner, self.name, READ, self)
        elif treatment in (_OF_A_CLASS, _COMPUTED):
            _prepare(self, owner, self.name, treatment)
            log[id(owner) + self.tag] = None
        elif treatment in (_THE_DICT, _INHERITED, _OF_A_STREAM):
            _prepare(self, owner, self.name, treatment)
        elif treatment != _NOTHING:
            log[self.tag if id(owner) in fresh else id(owner) + self.tag] = None


@hook_for("super attribute")
class ReadInherited(Hook):
    __slots__ = ()

    def note(self, owner: Any) -> None:
        kind = owner if is_a(owner, type) else type(owner)
        if id(kind) not in self.types:
            _remember(self, kind, id(kind), _NOTHING)
            discover_inherited(kind, self.name)
        log[0, self.name, READ, None, self] = None


def discover_inherited(kind: type, name: str) -> None:
    for base in mro_of(kind):
        discover(names_in(base).get(name))


def _mark(hook: Hook, value: Any) -> Hashable:
    if hook.details[1] is not None and state.adds_ints:
        return ADDS
    return mark_of(value)


def write_attribute(hook: Hook, owner: Any, name: str, value: Any, mark: Hashable) -> None:
    kind = type(owner)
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
        if id(kind := type(owner)) not in self.types:
            _remember(self, kind, id(kind), _treatment(kind, self.name))
        if self.name == "__dict__" and type(value) is dict:
            state.listener.same_state(owner, value)
        if id(owner) in fresh and state.trail is None and sort_of(kind) != PROXY:
            state.changes += 1
        else:
            write_attribute(self, owner, self.name, value, _mark(self, value))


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
        note_write(names, self.name, WRITE, self, _mark(self, operands[1]), operands[1])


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
        note_write(operands[0], self.name, WRITE, self, _mark(self, operands[1]), operands[1])


@hook_for("item")
class ReadItem(Hook):
    __slots__ = ()
    may_call_python = True

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if state.is_special and is_skipped(self):
            return
        container, key = operands
        kind = type(container)
        if kind is dict and (type(key) is str or type(key) is int):
            owner = id(container)
            if owner not in fresh and (owner := aliases.get(owner, owner)) not in fresh:
                log[owner, key, READ, None, self] = None
        elif kind is not tuple and kind is not str and not (kind is list and id(container) in fresh):
            self.note_safely(operands)

    def note(self, operands: tuple[Any, Any]) -> None:
        containers.note_hashing(operands[0], operands[1], self)
        containers.read_item(operands[0], operands[1], self)


@hook_for("set item")
class WriteItem(Hook):
    __slots__ = ()
    may_call_python = True

    def note(self, operands: tuple[Any, Any, Any]) -> None:
        container, key, value = operands
        if type(container) is dict and id(container) in fresh and state.trail is None and id(type(key)) in PLAIN:
            state.changes += 1
        else:
            containers.note_hashing(container, key, self)
            containers.write_item(container, key, value, self, _mark(self, value))


@hook_for("delete item")
class DeleteItem(Hook):
    __slots__ = ()
    may_call_python = True

    def note(self, operands: tuple[Any, Any]) -> None:
        containers.note_hashing(operands[0], operands[1], self)
        containers.delete_item(operands[0], operands[1], self)


@hook_for("contains")
class Contains(Hook):
    __slots__ = ()
    may_call_python = True

    def note(self, operands: tuple[Any, Any]) -> None:
        if id(type(operands[0])) not in PLAIN:
            containers.note_hashing(operands[0], operands[1], self)
            containers.test_membership(operands[0], operands[1], self)


class _OfAnOperand(Hook):
    """Most operands are numbers or texts, which are no state."""

    __slots__ = ()
    may_call_python = True

    def __getitem__(self, operand: Any) -> None:
        if not (state.is_special and is_skipped(self)) and id(type(operand)) not in PLAIN:
            self.note_safely(operand)


@hook_for("truth")
class Truth(_OfAnOperand):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        if sort_of(type(operand)) not in (ITERATOR, containers.STREAM):
            look_at(operand, self, READ_SIZE)


@hook_for("look", "operand")
class Look(_OfAnOperand):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        sort = sort_of(type(operand))
        if self.kind == "operand" and sort in (LIST, TUPLE):  # the other operand may be an array
            containers.copy_from(operand, self)
        else:
            look_at(operand, self, READ_ITEMS if self.kind == "operand" and sort == SET else READ_ALL)


@hook_for("compare", "show")
class LookInside(_OfAnOperand):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        look_inside(operand, self, orders_dicts=self.kind == "show")


@hook_for("format")
class Format(Hook):
    """`%` on a text shows all that its right operand holds."""

    __slots__ = ()

    def note(self, operands: tuple[Any, Any]) -> None:
        if is_a(operands[0], str | bytes | bytearray) and id(type(operands[1])) not in PLAIN:
            look_inside(operands[1], self, orders_dicts=True)


@hook_for("match")
class MatchClass(Hook):
    """`details` is the number of positional patterns."""

    __slots__ = ()

    def note(self, operands: tuple[Any, Any, tuple[str, ...]]) -> None:
        subject, kind, keywords = operands
        positional = class_attribute(kind, "__match_args__") if is_a(kind, type) else None
        for name in (*(positional[: self.details] if type(positional) is tuple else ()), *keywords):
            if type(name) is str:
                read_attribute(self, subject, name)


@hook_for("change")
class Change(Hook):
    __slots__ = ()
    may_call_python = True

    def note(self, container: Any) -> None:
        if sort_of(type(container)) != PYTHON:
            containers.change(container, self)


@hook_for("assigned")
class Assigned(_OfAnOperand):
    """The value that is stored in a slice, whose items are copied."""

    __slots__ = ()

    def note(self, value: Any) -> None:
        containers.copy_from(value, self)


@hook_for("add")
class InPlace(Hook):
    """An operator such as `+=`. `details` says whether it adds or subtracts."""

    __slots__ = ()
    may_call_python = True

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        adds_ints = state.adds_ints = type(operands[0]) is int and type(operands[1]) is int
        if not (adds_ints or (state.is_special and is_skipped(self))):
            self.note_safely(operands)

    def note(self, operands: tuple[Any, Any]) -> None:
        left, right = operands
        sort = sort_of(type(left))
        if id(type(right)) not in PLAIN:
            (look_at if sort == LIST else containers.copy_from)(right, self)
        if sort in (LIST, TUPLE) and sort_of(type(right)) == containers.ARRAY:
            containers.copy_from(left, self)
        if sort not in (CONSTANT, PYTHON, TUPLE):
            containers.change(left, self, APPEND if sort == LIST and self.details else WRITE_ALL)


@hook_for("iterate")
class Iterate(Hook):
    __slots__ = ()

    def note(self, iterable: Any) -> None:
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
    may_call_python = True

    def __getitem__(self, iterator: Any) -> None:
        # With no other thread, a step that has made the iterator has read what it walks over.
        if not (is_skipped(self) if state.is_special else id(iterator) in fresh):
            self.note_safely(iterator)

    def note(self, iterator: Any) -> None:
        sort = sort_of(type(iterator))
        if id(iterator) in fresh:
            if sort == ITERATOR and type(iterator) is not GeneratorType:
                containers.read_sources(iterator, self, is_one_item=True)
        elif sort == ITERATOR:
            containers.advance(iterator, self, is_one_item=True)
        elif sort != PYTHON:
            look_at(iterator, self)


@hook_for("enter")
class Enter(Hook):
    __slots__ = ()

    def __getitem__(self, manager: Any) -> None:
        state.entered = self
        if id(type(manager)) not in self.types and not (state.is_special and is_skipped(self)):
            self.note_safely(manager)

    def note(self, manager: Any) -> None:
        meet_type(kind := type(manager))
        if any(name_of(each) == "catch_warnings" for each in mro_of(kind)):
            process_state.change_warnings(self)
        else:
            _remember(self, kind, id(kind), _NOTHING)


@hook_for("made")
class Made(Hook):
    __slots__ = ()

    def __getitem__(self, thing: Any) -> None:
        if not (state.is_special and is_skipped(self)):
            fresh[key := id(thing)] = self
            if key in aliases:
                aliases.pop(key, None)


@hook_for("begin")
class BeginInit(Hook):
    """`__init__` is also called on old objects, to reset them, so only the call of a class makes one fresh."""

    __slots__ = ()

    def __getitem__(self, thing: Any) -> None:
        expected = state.expected
        if expected is not None and expected[0] == id(type(thing)) and not (state.is_special and is_skipped(self)):
            fresh[id(thing)], state.expected = expected[1], None


@hook_for("returned")
class Returned(Hook):
    """Gives a result to the hook before it, if that has asked. With nothing to call, the result is a new object."""

    __slots__ = ()

    def __getitem__(self, result: Any) -> None:
        # An inner call that raised may have left its request above ours.
        for request in awaited[:-3:-1]:
            if request[0] is self.details:
                if not (state.is_special and is_skipped(self)):
                    self.note_safely((result, request))
                return

    def note(self, operands: tuple[Any, Any]) -> None:
        result, request = operands
        for place in (-1, -2):  # if other threads have run meanwhile, the requests are gone
            if len(awaited) >= -place and awaited[place] is request:
                del awaited[place:]
                break
        hook, then = request
        if then is not None:
            then(result, hook)
        elif hook.kind != "iterate" or sort_of(type(result)) == ITERATOR:
            fresh[key := id(result)] = hook
            aliases.pop(key, None)
