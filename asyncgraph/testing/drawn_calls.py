"""`concurrent_calls()`: the calls of a linearizability test, drawn by Hypothesis."""

from __future__ import annotations

from typing import Any

from hypothesis import strategies

from ..search.histories import ConcurrentCalls


def concurrent_calls(
    **methods: strategies.SearchStrategy[tuple[Any, ...]],
) -> strategies.SearchStrategy[ConcurrentCalls]:
    """A few calls to make first, a few for each of two or three callers, and a few to make last.

    Each keyword is a method's name, and its value draws a tuple of arguments: `get=st.tuples(keys), clear=st.tuples()`.
    """
    if not methods:
        raise TypeError("Name the methods to call, each with its arguments: concurrent_calls(get=st.tuples(keys)).")
    for name, arguments in methods.items():
        if not isinstance(arguments, strategies.SearchStrategy):
            raise TypeError(f"{name}= must be a strategy for a tuple of arguments, such as st.tuples(keys).")

    def calls_of(name: str) -> strategies.SearchStrategy[tuple[Any, ...]]:
        def as_call(arguments: Any) -> tuple[Any, ...]:
            if not isinstance(arguments, tuple):
                raise TypeError(f"{name}= drew {arguments!r}, which is no tuple. Wrap its strategy in st.tuples(...).")
            return name, *arguments

        return methods[name].map(as_call)

    call = strategies.one_of([calls_of(name) for name in methods])
    callers = strategies.lists(strategies.lists(call, min_size=1, max_size=2), min_size=2, max_size=3)
    return strategies.builds(
        ConcurrentCalls, strategies.lists(call, max_size=3), callers, strategies.lists(call, max_size=2)
    )
