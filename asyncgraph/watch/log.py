"""The log that hooks write to while a step runs, and what every hook has in common.

An object is known by its id, and is never held. Python reuses ids, so the making of each object is noted too. An object
that the running step has made is *fresh*: nothing else can have seen it, so its accesses are not logged at all. That
leaves out most of what a program does.
"""

from __future__ import annotations

import enum
import re
import sys
from _thread import get_ident
from collections import deque
from collections.abc import Callable, Hashable
from inspect import CO_GENERATOR
from types import CellType, CodeType, WrapperDescriptorType
from typing import Any, NamedTuple, cast

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import class_attribute, ids_of, module_of_class, qualname_of
from ..core.sites import Site
from ..core.unpatched import getframe, program_frame
from ..runtime.current import local
from ..runtime.failures import absorb
from ..runtime.frames import OUTERMOST


class Action(enum.IntEnum):
    """What an access does to an object. `parts.py` says which of these conflict."""

    READ = enum.auto()  # one attribute, key or index
    WRITE = enum.auto()
    INSERT = enum.auto()
    DELETE = enum.auto()
    APPEND = enum.auto()
    READ_INDEX = enum.auto()  # which item is there depends on the order of appends
    READ_SIZE = enum.auto()
    READ_ITEMS = enum.auto()  # all of them, in no order
    READ_ALL = enum.auto()
    WRITE_ALL = enum.auto()


READ, WRITE, INSERT, DELETE, APPEND, READ_INDEX, READ_SIZE, READ_ITEMS, READ_ALL, WRITE_ALL = Action
ADDS = "adds"  # the mark of an integer `+=`
OF_AN_ITERATOR = "iterator"  # the mark that keeps one apart from other objects, since C code makes iterators unseen
WORLD = ("world", "")  # what a step touches if it cannot be seen into at all
ID_BITS = 56
ID_MASK = (1 << ID_BITS) - 1
PLAIN = ids_of(int, str, bytes, bool, float, complex, type(None))
NEVER_POINTS = frozenset("enter await add made returned begin loop entered left gil match format assigned".split())
NO_TYPES: dict[Any, int] = {}  # most hooks never need a table of their own
IS_FREE_THREADED = not getattr(sys, "_is_gil_enabled", lambda: True)()
# The standard library's collections that are written in Python. A report tells their accesses as their callers'.
COLLECTIONS = frozenset("weakref _weakrefset collections collections.abc _collections_abc".split())
_NO_LETTER = re.compile(r"\W", re.ASCII)


class Function:
    """What the hooks of one code object share."""

    __slots__ = ("file", "globals_id", "is_soft", "module", "name", "numbers", "original", "qualname", "rule")
    original: CodeType

    def __init__(self, file: str, module: str, qualname: str, globals_id: int) -> None:
        self.file, self.module, self.qualname, self.globals_id = file, module, qualname, globals_id
        # Comprehensions are functions only in Python 3.11, and a point's label must not depend on that.
        parts = [part for part in qualname.split(".") if not part.endswith(("comp>", "<locals>"))]
        self.name = _NO_LETTER.sub("", parts[-1] if parts else "module")
        self.is_soft = False  # in its latest call
        self.rule: Any = None
        self.numbers: list[int] = []  # of its hooks


class Hook:
    """One place in the code that may touch shared state. Watched code evaluates `hook[operands]` there.

    A hook runs none of the program's code, keeps none of its objects, and raises no error of its own.
    """

    __slots__ = ("details", "function", "index", "is_soft", "kind", "label", "line", "may_switch", "name", "types")
    may_call_python = False  # its instruction may, and go on with its accesses afterwards

    def __init__(
        self, function: Function, kind: str, name: str, line: int, may_switch: bool, details: Any, index: int = 0
    ) -> None:
        self.function, self.kind, self.name, self.line = function, kind, name, line
        self.may_switch, self.details = may_switch, details
        self.index = index  # of its instruction
        self.is_soft = False
        self.label = ""  # of its switch point, once it has been reached
        self.types = NO_TYPES  # what it has worked out about each class that it has met, by the id of the class

    def __getitem__(self, operands: Any) -> None:
        if state.is_special:
            if not is_skipped(self):
                self.note_safely(operands)
        elif local.place is not None:  # this repeats `note_safely`, since a call costs as much as most hooks do
            try:
                self.note(operands)
            except Exception as error:
                absorb(error)

    def note_safely(self, operands: Any) -> None:
        if (place := local.place) is None:  # a thread that takes no turns may run watched code at any time
            return
        noted: list[Entry] = []
        state.noted = noted if state.is_threaded and self.may_call_python else None
        try:
            self.note(operands)
            if noted:
                frame = program_frame()
                keep_running_instructions(place[1].instructions)  # or one that is over would be hidden under this
                place[1].instructions.append(Instruction(self, id(frame), frame.f_code, frame.f_lineno, noted))
        except Exception as error:
            absorb(error)
        state.noted = None

    def note(self, operands: Any) -> None:
        """Log what the instruction is about to touch."""
        raise NotImplementedError

    @property
    def site(self) -> Site:
        return Site(self.function.file, self.line)

    def __reduce__(self) -> Any:
        """cloudpickle sends a function's constants. `list[anything]` is harmless, and needs nothing of ours."""
        return type, ([],)


class NumberedHook(Hook):
    """It logs a read as one number: the id of the object, plus a tag that says where it is in `hooks`."""

    __slots__ = ("tag",)

    def __init__(self, function: Function, *spec: Any) -> None:
        super().__init__(function, *spec)
        number = _free_numbers.pop() if _free_numbers else len(hooks)
        hooks[number], self.tag = self, number << ID_BITS
        function.numbers.append(number)


def release_numbers(function: Function) -> None:
    """Its code has been freed, and no recording refers to it."""
    for number in function.numbers:
        del hooks[number]
    _free_numbers.extend(function.numbers)


hooks: dict[int, Hook] = {}
_free_numbers: list[int] = []
HOOK_KINDS: dict[str, type[Hook]] = {}


def hook_for(*kinds: str) -> Callable[[Any], Any]:
    def register(hook_class: type[Hook]) -> type[Hook]:
        HOOK_KINDS.update(dict.fromkeys(kinds, hook_class))
        return hook_class

    return register


def hook_outside_code(kind: str, name: str, site: Site | None, is_soft: bool = False, details: Any = None) -> Hook:
    """For an access that the scheduler or an adapter knows of."""
    key = kind, name, site, is_soft, details
    if key not in outside_hooks:
        file, line = site or ("", 0)
        hook = outside_hooks[key] = Hook(Function(file, "", "", 0), kind, name, line, False, details)
        hook.is_soft = is_soft
    return outside_hooks[key]


outside_hooks: dict[Hashable, Hook] = {}


class Thing(NamedTuple):
    """What is kept of an object that was written, to name it by."""

    kind: str  # "object", "proxy", "class", "module", "cell" or "container"
    name: str
    made_by: Hook | None
    class_id: int = 0
    follows_another: bool = False  # an object of another class had its id earlier in the segment
    used_by: Hook | None = None  # if it is a part of one of the `COLLECTIONS`, the place that used that


Entry = (
    int | tuple[Hashable, Hashable, Action, Hashable, Hook]
)  # a read as id + tag, or (object, part, action, mark, hook)


class Instruction(NamedTuple):
    """While `rows.extend(load())` runs `load`, other threads can go, and its write to `rows` is not over."""

    hook: Hook
    frame: int  # its id, since the frame itself would keep the program's objects alive
    code: CodeType
    line: int | None
    entries: list[Entry]


class State:
    """Hooks look at `is_special` first. While it is false, all that they do is log."""

    __slots__ = (
        "adds_ints", "changes", "entered", "expected", "has_processes", "is_detailed", "is_on", "is_special",
        "is_threaded", "listener", "noted", "outside_changes", "preempts", "trail",
    )  # fmt: skip

    def __init__(self) -> None:
        self.is_on = False  # a step of a watched program is running
        self.is_threaded = False  # or among processes
        self.has_processes = False  # so the system's calls tell of their own accesses
        self.is_detailed = False  # each access notes the user's lines that led to it
        self.is_special = True
        self.preempts = False
        self.listener: Any = None
        self.changes = 0  # writes of any sort, by which a loop that polls is told from one that works
        self.outside_changes = 0  # the calls among those whose effects we cannot compare
        self.trail: list[Any] | None = None  # the values written, while a loop is suspected of spinning
        self.expected: tuple[int, Hook] | None = None  # the id of the class whose `__init__` will get a new object
        self.noted: list[Entry] | None = None  # what the present hook has logged, if its instruction may call Python
        self.adds_ints = False
        self.entered: Hook | None = None  # the latest `with`, which may be of a lock

    def note_outside_change(self) -> None:
        self.changes += 1
        self.outside_changes += 1

    def set_on(self, is_on: bool) -> None:
        self.is_on = is_on and self.listener is not None
        self.is_special = not self.is_on or self.is_threaded or self.is_detailed or IS_FREE_THREADED


class hooks_off:
    """A block of our own work. This is a class, since the functions of `contextlib` are watched themselves."""

    def __enter__(self) -> None:
        self._was_on = state.is_on
        state.set_on(False)

    def __exit__(self, *details: object) -> None:
        state.set_on(self._was_on)


class _AwaitedCalls(list[Any]):
    """The list itself is a constant of every watched function, which must be hashable and must pickle as nothing."""

    def __hash__(self) -> int:  # type: ignore[override]
        return 0

    def __reduce__(self) -> Any:
        return tuple, ()


state = State()
log: dict[Entry, None] = {}
fresh: dict[int, Hook] = {}  # each with the place that made it
made_by: dict[int, Hook] = {}
things: dict[Hashable, Thing] = {}
aliases: dict[int, int] = {}  # an object's `__dict__` stands for the object
alias_classes: dict[int, str] = {}  # the name of that object's class, by the id of its `__dict__`
awaited = _AwaitedCalls()  # calls whose results a hook wants, each with what to call with it
stacks: dict[Hook, tuple[Site, ...]] = {}
latest_hooks: dict[tuple[int, Site, bool], Hook] = {}  # in a detailed run, by thread, line, and whether it iterates


def is_skipped(hook: Hook) -> bool:
    """The slower start of a hook. This is where a thread may lose its turn."""
    place = local.place
    if place is None:
        return True
    # A thread that lost its turn to the watchdog comes back here.
    listener, me = state.listener, place[1]
    if listener is None or not (state.is_on or listener.takes_turn_again(me)):
        return True
    if me.is_picking or me.is_collecting or me.hides:
        return True
    if me is not place[0].holder and not listener.takes_turn_again(me):
        return True
    if me.instructions:
        _end_instructions(me.instructions, hook)
    if state.is_threaded and not hook.is_soft:
        if hook.may_switch or state.preempts:
            me.may_have_lost_the_gil = False
            place[0].switch_point(me, hook.label or _label(hook))
        elif me.may_have_lost_the_gil and hook.kind not in NEVER_POINTS:
            me.may_have_lost_the_gil = False
            place[0].switch_point(me, _label_of_a_rare_point(hook))
    if state.is_detailed:
        _note_details(hook)
    return False


def _note_details(hook: Hook) -> None:
    latest_hooks[get_ident(), hook.site, hook.kind == "iterate"] = hook
    if hook not in stacks:
        stack, caller = user_stack(), _caller_of_collection(hook)
        stacks[hook] = (*stack, caller.site) if caller is not None and is_library(caller.function.file) else stack


def _caller_of_collection(hook: Hook) -> Hook | None:
    """None also for a weak reference's callback, which runs at a line that has nothing to do with its collection."""
    if hook.function.module not in COLLECTIONS:
        return None
    frame: Any = program_frame()
    while frame.f_back is not None and frame.f_globals.get("__name__") in COLLECTIONS:
        outermost, frame = frame.f_code, frame.f_back
        if frame.f_globals.get("__name__") not in COLLECTIONS and "<locals>" not in outermost.co_qualname:
            place = get_ident(), Site(frame.f_code.co_filename, frame.f_lineno)
            start_of_loop = latest_hooks.get((*place, True)) if outermost.co_flags & CO_GENERATOR else None
            return start_of_loop or latest_hooks.get((*place, False))
    return None


def _namer_of_collection(hook: Hook) -> Hook | None:
    """Its caller, if that names the collection, as `seen.add(x)` does and `list(filter(f, seen))` does not."""
    caller = _caller_of_collection(hook)
    if caller is None or not caller.name or caller.name.startswith("<"):
        return None
    return caller if "." in caller.name or not caller.kind.startswith("call") else None


def _end_instructions(instructions: list[Instruction], hook: Hook) -> None:
    """A frame that has come to another instruction is past the one before it."""
    while instructions and (last := instructions[-1]).hook.function is hook.function:
        is_its_next_operand = last.hook.index == hook.index and last.hook is not hook
        if is_its_next_operand or last.frame != id(program_frame()):
            return
        instructions.pop()


def keep_running_instructions(instructions: list[Instruction]) -> None:
    """Of the calling thread's instructions, drop those whose frames have returned or gone on."""
    while instructions:
        last, frame = instructions[-1], cast("Any", getframe(1))
        while frame is not None and (id(frame) != last.frame or frame.f_code is not last.code):
            frame = frame.f_back
        if frame is not None and frame.f_lineno == last.line:
            return
        instructions.pop()


def gil_may_pass(hook: Hook | None = None) -> None:
    """The instruction lets go of the GIL, or runs Python that has no hooks. With `hook`, that is before its access."""
    if state.is_threaded and not state.preempts and (place := local.place) is not None:
        if hook is None:
            place[1].may_have_lost_the_gil = True
        elif not (hook.may_switch or hook.is_soft):
            noted = state.noted
            place[0].switch_point(place[1], _label_of_a_rare_point(hook))
            state.noted = noted


def _label_of_a_rare_point(hook: Hook) -> str:
    """A schedule counts the arrivals at each label, so a place that is a point only at times has one of its own."""
    return (hook.label or _label(hook)).removeprefix("preempt:") + "_gil"


def _label(hook: Hook) -> str:
    name = _NO_LETTER.sub("", hook.name.rpartition(".")[2]) or hook.kind.replace(" ", "_")
    hook.label = f"{'' if hook.may_switch else 'preempt:'}{hook.function.name}.{name}"
    return hook.label


def user_stack() -> tuple[Site, ...]:
    """The user's own lines that led here, outermost first."""
    frame: Any = getframe(1)
    greenlet = getattr(sys.modules.get("greenlet"), "getcurrent", type(None))()
    sites = []
    while frame is not None:
        file = frame.f_code.co_filename
        if frame.f_code.co_qualname in OUTERMOST:
            break
        if not is_library(file) and not file.startswith("<string"):
            sites.append(Site(file, frame.f_lineno))
        frame = frame.f_back
        if frame is None and greenlet is not None and (greenlet := greenlet.parent) is not None:
            frame = greenlet.gr_frame  # SQLAlchemy runs its synchronous core in a greenlet
    return tuple(reversed(sites))


def key_of(thing: Any) -> int:
    """Only a dict has an alias. Another object may have the id of one that has gone."""
    key = id(thing)
    return aliases.get(key, key) if type(thing) is dict else key


def note_entry(entry: Entry) -> None:
    log[entry] = None
    if state.noted is not None:
        state.noted.append(entry)


def note_read(thing: Any, part: Hashable, action: Action, hook: Hook, mark: Hashable = None) -> None:
    if (key := key_of(thing)) not in fresh:
        note_entry((key, part, action, mark, hook))


def note_write(
    thing: Any, part: Hashable, action: Action, hook: Hook, mark: Hashable = None, value: Any = None
) -> None:
    key = key_of(thing)
    if not hook.is_soft:
        state.changes += 1
    if state.trail is not None:
        state.trail.append((hook, part, value if id(type(value)) in PLAIN else id(value), _fingerprint(thing)))
    if key in fresh:
        return
    if (known := things.get(key)) is None or (known.class_id not in (0, id(type(thing))) and key == id(thing)):
        class_id = id(type(thing)) if key == id(thing) else 0
        used_by = _namer_of_collection(hook) if state.is_detailed else None
        things[key] = Thing(*_described(thing, key), class_id, known is not None, used_by)
    note_entry((key, part, action, mark, hook))
    if state.is_threaded and fresh:  # what it has stored may lead another thread to the fresh objects
        state.listener.publish_fresh()


def note_named(name: tuple[str, Hashable], part: Hashable, action: Action, hook: Hook, mark: Hashable = None) -> None:
    """For state that is no Python object, such as ("file", path)."""
    note_entry((name, part, action, mark, hook))
    if state.is_detailed and hook not in stacks:
        stacks[hook] = user_stack()


def _fingerprint(thing: Any) -> Any:
    base: Any = next((each for each in (dict, list, set, deque, bytearray) if issubclass(type(thing), each)), None)
    return None if base is None else (base.__len__(thing), id(next(base.__iter__(thing), None)))


def _described(thing: Any, key: int) -> tuple[str, str, Hook | None]:
    kind = type(thing)
    if issubclass(kind, type):
        module = "" if module_of_class(thing) == "__main__" else f"{module_of_class(thing)}."
        return "class", module + class_name(thing), None
    if kind is dict and thing.get("__builtins__") is not None and type(thing.get("__name__")) is str:
        return "module", thing["__name__"], None
    if key != id(thing) and id(thing) in alias_classes:
        return "object", alias_classes[id(thing)], made_by.get(key)
    if kind is CellType:
        return "cell", "", None
    is_container = module_of_class(kind) in ("builtins", "collections", "itertools", "numpy", "_io", "array")
    sort = "container" if is_container else "proxy" if _forwards_attributes(kind) else "object"
    return sort, class_name(kind), made_by.get(key)


def class_name(kind: type) -> str:
    return qualname_of(kind).rpartition("<locals>.")[2]


def _forwards_attributes(kind: type) -> bool:
    is_own_store = type(class_attribute(kind, "__setattr__")) is WrapperDescriptorType
    return not is_own_store and class_attribute(kind, "__getattr__") is not None


def mark_of(value: Any) -> Hashable:
    """Two stores of one plain value commute."""
    kind: Any = type(value)
    if id(kind) in PLAIN and (kind not in (str, bytes) or len(value) < 200):
        return kind, repr(value) if kind is float else value
    return None
