"""The hooks of items, operators and loops, and those that note when an object is made."""

from __future__ import annotations

from types import FunctionType, GeneratorType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import (
    class_attribute,
    ids_of,
    is_a,
    is_made_at_run_time,
    mro_of,
    name_of,
)
from . import containers, process_state
from .attributes import NOTHING, mark_of_store, read_attribute, remember_treatment
from .containers import look_at, look_inside
from .instrument import UNWATCHED, meet_type, watch_function
from .log import (
    APPEND,
    PLAIN,
    READ,
    READ_ALL,
    READ_ITEMS,
    READ_SIZE,
    WRITE_ALL,
    Hook,
    aliases,
    awaited,
    fresh,
    gil_may_pass,
    hook_for,
    is_skipped,
    log,
    state,
)
from .sorts import ARRAY, CONSTANT, DICT, ITERATOR, LIST, PYTHON, SET, STREAM, TUPLE, VIEW, sort_of

_UNCHANGING = PLAIN | ids_of(tuple)


def _note_special_method(operand: Any, *names: str) -> None:
    """The instruction calls the first of these that the class has. An enum's are Python that has no hooks."""
    if state.is_threaded and is_made_at_run_time(kind := type(operand)):
        method = next((found for name in names if (found := class_attribute(kind, name)) is not None), None)
        if type(method) is FunctionType and watch_function(method) == UNWATCHED:
            gil_may_pass()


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
        _note_special_method(operands[0], "__getitem__")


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
            containers.write_item(container, key, value, self, mark_of_store(self, value))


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

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        if not (state.is_special and is_skipped(self)) and id(type(operands[0])) not in PLAIN:
            self.note_safely(operands)

    def note(self, operands: tuple[Any, Any]) -> None:
        containers.note_hashing(operands[0], operands[1], self)
        containers.test_membership(operands[0], operands[1], self)


class _OfAnOperand(Hook):
    """Most operands are numbers or texts, which are no state."""

    __slots__ = ()
    may_call_python = True

    def __getitem__(self, operand: Any) -> None:
        if not (state.is_special and is_skipped(self)) and id(type(operand)) not in PLAIN:
            self.note_safely(operand)


class _OfTheOperandAlone(_OfAnOperand):
    """It looks at nothing that the operand holds, so a tuple is no state either."""

    __slots__ = ()

    def __getitem__(self, operand: Any) -> None:
        if state.is_special and is_skipped(self):
            return
        kind = type(operand)
        if id(kind) not in _UNCHANGING and not (kind is list and id(operand) in fresh):
            self.note_safely(operand)


@hook_for("truth")
class Truth(_OfTheOperandAlone):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        if sort_of(type(operand)) not in (ITERATOR, STREAM):
            look_at(operand, self, READ_SIZE)
        _note_special_method(operand, "__bool__", "__len__")


@hook_for("look")
class Look(_OfTheOperandAlone):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        look_at(operand, self)


@hook_for("operand")
class Operand(_OfAnOperand):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        sort = sort_of(type(operand))
        _note_special_method(operand, "__or__")
        if sort in (LIST, TUPLE):  # the other operand may be an array
            containers.copy_from(operand, self)
        else:
            look_at(operand, self, READ_ITEMS if sort == SET else READ_ALL)


@hook_for("compare", "show")
class LookInside(_OfAnOperand):
    __slots__ = ()

    def note(self, operand: Any) -> None:
        look_inside(operand, self, orders_dicts=self.kind == "show")
        if self.kind == "show":
            _note_special_method(operand, "__format__")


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
        if not self.details:
            _note_special_method(left, "__or__")
        if id(type(right)) not in PLAIN:
            (look_at if sort == LIST else containers.copy_from)(right, self)
        if sort in (LIST, TUPLE) and sort_of(type(right)) == ARRAY:
            containers.copy_from(left, self)
        if sort not in (CONSTANT, PYTHON, TUPLE):
            containers.change(left, self, APPEND if sort == LIST and self.details else WRITE_ALL)


@hook_for("iterate")
class Iterate(Hook):
    __slots__ = ()

    def note(self, iterable: Any) -> None:
        if (kind := type(iterable)) is list or id(kind) in _UNCHANGING:
            if kind is list and id(iterable) not in fresh:
                log[id(iterable), None, READ_ALL, None, self] = None
            awaited.append((self, None))
            return
        sort = sort_of(kind)
        if sort in (ITERATOR, STREAM):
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
            remember_treatment(self, kind, id(kind), NOTHING)


@hook_for("gil")
class NoSwitchPoint(Hook):
    """The GIL can pass as any function starts. One that touches nothing leaves that switch point to its caller."""

    __slots__ = ()

    def __getitem__(self, nothing: None) -> None:
        if state.is_threaded and not is_skipped(self):
            gil_may_pass()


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
