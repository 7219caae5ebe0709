"""The search lists every outcome of a program of several processes, and no other."""

import ast
import os

import process_programs
import pytest
from helpers import reruns_of
from interpreter.compare_processes import compare

from asyncgraph.watch.instrument import Rewrites

pytestmark = pytest.mark.slow
PROGRAMS = {
    name: each for name, each in vars(process_programs).items() if callable(each) and str(each.__doc__).startswith("{")
}
MOST_RUNS = {"a_pool_that_shares_nothing": 3, "an_executor_that_shares_nothing": 3, "separate_items_of_an_array": 3}


@pytest.fixture(autouse=True)
def children_share_what_they_rewrite(monkeypatch):
    monkeypatch.setattr(Rewrites, "are_kept", True)


def children():
    """Of this process, but for multiprocessing's own helpers."""
    tasks = os.listdir("/proc/self/task")
    pids = [pid for task in tasks for pid in _read(f"/proc/self/task/{task}/children").split()]
    return {pid for pid in pids if (command := _read(f"/proc/{pid}/cmdline")) and "import main" not in command}


def _read(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:  # it has ended
        return ""


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_has_just_its_outcomes(name):
    before, reruns = children(), reruns_of(PROGRAMS[name])
    outcomes = [trial.outcome for trial in reruns.found.values()]
    found = {type(each.error).__name__ if each.error else each.facts[0] for each in outcomes}
    assert (found, reruns.evidence.doubts) == (ast.literal_eval(PROGRAMS[name].__doc__), [])
    assert reruns.runs <= MOST_RUNS.get(name, 80) and children() <= before


@pytest.mark.parametrize(
    ("method", "seed"),
    [*(("fork", seed) for seed in range(12)), ("forkserver", 205), ("forkserver", 218), ("spawn", 17)],
)
def test_a_drawn_program(method, seed):
    assert compare(seed, method)[:2] == ("right", "")
