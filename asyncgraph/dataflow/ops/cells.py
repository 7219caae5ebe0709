"""Variables' storage, and the values that stand for it on an edge.

No holder of an array ever sees it change. A write "in place" gives a Buffer a new array, so every Alias of it
sees the write, while an op that has read the old array may go on using it from any thread. Only an array that
nothing else holds is patched where it lies.
"""

from __future__ import annotations

import _thread
import re
import sys
from typing import Any, NamedTuple, cast

import numpy as np

from ...errors import FailedPreconditionError
from ..graph.ops import Operation
from ..graph.shapes import Shape, as_shape


class Buffer:
    __slots__ = ("cell", "value")

    def __init__(self, cell: Cell, value: Any) -> None:
        self.cell = cell
        self.value = value


def _holders(buffer: Buffer) -> int:
    return sys.getrefcount(buffer.value)


_UNSHARED = _holders(Buffer(cast("Cell", None), np.zeros(1)))


class Alias(NamedTuple):
    """A tensor that shares a ref variable's buffer."""

    buffer: Buffer
    shape: tuple[int, ...]


class Cell:
    """A variable in one session. On an edge it is the ref, or the resource handle."""

    __slots__ = ("buffer", "declared_shape", "lock", "name", "undo")

    def __init__(self, name: str, declared_shape: Shape) -> None:
        self.name = name
        self.declared_shape = declared_shape
        self.buffer: Buffer | None = None
        self.lock = _thread.allocate_lock()  # never held across a step, so no concern of the scheduler's
        self.undo: list[tuple[Buffer | None, Any, Any]] | None = None  # while a run may be taken back

    def current(self) -> Buffer:
        if self.buffer is None:
            raise FailedPreconditionError.because(
                f"Attempting to use uninitialized value {self.name}. "
                "Run its initializer first, as in session.run(global_variables_initializer())."
            )
        return self.buffer

    def snapshot(self) -> Any:
        with self.lock:
            return self.current().value

    def assign(self, value: Any) -> None:
        buffer = self.buffer
        if self.undo is not None:
            self.undo.append((buffer, None, buffer and buffer.value))
        if buffer is None or buffer.value.size != value.size:
            self.buffer = Buffer(self, value)
        else:
            buffer.value = value

    def store(self, where: Any, values: Any) -> None:
        """The write half of an update. `where` is an index, or None for all."""
        buffer = self.buffer or self.current()
        if where is None:
            if values.size == buffer.value.size:  # or else a reshaping assign has replaced the buffer it was for
                self.assign(values if values.shape == buffer.value.shape else values.reshape(buffer.value.shape))
            return
        if _holders(buffer) > _UNSHARED or not (buffer.value.flags.owndata and buffer.value.flags.writeable):
            self.assign(np.array(buffer.value))
        elif self.undo is not None:
            self.undo.append((buffer, where, np.array(buffer.value[where])))
        buffer.value[where] = values

    def take_back(self) -> None:
        """Undo the writes since `undo` was set."""
        while self.undo:
            self.buffer, where, old = self.undo.pop()
            if self.buffer is not None and where is None:
                self.buffer.value = old
            elif self.buffer is not None:
                self.buffer.value[where] = old

    def save(self) -> tuple[Buffer | None, Any]:
        return self.buffer, self.buffer and self.buffer.value

    def restore(self, saved: tuple[Buffer | None, Any]) -> None:
        self.buffer = saved[0]
        if self.buffer is not None:
            self.buffer.value = saved[1]


class Handle(Cell):
    """A resource variable: ops that pass it on neither read it nor alias it."""

    __slots__ = ()


_ANONYMOUS = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # in a shared_name that TensorFlow made up


def state_name(op: Operation) -> str:
    """Ops with one `container` and `shared_name` stand for one piece of state."""
    shared, container = op.attrs.get("shared_name"), op.attrs.get("container")
    name = str(shared) if shared and not _ANONYMOUS.search(str(shared)) else op.name
    return f"{container}/{name}" if container else name


def new_cell(op: Operation, data_seed: int) -> Cell:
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
