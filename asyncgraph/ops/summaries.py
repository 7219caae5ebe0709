"""Summary ops, which make serialized Summary messages."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.records import REAL
from . import static
from .define import define, never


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
