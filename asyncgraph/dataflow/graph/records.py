"""The record of an op type: all that is known of it, in one place. `asyncgraph.ops` fills in the table.

A type without a record reads its inputs, makes fresh values and can fail. If it takes a handle, it is assumed to
write through it.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .dtypes import DType

Attrs = Mapping[str, Any]
# The NumPy kinds that an op's `T` may have.
FLOAT, INEXACT, REAL, NUMBER, ANY = "f", "fc", "iuf", "iufc", "biufcO"


class Role(enum.Enum):
    """What an op does with one input."""

    READ = "reads the contents"
    ALIAS = "hands on an alias, unread"
    MAYBE_ALIAS = "reads the contents, or hands on an alias if it has nothing to do"
    REF = "hands on the ref itself"
    SHAPE = "looks at the shape only"
    EXISTS = "asks whether it is initialized"
    WRITE = "changes it"
    PUT = "stores an alias in the op's container"
    IGNORE = "nothing that another op could see"


class Kind(enum.StrEnum):
    """A sort of state. The values are the words that reports use."""

    REF_VARIABLE = "variable"
    BUFFER = "buffer of variable"  # which buffer a ref variable has, as against what the buffer holds
    RESOURCE_VARIABLE = "resource variable"
    TENSOR = "tensor"  # one that an op overwrites in place
    QUEUE = "queue"
    REORDERING_QUEUE = "reordering queue"
    LOCAL = "per-run container"  # a TensorArray or stack, which flow values and loop structure order
    GENERATOR = "random stream of"
    OTHER = "resource"
    OUTSIDE = "outside state"
    MERGE = "winner of"


class Take(enum.Enum):
    """How an op's outputs come from its container."""

    ALIAS = enum.auto()
    COPY = enum.auto()


class Move(enum.Enum):
    """What an op does to a queue. Each value lists the parts of a FIFO queue that it touches."""

    ADD = ("back",)
    TAKE = ("front",)
    CLOSE = ("back", "closed")
    COUNT = ("front", "back")
    ASK_CLOSED = ("closed",)


class Route(enum.Enum):
    """How a step's outputs travel."""

    PLAIN = enum.auto()
    SWITCH = enum.auto()
    MERGE = enum.auto()
    LOOP_MERGE = enum.auto()
    ENTER = enum.auto()
    EXIT = enum.auto()
    NEXT = enum.auto()
    FEED = enum.auto()  # not a step: its value is there from the start


class Argument(NamedTuple):
    """One input or output of a signature."""

    name: str
    type_attr: str
    fixed: DType | None
    is_ref: bool
    is_mixed_list: bool
    count_attr: str | None
    is_list: bool


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Record:
    """The callables that take `op` are given the Operation."""

    # How to build and run it. With no kernel, it can be checked but not run.
    inputs: tuple[Argument, ...] = ()
    outputs: tuple[Argument, ...] = ()
    kernel: Callable[..., Any] | None = None  # takes the inputs, then `attrs` by name
    shape: Callable[[Sequence[Any], Attrs], Any] | None = None  # one for every endpoint, or a list with each one's
    kinds: str = ANY
    attrs: Attrs = dataclasses.field(default_factory=dict)  # with their defaults
    contextual: bool = False  # the kernel takes a Context first
    read_half: Callable[..., Any] | None = None  # unless locked, it is this step and then a write
    work: Callable[..., float] | None = None  # from the inputs' shapes, its cost in elements
    known_value: Callable[[Any, int], list[int | None] | None] | None = None  # see `static.partial_value`
    gradient: Callable[..., Any] | None = None  # from `op` and its outputs' gradients, those of its inputs

    # What it does to state.
    roles: tuple[Role, ...] = ()
    rest: Role = Role.READ  # for inputs past `roles`
    settle_role: Callable[[Any, int], Role] | None = None  # what MAYBE_ALIAS comes to for `op` and a position
    is_idle: Callable[[Sequence[Any], int], bool] | None = None  # if the size stays, the order does too
    creates: Kind | None = None
    named_container: Kind | None = None  # it has no handle, but names its container in `shared_name`
    container: int = 0  # or else the input that is its container
    takes: Take | None = None
    move: Move | None = None
    moved: Callable[[Any], int | None] | None = None  # how many elements `op` moves, if not one
    returns_ref: bool = False  # its output is input 0
    overwrites: bool = False  # the result does not depend on the old contents
    sign: int = 0  # 1 if it adds its last input to the old contents, and -1 if it subtracts that
    commutes: Callable[[Any, Any], Hashable] | None = None  # from `op` and its last input if constant, a mark
    fails: Callable[[Any, int], bool] | None = None  # whether an input's value can make `op` fail; None for all

    # How it takes part in control flow.
    route: Route = Route.PLAIN
    truth: bool | None = None  # its output has its input's truth value, or with False the opposite
    ends_loop: bool = False  # it is a loop's predicate
    runs_when_dead: bool = False
    pairs_ports: bool = False  # each output hands on the input of the same position

    # What sort of op it is.
    is_known: bool = True
    is_constant: bool = False
    is_placeholder: bool = False
    is_random: bool = False
    is_update: bool = False  # it gives a variable a new value
    is_optimizer: bool = False
    in_place: bool = False  # it writes input 0, even if that is no variable
    calls_python: bool = False
    prints: bool = False
    logs_from: int | None = None  # the inputs from this position on end in a log
    acts: bool = False  # it checks its inputs or writes a file, so it matters even if nothing uses it
    acts_outside: bool = False  # it reads or writes a file, so a run of it cannot be taken back
    restores: bool = False
    finds_iterator: bool = False  # from a string
    names_iterator: bool = False  # as a string

    def role(self, op: Any, position: int) -> Role:
        role = self.roles[position] if position < len(self.roles) else self.rest
        return self.settle_role(op, position) if role is Role.MAYBE_ALIAS and self.settle_role else role

    def implied_attrs(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The attrs that the inputs imply, which ops do not store."""
        attrs: dict[str, Any] = {}
        listed = len(inputs) - sum(not argument.is_list for argument in self.inputs)
        if listed < 0 or (listed and not any(argument.is_list for argument in self.inputs)):
            raise ValueError(f"it takes {len(self.inputs)} inputs, not {len(inputs)}")
        position = 0
        for argument in self.inputs:
            count = listed if argument.is_list else 1
            types = [tensor.dtype.base_dtype for tensor in inputs[position : position + count]]
            position += count
            if argument.count_attr:
                attrs[argument.count_attr] = count
            if argument.is_mixed_list:
                attrs[argument.type_attr] = types
            elif argument.fixed is None and types:
                attrs.setdefault(argument.type_attr, types[0])
        return attrs


UNKNOWN = Record(is_known=False)
RECORDS: dict[str, Record] = {}
