"""Schedules that a released version printed keep their outcomes."""

import json
import runpy
import sys

import pytest
from helpers import TESTS

import asyncgraph as ag

PROGRAMS = runpy.run_path(TESTS / "formats" / "frozen_primitives.py")
SAMPLES = json.loads((TESTS / "formats" / "schedules_v3_primitives.json").read_text())


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="where threads can switch depends on the version of Python")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.servers] if name.startswith("on_") else []) for name in SAMPLES]
)
def test_a_schedule_of_version_3_keeps_its_outcome(name):
    ag.run(PROGRAMS[name], seed=0)  # the samples were made with imports and caches warm
    assert {schedule: ag.run(PROGRAMS[name], schedule=schedule) for schedule in SAMPLES[name]} == SAMPLES[name]
