"""`tf.summary`: scalars, histograms and graphs for TensorBoard."""

from __future__ import annotations

import itertools
import os
import re
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.defaults import get_collection, name_scope
from ...dataflow.graph.graph import Graph, GraphKeys
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import summaries as _summaries  # noqa: F401 - it records the summary ops
from ...dataflow.ops.apply import apply

__all__ = ["FileWriter", "histogram", "merge", "merge_all", "scalar"]

_writer_numbers = itertools.count()


def _summary(op_type: str, name: str, tensor: Any, collections: Sequence[str] | None, family: str | None) -> Tensor:
    cleaned = re.sub(r"[^-/\w.]", "_", f"{family}/{name}" if family else name, flags=re.ASCII).lstrip("/_-")
    with name_scope(cleaned or "scalar", values=[tensor]) as scope:
        summary = apply(op_type, [(f"{family}/" if family else "") + scope.rstrip("/"), tensor], scope)
    summary.graph.add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
    return summary


def scalar(name: str, tensor: Any, collections: Sequence[str] | None = None, family: str | None = None) -> Tensor:
    """A summary of one number."""
    return _summary("ScalarSummary", name, tensor, collections, family)


def histogram(name: str, values: Any, collections: Sequence[str] | None = None, family: str | None = None) -> Tensor:
    """A summary of how a tensor's elements are spread."""
    return _summary("HistogramSummary", name, values, collections, family)


def merge(inputs: Sequence[Any], collections: Sequence[str] | None = None, name: str | None = None) -> Tensor:
    """One summary that holds all of `inputs`."""
    with name_scope(name, "Merge", inputs):
        summary = apply("MergeSummary", [list(inputs)])
    summary.graph.add_to_collections(collections or [], summary)
    return summary


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    """`merge` of the graph's summaries, or None if it has none."""
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


class FileWriter:
    """Writes an event file in `logdir`. Each event is on disk when its method returns."""

    @also_takes(session=None)
    def __init__(
        self,
        logdir: str | os.PathLike[str],
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
    ) -> None:
        self._directory = Path(logdir)
        self._directory.mkdir(parents=True, exist_ok=True)
        unique = f"{int(time.time()):010d}.{socket.gethostname()}.{os.getpid()}.{next(_writer_numbers)}"
        self._path = self._directory / f"events.out.tfevents.{unique}{filename_suffix or ''}"
        self._write(file_version="brain.Event:2")
        if graph is not None or graph_def is not None:
            self.add_graph(graph_def if graph is None else graph)

    def get_logdir(self) -> str:
        """The folder that it writes in."""
        return str(self._directory)

    def add_graph(self, graph: Any, global_step: int | None = None) -> None:
        """Write a graph."""
        graph_def = graph.as_graph_def(add_shapes=True) if isinstance(graph, Graph) else graph
        self._write(graph_def=graph_def.SerializeToString(), step=global_step)

    def add_summary(self, summary: Any, global_step: int | None = None) -> None:
        """Write what a run of a summary returned."""
        from tensorboard.compat.proto.summary_pb2 import Summary

        if isinstance(summary, Tensor):
            raise TypeError("add_summary takes what session.run(summary) returned, not the tensor.")
        message = Summary.FromString(summary) if isinstance(summary, bytes) else summary
        self._write(summary=message, step=None if global_step is None else int(global_step))

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: int | None = None) -> None:
        """Accepted and ignored: a run leaves its metadata empty."""

    def _write(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        with self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())

    def flush(self) -> None:
        """Nothing is buffered."""

    def close(self) -> None:
        """No file is held open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
