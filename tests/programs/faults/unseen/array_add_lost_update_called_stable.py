"""NumPy lets go of the GIL inside a large `+`, so `box.total = box.total + 1` can lose an update on stock Python."""

import threading
import types

import numpy

import asyncgraph as ag


def main():
    box = types.SimpleNamespace(total=numpy.zeros(100_000))

    def count():
        box.total = box.total + 1

    threads = [threading.Thread(target=count) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return float(box.total[0])


result = ag.explore(main, max_seconds=20)
assert result.verdict == "unstable", result.verdict
