"""Queues: waiting, closing, cancelling and queue runners."""

import asyncio
import contextlib
import itertools
import random
import threading

import anyio
import numpy as np
import pytest
from helpers import plain

import asyncgraph as ag

pytestmark = pytest.mark.anyio


def numbers(capacity):
    return ag.FIFOQueue(capacity, ag.int32, shapes=[()])


def test_a_batch_may_exceed_the_capacity(policy):
    queue = numbers(2)
    fetches = [queue.dequeue_many(7), queue.enqueue_many([list(range(7))])]
    assert plain(ag.Session(policy=policy).run(fetches)) == [list(range(7)), None]


def test_closing():
    queue, session = ag.FIFOQueue(5, [ag.int32, ag.string], [(), ()], names=["n", "s"]), ag.Session()
    session.run(queue.enqueue_many({"n": [1, 2, 3], "s": ["a", "b", "c"]}))
    session.run(queue.close())
    for op, error in [
        (queue.enqueue({"n": 4, "s": "d"}), ag.errors.CancelledError),
        (queue.dequeue_many(4), ag.errors.OutOfRangeError),
        (queue.close(), ag.errors.CancelledError),
    ]:
        with pytest.raises(error):
            session.run(op)
    assert session.run(queue.dequeue()) == {"n": 1, "s": b"a"}
    assert plain(session.run(queue.dequeue_up_to(4))) == {"n": [2, 3], "s": ["b", "c"]}
    with pytest.raises(ag.errors.OutOfRangeError):
        session.run(queue.dequeue_up_to(4))


async def test_waiters_are_served_in_arrival_order():
    queue, session, received = numbers(1), ag.Session(), {}
    take = queue.dequeue()

    async def wait(name):
        received[name] = await session.run_async(take)

    async with anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(wait, name)
            await anyio.wait_all_tasks_blocked()
        await session.run_async(queue.enqueue_many([[1, 2, 3]]))
    assert received == {"a": 1, "b": 2, "c": 3}


async def test_close_can_cancel_a_waiting_enqueue():
    queue, session = numbers(1), ag.Session()

    async def overfill():
        with pytest.raises(ag.errors.CancelledError):
            await session.run_async(queue.enqueue_many([[1, 2]]))

    async with anyio.create_task_group() as group:
        group.start_soon(overfill)
        await anyio.wait_all_tasks_blocked()
        await session.run_async(queue.close(cancel_pending_enqueues=True))
    assert session.run(queue.dequeue()) == 1


def test_a_stalled_run_names_its_ops_and_has_no_effect():
    queue, session = numbers(3), ag.Session(stall_timeout=0.02)
    session.run(queue.enqueue(1))
    for stuck in (queue.dequeue_many(2), queue.enqueue_many([[2, 3, 4]])):
        with pytest.raises(ag.errors.DeadlineExceededError, match=f"'{stuck.name.removesuffix(':0')}' on 'fifo_queue'"):
            session.run(stuck)
        assert session.run(queue.size()) == 1


async def test_a_slow_producer_is_no_stall():
    @ag.op(ag.int32)
    async def slow():
        await anyio.sleep(0.2)
        return 5

    queue, session = numbers(1), ag.Session(stall_timeout=0.05)
    async with anyio.create_task_group() as group:
        group.start_soon(session.run_async, queue.enqueue(slow()))
        assert await session.run_async(queue.dequeue()) == 5


@pytest.mark.parametrize("cancelling", ["asyncio", "trio", "wait_for"])
@pytest.mark.slow
def test_cancelled_runs_lose_and_double_nothing(cancelling):
    queue, value, session = numbers(2), ag.placeholder(ag.int32, []), ag.Session()
    put, take, chance = queue.enqueue(value), queue.dequeue(), random.Random(0)
    received, cancelled = [], itertools.count()

    async def persistently(*arguments):
        while True:
            patience = chance.choice([0, 0.0001, 0.0005, 1])
            if cancelling == "wait_for":
                with contextlib.suppress(TimeoutError):
                    return await asyncio.wait_for(session.run_async(*arguments), patience)
            else:
                with anyio.move_on_after(patience):
                    return await session.run_async(*arguments)
            next(cancelled)

    async def produce(start):
        for number in range(start, 10_000, 4):
            await persistently(put, {value: number})

    async def consume():
        for _ in range(2500):
            received.append(await persistently(take))

    async def main():
        async with anyio.create_task_group() as group:
            for start in range(4):
                group.start_soon(produce, start)
                group.start_soon(consume)

    anyio.run(main, backend="trio" if cancelling == "trio" else "asyncio")
    assert sorted(received) == list(range(10_000))
    assert next(cancelled) > 1000


def test_a_shuffle_queue_follows_the_data_seed():
    queue = ag.RandomShuffleQueue(20, 5, ag.int32, shapes=[()])
    fetches = [queue.enqueue_many([list(range(20))]), queue.dequeue_many(15)]
    draws = [ag.Session(data_seed=seed, policy="fifo").run(fetches)[1].tolist() for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
    with pytest.raises(ag.errors.DeadlineExceededError):
        ag.Session(stall_timeout=0).run([fetches[0], queue.dequeue_many(16)])


def test_queue_runners_fill_and_close_the_queue():
    source, queue, session = numbers(100), numbers(2), ag.Session()
    session.run(source.enqueue_many([np.arange(50, dtype=np.int32)]))
    session.run(source.close())
    ag.train.add_queue_runner(ag.train.QueueRunner(queue, [queue.enqueue(source.dequeue() * 2)] * 3))
    coordinator, received, take = ag.train.Coordinator(), [], queue.dequeue()
    threads = ag.train.start_queue_runners(session, coordinator)
    with coordinator.stop_on_exception():
        while True:
            received.append(session.run(take))
    coordinator.join(threads)
    assert sorted(received) == list(range(0, 100, 2))
    assert not any(thread.is_alive() for thread in threads)


def test_a_coordinator_stops_blocked_runners_and_hands_on_errors():
    queue, session, coordinator = numbers(1), ag.Session(), ag.train.Coordinator()
    ag.train.QueueRunner(queue, [queue.enqueue(1)]).create_threads(session, coordinator, start=True)
    assert session.run(queue.dequeue()) == 1
    coordinator.request_stop(KeyError("mine"))
    with pytest.raises(KeyError, match="mine"):
        coordinator.join(stop_grace_period_secs=20)


def test_closing_the_session_ends_a_waiting_run():
    session, take = ag.Session(stall_timeout=None), numbers(1).dequeue()
    threading.Timer(0.2, session.close).start()
    with pytest.raises(ag.errors.CancelledError, match="closed"):
        session.run(take)
