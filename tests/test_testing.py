"""`asyncgraph.testing` and the pytest plugin."""

import re
import shlex
import subprocess
import sys

import hypothesis
import pytest
from helpers import plain, racing_assigns, started
from hypothesis import given
from hypothesis import strategies as st

import asyncgraph as ag
from asyncgraph.testing import (
    Undecided,
    assert_outcomes,
    assert_possible,
    assert_stable,
    assert_varies,
    programs,
    schedules,
)


def test_one_run_is_stable_here_and_varies_there():
    x, first, second = racing_assigns()
    steady = ag.constant([0.1, 2.0]) * 1.0
    fetches, session = {"race": [first, second], "steady": steady}, started()
    assert_varies(session, fetches)
    assert_varies(session, fetches, only=x)
    assert_stable(session, fetches, only=steady)
    assert_stable(session, fetches, atol=1)
    assert_outcomes(session, fetches, [13, 14], only=x)
    assert_possible(session, fetches, {"race": [13, 13], "steady": [0.1, 2.0]})
    for words, failing in {
        "No order changes": lambda: assert_varies(session, fetches, only=steady),
        "not listed": lambda: assert_outcomes(session, fetches, [13], only=x),
        "No order gives 15": lambda: assert_outcomes(session, fetches, [13, 14, 15], only=x),
        r"No order gives \[13, 14\]": lambda: assert_possible(session, [first, second], [13, 14]),
    }.items():
        with pytest.raises(AssertionError, match=words):
            failing()


@pytest.mark.filterwarnings("error")
def test_fetching_ops_alone_warns_if_their_effects_vary():
    x, first, second = racing_assigns()
    both, session = ag.group(first, second), started()
    with pytest.warns(UserWarning, match="name a variable in only="):
        assert_stable(session, both)
    assert_varies(session, both, only=x)
    assert_stable(session, first.op)


def test_errors_are_outcomes_and_a_run_that_always_fails_is_not_stable():
    x = ag.Variable(1)
    fetches, session = [10 // x, ag.assign(x, 0)], started()
    assert_outcomes(session, fetches, [[10, 0], ag.errors.InvalidArgumentError])
    with pytest.raises(AssertionError, match="division by zero"):
        assert_stable(session, fetches)
    with pytest.raises(ag.errors.FailedPreconditionError):
        assert_stable(ag.Session(), x + 1)


def test_an_unfinished_search_is_undecided_unless_sampling_was_asked_for():
    x = ag.Variable(0)
    adds, session = [ag.assign_add(x, n, use_locking=True) for n in range(8)], started()
    for assertion in (assert_stable, assert_varies):
        with pytest.raises(Undecided):
            assertion(session, adds, max_states=3)
    assert_stable(session, adds, sample=20)
    with pytest.raises(AssertionError, match="depends on the order"):
        assert_stable(session, [*adds, x * 1], sample=20)


def hidden_race():
    """Over 50 ops. Many conflict harmlessly; only `reader` and `writer` matter."""
    noise, x = ag.Variable(0), ag.Variable(1)
    value = ag.constant(1)
    for _ in range(15):
        value = value + 1
    harmless = [ag.assign_add(noise, 1, use_locking=True).op for _ in range(6)]
    return [ag.multiply(x, 2, name="reader"), ag.assign(x, value, name="writer"), harmless]


def test_a_failure_shows_results_one_reordering_lines_fix_and_replay():
    fetches = hidden_race()
    with pytest.raises(AssertionError) as caught:
        assert_stable(started(), fetches)
    message = str(caught.value)
    assert re.findall(r"Reordering: '(\w+)' runs before '(\w+)'", message) in (
        [("reader", "writer")],
        [("writer", "reader")],
    )
    assert "| return [ag.multiply" in message
    assert "control_dependencies" in message
    assert {started().run(fetches, schedule=s)[0] for s in re.findall("schedule='(.*)'", message)} == {2, 32}


def test_a_hidden_race_shrinks_to_one_reordering():
    @given(schedules())
    def reads_the_old_value(schedule):
        ag.reset_default_graph()
        fetches = hidden_race()
        assert len(ag.get_default_graph().get_operations()) >= 50
        assert started(policy=schedule).run(fetches)[0] == 2

    with pytest.raises(AssertionError) as caught:
        reads_the_old_value()
    reorderings = re.findall(r"Reordered: '(\w+)' .* ran before '(\w+)'", "\n".join(caught.value.__notes__))
    assert reorderings == [("writer", "reader")]


@given(st.lists(st.integers(-9, 9), max_size=8), schedules())
def test_schedules_trip_no_health_check_over_many_runs(amounts, schedule):
    with ag.Graph().as_default():
        total = ag.Variable(0)
        adds = [ag.assign_add(total, amount, use_locking=True) for amount in amounts]
        session = started(policy=schedule)
        for _ in range(50):
            session.run(adds)
        assert session.run(total) == 50 * sum(amounts)


def test_drawn_schedules_reach_every_outcome():
    x = ag.Variable(0)
    adds, seen = [x, *(ag.assign_add(x, amount) for amount in (1, 2, 4))], set()

    @hypothesis.settings(max_examples=300)
    @given(schedules())
    def sample(schedule):
        seen.add(started(policy=schedule).run(adds)[0])

    sample()
    assert seen == set(range(1, 8))


@hypothesis.settings(max_examples=3)
@given(programs(queues=True, loops=True, race_free=True))
def test_a_program_prints_as_a_script_that_runs(program):
    session, fetches = program.start()
    printed = subprocess.run([sys.executable, "-c", str(program)], capture_output=True, text=True, check=True).stdout
    assert list(map(int, re.findall(r"\((-?\d+)\)", printed))) == plain(session.run(fetches))


MARKED = """
import hypothesis, pytest
import asyncgraph as ag

@pytest.fixture
def race():
    assert ag.get_default_graph().get_operations() == []
    x = ag.Variable(0)
    session = ag.Session()
    session.run(x.initializer)
    return session, [x, ag.assign(x, 1), ag.assign(x, 2)]

@pytest.mark.schedules(6, policy="adversarial")
def test_sync(race):
    session, fetches = race
    assert session.run(fetches)[0] == 2

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.schedules(4)
async def test_async(race, anyio_backend):
    session, fetches = race
    assert (await session.run_async(fetches))[0] == 2

@pytest.mark.schedules(2, policy="pct")
@hypothesis.given(hypothesis.strategies.integers())
def test_with_hypothesis(value):
    assert (ag.constant(0).name, ag.Session().index) == ("Const:0", 0)
    assert (ag.Session().policy, ag.Session(policy="fifo").policy) == ("pct", "fifo")

def test_unmarked():
    assert ag.Session().policy == "random"
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_the_marker_fails_with_a_command_that_repeats(pytester, options):
    if options:
        pytest.importorskip("xdist")
    pytester.makepyfile(MARKED)
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=8, failed=5)
    commands = re.findall("^Repeat with: (.*)", result.stdout.str(), re.MULTILINE)
    for command in (commands[0], commands[-1]):
        pytester.runpytest_subprocess(*shlex.split(command)[1:]).assert_outcomes(failed=1)


def test_the_plugin_and_help_import_neither_numpy_nor_hypothesis():
    code = (
        "import sys, asyncgraph.pytest_plugin, asyncgraph.cli.main; print({'numpy', 'hypothesis'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
