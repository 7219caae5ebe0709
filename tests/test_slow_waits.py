"""Programs in which time passes while a thread waits. Who was served first then decides when the others run.

A search must prove these by its own pruning: `complete` is false if only its spot check finds the other outcome.
"""

import queue
import threading
import time
import types

import pytest

import asyncgraph as ag

each_queue = pytest.mark.parametrize("make_queue", [queue.Queue, queue.SimpleQueue])
each_way_round = pytest.mark.parametrize("direction", [1, -1])


def together(*functions):
    results = [None] * len(functions)

    def run(place, function):
        try:
            results[place] = function()
        except (queue.Empty, queue.Full):
            results[place] = "gave up"

    threads = [threading.Thread(target=run, args=each) for each in enumerate(functions)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return tuple(results)


def after(seconds, function):
    return lambda: time.sleep(seconds) or function()


def holding(lock, seconds, then=lambda: None):
    def hold():
        with lock:
            time.sleep(seconds)
        return then()

    return hold


def outcomes_of(main):
    result = ag.explore(main)
    assert result.complete, result.reason
    return set(result.values_of())


@each_queue
@pytest.mark.parametrize("put_at", [0, 1])
def test_either_thread_can_be_the_one_that_gets_no_item(make_queue, put_at):
    def main():
        line = make_queue()
        put = after(put_at, lambda: line.put(1)) if put_at else lambda: line.put(1)
        return together(put, lambda: line.get(timeout=2), lambda: line.get(timeout=2))[1:]

    assert outcomes_of(main) == {(1, "gave up"), ("gave up", 1)}


@each_queue
def test_either_thread_can_be_the_one_that_waits_for_a_late_item(make_queue):
    def main():
        line = make_queue()
        line.put(1)
        return together(line.get, line.get, after(1, lambda: line.put(2)))[:2]

    assert outcomes_of(main) == {(1, 2), (2, 1)}


@each_queue
def test_either_idle_worker_can_get_the_only_job(make_queue):
    def main():
        jobs, done = make_queue(), queue.SimpleQueue()
        for name in "ab":
            threading.Thread(target=lambda name=name: done.put(jobs.get() + name), daemon=True).start()
        time.sleep(1)
        jobs.put("by ")
        return done.get()

    assert outcomes_of(main) == {"by a", "by b"}


def test_either_thread_can_be_the_one_that_waits_for_room():
    def main():
        line = queue.Queue(1)
        return together(lambda: line.put(1), lambda: line.put(2), after(1, line.get))[2]

    assert outcomes_of(main) == {1, 2}


@each_way_round
@pytest.mark.parametrize("make_lock", [threading.Lock, threading.Semaphore])
def test_a_lock_that_is_held_for_long_decides_when_a_later_write_comes(make_lock, direction):
    def main():
        lock, state = make_lock(), types.SimpleNamespace(value=0)
        rivals = [holding(lock, 1), holding(lock, 0, lambda: setattr(state, "value", 1))]
        return together(*rivals[::direction], after(0.5, lambda: state.value))[2]

    assert outcomes_of(main) == {0, 1}


@each_way_round
def test_a_lock_that_is_held_for_long_decides_whether_a_wait_times_out(direction):
    def main():
        lock, event = threading.Lock(), threading.Event()
        return together(*[holding(lock, 1), holding(lock, 0, event.set)][::direction], lambda: event.wait(0.5))[2]

    assert outcomes_of(main) == {False, True}


@each_way_round
def test_a_lock_that_is_held_for_long_decides_whether_a_join_times_out(direction):
    def main():
        lock = threading.Lock()
        threads = slow, quick = [threading.Thread(target=holding(lock, seconds)) for seconds in (1, 0)]
        for thread in threads[::direction]:
            thread.start()
        time.sleep(0.1)
        quick.join(0.4)
        is_late = quick.is_alive()
        slow.join()
        quick.join()
        return is_late

    assert outcomes_of(main) == {False, True}


@pytest.mark.parametrize("second_comes_at", [0.2, 1])
def test_a_lock_need_not_go_to_the_thread_that_has_waited_longest(second_comes_at):
    def main():
        lock, order = threading.Lock(), []

        def enter(name):
            with lock:
                order.append(name)

        together(holding(lock, 1), after(0.1, lambda: enter("a")), after(second_comes_at, lambda: enter("b")))
        return "".join(order)

    assert outcomes_of(main) == {"ab", "ba"}


@pytest.mark.parametrize("make_lock", [threading.Lock, threading.RLock, threading.Semaphore])
def test_a_waiter_can_get_in_between_two_long_holds_of_one_thread(make_lock):
    def main():
        lock, state = make_lock(), types.SimpleNamespace(value=0)
        twice = holding(lock, 1, holding(lock, 1))
        write = after(0.1, holding(lock, 0, lambda: setattr(state, "value", 1)))
        return together(twice, write, after(1.5, lambda: state.value))[2]

    assert outcomes_of(main) == {0, 1}


def test_slow_sections_that_commute_still_take_a_few_runs():
    runs = []

    def main():
        lock = threading.Lock()
        runs.append(None)
        return together(*[holding(lock, 0.1) for _ in range(8)])

    assert outcomes_of(main) == {(None,) * 8}
    assert len(runs) < 16  # with the line sweep's
