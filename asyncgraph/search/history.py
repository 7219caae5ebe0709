"""Names the state that a scope has reached, so that a search can tell when two orders have led to the same one.

Two orders get one name if they differ only in steps that commute. Any two pieces of Python may share state, so they
never do. Ops commute unless they conflict. The callback that ends a sleep touches nothing but its own future.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from ..dataflow.analysis.accesses import Access
from ..policies.waits import Actor, Wait

_PYTHON = "python"


class History:
    def __init__(self) -> None:
        self.total = 0  # a sum, which the order of its terms cannot change
        self._written: dict[Hashable, int] = {}
        self._read: dict[Hashable, int] = {}
        self._names: dict[int, tuple[Any, int]] = {}  # of the callbacks that are queued, by id
        self._cause = 0

    def term(self, name: Hashable, uses: Iterable[tuple[Hashable, bool]]) -> int:
        """What a step adds. `uses` are its resources, each with whether it writes."""
        written, read = self._written.get, self._read.get
        return hash((name, *[(written(key, 0), read(key, 0) * writes) for key, writes in uses]))

    def note(self, name: Hashable, uses: Sequence[tuple[Hashable, bool]]) -> None:
        term = self.term(name, uses)
        self.total += term
        for key, writes in uses:
            if writes:
                self._written[key], self._read[key] = term, 0
            else:
                self._read[key] = self._read.get(key, 0) + term

    def python_runs(self, name: Hashable) -> None:
        self.note(name, ((_PYTHON, True),))
        self._cause = self._written[_PYTHON]

    def op_runs(self, key: Hashable, accesses: Sequence[Access]) -> None:
        """Python sees variables when a run ends, so a write does not commute with it."""
        uses: list[tuple[Hashable, bool]] = [(access.resource, access.writes) for access in accesses]
        self.note(key, uses + [(_PYTHON, False)] * any(access.writes for access in accesses))

    def delivered(self, queued: Sequence[Any], wait: Wait) -> None:
        self._names[id(queued[-1])] = queued[-1], hash(wait.key)

    def name_callbacks(self, queued: Sequence[Any], actor_of: Callable[[Any], Actor]) -> list[int]:
        """A task's step is named by the task, and any other callback by what queued it."""
        names = []
        for handle in queued:
            if id(handle) not in self._names:
                task = task_of(handle)
                self._cause += task is None
                self._names[id(handle)] = handle, self._cause if task is None else hash(actor_of(task).key)
            names.append(self._names[id(handle)][1])
        return names

    def callback_runs(self, handle: Any, name: int) -> None:
        del self._names[id(handle)]
        if getattr(handle._callback, "__name__", "") == "_set_result_unless_cancelled":
            self.total, self._cause = self.total + hash((name, handle._args[0].done())), name
        else:
            self.python_runs(name)


def task_of(handle: Any) -> Any:
    """The task that a callback is a step of, if any."""
    owner = getattr(handle._callback, "__self__", None)
    is_step = isinstance(owner, asyncio.Task) and getattr(handle._callback, "__name__", "step").endswith(
        ("step", "wakeup")
    )
    return owner if is_step else None
