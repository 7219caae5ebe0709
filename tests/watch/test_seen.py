"""What is recorded of a call is held to what the call does, and what cannot be seen is said."""

import asyncio
import subprocess
import sys
import types
import weakref

import numpy as np
import pytest
from helpers import TESTS, in_threads

import asyncgraph as ag

from .every_call import callables, hunt

PARTS = 40


@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.slow) for part in range(1, PARTS, 5))])
def test_no_access_of_a_call_is_missing(part):
    results = [hunt(name, seed=0, most=4) for name in callables()[part::PARTS]]
    assert [miss for misses, _, _ in results for miss in misses] == []
    assert sum(pairs for _, _, pairs in results) > 20


@pytest.mark.slow
def test_each_way_of_sharing_state_and_of_passing_the_gil_is_seen():
    result = subprocess.run([sys.executable, "-m", "watch.every_way"], cwd=TESTS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_driver_that_has_no_adapter_is_a_doubt(monkeypatch):
    """NumPy's generator stands for a driver's C code."""
    monkeypatch.setattr(np, "apilevel", "2.0", raising=False)
    monkeypatch.setattr("asyncgraph.watch.calls._effects", {})
    result = ag.explore(lambda: in_threads(lambda: np.random.default_rng(0).random()))
    assert (result.verdict, "database driver that has no adapter" in result.reason) == ("undecided", True)


def test_a_weak_collection_and_a_set_of_tasks_are_assumptions():
    async def main():
        kept = types.SimpleNamespace, weakref.WeakSet()
        kept[1].add(kept[0])
        done, _ = await asyncio.wait([asyncio.create_task(asyncio.sleep(0.001)) for _ in range(2)])
        return [task.result() for task in done]

    report = str(ag.explore(main))
    assert "the weak collection at" in report and "two orders of the set of tasks" in report
