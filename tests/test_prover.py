"""The prover lists the outcomes of a program of threads that a plain interpreter does."""

import pytest
from thread_machine import compare


@pytest.mark.parametrize(
    "seed", [*range(12), 194, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 60))]
)
def test_a_drawn_program(seed):
    assert compare(seed) == "right"
