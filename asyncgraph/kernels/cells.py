"""Variables' storage, and the values that stand for it on an edge.

Arrays never change. A write "in place" gives a Buffer a new array, so every Alias of it sees the write,
while an op that has read the old array may go on using it from any thread.
"""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from ..errors import FailedPreconditionError
from ..graph.ops import Operation
from ..graph.shapes import Shape, as_shape


class Buffer:
    __slots__ = ("cell", "value")

    def __init__(self, cell: Cell, value: Any) -> None:
        self.cell = cell
        self.value = value


class Alias(NamedTuple):
    """A tensor that shares a ref variable's buffer."""

    buffer: Buffer
    shape: tuple[int, ...]


class Cell:
    """A variable in one session. On an edge it is the ref, or the resource handle."""

    __slots__ = ("buffer", "declared_shape", "lock", "name")

    def __init__(self, name: str, declared_shape: Shape) -> None:
        self.name = name
        self.declared_shape = declared_shape
        self.buffer: Buffer | None = None
        self.lock = threading.Lock()

    def current(self) -> Buffer:
        if self.buffer is None:
            raise FailedPreconditionError.because(
                f"Attempting to use uninitialized value {self.name}. "
                "Run its initializer first, as in session.run(global_variables_initializer())."
            )
        return self.buffer

    def save(self) -> tuple[Buffer | None, Any]:
        return self.buffer, self.buffer and self.buffer.value

    def restore(self, saved: tuple[Buffer | None, Any]) -> None:
        self.buffer = saved[0]
        if self.buffer is not None:
            self.buffer.value = saved[1]


class Handle(Cell):
    """A resource variable: ops that pass it on neither read it nor alias it."""

    __slots__ = ()


def state_name(op: Operation) -> str:
    """Ops with one `shared_name` stand for one piece of state."""
    return str(op.attrs.get("shared_name") or op.name)


def new_cell(op: Operation) -> Cell:
    return (Handle if op.type == "VarHandleOp" else Cell)(state_name(op), as_shape(op.attrs.get("shape")))


def alias_of(value: Any) -> Any:
    """Turn a ref into an alias of its present buffer; leave anything else."""
    if type(value) is Cell:
        buffer = value.buffer or value.current()
        return tuple.__new__(Alias, (buffer, buffer.value.shape))  # a third of the cost of Alias(...)
    return value


def contents(value: Any) -> Any:
    """What a ref or an alias holds now; leave anything else."""
    kind = type(value)
    if kind is Alias:
        array = value.buffer.value
        return array if array.shape == value.shape else array.reshape(value.shape)
    return value.current().value if kind is Cell else value
