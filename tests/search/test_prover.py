"""The prover lists the outcomes of a program of threads that a plain interpreter does."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from thread_machine import compare

import asyncgraph as ag


@pytest.mark.parametrize(
    "seed", [*range(12), 194, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 60))]
)
def test_a_drawn_program(seed):
    assert compare(seed) == "right"


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("question", ["done", "running", "cancel"])
def test_asking_about_a_pools_job_races_with_it(question, workers):
    def main():
        with ThreadPoolExecutor(workers) as pool:
            jobs = [pool.submit(int), pool.submit(int)]
            return getattr(jobs[1], question)()

    assert sorted(ag.explore(main).values_of()) == [False, True]


def test_a_job_can_have_done_its_work_before_its_future_is_done():
    def main():
        log = []
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(log.append, 1)
            return len(log), job.done()

    assert sorted(ag.explore(main).values_of()) == [(0, False), (0, True), (1, False), (1, True)]
