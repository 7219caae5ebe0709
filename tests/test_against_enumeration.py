"""The explorer, the race finder, the policies and the overlapping driver share one definition of conflict.

So each is held against an enumeration that does without it.
"""

import anyio
import pytest
from enumeration import FAILURE, TooLarge, describe, every_outcome
from helpers import POLICIES, plain
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import asyncgraph as ag
from asyncgraph.engine import overlap, plan
from asyncgraph.engine import run as driver
from asyncgraph.search import graphs as exploring
from asyncgraph.testing import programs

KINDS = {
    "plain": programs(conds=False, max_statements=5),
    "conds": programs(),
    "queues": programs(conds=False, queues=True, max_statements=5),
    "loops": programs(loops=True, conds=False, max_statements=3),
    "everything": programs(queues=True, loops=True, max_statements=3),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
patient = settings(suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much])


def enumerated(session, fetches):
    try:
        return every_outcome(session, fetches)
    except TooLarge:
        assume(False)


def explored(session, fetches):
    result = session.explore(fetches)
    assert result.complete
    return set(map(describe, result.outcomes))


def ran(session, fetches, **options):
    try:
        values = session.run(fetches, **options)
    except ag.errors.OpError:
        return FAILURE
    state = session.explore([]).outcomes[0]
    return describe(type(state)(**{**vars(state), "values": values}))


@each_kind
@patient
@given(data=st.data())
def test_explore_equals_enumeration_and_the_finder_misses_nothing(kind, data):
    session, fetches = data.draw(KINDS[kind]).start()
    expected = enumerated(session, fetches)
    assert explored(session, fetches) == expected
    assert len(expected) == 1 or not ag.find_races(fetches).clean


@each_kind
@given(data=st.data())
def test_a_verified_fix_leaves_one_outcome_and_adds_no_failure(kind, data):
    session, fetches = data.draw(KINDS[kind]).start()
    before = explored(session, fetches)
    fixes = [race.fix for race in ag.find_races(fetches).races]
    assert all(fix.verified for fix in fixes)
    for fix in fixes:
        fix.apply()
    after = explored(session, fetches)
    assert len(after) == 1
    assert after <= before
    assert after != {FAILURE} or before == {FAILURE} or "queue" in str(session.graph.get_operations())
    assert ag.find_races(fetches).clean


@each_kind
@given(data=st.data())
def test_every_outcome_replays_and_every_policy_stays_within_them(kind, data):
    program = data.draw(KINDS[kind])
    session, fetches = program.start()
    outcomes = session.explore(fetches).outcomes
    for outcome in outcomes[:8]:
        assert ran(*program.start(stall_timeout=0), schedule=outcome.schedule) == describe(outcome)
    for policy in POLICIES:
        session, fetches = program.start(policy=policy, seed=data.draw(st.integers(0, 99)), stall_timeout=0)
        assert ran(session, fetches) in set(map(describe, outcomes))


@each_kind
@given(data=st.data())
def test_rerunning_finds_what_rewinding_does(kind, data):
    session, fetches = data.draw(KINDS[kind]).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exploring, "must_rerun", lambda request: True)
        result = session.explore(fetches, max_states=200)
    found, expected = set(map(describe, result.outcomes)), explored(session, fetches)
    assert found == expected if result.complete else found <= expected


@each_kind
@given(data=st.data(), policy=st.sampled_from(POLICIES), seed=st.integers(0, 99))
def test_sending_every_kernel_to_a_thread_changes_nothing(kind, data, policy, seed):
    program = data.draw(KINDS[kind])
    inline, fetches = program.start(policy=policy, seed=seed, stall_timeout=0)
    expected = ran(inline, fetches)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_may_be_heavy", lambda op: True)
        for module in (driver, overlap):
            patch.setattr(module, "should_suspend", lambda *arguments: True)
        threaded, fetches = program.start(policy=policy, seed=seed, stall_timeout=0)
        try:
            values = anyio.run(threaded.run_async, fetches)
        except ag.errors.OpError:
            assert expected == FAILURE
            return
    state = threaded.explore([]).outcomes[0]
    assert describe(type(state)(**{**vars(state), "values": values})) == expected
    assert threaded.last_trace.order == inline.last_trace.order


@given(programs(race_free=True, queues=True, loops=True, max_statements=6))
def test_race_free_programs_raise_no_alarm(program):
    session, fetches = program.start()
    assert ag.find_races(fetches).races == []
    (outcome,) = session.explore(fetches).outcomes
    assert plain(outcome.values) == plain(session.run(fetches))
