"""Plain enumeration of a run's orders, to hold the clever parts against.

It steps the machine, but knows nothing of conflicts: it tries every order of the steps that are handed a
variable, an alias or a queue, or that feed a Merge. The other steps only map values to values.
"""

import numpy as np

from asyncgraph.dataflow.executor.frames import Iteration
from asyncgraph.dataflow.executor.machine import Machine
from asyncgraph.dataflow.executor.signals import Signal
from asyncgraph.dataflow.graph.records import Route
from asyncgraph.dataflow.ops.cells import Alias, Cell, contents
from asyncgraph.dataflow.ops.queue_state import Queue
from asyncgraph.errors import OpError

FAILURE = "failure"


class TooLarge(Exception):
    pass


def describe(outcome):
    """An outcome of `explore`, in the form that `every_outcome` returns."""
    if outcome.error is not None:
        return FAILURE
    queues = {name: (_spell(queue.elements), queue.closed) for name, queue in outcome.queues.items()}
    return _summary(outcome.values, outcome.variables, queues)


def _summary(values, variables, queues):
    return repr([_spell(values), sorted((k, _spell(v)) for k, v in variables.items()), sorted(queues.items())])


def _spell(value):
    if isinstance(value, Alias):
        return "alias", value.buffer.cell.name, value.buffer is value.buffer.cell.buffer, _spell(contents(value))
    if isinstance(value, list | tuple):
        return tuple(map(_spell, value))
    return repr(value.tolist()) if isinstance(value, np.ndarray | np.generic) else getattr(value, "name", repr(value))


def _state(machine, ready):
    frames = [
        (part.path, _spell(part.slots), tuple(part.waiting))
        if isinstance(part, Iteration)
        else (part.frame.name, part.enters_left, sorted(_spell(p) for p in part.postponed + part.invariants))
        for part in machine.root.descendants()
    ]
    cells = [(name, cell.buffer and _spell(cell.buffer.value)) for name, cell in machine.store.cells.items()]
    queues = [
        (_spell(list(q.elements)), q.closed, [(a.task.name, _spell(a.items), a.moved) for a in (*q.adding, *q.taking)])
        for q in machine.store.queues.values()
    ]
    return repr([frames, cells, queues, sorted(task.name for task in ready)])


def _touches_state(machine, task):
    if any(consumer.route is Route.MERGE for _, consumer, _ in task.node.edges):
        return True
    return any(isinstance(value, Alias | Cell | Queue) for value in machine.peek(task))


def _ending(machine):
    store = machine.store
    try:
        values = [machine.result(position) for position in range(len(machine.plan.result_slots))]
    except OpError:
        return FAILURE
    variables = {name: cell.buffer.value for name, cell in store.cells.items() if cell.buffer}
    queues = {n: (_spell([contents(e[0]) for e in q.elements]), q.closed) for n, q in store.queues.items()}
    return FAILURE if machine.waiters else _summary(values, variables, queues)


def every_outcome(session, fetches, feeds=None, max_states=3000):
    """For a flat list of fetches. All failures count as one outcome."""
    request, store, ready = session._request(fetches, feeds), session._environment.store.copy(), []
    machine = Machine(request.plan, store, request.feeds, ready.append, Signal(), lambda task: None, quiet=True)
    for op in request.plan.flow.last_of:
        if op.type in ("VariableV2", "VarHandleOp", "FIFOQueueV2"):
            store.state_of(op)
    outcomes, seen = set(), set()

    def step(task):
        try:
            while task is not None:
                ready.remove(task)
                machine.step(task)
                task = next((other for other in ready if not _touches_state(machine, other)), None)
        except Exception:
            outcomes.add(FAILURE)
            return
        if not ready:
            outcomes.add(_ending(machine))
        elif (state := _state(machine, ready)) not in seen:
            seen.add(state)
            branch()

    def branch():
        if len(seen) > max_states:
            raise TooLarge
        parts = [*machine.root.descendants(), *store.cells.values(), *store.queues.values()]
        saved, tasks, waiters = [part.save() for part in parts], list(ready), list(machine.waiters)
        for task in tasks:
            for part, state in zip(parts, saved, strict=True):
                part.restore(state)
            ready[:], machine.waiters[:] = tasks, waiters
            step(task)

    with np.errstate(all="ignore"):
        branch()
    return outcomes
