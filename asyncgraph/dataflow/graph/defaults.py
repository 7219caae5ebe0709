"""The default graph and session, and the functions that act on them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from .graph import Graph
from .ops import unwrapped

__all__ = [
    "add_to_collection", "add_to_collections", "colocate_with", "control_dependencies", "device", "get_collection",
    "get_collection_ref", "get_default_graph", "get_default_session", "name_scope", "reset_default_graph",
]  # fmt: skip

_entered_graph: ContextVar[Graph | None] = ContextVar("graph", default=None)
_entered_session: ContextVar[Any] = ContextVar("session", default=None)
_global_graph = Graph()

# Plain lists, since a notebook runs each cell in a context of its own.
interactive_sessions: list[Any] = []
interactive_graphs: list[Graph] = []


def get_default_graph() -> Graph:
    """The graph that new ops go into."""
    return _entered_graph.get() or (interactive_graphs[-1] if interactive_graphs else _global_graph)


def reset_default_graph() -> None:
    """Start a new, empty default graph."""
    global _global_graph
    if _entered_graph.get() is not None:
        raise AssertionError(
            "reset_default_graph() has no effect inside `with Session()` or `with graph.as_default()`. "
            "Leave the block first."
        )
    _global_graph = Graph()


@contextlib.contextmanager
def fresh_global_graph() -> Iterator[None]:
    """A new default graph for every thread, which `reset_default_graph` can replace; then the old one."""
    global _global_graph
    outer, _global_graph = _global_graph, Graph()
    try:
        yield
    finally:
        _global_graph = outer


def get_default_session() -> Any:
    """The session of the innermost `with` block, or None."""
    return _entered_session.get() or (interactive_sessions[-1] if interactive_sessions else None)


@contextlib.contextmanager
def _entering(variable: ContextVar[Any], value: Any) -> Iterator[Any]:
    # Not Token.reset: a fixture may enter and leave a block in different contexts.
    outer = variable.get()
    variable.set(value)
    try:
        yield value
    finally:
        variable.set(outer)


def default_graph(graph: Graph) -> contextlib.AbstractContextManager[Graph]:
    return _entering(_entered_graph, graph)


def default_session(session: Any) -> contextlib.AbstractContextManager[Any]:
    return _entering(_entered_session, session)


def graph_of(values: Iterable[Any]) -> Graph:
    """The graph of the first tensor, op or variable among `values`, or else the default graph."""
    for value in values:
        for item in value if isinstance(value, list | tuple) else (value,):
            graph = getattr(unwrapped(item), "graph", None)
            if isinstance(graph, Graph):
                return graph
    return get_default_graph()


@contextlib.contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> Iterator[str]:
    """A block whose ops' names start with `name/`."""
    graph = graph_of(values or ())
    with default_graph(graph), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


def control_dependencies(control_inputs: Iterable[Any] | None) -> contextlib.AbstractContextManager[None]:
    """A block whose ops wait for `control_inputs`. None lifts every enclosing block."""
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
    """Accepted and ignored: there is one device."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> contextlib.AbstractContextManager[None]:
    """Accepted and ignored: there is one device."""
    return get_default_graph().colocate_with(op)


def add_to_collection(name: str, value: Any) -> None:
    """Add `value` to a named list of the default graph's."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Sequence[str], value: Any) -> None:
    """`add_to_collection`, for several names."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: str, scope: str | None = None) -> list[Any]:
    """A copy of a named list, or those of its items whose names match `scope`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: str) -> list[Any]:
    """A named list itself."""
    return get_default_graph().get_collection_ref(key)
