"""TensorFlow's error classes, and the few that are asyncgraph's own."""

from __future__ import annotations

from typing import Any

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "DeadlockError",
    "FailedPreconditionError",
    "GraphFileError",
    "InternalError",
    "InternalFailure",
    "InvalidArgumentError",
    "LimitError",
    "MissingExtraError",
    "NotFoundError",
    "OpError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "ScheduleError",
    "TraceLimitError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
]


class OpError(Exception):
    """A run failed. `op` is where; `policy` and `seed` repeat it."""

    error_code = 2

    def __init__(self, node_def: Any, op: Any, message: str) -> None:
        super().__init__(node_def, op, message)
        self.op = op
        self.message = message
        self.policy: str | None = None
        self.seed: int | None = None

    @classmethod
    def because(cls, message: str, op: Any = None) -> OpError:
        """Make the error without TensorFlow's first argument; the scheduler fills in a missing op."""
        return cls(None, op, message)

    def __str__(self) -> str:
        return self.message if self.op is None else f"{self.message}\n  in {self.op.describe()}"


class CancelledError(OpError):
    """An enqueue met a closed queue, or the session closed during the run."""

    error_code = 1


class UnknownError(OpError):
    """A `py_func` raised an exception that has no closer class."""


class InvalidArgumentError(OpError):
    """An op got a value that it cannot take, or none."""

    error_code = 3


class DeadlineExceededError(OpError):
    """The run passed its timeout, or all its ops wait on queues that nothing serves."""

    error_code = 4


class NotFoundError(OpError):
    """Something that was named does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """Something to be made exists already."""

    error_code = 6


class PermissionDeniedError(OpError):
    """The op is not allowed."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """Memory ran out."""

    error_code = 8


class FailedPreconditionError(OpError):
    """A variable was used before it was initialized."""

    error_code = 9


class AbortedError(OpError):
    """The op was given up."""

    error_code = 10


class OutOfRangeError(OpError):
    """A closed queue cannot fill a dequeue."""

    error_code = 11


class UnimplementedError(OpError):
    """asyncgraph cannot run this op, or this case of it."""

    error_code = 12


class InternalError(OpError):
    """An invariant was broken."""

    error_code = 13


class UnavailableError(OpError):
    """Something is out of reach for now."""

    error_code = 14


class DataLossError(OpError):
    """Stored data is damaged."""

    error_code = 15


class UnauthenticatedError(OpError):
    """The op lacks credentials."""

    error_code = 16


class ScheduleError(ValueError):
    """A schedule is malformed, or does not fit the run."""


class DeadlockError(RuntimeError):
    """In a controlled scope, everything waits and nothing is outstanding. The message says who waits for what."""


class LimitError(RuntimeError):
    """A program in a controlled scope met the limit on steps or time, so it may never end."""


class InternalFailure(RuntimeError):
    """asyncgraph's own code failed while it ran a program. It says nothing about the program."""


class PickError(TypeError):
    """The user's own policy picked something that was not ready."""


class TraceLimitError(RuntimeError):
    """The run was too long for its trace to be kept whole."""


class GraphFileError(ValueError):
    """A saved graph cannot be read."""


class MissingExtraError(ImportError):
    """A feature needs an optional dependency."""

    @classmethod
    def needed(cls, feature: str, extra: str) -> MissingExtraError:
        return cls(f"{feature} needs the '{extra}' extra. In the asyncgraph checkout, run: pip install '.[{extra}]'")


class AgentError(RuntimeError):
    """The interpreter could not be started, lacks TensorFlow, or died."""
