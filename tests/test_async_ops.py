"""Async and threaded ops: overlap, order, failure and cancellation. No test here depends on a speed."""

import asyncio
import random
import signal
import threading
import time
import traceback

import anyio
import numpy as np
import pytest
from helpers import plain, racing_assigns, started
from hypothesis import given
from hypothesis import strategies as st

import asyncgraph as ag

pytestmark = pytest.mark.anyio


async def test_outputs_arguments_and_python_objects():
    seen = []

    @ag.op(ag.object, ag.int32)
    async def look_up(key, *, scale):
        return {"key": key}, 2 * scale

    @ag.op()
    def keep(record):
        seen.append(record)

    record, number = look_up("k", scale=ag.constant(4), name="lookup")
    assert await ag.Session().run_async([number, keep(record)]) == [8, None]
    assert (seen, record.name) == ([{"key": "k"}], "lookup:0")
    with pytest.raises(ag.errors.InvalidArgumentError, match="Expected int32"):
        await ag.Session().run_async(ag.op(ag.int32)(lambda: 1.5)())


async def test_run_works_inside_a_running_loop():
    @ag.op(ag.int32)
    async def slow():
        await anyio.sleep(0.001)
        return 1

    assert ag.Session().run(slow() + 1) == 2


async def test_independent_ops_all_overlap(policy):
    everyone, arrived = anyio.Event(), []

    @ag.op(ag.int32)
    async def meet(value):
        arrived.append(value)
        if len(arrived) == 30:
            everyone.set()
        await everyone.wait()
        return value

    @ag.op(ag.int32)
    async def hop(value):
        await anyio.sleep(0)
        return value + 1

    fetches = [meet(hop(index) * 2) for index in range(30)]
    assert await ag.Session(policy=policy).run_async(fetches, timeout=20) == list(range(2, 62, 2))


def test_blocking_functions_overlap_on_threads():
    barrier = threading.Barrier(4, timeout=20)
    wait = ag.op(ag.int32, thread=True)(barrier.wait)
    assert sorted(ag.Session().run([wait() for _ in range(4)])) == [0, 1, 2, 3]


@pytest.fixture
def threads(monkeypatch):
    started = []
    monkeypatch.setattr(
        threading.Thread, "start", lambda self, start=threading.Thread.start: started.append(start(self))
    )
    return started


def test_only_heavy_kernels_leave_the_calling_thread(threads):
    small, large = ag.ones([4, 4]), ag.ones([400, 400])
    ag.Session().run([small @ small, small @ small])
    assert threads == []
    assert [product[0, 0] for product in ag.Session().run([large @ large, large @ large])] == [400, 400]
    assert threads


def test_heavy_kernels_still_overlap_after_a_run_that_could_not_overlap_them(threads):
    large = ag.constant([[1.0] * 400] * 400)
    products = [large @ large, large @ large]
    for _ in range(3):
        ag.Session(max_concurrency=1).run(products)
    assert threads == []
    ag.Session().run(products)
    assert threads


def test_heavy_kernels_that_follow_one_another_stop_using_threads(threads):
    large = ag.constant([[1.0] * 400] * 400)
    fetches, session = [large @ large @ large, ag.constant(1) + 1], ag.Session(policy="fifo")
    session.run(fetches)
    assert threads
    threads.clear()
    assert session.run(fetches)[0][0, 0] == 400**2
    assert threads == []


async def test_a_lone_heavy_kernel_leaves_the_event_loop_also_after_blocking_runs(threads):
    large = ag.constant([[1.0] * 400] * 400)
    product, session = large @ large, ag.Session()
    for _ in range(3):
        session.run(product)
    assert threads == []
    await session.run_async(product)
    assert threads


class Gauge:
    def __init__(self):
        self.now = self.most = 0

    def op(self, **options):
        @ag.op(ag.int32, **options)
        async def busy(value):
            self.now += 1
            self.most = max(self.most, self.now)
            try:
                await anyio.sleep(0.002)
            finally:
                self.now -= 1
            return value

        return busy


@pytest.mark.parametrize(
    ("options", "limit", "most"), [({}, 3, 3), ({"writes": "db"}, None, 1), ({"reads": "db"}, None, 8)]
)
async def test_conflicts_and_max_concurrency_bound_what_is_in_flight(options, limit, most):
    gauge = Gauge()
    await ag.Session(max_concurrency=limit).run_async(list(map(gauge.op(**options), range(8))))
    assert gauge.most == most


@pytest.mark.parametrize("width", [1, 3])
async def test_parallel_iterations_bounds_real_work(policy, width):
    gauge = Gauge()
    busy = gauge.op()
    loop = ag.while_loop(lambda i, _: i < 9, lambda i, _: (i + 1, busy(i)), [0, 0], parallel_iterations=width)
    assert await ag.Session(policy=policy).run_async(loop) == [9, 8]
    assert gauge.most == width


async def test_timing_never_changes_a_seeds_outcome(policy):
    log, x = [], ag.Variable(0)

    @ag.op(ag.int32)
    async def dawdle(value):
        await anyio.sleep(random.random() / 2000)
        return value

    @ag.op(ag.int32, writes="log")
    async def append(value):
        await anyio.sleep(random.random() / 2000)
        log.append(int(value))
        return len(log)

    fetches = [append(dawdle(x)), append(1), ag.assign(x, dawdle(5)), ag.assign_add(x, dawdle(2)) * 1]
    fetches.append(ag.cond(dawdle(x) > 0, lambda: append(7), lambda: dawdle(-1)))
    results = set()
    for _ in range(100 if policy == "random" else 15):
        log.clear()
        session = started(policy=policy, seed=4)
        results.add(repr((await session.run_async(fetches), log, session.last_trace.steps)))
    assert len(results) == 1


async def test_the_earliest_failure_is_raised_as_itself_and_later_ops_are_cancelled():
    events = []

    @ag.op()
    async def act(name, delay, fails):
        try:
            await anyio.sleep(float(delay))
        finally:
            events.append(name)
        if fails:
            raise LookupError(name)

    fetches = [
        act("finishes", 0.04, False),
        act("early", 0.02, True),
        act("late", 0.0, True),
        act("endless", 1e3, False),
    ]
    with pytest.raises(LookupError, match="early") as caught:
        await ag.Session(policy="fifo", seed=1).run_async(fetches)
    assert set(events) == {"finishes", "early", "late", "endless"}
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "act"
    assert "'act_1'" in caught.value.__notes__[0]
    assert "seed=1" in caught.value.__notes__[1]


async def test_a_timeout_names_what_it_waited_for():
    with pytest.raises(ag.errors.DeadlineExceededError, match="'sleep_forever'"):
        await ag.Session().run_async(ag.op()(anyio.sleep_forever)(), timeout=0.01)
    with pytest.raises(ag.errors.DeadlineExceededError):
        ag.Session().run(ag.while_loop(lambda i: True, lambda i: i + 1, [0]), timeout=0.01)


async def test_a_long_run_lets_other_tasks_run():
    with anyio.move_on_after(0.02) as scope:
        await ag.Session().run_async(ag.while_loop(lambda i: True, lambda i: i + 1, [0]), timeout=20)
    assert scope.cancelled_caught


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("inside_loop", [False, True])
def test_ctrl_c_leaves_nothing_behind(backend, inside_loop):
    cleaned, threads = [], set(threading.enumerate())

    @ag.op()
    async def interrupt():
        try:
            await anyio.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await anyio.sleep_forever()
        finally:
            cleaned.append(True)

    async def from_a_notebook():
        session.run(fetches)

    fetches, session = [interrupt(), ag.op(thread=True)(time.sleep)(0.03)], ag.Session(backend=backend)
    loop = asyncio.new_event_loop()
    with pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(from_a_notebook()) if inside_loop else session.run(fetches)
    loop.close()
    assert cleaned
    assert set(threading.enumerate()) <= threads
    assert session.run(ag.constant(1)) == 1


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@given(
    seed=st.integers(0, 99),
    pauses=st.lists(st.integers(0, 3), min_size=4, max_size=4),
    failing=st.sets(st.integers(0, 3), max_size=2),
    cancel_after=st.none() | st.integers(0, 25),
)
def test_a_session_is_sound_after_any_failure_or_cancellation(backend, seed, pauses, failing, cancel_after):
    ag.reset_default_graph()
    running, armed = set(), [True]

    @ag.op(ag.int32)
    async def work(index):
        running.add(int(index))
        try:
            for _ in range(pauses[index]):
                await anyio.sleep(0)
        finally:
            running.discard(int(index))
        if armed and index in failing:
            raise LookupError
        return index + 1

    row, queue = ag.Variable([0, 0, 0]), ag.FIFOQueue(9, ag.int32, shapes=[()])
    on_thread = ag.op(ag.int32, thread=True)(lambda value: value)
    fetches = [ag.assign(row, ag.fill([3], work(0))), ag.assign_add(row, ag.fill([3], on_thread(work(1))))]
    fetches += [queue.enqueue(work(2)), queue.dequeue() + work(3)]
    session = started(seed=seed, max_concurrency=3)

    async def main():
        tasks, threads = len(anyio.get_running_tasks()), threading.active_count()
        async with anyio.create_task_group() as group:

            async def cancel_later():
                for _ in range(cancel_after):
                    await anyio.sleep(0)
                group.cancel_scope.cancel()

            if cancel_after is not None:
                group.start_soon(cancel_later)
            try:
                await session.run_async(fetches)
            except LookupError:
                assert failing
        assert (running, len(anyio.get_running_tasks()), threading.active_count()) == (set(), tasks, threads)
        assert len(set(session.run(row))) == 1
        left = session.run(queue.size())
        armed.clear()
        assert (await session.run_async(fetches, timeout=20))[-1] == 7
        assert session.run(queue.size()) == left

    anyio.run(main, backend=backend)


def test_threads_share_a_session():
    counter, fetches = ag.Variable(np.int64(0)), racing_assigns()
    add, session, results = ag.assign_add(counter, 1, use_locking=True), started(), []

    def work():
        results.extend(plain(session.run([add, fetches]))[1][0] for _ in range(500))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (session.run(counter), set(results)) == (2000, {13, 14})
