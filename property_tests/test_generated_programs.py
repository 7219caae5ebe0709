"""The pruned search of programs, against every order and against stock Python."""

import asyncio
import os
import random

import pytest
from generated_programs import compare, enumerated, generate, searched, with_tasks, with_threads

SEEDS = range(int(os.environ.get("EXAMPLES", 24)))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_finds_what_enumeration_does(seed):
    assert compare(seed, limit=25)[0] is None


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_finds_what_enumeration_does_where_waits_take_time(seed):
    assert compare(seed, limit=25, most=200, is_slow=True)[0] is None


@pytest.mark.slow
def test_a_thread_that_is_paused_just_after_its_timeout_replays():
    result = searched("threads", [[("get", 1), ("put", 1)], [("get", 1)], [("get", 1)]], ())
    assert (result.complete, result.count) == (True, 3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [139, 355, 1461, 1487])
def test_deadlines_beside_faults_lose_no_outcome(seed):
    """A deadline must expire in the turn that set it, or a delay must come before the deadline that would end it."""
    kind, actors, faults = generate(seed)
    wanted, _ = enumerated(with_tasks, actors, faults, 30)
    assert wanted <= set(searched(kind, actors, faults, most=300).values_of())


@pytest.mark.slow
def test_a_fault_is_not_aimed_at_a_turn_that_the_policy_is_not_asked_about():
    actors = [[("sleep", 0), ("short_wait", 0), (step, 0)] for step in ("read", "write")]
    result = searched("tasks", actors, ("timeout",))
    assert result.complete, result.reason


def test_two_deadlines_in_a_row_can_expire_before_a_sleep_that_the_first_has_passed():
    actors = [[("sleep", 1), ("get", 1), ("get", 0)], [("sleep", 0), ("long_sleep", 0), ("put", 0)]]
    assert any("[[], []]" in value for value in searched("tasks", actors, ("timeout",)).values_of())


def test_a_deadline_can_expire_although_its_body_did_not_wait_in_the_first_run():
    actors = [[("sleep", 1), ("short_wait", 0)], [("sleep", 1), ("set", 0)]]
    assert searched("tasks", actors, ("timeout",)).count == 2


def test_two_steps_can_be_held_for_a_third_and_keep_their_own_order():
    """Three tasks append, and the first then has a job append. All twelve orders of that are possible."""
    actors = [[("sleep", late), ("append", 0)] for late in (0, 1, 0)]
    actors[0].append(("job", 0))
    result = searched("tasks", actors, ())
    assert (result.complete, result.count) == (True, 12)


def test_a_wait_that_times_out_could_have_ended_in_time():
    actors = [[("sleep", 1), ("wait", 0), ("wait", 0)], [("sleep", 1), ("wait", 0), ("set", 0)]]
    assert any("[[True, True], []]" in value for value in searched("tasks", actors, ()).values_of())


@pytest.mark.parametrize("seed", SEEDS)
def test_what_stock_python_does_with_random_stalls_is_among_the_outcomes(seed):
    kind, actors, _ = generate(seed)
    # A loaded machine can stall for longer than any sleep, and only the fault `delay` stands for that.
    actors = [[step for step in steps if step[0] not in ("deadline", "long_sleep", "wait", "get")] for steps in actors]
    result, stall = searched(kind, actors, ("delay",)), random.Random(seed)
    assert result.complete, result.reason
    for _ in range(5):
        seen = asyncio.run(with_tasks(actors, stall)) if kind == "tasks" else with_threads(actors, stall)
        assert seen in result.values_of()
