"""The default graph and session, and the functions that act on them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from .graph import Graph

_entered_graph: ContextVar[Graph | None] = ContextVar("graph", default=None)
_entered_session: ContextVar[Any] = ContextVar("session", default=None)
_global_graph = Graph()

# Plain lists, since a notebook runs each cell in a context of its own.
interactive_sessions: list[Any] = []
interactive_graphs: list[Graph] = []


def get_default_graph() -> Graph:
    return _entered_graph.get() or (interactive_graphs[-1] if interactive_graphs else _global_graph)


def reset_default_graph() -> None:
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
            graph = getattr(item, "graph", None)
            if isinstance(graph, Graph):
                return graph
    return get_default_graph()


@contextlib.contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> Iterator[str]:
    graph = graph_of(values or ())
    with default_graph(graph), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


def control_dependencies(control_inputs: Iterable[Any] | None) -> contextlib.AbstractContextManager[None]:
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
    return get_default_graph().device(device_name_or_function)


def add_to_collection(name: str, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Sequence[str], value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: str, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: str) -> list[Any]:
    return get_default_graph().get_collection_ref(key)
