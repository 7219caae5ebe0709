"""Readers, which turn a queue of file names into records. Each keeps its records in a queue that a runner fills."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...dataflow.graph import dtypes
from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.defaults import name_scope
from ...dataflow.ops.functions import py_func
from ...dataflow.ops.queues import FIFOQueue, QueueBase
from ...dataflow.ops.texts import read_file
from .coordination import QueueRunner, add_queue_runner

__all__ = ["FixedLengthRecordReader", "TextLineReader", "WholeFileReader"]

_AHEAD = 32  # records


class ReaderRead(NamedTuple):
    key: Any
    value: Any


class _Reader:
    def __init__(self, name: str, split: Callable[[bytes, bytes], Iterable[tuple[bytes, bytes]]]) -> None:
        self._name, self._split = name, split
        self._records: dict[QueueBase, FIFOQueue] = {}

    def _records_of(self, names: QueueBase) -> FIFOQueue:
        def split(name: bytes, contents: bytes) -> list[Any]:
            return list(np.array(list(self._split(name, contents)), object).reshape(-1, 2).T)

        if names not in self._records:
            with name_scope(self._name, values=[names.queue_ref]):
                records = self._records[names] = FIFOQueue(_AHEAD, [dtypes.string] * 2, [(), ()])
                name = names.dequeue()
                found = py_func(split, [name, read_file(name)], [dtypes.string] * 2, stateful=False)
                add_queue_runner(QueueRunner(records, [records.enqueue_many(found)]))
        return self._records[names]

    def read(self, queue: QueueBase, name: str | None = None) -> ReaderRead:
        """The next record and its key. It needs `start_queue_runners`."""
        return ReaderRead(*self._records_of(queue).dequeue(name or "ReaderRead"))

    def read_up_to(self, queue: QueueBase, num_records: Any, name: str | None = None) -> ReaderRead:
        """The next records and their keys."""
        return ReaderRead(*self._records_of(queue).dequeue_up_to(num_records, name or "ReaderReadUpTo"))


class TextLineReader(_Reader):
    """Reads each line of each file."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        def lines(path: bytes, contents: bytes) -> Iterable[tuple[bytes, bytes]]:
            numbered = enumerate(contents.removeprefix(codecs.BOM_UTF8).splitlines(), 1)
            return [(b"%s:%d" % (path, number), line) for number, line in numbered][skip_header_lines:]

        super().__init__(name or "TextLineReader", lines)


class WholeFileReader(_Reader):
    """Reads each file as one record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name or "WholeFileReader", lambda path, contents: [(path, contents)])


class FixedLengthRecordReader(_Reader):
    """Reads records of `record_bytes` each."""

    @also_takes(encoding=None)
    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
    ) -> None:
        def records(path: bytes, contents: bytes) -> Iterable[tuple[bytes, bytes]]:
            starts = range(
                header_bytes or 0, len(contents) - (footer_bytes or 0) - record_bytes + 1, hop_bytes or record_bytes
            )
            return [(b"%s:%d" % (path, number), contents[at : at + record_bytes]) for number, at in enumerate(starts)]

        super().__init__(name or "FixedLengthRecordReader", records)
