"""`Session.explore`."""

import anyio
import numpy as np
import pytest
from helpers import racing_assigns, started

import asyncgraph as ag


def test_outcomes_verdicts_and_untouched_state():
    fetches, steady = racing_assigns(), ag.Variable(1, name="steady")
    session, other = started(), steady + 1
    result = session.explore({"race": fetches, "other": other})
    assert (result.complete, result.count, result.stable) == (True, 2, False)
    assert (result.is_stable(other), result.is_stable(steady), result.is_stable("Assign:0")) == (True, True, False)
    assert sorted(result.values_of(fetches[0])) == [13, 14]
    assert {(o.values["race"][0], o.variables["x"], o.variables[steady]) for o in result.outcomes} == {
        (13, 13, 1),
        (14, 14, 1),
    }
    assert session.run(fetches[0]) == 42
    with pytest.raises(ValueError, match="neither a fetch"):
        result.is_stable(ag.constant(1))


def test_every_writer_can_win_and_any_increment_can_be_lost():
    x, y = ag.Variable(0), ag.Variable(0)
    session = started()
    assert sorted(session.explore([ag.assign(x, n) for n in range(10)]).values_of(x)) == list(range(10))
    assert sorted(session.explore([ag.assign_add(y, 1) for _ in range(5)]).values_of(y)) == [1, 2, 3, 4, 5]


def test_unlocked_scatters_lose_only_the_rows_that_they_share():
    rows = ag.Variable([0, 0, 0])
    result = started().explore([ag.scatter_add(rows, [0, 1], [1, 1]), ag.scatter_add(rows, [1, 2], [10, 10])])
    assert sorted(value.tolist() for value in result.values_of(rows)) == [[1, 1, 10], [1, 10, 10], [1, 11, 10]]


def test_independent_races_are_counted_without_being_listed():
    variables = [ag.Variable(0) for _ in range(64)]
    with ag.control_dependencies([ag.assign(variable, value) for variable in variables for value in (1, 2)]):
        reads = [variable * 10 for variable in variables]
    result = started().explore(reads, max_states=1000)
    assert (result.complete, result.count) == (True, 2**64)
    outcome = result.outcomes[0x5555_0000_FFFF_1234]
    assert started().run(reads, schedule=outcome.schedule) == outcome.values
    assert len(set(outcome.values)) == 2


def test_the_race_free_part_runs_once():
    calls = []
    prefix = ag.py_func(lambda: calls.append(1) or np.int32(5), [], ag.int32, stateful=False)
    x = ag.Variable(0)
    assert started().explore([ag.assign(x, prefix + n) for n in range(4)]).count == 4
    assert calls == [1]


def test_nan_equals_itself_and_the_last_bit_counts():
    x = ag.Variable(0.0)
    session = started()
    assert session.explore([ag.assign(x, np.nan), ag.assign(x, -ag.constant(np.nan))]).count == 1
    assert session.explore([ag.assign_add(x, value, use_locking=True) for value in (1e8, -1e8, 1.0)]).count == 2


@pytest.mark.parametrize("limit", [{"max_states": 1}, {"max_seconds": 0}])
def test_a_search_that_is_cut_short_proves_nothing(limit):
    x = ag.Variable(0)
    result = started().explore([ag.assign_add(x, n, use_locking=True) for n in range(6)], **limit)
    assert (result.complete, result.stable, result.is_stable(x)) == (False, None, None)
    assert "limit" in result.reason


def test_an_endless_loop_meets_the_time_limit():
    assert not ag.Session().explore(ag.while_loop(lambda i: True, lambda i: i + 1, [0]), max_seconds=0.05).complete


def test_a_deadlock_is_an_outcome():
    queue, x = ag.FIFOQueue(1, ag.int32, shapes=[()]), ag.Variable(0)
    fetches = [ag.cond(x > 0, lambda: queue.enqueue(1), ag.no_op), ag.assign(x, 1), queue.dequeue()]
    errors = [type(outcome.error) for outcome in started(stall_timeout=None).explore(fetches).outcomes]
    assert errors == [type(None), ag.errors.DeadlineExceededError]


def test_outside_state_is_reset_for_each_order():
    log = []

    @ag.op(ag.int32, writes="log")
    async def append(value):
        await anyio.sleep(0)
        log.append(value)
        return len(log)

    fetches, session = [append(n) for n in range(3)], ag.Session()
    result = session.explore(fetches, reset=log.clear)
    assert (result.complete, result.count, result.states) == (True, 6, 6)
    log.clear()
    assert session.run(fetches, schedule=result.outcomes[4].schedule) == result.outcomes[4].values
    unreset = session.explore(fetches)
    assert not unreset.complete
    assert "one order gave two results" in unreset.reason


def test_a_race_on_outside_state_that_no_fetch_shows_is_not_called_stable():
    log = []

    @ag.op(writes="log")
    def append(value):
        log.append(value)

    first = append(1)
    result = ag.Session().explore([first, append(2)], reset=log.clear)
    assert (result.complete, result.count, result.stable) == (True, 1, None)
    assert "state outside the graph" in str(result)
    with ag.control_dependencies([first]):
        assert ag.Session().explore(append(2), reset=log.clear).stable is True


@pytest.mark.anyio
async def test_explore_async_and_explore_inside_a_loop():
    @ag.op(ag.object)
    async def wrap(value):
        await anyio.sleep(0)
        return [int(value)]

    x = ag.Variable(0)
    fetches, session = [wrap(x), ag.assign(x, 1)], started()
    for result in (await session.explore_async(fetches), session.explore(fetches)):
        assert sorted(result.values_of(fetches[0])) == [[0], [1]]


def test_an_alias_queued_by_an_earlier_run_still_races():
    x, queue = ag.Variable(1), ag.FIFOQueue(1, ag.int32, shapes=[()])
    session = started()
    session.run(queue.enqueue(x))
    fetches = [queue.dequeue() * 10, ag.assign(x, 2)]
    assert sorted(session.explore(fetches).values_of(fetches[0])) == [10, 20]
    assert not ag.find_races(fetches).clean
