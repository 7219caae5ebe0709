"""The project's laws, stated with its public harness."""

import collections
import random

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asyncgraph as ag
from asyncgraph.testing import assert_outcomes, assert_stable, assert_varies, programs, schedules

policy_names = st.sampled_from(["fifo", "lifo", "random", "pct", "adversarial"])
any_policy = policy_names | schedules()
seeds = st.integers(0, 2**32)
values = st.integers(-99, 99)


def result_of(session, fetches, **options):
    """What a run fetched and left in the variables, or its error's class."""
    try:
        fetched = session.run(fetches, **options)
    except ag.errors.OpError as error:
        return type(error)
    return fetched, session.run(session.graph.get_collection(ag.GraphKeys.GLOBAL_VARIABLES))


def new_session(**options):
    session = ag.Session(**options)
    session.run(ag.global_variables_initializer())
    return session


def parents(op):
    return [tensor.op for tensor in op.inputs] + op.control_inputs


@given(programs(), any_policy, seeds)
def test_every_trace_respects_the_edges(program, policy, seed):
    session, fetches = program.start(policy=policy, seed=seed)
    session.run(fetches)
    place = {name: index for index, name in enumerate(session.last_trace.order)}
    for op in map(session.graph.get_operation_by_name, place):
        before = [place[parent.name] < place[op.name] for parent in parents(op) if parent.name in place]
        assert any(before) if op.type.endswith("Merge") else all(before)


@given(programs(conds=False), any_policy, st.data())
def test_only_ancestors_of_the_fetches_run_once_each(program, policy, data):
    session, fetches = program.start(policy=policy)
    fetch = session.graph.as_graph_element(data.draw(st.sampled_from(fetches)))
    ancestors, stack = set(), [fetch.op]
    while stack:
        ancestors.add(stack[-1].name)
        stack += parents(stack.pop())
    session.run(fetch)
    assert collections.Counter(session.last_trace.order) == dict.fromkeys(ancestors, 1)


@given(programs(race_free=True, queues=True, loops=True), any_policy, seeds)
def test_dependency_ordered_results_are_the_same_under_every_policy(program, policy, seed):
    assert_stable(*program.start())
    assert result_of(*program.start(policy=policy, seed=seed)) == result_of(*program.start(policy="fifo"))


@given(st.lists(values, min_size=2, max_size=5, unique=True), st.booleans())
def test_independent_assigns_of_different_values_do_vary(written, use_resource):
    with ag.Graph().as_default():
        x = ag.Variable(100, use_resource=use_resource)
        writes = ag.group([ag.assign(x, value) for value in written])
        assert_varies(new_session(), writes, only=x)
        assert_outcomes(new_session(), writes, written, only=x)


@given(values, values, any_policy)
def test_identity_of_a_ref_variable_shows_a_later_write(old, new, policy):
    with ag.Graph().as_default():
        x = ag.Variable(old)
        alias, copy = ag.identity(x), x + 0
        with ag.control_dependencies([alias, copy]):
            write = ag.assign(x, new)
        assert new_session(policy=policy).run([alias, copy, write]) == [new, old, new]


@given(st.booleans(), st.booleans(), any_policy)
def test_a_dead_branch_has_no_effect(taken, use_resource, policy):
    with ag.Graph().as_default():
        if_true, if_false = (ag.Variable(0, use_resource=use_resource) for _ in range(2))
        session = new_session(policy=policy)
        session.run(ag.cond(ag.constant(taken), lambda: if_true.assign(1), lambda: if_false.assign(1)))
        assert session.run([if_true, if_false]) == [taken, not taken]


@given(programs(queues=True, loops=True), policy_names, seeds)
def test_a_seed_repeats(program, policy, seed):
    first, second = (program.start(policy=policy, seed=seed, stall_timeout=0) for _ in range(2))
    assert result_of(*first) == result_of(*second)
    assert first[0].last_trace.steps == second[0].last_trace.steps


@pytest.mark.parametrize("policy", ["random", "pct", "adversarial"])
def test_different_seeds_give_different_orders(policy):
    with ag.Graph().as_default():
        x = ag.Variable(0)
        fetches = [x, ag.assign(x, 1), ag.assign(x, 2)]
        assert {new_session(policy=policy, seed=seed).run(fetches)[0] for seed in range(30)} == {1, 2}


@given(programs(queues=True, loops=True), any_policy, seeds)
def test_a_schedule_repeats(program, policy, seed):
    session, fetches = program.start(policy=policy, seed=seed, stall_timeout=0)
    try:
        expected = session.run(fetches)
    except ag.errors.OpError as error:
        expected = type(error)
    again = result_of(*program.start(stall_timeout=0), schedule=session.last_trace.schedule)
    assert (again if isinstance(again, type) else again[0]) == expected


@ag.op(ag.int32)
def at_once(value):
    return value


@ag.op(ag.int32)
async def after_a_while(value):
    for _ in range(random.randrange(4)):
        await anyio.sleep(0)
    return value


def pipeline(hop, stages, **options):
    """Reads and writes of two variables, each with `hop` on its way."""
    with ag.Graph().as_default():
        variables = [ag.Variable(1), ag.Variable(2, use_resource=True)]
        fetches = [
            hop(write(variables[target], hop(variables[source] + amount, name="hop")), name="hop")
            for write, target, source, amount in stages
        ]
        session = new_session(**options)
        return session.run(fetches), session.last_trace.order, session.run(variables)


stages = st.lists(st.tuples(st.sampled_from([ag.assign, ag.assign_add]), *[st.integers(0, 1)] * 2, values), max_size=5)


@given(stages, policy_names, seeds)
def test_overlap_changes_nothing(stages, policy, seed):
    assert pipeline(after_a_while, stages, policy=policy, seed=seed) == pipeline(
        at_once, stages, policy=policy, seed=seed
    )


@given(stages, policy_names, seeds)
def test_both_backends_agree(stages, policy, seed):
    on_asyncio, on_trio = (
        pipeline(after_a_while, stages, policy=policy, seed=seed, backend=backend) for backend in ("asyncio", "trio")
    )
    assert on_asyncio == on_trio
