"""Checks the fetches and feeds of one call, and finds its plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...core import nest
from ...errors import InvalidArgumentError
from ..graph import shapes
from ..graph.graph import Graph
from ..graph.ops import Operand, Operation, Tensor, unwrapped
from ..graph.values import to_fed_array
from ..ops.backward import IndexedSlices
from .plan import Plan, plan_for


class Request(NamedTuple):
    plan: Plan
    structure: Any  # the fetches as they were given
    feeds: list[Any]  # in the order of the plan's


def make_request(graph: Graph, fetches: Any, feed_dict: Mapping[Any, Any] | None, fetch_fed: bool) -> Request:
    if IndexedSlices in map(type, leaves := nest.flatten(fetches)):
        fetches = nest.map_leaves(lambda leaf: leaf._as_fetch() if type(leaf) is IndexedSlices else leaf, fetches)
        leaves = nest.flatten(fetches)
    elements = fetch_elements(graph, leaves)
    if not feed_dict:
        return Request(plan_for(graph, elements, ()), fetches, [])
    fed = dict(sorted(_feeds(graph, feed_dict), key=lambda pair: (pair[0].op.id, pair[0].value_index)))
    for element in () if fetch_fed else elements:
        if isinstance(element, Tensor) and element in fed and element.op.record.is_placeholder:
            raise InvalidArgumentError.because(
                f"{element.name} is both fed and fetched. Fetch identity(placeholder) instead, "
                "or use Session(fetch_fed=True).",
                element.op,
            )
    return Request(plan_for(graph, elements, tuple(fed)), fetches, list(fed.values()))


def fetch_elements(graph: Graph, fetches: Any) -> tuple[Tensor | Operation, ...]:
    elements = []
    for fetch in map(unwrapped, nest.flatten(fetches)):
        element = fetch if type(fetch) is Tensor and fetch.op.graph is graph else _element(graph, fetch, "fetch")
        op = element if isinstance(element, Operation) else element.op
        if op.context is not None:
            where = "a while loop" if op.context.loop else "a branch of a cond"
            raise ValueError(f"Cannot fetch {op.describe()}\nIt is inside {where}; return it from there instead.")
        elements.append(element)
    return tuple(elements)


def feed_element(graph: Graph, key: Any) -> Tensor:
    element = _element(graph, key, "feed")
    if isinstance(element, Operation):
        raise TypeError(f"Cannot feed the op {element.name!r}. Feed its tensor, '{element.name}:0'.")
    if element.op.context is not None and element.op.context.loop is not None:
        raise ValueError(f"Cannot feed {element.name}, which is inside a while loop.")
    return element


def _element(graph: Graph, item: Any, verb: str) -> Tensor | Operation:
    try:
        return graph.as_graph_element(item)
    except KeyError as error:
        raise ValueError(f"Cannot {verb} {item!r}. {error.args[0]}") from None
    except TypeError as error:
        raise TypeError(f"Cannot {verb} this. {error} Was the name rebound to the result of a run?") from None


def _feeds(graph: Graph, feed_dict: Mapping[Any, Any]) -> Iterator[tuple[Tensor, Any]]:
    for key, given in feed_dict.items():
        if isinstance(key, tuple):
            yield from _feeds(graph, dict(zip(key, given, strict=True)))
            continue
        tensor = feed_element(graph, key)
        if isinstance(given, Operand):
            raise TypeError(f"The value fed to {tensor.name} is a tensor. Feed numbers, lists or NumPy arrays.")
        try:
            value = to_fed_array(given, tensor.dtype.base_dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Cannot feed this value to {tensor.name} ({tensor.dtype.name}): {error}") from None
        if not shapes.compatible(value.shape, tensor.static_shape):
            raise ValueError(
                f"Cannot feed a value of shape {value.shape} to {tensor.name}, which has shape {tensor.shape}."
            )
        yield tensor, value
