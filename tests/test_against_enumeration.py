"""The explorer, the race finder, the policies and the overlapping driver share one definition of conflict.

So each is held against an enumeration that does without it.
"""

import re

import anyio
import pytest
from enumeration import FAILURE, TooLarge, describe, every_outcome
from helpers import POLICIES, plain
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import asyncgraph as ag
from asyncgraph.dataflow.executor import overlap, plan, straight
from asyncgraph.dataflow.executor import run as driver
from asyncgraph.dataflow.search import graphs as exploring
from asyncgraph.testing import Program, programs

KINDS = {
    "plain": programs(conds=False, max_statements=5),
    "conds": programs(),
    "queues": programs(conds=False, queues=True, max_statements=5),
    "loops": programs(loops=True, conds=False, max_statements=3),
    "feeds and failures": programs(conds=False, feeds=True, failures=True, max_statements=5),
    "async ops": programs(async_ops=True, feeds=True, failures=True),
    "everything": programs(queues=True, loops=True, feeds=True, async_ops=True, failures=True, max_statements=3),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
patient = settings(suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much])


def start(program, **options):
    return (*program.start(**options), program.feeds)


def enumerated(program):
    """Of its twin in which the async op is a plain one."""
    source = re.sub(r"(?s)async (def later.value.:).*?(    return)", r"\1\n\2", program.source)
    try:
        return every_outcome(*start(Program(source, program.feeds)))
    except TooLarge:
        assume(False)


def explored(session, fetches, feeds):
    result = session.explore(fetches, feeds)
    assert result.complete
    return set(map(describe, result.outcomes))


def ran(session, fetches, feeds, **options):
    try:
        values = session.run(fetches, feeds, **options)
    except ag.errors.OpError:
        return FAILURE
    state = session.explore([]).outcomes[0]
    return describe(type(state)(**{**vars(state), "values": values}))


@each_kind
@patient
@given(data=st.data())
def test_explore_equals_enumeration_and_the_finder_misses_nothing(kind, data):
    program = data.draw(KINDS[kind])
    (session, fetches, feeds), expected = start(program), enumerated(program)
    assert explored(session, fetches, feeds) == expected
    assert len(expected) == 1 or not ag.find_races(fetches, feeds).clean


@pytest.mark.slow
@each_kind
@given(data=st.data())
def test_a_verified_fix_leaves_one_outcome_and_adds_no_failure(kind, data):
    session, fetches, feeds = start(data.draw(KINDS[kind]))
    before = explored(session, fetches, feeds)
    fixes = [race.fix for race in ag.find_races(fetches, feeds).races]
    assert all(fix.verified for fix in fixes)
    for fix in fixes:
        fix.apply()
    after = explored(session, fetches, feeds)
    assert len(after) == 1
    assert after <= before
    may_fail_as_written = re.search("queue|FloorDiv|Gather|LinSpace", str(session.graph.get_operations()))
    assert after != {FAILURE} or before == {FAILURE} or may_fail_as_written
    assert ag.find_races(fetches, feeds).clean


@each_kind
@given(data=st.data())
@pytest.mark.slow
def test_every_outcome_replays_and_every_policy_stays_within_them(kind, data):
    program = data.draw(KINDS[kind])
    session, fetches, feeds = start(program)
    outcomes = session.explore(fetches, feeds).outcomes
    for outcome in outcomes[:8]:
        assert ran(*start(program, stall_timeout=0), schedule=outcome.schedule) == describe(outcome)
    for policy in POLICIES:
        session, fetches = program.start(policy=policy, seed=data.draw(st.integers(0, 99)), stall_timeout=0)
        assert ran(session, fetches, feeds) in set(map(describe, outcomes))


@each_kind
@given(data=st.data())
@pytest.mark.slow
def test_rerunning_finds_what_rewinding_does(kind, data):
    session, fetches, feeds = start(data.draw(KINDS[kind]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exploring, "must_rerun", lambda request: True)
        result = session.explore(fetches, feeds, max_states=200)
    found, expected = set(map(describe, result.outcomes)), explored(session, fetches, feeds)
    assert found == expected if result.complete else found <= expected


@pytest.mark.slow
@each_kind
@given(data=st.data(), policy=st.sampled_from(POLICIES), seed=st.integers(0, 99))
def test_sending_every_kernel_to_a_thread_changes_nothing(kind, data, policy, seed):
    program = data.draw(KINDS[kind])
    inline, fetches = program.start(policy=policy, seed=seed, stall_timeout=0)
    expected = ran(inline, fetches, program.feeds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_may_be_heavy", lambda op: True)
        for module in (driver, overlap):
            patch.setattr(module, "should_suspend", lambda *arguments: True)
        threaded, fetches = program.start(policy=policy, seed=seed, stall_timeout=0)
        try:
            values = anyio.run(threaded.run_async, fetches, program.feeds)
        except ag.errors.OpError:
            assert expected == FAILURE
            return
    state = threaded.explore([]).outcomes[0]
    assert describe(type(state)(**{**vars(state), "values": values})) == expected
    assert threaded.last_trace.order == inline.last_trace.order


@each_kind
@patient
@given(data=st.data(), policy=st.sampled_from(POLICIES), seed=st.integers(0, 99))
@pytest.mark.slow
def test_the_straight_path_gives_what_the_machine_does(kind, data, policy, seed):
    """A plan is prepared for its second run. Each run starts from what the last one left, failed or not."""
    program, seen = data.draw(KINDS[kind]), []
    for is_enabled in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(straight, "is_enabled", is_enabled)
            session, fetches, feeds = start(program, policy=policy, seed=seed, stall_timeout=0)
            seen.append([(ran(session, fetches, feeds), session.last_trace.schedule) for _ in range(4)])
        assume("later(" not in program.source or FAILURE not in str(seen))  # what a failure leaves follows the delays
    assert seen[0] == seen[1]


@given(programs(race_free=True, queues=True, loops=True, max_statements=6))
def test_race_free_programs_raise_no_alarm(program):
    session, fetches = program.start()
    assert ag.find_races(fetches).races == []
    (outcome,) = session.explore(fetches).outcomes
    assert plain(outcome.values) == plain(session.run(fetches))
