"""The prover lists the outcomes that a plain interpreter does, in about as many runs as there are classes of orders."""

import asyncio
import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import in_threads, reruns_of
from interpreter.compare import compare

import asyncgraph as ag
from asyncgraph.search.orders import EXTENSIONS


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 70))])
def test_a_drawn_program(seed):
    result = compare(seed)
    if result[0] == "unfinished":  # on a busy machine, real time may have decided an order
        result = compare(seed)
    assert result[:2] == ("right", "")


HARD_PROGRAMS = {
    "a thread that only waits for an item": 2980,
    "a reply that comes in the middle of a callback": 2747,
    "a callback that is ahead of the one that a thread needs": 2727,
    "a read in the callback that releases a lock": 5687,
    "a write in the callback that takes a lock": 6433,
    "a task that waits for ever for an item that another took": 20079,
    "a waiter that goes on between two sets of an event": 24471,
    "a task that is a turn ahead of two others": 26636,
    "a job whose result gains a turn while it still races with a callback": 31787,
    "a try that fails since a waiter with a timeout has gone first": 35852,
    "a timer that must pass another without gaining a turn": 11650,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_PROGRAMS)
def test_a_hard_program(name):
    assert compare(HARD_PROGRAMS[name])[:2] == ("right", "")


@pytest.mark.slow
@pytest.mark.parametrize("left_out", EXTENSIONS)
@pytest.mark.parametrize("seed", [0, 3, 22, 23])
def test_no_extension_leans_on_another(seed, left_out):
    assert compare(seed, extensions=tuple(set(EXTENSIONS) - {left_out}))[:2] == ("right", "")


def test_each_reader_is_tried_before_and_after_the_writer_and_no_more():
    def main():
        cell, seen = [0], [None] * 4

        def read(me):
            seen[me] = cell[0]

        in_threads(lambda: cell.__setitem__(0, 1), *(lambda me=me: read(me) for me in range(4)))
        return tuple(seen)

    reruns = reruns_of(main, extensions=())
    assert (len(reruns.found), reruns.evidence.doubts) == (16, [])
    assert reruns.runs <= 20


def test_a_scan_for_the_last_zero_has_every_outcome():
    """A sleeper that takes no part in a race must not be taken to cover it."""

    def main():
        cells, seen = [0] * 5, [None] * 5

        def scan():
            seen[0] = next(index for index in range(4, -1, -1) if not cells[index])

        def bump(index):
            seen[index] = cells[index - 1]
            cells[index] = seen[index] + 1

        in_threads(scan, *(lambda index=index: bump(index) for index in range(1, 5)))
        return tuple(seen)

    reruns = reruns_of(main, "preempt")
    assert (len(reruns.found), reruns.evidence.doubts) == (28, [])


def test_a_read_is_over_when_its_value_is_used():
    def main():
        cell = [0]
        in_threads(lambda: cell[0] + 1 < 3, lambda: cell[0] + 1 < 3, lambda: cell.__setitem__(0, 1))

    assert reruns_of(main, "preempt", extensions=()).runs <= 8  # four classes of orders, and the checks


def test_a_call_that_has_returned_is_over_while_an_older_thread_exists():
    table = {}

    def reset():
        table.clear()

    def main():
        reset()
        in_threads(*[lambda: table.get("key") or table.update(key=[1])] * 2)

    alone, done = reruns_of(main).runs, threading.Event()
    (bystander := threading.Thread(target=done.wait)).start()
    try:
        assert reruns_of(main, most=30).runs == alone
    finally:
        done.set()
        bystander.join()


def test_a_write_can_come_between_two_reads_that_take_a_turn_longer():
    async def main():
        cell = [0]

        async def act(is_writer):
            await asyncio.sleep(1)
            if is_writer:
                cell[0] = 1
            await asyncio.sleep(0)
            return cell[0]

        return tuple(await asyncio.gather(act(False), act(False), act(True)))[:2]

    assert sorted(ag.explore(main).values_of()) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_a_task_that_would_have_waited_for_an_item_can_come_just_after_its_put():
    async def main():
        items, log = asyncio.Queue(), []

        async def take(name, seconds):
            await asyncio.sleep(seconds)
            log.append(name)
            log.append(name * await items.get())

        async def supply():
            await asyncio.sleep(1)
            items.put_nowait(2)
            items.put_nowait(2)

        await asyncio.gather(take("a", 0), take("b", 1), supply())
        return " ".join(log)

    assert sorted(ag.explore(main).values_of()) == ["a aa b bb", "a b aa bb", "a b bb aa"]


def test_asking_whether_a_future_is_done_races_with_its_result():
    async def main():
        future = asyncio.get_running_loop().create_future()

        async def later(act):
            await asyncio.sleep(1)
            return act()

        return (await asyncio.gather(later(future.done), later(lambda: future.set_result(1))))[0]

    assert sorted(ag.explore(main).values_of()) == [False, True]


def test_what_a_thread_does_after_calling_a_loop_races_with_the_callback():
    async def main():
        loop, cell = asyncio.get_running_loop(), [0]
        seen = loop.create_future()

        def call_and_write():
            loop.call_soon_threadsafe(lambda: seen.set_result(cell[0]))
            cell[0] = 1

        await asyncio.to_thread(call_and_write)
        return await seen

    assert sorted(ag.explore(main).values_of()) == [0, 1]


def test_time_that_passes_before_the_first_thread_orders_nothing():
    def main():
        cell = [0]
        time.sleep(0.05)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(cell.append, 1)
            return len(cell)

    assert sorted(ag.explore(main).values_of()) == [1, 2]


def test_nor_does_the_time_that_a_run_has_taken_when_its_threads_end_before_more_begin():
    def main():
        cell, seen, written = [0], [], threading.Event()

        def write():
            cell[0] = 1
            sum(range(3_000_000))  # which takes real time, and no virtual time

        first, second = threading.Thread(target=write), threading.Thread(target=lambda: seen.append(cell[0]))
        first.start()
        written.wait(0.001)
        second.start()
        second.join()
        first.join()
        return seen[0]

    assert sorted(ag.explore(main).values_of()) == [0, 1]


def test_nor_does_the_time_of_a_long_call():
    def main():
        cell, seen, written = [0], [], threading.Event()

        def call_and_read():
            time.monotonic()
            ctypes.PyDLL(None).usleep(30_000)  # it keeps the GIL, so not even the watchdog sees it
            time.monotonic()  # at which the clock catches up
            written.wait(0.0001)
            seen.append(cell[0])

        in_threads(lambda: cell.__setitem__(0, 1), call_and_read)
        return seen[0]

    assert sorted(trial.outcome.facts[0] for trial in reruns_of(main, most=12).found.values()) == [0, 1]


def test_a_timeout_races_with_what_ended_its_wait_and_not_with_a_later_release():
    def main():
        event, lock, seen = threading.Event(), threading.Lock(), []

        def set_and_go_on():
            time.sleep(0.99)
            event.set()
            with lock:
                pass

        in_threads(lambda: seen.append(event.wait(1)), set_and_go_on)
        return seen[0]

    assert sorted(ag.explore(main).values_of()) == [False, True]


def test_a_job_that_waits_for_a_worker_can_take_a_lock_first():
    def main():
        outer, inner, log = threading.Lock(), threading.Lock(), []

        def run(*locks, note=None):
            for lock in locks:
                lock.acquire()
            log.extend([note] if note else [])
            for lock in locks:
                lock.release()

        with ThreadPoolExecutor(2) as pool:
            pool.submit(run, outer, inner, note="first")
            pool.submit(run, outer)
            pool.submit(run, inner, note="third")
        return log[0]

    assert sorted(ag.explore(main).values_of()) == ["first", "third"]


def test_a_condition_is_no_cycle_of_locks_that_would_excuse_a_delay():
    def main():
        changed = threading.Condition()

        def wait():
            with changed:
                changed.wait()

        def notify():
            threading.Event().wait(2)
            with changed:
                changed.notify()

        in_threads(wait, notify)

    assert ag.explore(main).verdict == "stable"


def test_a_deadlock_is_an_outcome_although_a_task_cannot_be_cancelled():
    async def main():
        changed = asyncio.Condition()

        async def wait():
            await changed.acquire()
            await changed.wait()

        await asyncio.gather(wait(), changed.acquire())

    (outcome,) = ag.explore(main).outcomes
    assert isinstance(outcome.error, ag.errors.DeadlockError)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("question", ["done", "running", "cancel"])
def test_asking_about_a_pools_job_races_with_it(question, workers):
    def main():
        with ThreadPoolExecutor(workers) as pool:
            jobs = [pool.submit(int), pool.submit(int)]
            return getattr(jobs[1], question)()

    assert sorted(ag.explore(main).values_of()) == [False, True]


def test_a_job_can_have_done_its_work_before_its_future_is_done():
    def main():
        log = []
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(log.append, 1)
            return len(log), job.done()

    assert sorted(ag.explore(main).values_of()) == [(0, False), (0, True), (1, False), (1, True)]


def test_a_futures_callbacks_run_in_either_order_in_which_they_can_be_added():
    async def main():
        future, log = asyncio.get_running_loop().create_future(), []

        async def listen(name):
            await asyncio.sleep(0.01)
            future.add_done_callback(lambda _: log.append(name))

        await asyncio.gather(listen("a"), listen("b"))
        future.set_result(None)
        await asyncio.sleep(0.1)
        return "".join(log)

    reruns = reruns_of(main)
    assert ({trial.outcome.facts[0] for trial in reruns.found.values()}, reruns.evidence.doubts) == ({"ab", "ba"}, [])
