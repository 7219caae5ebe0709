"""A seeded part of `every_call.py`, which holds what is recorded of a call to what the call does."""

import pytest

from .every_call import callables, hunt

PARTS = 40


@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.slow) for part in range(1, PARTS, 5))])
def test_no_access_of_a_call_is_missing(part):
    results = [hunt(name, seed=0, most=4) for name in callables()[part::PARTS]]
    assert [miss for misses, _, _ in results for miss in misses] == []
    assert sum(pairs for _, _, pairs in results) > 20
