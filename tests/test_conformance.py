"""Small programs, against the outcomes that TensorFlow 1.15.5 gave when each order was forced."""

import json

import pytest
from helpers import POLICIES, build_case, conformance_cases, run_case, started

import asyncgraph as ag

CASES = list(conformance_cases())
each_case = pytest.mark.parametrize(("case", "recorded"), [c[1:] for c in CASES], ids=[c[0] for c in CASES])


def expected_of(recorded):
    return {json.dumps(outcome, sort_keys=True) for outcome in recorded["outcomes"]}


@each_case
def test_explore_gives_tensorflows_outcomes(case, recorded):
    fetches, feeds = build_case(case)
    result = started().explore(fetches, feeds)
    found = {run_case(fetches, feeds, outcome.schedule) for outcome in result.outcomes}
    assert result.complete
    assert found == expected_of(recorded) if recorded["exact"] else found >= expected_of(recorded)
    assert {run_case(fetches, feeds, policy=policy, seed=seed) for policy in POLICIES for seed in range(3)} <= found


@each_case
def test_find_races_reports_every_case_that_varies(case, recorded):
    fetches, feeds = build_case(case)
    assert len(recorded["outcomes"]) == 1 or not ag.find_races(fetches, feeds).clean


def test_twenty_adversarial_seeds_find_most_outcomes():
    shown = found = total = programs = 0
    for _, case, recorded in conformance_cases("generated"):
        if len(recorded["outcomes"]) > 1:
            built = build_case(case)
            outcomes = {run_case(*built, policy="adversarial", seed=seed) for seed in range(20)}
            programs, shown = programs + 1, shown + (len(outcomes) > 1)
            found, total = found + len(outcomes), total + len(recorded["outcomes"])
    assert (programs, total) == (70, 316)
    assert shown >= 69
    assert found >= 0.8 * total
