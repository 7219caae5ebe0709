"""`assert_linearizable` on objects that are right and wrong."""

import asyncio
import itertools
import queue
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asyncgraph.testing import ConcurrentCalls, assert_linearizable, concurrent_calls

few = settings(max_examples=8)


class Tickets:
    def __init__(self):
        self.count = 0

    def take(self):
        self.count = ticket = abs(self.count) + 1
        return ticket


class LockedTickets(Tickets):
    lock = threading.Lock()

    def take(self):
        with self.lock:
            return super().take()


class Account:
    def __init__(self):
        self.cash = self.savings = 0

    async def move(self):
        self.cash -= 1
        await asyncio.sleep(0.001)
        self.savings += 1

    async def total(self):
        return self.cash + self.savings


@pytest.mark.slow
def test_a_failure_shrinks_names_the_race_and_prints_a_test_that_repeats_it():
    with pytest.raises(AssertionError) as failure:
        given(concurrent_calls(take=st.tuples()))(few(lambda calls: assert_linearizable(Tickets, calls)))()
    text = str(failure.value)
    assert "caller 1" in text and "caller 3" not in text and text.count("take() gives 1") == 2
    assert "race[result]: Tickets.count" in text
    names = globals().copy()
    exec(text[text.index("def test_this_order") :], names)
    with pytest.raises(AssertionError, match="No order of these calls"):
        names["test_this_order"]()


@pytest.mark.slow
@few
@given(concurrent_calls(take=st.tuples()))
def test_a_locked_object_passes(calls):
    assert_linearizable(LockedTickets, calls)


@pytest.mark.parametrize("kind", [pytest.param(queue.Queue, marks=pytest.mark.slow), asyncio.Queue])
@few
@given(concurrent_calls(put=st.tuples(st.integers(0, 2)), get=st.tuples(), get_nowait=st.tuples(), qsize=st.tuples()))
def test_a_queue_passes_although_its_calls_block_and_raise(kind, calls):
    assert_linearizable(kind, calls)


def test_tasks_see_half_of_a_call():
    with pytest.raises(AssertionError, match=r"total\(\) gives -1"):
        assert_linearizable(Account, ConcurrentCalls([], [[("move",)], [("total",)]]))


def test_a_cancelled_call_must_take_effect_whole_or_not_at_all():
    calls = ConcurrentCalls([], [[("move",)], [("move",)]], [("total",)])
    assert_linearizable(Account, calls)
    with pytest.raises(AssertionError, match="is cancelled"):
        assert_linearizable(Account, calls, faults="cancel")


def test_a_deadlock_that_no_serial_order_has_is_a_failure():
    class Pair:
        def __init__(self):
            self.locks = threading.Lock(), threading.Lock()

        def both(self, first):
            with self.locks[first], self.locks[1 - first]:
                return None

    with pytest.raises(AssertionError, match="never returns"):
        assert_linearizable(Pair, ConcurrentCalls([], [[("both", 0)], [("both", 1)]]))


def test_a_model_is_the_specification():
    calls = ConcurrentCalls([("put", 1), ("put", 2)], [[("get",)], [("qsize",)]])
    assert_linearizable(queue.Queue, calls, model=queue.SimpleQueue)
    with pytest.raises(AssertionError, match="model=LifoQueue"):
        assert_linearizable(queue.Queue, calls, model=queue.LifoQueue)


def test_an_object_that_differs_by_itself_is_told_apart():
    class Serial:
        numbers = itertools.count()

        def next(self):
            return next(self.numbers)

    with pytest.raises(AssertionError, match="one call at a time"):
        assert_linearizable(Serial, ConcurrentCalls([], [[("next",)], [("next",)]]))
    with pytest.raises(TypeError, match="no method 'last'"):
        assert_linearizable(Serial, ConcurrentCalls([], [[("last",)], [("next",)]]))


def test_async_methods_are_never_left_unawaited():
    def counter(wrap):
        state = {"count": 0}

        async def add():
            count = state["count"]
            await asyncio.sleep(0.01)
            state["count"] = count + 1
            return count

        return type("Counter", (), {"add": staticmethod(wrap(add))})()

    calls = ConcurrentCalls([], [[("add",)], [("add",)]], [])
    with pytest.raises(AssertionError, match="No order of these calls"):
        assert_linearizable(lambda: counter(lambda add: add), calls)
    with pytest.raises(TypeError, match=r"add\(\) returns a coroutine"):
        assert_linearizable(lambda: counter(lambda add: lambda: add()), calls)


class Register:
    value = 0

    def write(self, value):
        self.value = value

    def read(self):
        return self.value


class Unflushed(Register):
    def write(self, value):
        self.pending = value


class AsyncUnflushed(Unflushed):
    async def write(self, value):
        self.pending = value


@pytest.mark.parametrize("kind", [Unflushed, AsyncUnflushed])
def test_a_stale_result_is_found_although_the_calls_share_nothing(kind):
    calls = ConcurrentCalls([], [[("read",)], [("write", 1)]], [])
    with pytest.raises(AssertionError, match="No order of these calls"):
        assert_linearizable(kind, calls, model=Register)
    assert_linearizable(Register, calls)


@pytest.mark.parametrize(("hard", "outcome"), [(1, "passed"), (3, "failed")])
@pytest.mark.slow
def test_a_test_counts_its_undecided_examples_and_fails_if_that_is_most(pytester, hard, outcome):
    pytester.makepyfile(f"""
        import queue
        from hypothesis import given, settings, strategies as st
        from asyncgraph.testing import ConcurrentCalls, assert_linearizable

        @settings(deadline=None)
        @given(st.sampled_from(range(4)))
        def test_queue(number):
            calls = ConcurrentCalls([], [[("put", 1)] * 2] * 3 if number < {hard} else [[("qsize",)]])
            assert_linearizable(queue.Queue, calls, max_states=10)
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(**{outcome: 1})
    result.stdout.fnmatch_lines([f"asyncgraph: *test_queue: {hard} of 4 examples were undecided"])
