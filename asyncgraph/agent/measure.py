"""Runs one call in two forced orders, and says how the results differ.

Each try has a new session with a copy of the variables, so the script's own state is never touched, and its random ops
draw the same numbers every time.
"""

import hashlib
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from . import wire
from .graphs import parsed
from .startup import without_rewrites

_TIMEOUT_MS = 30_000


def summary_of(value: Any) -> Tuple[str, str]:
    """A digest, and a short text."""
    array = np.asarray(value)
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    text = np.array2string(array, threshold=8, edgeitems=2) if array.ndim else str(value)
    return hashlib.sha256(data).hexdigest()[:16], " ".join(text.split())[:60]


def measure(
    tf: Any, session: Any, order: wire.Message, feeds: Dict[str, Any], own_feeds: Dict[str, Any], inputs: Dict[str, Any]
) -> wire.Message:
    """What is taken from the script's queues and iterators is added to `inputs`."""
    try:
        wanted = sorted({source for _, source in order["inputs"]} - set(inputs))
        inputs.update(zip(wanted, session.run(wanted, own_feeds) if wanted else ()))
        feeds.update({name: inputs[source] for name, source in order["inputs"]})
        start = _read(tf, session, [variable["read"] for variable in order["variables"]])
        graphs = [tf.Graph(), tf.Graph()]
        for graph, nodes in zip(graphs, order["ways"]):
            with graph.as_default():
                tf.import_graph_def(parsed(tf, nodes), name="")
        first, second, again = (_try(tf, graph, order, feeds, start) for graph in (*graphs, graphs[0]))
    except (tf.errors.OpError, ValueError, TypeError) as error:
        return {"problem": str(error).strip().splitlines()[0]}
    if isinstance(first, str) or isinstance(second, str) or isinstance(again, str):
        return {"errors": [each if isinstance(each, str) else None for each in (first, second)]}
    before = [None] * len(order["fetches"]) + start
    return {
        "gaps": [
            [_gap(a, b), _gap(a, c), max(_gap(a, old) or 0, _gap(b, old) or 0) if old is not None else None]
            for a, b, c, old in zip(first, second, again, before)
        ]
    }


def _read(tf: Any, session: Any, names: List[str]) -> List[Any]:
    """None for a variable that has no value yet."""
    try:
        return [np.array(value) for value in session.run(names)] if names else []
    except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
        return [None] if len(names) == 1 else [_read(tf, session, [name])[0] for name in names]


def _try(tf: Any, graph: Any, order: wire.Message, feeds: Dict[str, Any], start: List[Any]) -> Any:
    """The fetched values and then the variables, or the class of the error."""
    with tf.Session(
        graph=graph,
        config=without_rewrites(tf, tf.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=_TIMEOUT_MS)),
    ) as session:
        loads = [(variable, value) for variable, value in zip(order["variables"], start) if value is not None]
        session.run(
            [variable["load"] for variable, _ in loads], {variable["value"]: value.copy() for variable, value in loads}
        )
        for op in order["setup"]:
            session.run(op)
        try:
            values = session.run(order["fetches"], feeds)
        except tf.errors.DeadlineExceededError:
            raise
        except tf.errors.OpError as error:
            return type(error).__name__
        return values + _read(tf, session, [variable["read"] for variable in order["variables"]])


def _gap(first: Any, second: Any) -> Optional[float]:
    """The largest difference between two values; infinite if it is not a number."""
    if first is None or second is None:
        return None
    a, b = np.asarray(first), np.asarray(second)
    if a.shape != b.shape or a.dtype.kind not in "biufc":
        return 0.0 if a.shape == b.shape and a.tolist() == b.tolist() else float("inf")
    with np.errstate(all="ignore"):
        gaps = np.where((a == b) | ((a != a) & (b != b)), 0.0, np.abs(a * np.float64(1) - b))
    return float(np.where(np.isnan(gaps), np.inf, gaps).max()) if gaps.size else 0.0
