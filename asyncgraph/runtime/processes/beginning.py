"""Makes a scope one of several processes, when its program first starts one or makes a queue for them."""

from __future__ import annotations

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..current import program_place
from . import descriptors
from .calling import Caller, scheduler_work
from .patches import among_processes
from .root import Root


def caller_among_processes() -> Caller | None:
    """None where children are not controlled: under an older schedule, or in an inner scope."""
    if (place := program_place()) is None:
        return None
    (scheduler, me), scope = place, place[0].scope
    if not (scope.rules.orders_processes and scope.orders_processes and scope.error is None):
        return None
    if scheduler.processes is None:
        with scheduler_work():
            root = scheduler.processes = scheduler.world.processes = Root(scheduler)
            scope.has_processes = True
            root.stack.enter_context(among_processes)
            descriptors.note_outputs(root)
            descriptors.note_inherited(root)
            scheduler.engage()
        for observer in scope.observers:
            observer.processes_begin(root)
    return Caller(scheduler.processes, me) if scheduler.processes.scope is scope else None
