"""Fetches, feeds, errors, control flow and random ops."""

import collections
import tracemalloc

import numpy as np
import pytest
from helpers import evaluate, plain, racing_assigns, started

import asyncgraph as ag


def test_fetches_keep_their_nesting():
    Pair = collections.namedtuple("Pair", "left right")
    one, variable = ag.constant(1, name="one"), ag.Variable("text")
    result = started().run({"a": [Pair(one, "one:0"), (ag.no_op(), "one")], "b": collections.OrderedDict(v=variable)})
    assert result == {"a": [Pair(1, 1), (None, None)], "b": {"v": b"text"}}
    assert (type(result["a"][0]), type(result["a"][0].left)) == (Pair, np.int32)


def test_the_caller_shares_no_memory_with_the_session():
    fed, array = ag.placeholder(ag.int32, [2]), np.array([1, 2], np.int32)
    variable, constant = ag.Variable([0, 0]), ag.constant(array)
    session = started()
    for fetched in (*session.run([variable.assign(fed), constant], {fed: array}), array):
        fetched[:] = 9
    assert plain(session.run([variable, constant])) == [[1, 2], [1, 2]]


def test_bad_fetches_and_feeds_name_the_cause():
    fed, session = ag.placeholder(ag.int32, [2], name="fed"), ag.Session()
    inside = []
    ag.cond(fed[0] > 0, lambda: inside.append(fed * 2) or inside[0], lambda: fed)
    for fetch, feeds, error, words in [
        (3, None, TypeError, "got 3"),
        ("fad:0", None, ValueError, "Nearest names: 'fed'"),
        (inside[0], {fed: [1, 2]}, ValueError, "branch of a cond"),
        (fed + 1, {fed: [1]}, ValueError, r"shape \(1,\) to fed:0"),
        (fed + 1, {fed: fed}, TypeError, "is a tensor"),
        (fed + 1, {"fed": [1, 2]}, TypeError, "'fed:0'"),
        (fed, {fed: [1, 2]}, ag.errors.InvalidArgumentError, "identity"),
    ]:
        with pytest.raises(error, match=words):
            session.run(fetch, feeds)
    assert plain(ag.Session(fetch_fed=True).run(fed, {fed: [1, 2]})) == [1, 2]


def test_an_error_names_its_op_line_policy_and_seed():
    quotient = ag.constant(1) // ag.placeholder_with_default(0, [])
    with pytest.raises(
        ag.errors.InvalidArgumentError, match=r"(?s)division by zero.*test_session.py.*quotient ="
    ) as caught:
        ag.Session(policy="pct", seed=5).run(quotient)
    assert (caught.value.op, caught.value.policy, caught.value.seed) == (quotient.op, "pct", 5)
    assert "Session(policy='pct', seed=5)" in caught.value.__notes__[0]
    with pytest.raises(ag.errors.FailedPreconditionError, match="uninitialized value v"):
        ag.Session().run(ag.Variable(1, name="v") + 1)


def test_default_sessions():
    x = ag.Variable(2)
    with ag.Session(config=ag.ConfigProto(allow_soft_placement=True)) as session:
        x.initializer.run()
        x.load(5)
        assert (x + 1).eval() == 6
    with pytest.raises(RuntimeError, match="closed"):
        session.run(x)
    interactive = ag.InteractiveSession()
    assert ag.constant(3).eval() == 3
    interactive.close()
    with pytest.raises(ValueError, match="No default session"):
        ag.constant(3).eval()


def test_a_chain_of_100_000_ops_builds_and_runs():
    value = one = ag.constant(1)
    for _ in range(100_000):
        value = ag.add(value, one)
    assert ag.Session().run(value) == 100_001


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_values_are_freed_at_their_last_use(policy):
    value = ag.fill([2**18], 1.0)
    for _ in range(50):
        value = value + 1.0
    session = ag.Session(policy=policy)
    session.run(value)
    assert peak_bytes(lambda: session.run(value)) < 4 * 2**20


def test_nested_loops_with_a_cond_inside(policy):
    def outer_body(i, total):
        def inner_body(j, subtotal):
            return j + 1, ag.cond(ag.equal(j % 2, 0), lambda: subtotal + i * j, lambda: subtotal - 1)

        return i + 1, ag.while_loop(lambda j, _: j < i, inner_body, [0, total], parallel_iterations=3)[1]

    result = ag.while_loop(lambda i, _: i < 7, outer_body, (0, 0))
    expected = sum(i * j if j % 2 == 0 else -1 for i in range(7) for j in range(i))
    assert [ag.Session(policy=policy, seed=seed).run(result) for seed in range(5)] == [(7, expected)] * 5


def test_loops_stop_at_maximum_iterations_and_die_with_their_branch():
    assert evaluate(ag.while_loop(lambda i: True, lambda i: i + 2, [0], maximum_iterations=4)) == 8
    taken, counter = ag.placeholder(ag.bool, []), ag.Variable(0)

    def count():
        return ag.while_loop(lambda n: n < 3, lambda n: ag.assign(counter, n + 1) * 1, [0])

    result, session = ag.cond(taken, count, lambda: -1), started()
    assert [session.run([result, counter], {taken: value}) for value in (False, True)] == [[-1, 0], [3, 3]]


def test_a_loop_waits_for_an_outside_control_dependency(policy):
    x = ag.Variable(0)
    write = ag.assign(x, 5)

    def body(i, total):
        with ag.control_dependencies([write]):
            return i + 1, total + x

    loop = ag.while_loop(lambda i, _: i < 3, body, [0, 0])
    assert started(policy=policy).run(loop) == [3, 15]
    assert ag.find_races(loop).races == []


@pytest.mark.slow
def test_a_long_loop_uses_bounded_memory_and_points_to_the_seed():
    x, limit = ag.Variable(0), ag.placeholder(ag.int32, [])
    loop = ag.while_loop(lambda i, _: i < limit, lambda i, _: (i + 1, ag.assign(x, i) * 1), [0, 0])
    session = started(seed=3)
    short, long = (peak_bytes(lambda n=n: session.run(loop, {limit: n})) for n in (2000, 8000))
    assert long < short * 1.2
    with pytest.raises(ag.errors.TraceLimitError, match="seed=3"):
        _ = session.last_trace.schedule


def test_random_ops_follow_the_data_seed_and_never_the_schedule(policy):
    def body(i, total):
        return i + 1, total * 2 + ag.random_uniform([])

    draws = [ag.random_normal([2]), ag.truncated_normal([2]), ag.while_loop(lambda i, _: i < 4, body, [0, 0.0])]

    def two_runs(**options):
        session = ag.Session(**options)
        return [plain(session.run(draws)) for _ in range(2)]

    first, second = two_runs(policy="fifo")
    assert first != second
    assert two_runs(policy=policy, seed=9) == [first, second] != two_runs(data_seed=1)
    ag.set_random_seed(4)
    draws = ag.random_uniform([3], 0, 100, ag.int32)
    assert two_runs(data_seed=1) == two_runs(data_seed=2)


def test_print_assert_and_py_func(capsys):
    assert evaluate(ag.Print(1, [ag.ones([2, 2]), 1.5, True, "a", [1, 2, 3, 4]], "m")) == 1
    assert capsys.readouterr().err == "m[[1 1][1...]...][1.5][1][a][1 2 3...]\n"
    with pytest.raises(ag.errors.InvalidArgumentError, match=r"assertion failed: \[too big\] \[7\]"):
        evaluate(ag.Assert(False, ["too big", 7]))
    assert evaluate(ag.py_func(lambda x: (x * 2, b"s"), [[1, 2]], [ag.int32, ag.string])) == [[2, 4], "s"]
    with pytest.raises(ag.errors.UnknownError, match="ZeroDivisionError"):
        evaluate(ag.py_func(lambda: 1 / 0, [], ag.float64))
    with pytest.raises(ag.errors.InvalidArgumentError, match="Expected int32, got int64"):
        evaluate(ag.py_func(lambda: 1, [], ag.int32))


def test_plans_are_cached():
    fetches, session = racing_assigns(), started()
    plans = [session.run(fetches) and session.last_trace.plan for _ in range(2)]
    assert plans[0] is plans[1]
