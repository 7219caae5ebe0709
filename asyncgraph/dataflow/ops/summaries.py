"""Summary ops, which make serialized Summary messages."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.records import REAL
from . import static
from .define import define, never

_BUCKETS = 30


def _new_summary() -> Any:
    from tensorboard.compat.proto.summary_pb2 import Summary

    return Summary()


def _scalar_summary(tags: Any, values: Any) -> Any:
    if tags.shape != values.shape:
        raise ValueError(f"A scalar summary needs one value for each tag, got shape {values.shape}.")
    summary = _new_summary()
    for tag, value in zip(np.ravel(tags), np.ravel(values), strict=True):
        summary.value.add(tag=tag, simple_value=float(value))
    return summary.SerializeToString()


define(
    "ScalarSummary", "tags:string values:T -> string", _scalar_summary, static.scalar, REAL, logs_from=0, fails=never
)


def _merge_summary(*parts: Any) -> Any:
    summary = _new_summary()
    for part in parts:
        for serialized in np.ravel(part):
            summary.MergeFromString(serialized)
    tags = [value.tag for value in summary.value]
    if len(set(tags)) != len(tags):
        raise ValueError(f"Duplicate tag among the summaries {tags}.")
    return summary.SerializeToString()


define("MergeSummary", "inputs:string*N -> string", _merge_summary, static.scalar, logs_from=0, fails=never)


def _histogram_summary(tag: Any, values: Any) -> Any:
    flat = np.ravel(values).astype(np.float64)
    if not np.isfinite(flat).all():
        raise ValueError(f"Nan or Inf in the histogram {tag[()].decode()}")
    summary = _new_summary()
    histogram = summary.value.add(tag=tag[()]).histo
    histogram.num, histogram.sum, histogram.sum_squares = flat.size, flat.sum(), flat @ flat
    if flat.size:
        histogram.min, histogram.max = flat.min(), flat.max()
        counts, edges = np.histogram(flat, _BUCKETS if np.ptp(flat) > 1e-9 * abs(flat[0]) else 1)
        histogram.bucket.extend(counts.tolist())
        histogram.bucket_limit.extend(edges[1:].tolist())
    return summary.SerializeToString()


define(
    "HistogramSummary",
    "tag:string values:T -> string",
    _histogram_summary,
    static.scalar,
    REAL,
    logs_from=0,
    fails=never,
)
