"""Work that the scheduler does not run has settled before each pick."""

import asyncio
import hashlib
import queue
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncgraph as ag
from asyncgraph.runtime import outside

pytestmark = pytest.mark.skipif(not outside.CAN_LOOK, reason="needs /proc")


@pytest.fixture
def pool_from_before():
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(threading.Barrier(2).wait, [None, None]))  # starts both threads
        yield pool


@pytest.mark.parametrize("is_from_before", [True, False])
def test_a_threads_first_reply_can_come_between_any_two_turns(pool_from_before, is_from_before):
    async def turns_before_the_reply():
        turns = []
        reply = asyncio.get_running_loop().run_in_executor(pool_from_before if is_from_before else None, int)
        reply.add_done_callback(lambda _: turns.append("!"))
        while len(turns) < 6:
            await asyncio.sleep(0)
            turns.append(".")
        return "".join(turns).find("!")

    result = ag.explore(turns_before_the_reply)
    # It comes after one turn if the job has ended before `run_in_executor` returns.
    assert (result.complete, sorted({1, *result.values_of()})) == (True, [-1, 1, 2, 3, 4, 5])


def test_the_policy_orders_the_jobs_of_a_pool_from_before_the_scope(pool_from_before):
    async def log_twice():
        log, loop = [], asyncio.get_running_loop()
        await asyncio.gather(*(loop.run_in_executor(pool_from_before, log.append, name) for name in "ab"))
        return "".join(log)

    result = ag.explore(log_twice)
    assert (result.complete, sorted(result.values_of())) == (True, ["ab", "ba"])
    assert [ag.run(log_twice, schedule=outcome.schedule) for outcome in result.outcomes] == result.values_of()


def test_seeds_order_those_jobs_with_no_loop_too(pool_from_before):
    def log_twice():
        log = []
        list(pool_from_before.map(log.append, "ab"))
        return "".join(log)

    results = [ag.run(log_twice, seed=seed, policy="adversarial") for seed in range(12)]
    assert results == [ag.run(log_twice, seed=seed, policy="adversarial") for seed in range(12)]
    assert set(results) == {"ab", "ba"}


@pytest.mark.parametrize("is_helper", [True, False])
def test_sleeping_work_has_not_settled_while_a_thread_of_ours_is_awake(pool_from_before, is_helper):
    settler, has_begun, has_ended = outside.Settler(), threading.Event(), threading.Event()

    def compute():
        if not is_helper:
            settler.parking.add(outside.own_path())
        has_begun.set()
        hashlib.pbkdf2_hmac("sha256", b"", b"", 200_000)  # without the GIL
        has_ended.set()

    sleeper = pool_from_before.submit(outside.own_path).result()
    if is_helper:
        outside.start_helper(compute)
    else:
        threading.Thread(target=compute).start()
        has_begun.wait()
    assert settler.settle(lambda: [sleeper], 0.05) == 0
    assert has_ended.is_set()
    assert not settler.parking


@pytest.mark.parametrize("seed", range(3))
def test_a_thread_that_lost_its_turn_sees_another_end(seed):
    def outlives_its_work():
        go = threading.Event()
        thread = threading.Thread(target=go.wait)
        thread.start()
        go.set()
        for _ in range(200):
            if not thread.is_alive():
                break
            select.select([], [], [], 0.05)  # a wait that the scheduler does not see
        thread.join(1)
        return thread.is_alive()

    assert ag.run(outlives_its_work, seed=seed) is False


def test_a_thread_from_before_the_scope_can_join_one_of_its_threads(pool_from_before):
    def outlives_its_work():
        go = threading.Event()
        thread = threading.Thread(target=go.wait)
        thread.start()

        def join():
            go.set()
            thread.join(10)
            return thread.is_alive()

        return pool_from_before.submit(join).result()

    assert ag.run(outlives_its_work, seed=0) is False


def test_workers_from_before_the_scope_go_in_the_order_in_which_they_were_called_on():
    def work(inbox):
        while (job := inbox.get()) is not None:
            job()

    async def main(inboxes):
        done = queue.Queue()
        for number, inbox in enumerate(inboxes):
            inbox.put(lambda number=number: done.put(number))
        return [done.get() for _ in inboxes]

    for _ in range(10):
        inboxes = [queue.Queue() for _ in range(4)]
        threads = [threading.Thread(target=work, args=[inbox], name="worker") for inbox in reversed(inboxes)]
        for thread in threads:
            thread.start()
        while not all(inbox.not_empty._waiters for inbox in inboxes):
            time.sleep(0.001)
        try:
            assert ag.run(main, inboxes, policy="fifo") == [0, 1, 2, 3]
        finally:
            for inbox in inboxes:
                inbox.put(None)
            for thread in threads:
                thread.join()


def test_an_earlier_thread_in_a_long_call_that_looks_asleep_is_no_deadlock():
    inbox, never = queue.Queue(), threading.Lock()
    never.acquire()
    wait_unseen = never.acquire  # bound before the scope, so it blocks for real, as C code that joins its threads does

    def work():
        done = inbox.get()
        wait_unseen(True, 0.5)
        done.set()

    async def main():
        inbox.put(done := threading.Event())
        return done.wait()

    (thread := threading.Thread(target=work)).start()
    while not inbox.not_empty._waiters:
        time.sleep(0.001)
    assert ag.run(main, policy="fifo")
    thread.join()


@pytest.mark.parametrize(("is_safe", "verdict"), [(False, "undecided"), (True, "stable")])
def test_a_thread_that_fills_a_loops_queue_must_go_through_the_loop(is_safe, verdict):
    async def main():
        jobs, loop = asyncio.Queue(), asyncio.get_running_loop()
        call = (loop.call_soon_threadsafe, jobs.put_nowait, 1) if is_safe else (jobs.put_nowait, 1)
        threading.Thread(target=call[0], args=call[1:]).start()
        return await asyncio.wait_for(jobs.get(), 2)

    assert ag.explore(main).verdict == verdict
