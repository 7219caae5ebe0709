"""A scheduler for Dask: each task of a Dask graph becomes a delayed call."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from .graph.graph import Graph
from .ops.pipelines import Delayed, delayed
from .session import Session


def dask_get(graph: Any, keys: Any, *, policy: Any = None, seed: int | None = None, **ignored: Any) -> Any:
    """Run a Dask graph in the order that a policy picks: `dask.compute(x, scheduler=dask_get, seed=3)`.

    Without `policy` and `seed` it takes those of the command, marker or assertion that it runs under. The options of
    Dask's own schedulers are ignored.
    """
    from dask._task_spec import convert_legacy_graph
    from dask.core import flatten
    from dask.local import nested_get

    tasks = convert_legacy_graph(dict(graph if isinstance(graph, Mapping) else graph.__dask_graph__()))
    wanted = list(dict.fromkeys(flatten([keys])))
    with Session(graph=Graph(), policy=policy, seed=seed) as session:
        calls = _calls(tasks, wanted)
        try:
            results = session.run([calls[key] for key in wanted])
        except Exception as error:
            notes = getattr(error, "__notes__", [])
            notes[:] = [note.replace("order: Session(", "order: compute(..., ") for note in notes]
            raise
    return nested_get(keys, dict(zip(wanted, results, strict=True)))


def _calls(tasks: Mapping[Hashable, Any], wanted: list[Hashable]) -> dict[Hashable, Delayed[Any]]:
    """Made in the order of the arguments. Dask's keys are random, so a seed could not repeat an order of keys."""
    calls: dict[Hashable, Delayed[Any]] = {}
    opened: dict[Hashable, list[Hashable]] = {}
    stack = [(key, False) for key in reversed(wanted)]
    while stack:
        key, is_ready = stack.pop()
        if is_ready:
            calls[key] = _call(key, tasks[key], {need: calls[need] for need in opened[key]})
        elif key not in opened:
            needs = tasks[key].dependencies
            named = [each for each in _mentioned(tasks[key]) if each in needs]
            opened[key] = list(dict.fromkeys([*named, *sorted(needs, key=str)]))
            stack += [(key, True), *((need, False) for need in reversed(opened[key]))]
        elif key not in calls:
            raise ValueError(f"The Dask graph has a cycle through {key!r}.")
    return calls


def _mentioned(task: Any) -> Iterator[Hashable]:
    from dask._task_spec import Alias, Task, TaskRef

    stack = [task]
    while stack:
        part = stack.pop()
        if isinstance(part, Task):
            stack += reversed([*part.args, *part.kwargs.values()])
        elif isinstance(part, Alias | TaskRef):
            yield part.target if isinstance(part, Alias) else part.key


def _call(key: Hashable, task: Any, needs: dict[Hashable, Delayed[Any]]) -> Delayed[Any]:
    from dask._task_spec import Alias, DataNode
    from dask.utils import key_split

    def run(*values: Any) -> Any:
        return task(dict(zip(names, values, strict=True)))

    names = list(needs)
    run.__name__ = key_split(key)
    return delayed(run, pure=isinstance(task, Alias | DataNode))(*needs.values())
