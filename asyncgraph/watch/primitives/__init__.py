"""The primitives, a file for each. To the prover, an operation of one is a single event, which can go or must wait.

Most are written in Python and change their own insides at every operation. The order of those changes is mostly of no
account: a put commutes with a get. So the accesses inside an operation are *soft*. Two soft accesses are no race by
themselves, while a soft one and any other are. That is how asking about a primitive, as `done()` does, races with it.

Each file has a `PRIMITIVE`, which names its operations and gives each a rule. A rule adds the accesses that decide
something, such as the order of two puts, and the edges that always hold, such as the one from a put to its get.
"""

from __future__ import annotations

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from . import barrier, condition, event, executor, future, lock, queue, semaphore, stream_reader, task_group

PRIMITIVES = tuple(
    each.PRIMITIVE
    for each in (lock, condition, event, semaphore, barrier, queue, future, executor, task_group, stream_reader)
)
