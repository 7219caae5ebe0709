"""Policies, seeds, traces and schedules."""

import pytest
from helpers import racing_assigns, started

import asyncgraph as ag


def test_fifo_and_lifo_break_ties_by_creation_order():
    group = ag.group([ag.constant(0, name=name) for name in "abc"], name="all")
    orders = []
    for policy in ("fifo", "lifo"):
        session = ag.Session(policy=policy)
        session.run(group)
        orders.append(session.last_trace.order)
    assert orders == [["a", "b", "c", "all"], ["c", "b", "a", "all"]]
    assert session.last_trace.steps[:2] == [("c", ("a", "b", "c")), ("b", ("a", "b"))]


def test_a_seed_gives_these_winners_on_every_python():
    fetches = racing_assigns()
    winners = {}
    for policy in ("random", "pct", "adversarial"):
        session = started(policy=policy, seed=1)
        winners[policy] = "".join(str(session.run(fetches)[0] - 13) for _ in range(16))
    assert winners == {"random": "0100010011101101", "pct": "1011000100000111", "adversarial": "0111001000001000"}


@pytest.mark.parametrize("in_loop", [False, True])
def test_the_adversary_waits_out_a_long_chain(in_loop):
    x, late = ag.Variable(0), ag.constant(2)
    for _ in range(200):
        late = late * 1
    if in_loop:
        fetches = [x, ag.assign(x, 1), ag.while_loop(lambda i: i < 1, lambda i: ag.assign(x, late) * 1, [0])]
    else:
        fetches = [x, ag.assign(x, 1), ag.assign(x, late)]

    def winners(policy):
        return {started(policy=policy, seed=seed).run(fetches)[0] for seed in range(8)}

    assert winners("adversarial") == {1, 2}
    assert winners("random") == {2}


def test_a_users_policy_picks():
    class Alphabetical:
        def pick(self, ready, rng):
            return max(ready, key=lambda task: task.name)

    class Wrong:
        def pick(self, ready, rng):
            return 0

    fetches = racing_assigns()
    assert started(policy=Alphabetical()).run(fetches) == [13, 13, 13]
    with pytest.raises(TypeError, match="one of the ready tasks"):
        started(policy=Wrong())
    with pytest.raises(ValueError, match="Choose from fifo"):
        ag.Session(policy="fair")


def test_a_schedule_names_only_the_races_and_survives_other_edits():
    fetches, ordered = racing_assigns(), ag.Variable(0)
    session = started(policy="fifo")
    session.run([fetches, ag.assign(ordered, ordered + 1)])
    assert session.last_trace.schedule == "ag1:Assign,Assign_1"
    assert session.run([ordered * 2, *fetches], schedule="ag1:Assign_1,Assign")[1:] == [13] * 3


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("ag1:Assign,Gone", "'Gone', but this run has no such step"),
        ("ag1:Assign", "does not place 'Assign_1'"),
        ("ag1:Assign,Assign,Assign_1", "'Assign' twice"),
        ("ag1:Assign_1,Assign,Assign/value", "wants 'Assign' next"),
        ("ag9:Assign", "format 9"),
        ("Assign", "not a schedule"),
        ("ag1:a b", "malformed"),
    ],
)
def test_a_schedule_that_does_not_fit_says_why(schedule, words):
    fetches = racing_assigns()
    with pytest.raises(ag.errors.ScheduleError, match=words):
        started().run(fetches, schedule=schedule)


def test_a_failed_run_has_a_schedule_that_fails_again():
    x = ag.Variable(1)
    fetches = [10 // x, ag.assign(x, 0)]
    (failure,) = [outcome for outcome in started().explore(fetches).outcomes if outcome.error]
    session = started()
    with pytest.raises(ag.errors.InvalidArgumentError):
        session.run(fetches, schedule=failure.schedule)
    assert session.last_trace.schedule == failure.schedule == "ag1:Assign,floordiv:fails"


def test_the_adversary_tries_an_order_that_shows_only_as_a_failure():
    x = ag.Variable(1)
    step, outcomes = ag.group(60 // x, x.assign(0)), set()
    for seed in range(2):
        try:
            outcomes.add(started(policy="adversarial", seed=seed).run(step))
        except ag.errors.InvalidArgumentError:
            outcomes.add("failure")
    assert outcomes == {None, "failure"}
