"""The line sweep finds what watching has missed, and says so."""

import types

import pytest
from helpers import in_threads

import asyncgraph as ag
from asyncgraph.search.dpor import events
from asyncgraph.search.rerun import MISSED_BY_WATCHING


def busy_for_a_while():
    job, seen = types.SimpleNamespace(state="idle"), []

    def work():
        for _ in range(20):
            abs(0)
        job.state = "busy"
        abs(0)
        job.state = "idle"

    in_threads(work, lambda: seen.append(job.state))
    return seen[0]


@pytest.fixture
def blind(monkeypatch):
    monkeypatch.setattr(events, "shared_accesses", lambda recording: iter(()))


def test_a_race_that_was_not_watched_is_found(blind):
    result = ag.explore(busy_for_a_while)
    assert (result.verdict, sorted(result.values_of())) == ("unstable", ["busy", "idle"])
    assert MISSED_BY_WATCHING in str(result)


def test_a_program_that_has_no_race_stays_stable(blind):
    assert ag.explore(lambda: in_threads(lambda: abs(0), lambda: abs(1))).verdict == "stable"
