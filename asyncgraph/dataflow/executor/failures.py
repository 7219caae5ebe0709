"""Turns what a kernel raised into what the caller should see."""

from __future__ import annotations

from ...errors import InvalidArgumentError, OpError, ResourceExhaustedError, UnimplementedError
from ..analysis.flow import Item, OpStep


class WaiterFailed(Exception):
    """A queue op that had been waiting failed during another step."""

    def __init__(self, task: OpStep, error: Exception) -> None:
        self.task = task
        self.error = error


def blame(task: OpStep, error: Exception) -> Exception:
    """The error, naming its op. The user's own exception stays theirs, with a note."""
    if isinstance(error, WaiterFailed):
        task, error = error.task, error.error
    if isinstance(error, OpError) and error.op is None:
        error.op = task.op
        return error
    if task.node.function is not None:
        item = f"item {task.path[-1]} of " if type(task.iteration) is Item else ""
        error.add_note(f"raised in {item}{task.op.describe()}")
        return error
    kind: type[OpError] = InvalidArgumentError
    if isinstance(error, MemoryError | NotImplementedError):
        kind = ResourceExhaustedError if isinstance(error, MemoryError) else UnimplementedError
    return kind.because(str(error), task.op)
