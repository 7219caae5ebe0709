"""Twins and jobs spare runs only where the program cannot tell its threads apart."""

import queue
import threading

import pytest
from helpers import in_threads, reruns_of

from asyncgraph.core.sites import Site
from asyncgraph.search.carrying import carries_nothing


def values_and_runs(main, **settings):
    reruns = reruns_of(main, **settings)
    assert not reruns.evidence.doubts
    return sorted(trial.outcome.facts[0] for trial in reruns.found.values()), reruns.runs


def filled(*items, kind=queue.Queue):
    jobs = kind()
    for item in items:
        jobs.put(item)
    return jobs


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
def test_workers_whose_jobs_share_nothing_take_one_order(kind):
    def main():
        jobs, squares = filled(*range(10), None, None, None, kind=kind), [0] * 10

        def work():
            for job in iter(jobs.get, None):
                squares[job] = job * job

        in_threads(work, work, work)
        return sum(squares)

    values, runs = values_and_runs(main)
    assert values == [285] and runs < 6


def test_jobs_that_race_are_found_although_one_worker_took_them_all():
    def main():
        jobs, log = filled(1, 2, 0, 0), []

        def work():
            while job := jobs.get():
                log.append(job)

        in_threads(work, work)
        return tuple(log)

    assert values_and_runs(main)[0] == [(1, 2), (2, 1)]


def test_a_worker_that_keeps_a_total_is_searched_as_a_thread():
    def main():
        jobs, totals = filled(1, 2, 0, 0), set()

        def work():
            total = 0
            while job := jobs.get():
                total += job
            totals.add(total)

        in_threads(work, work)
        return max(totals)

    assert values_and_runs(main)[0] == [2, 3]


def test_so_is_one_that_keeps_it_in_a_thread_local():
    def main():
        jobs, totals, own = filled(1, 2, 0, 0), set(), threading.local()

        def work():
            while job := jobs.get():
                own.total = getattr(own, "total", 0) + job
                totals.add(own.total)

        in_threads(work, work)
        return max(totals)

    assert values_and_runs(main)[0] == [2, 3]


def test_twins_take_a_lock_in_fewer_orders():
    def main():
        lock, counts = threading.Lock(), {}

        def count():
            with lock:
                counts["word"] = counts.get("word", 0) + 1

        in_threads(*[count] * 5)
        return counts["word"]

    values, runs = values_and_runs(main)
    assert values == [5] and runs < 6


def test_twins_that_ask_for_their_names_are_told_apart():
    def main():
        lock, winners = threading.Lock(), []

        def claim():
            if lock.acquire(blocking=False):
                winners.append(threading.current_thread().name)

        threads = [threading.Thread(target=claim, name=name) for name in "ab"]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        return winners[0]

    assert values_and_runs(main)[0] == ["a", "b"]


def test_twins_that_are_joined_one_by_one_are_told_apart():
    def main():
        lock, winners = threading.Lock(), []

        def claim():
            if lock.acquire(blocking=False):
                winners.append(True)

        first, second = threading.Thread(target=claim), threading.Thread(target=claim)
        first.start()
        second.start()
        first.join()
        count = len(winners)
        second.join()
        return count

    assert values_and_runs(main)[0] == [0, 1]


@pytest.mark.parametrize(
    ("body", "is_free"),
    [
        ("while True:\n  job = jobs.get()  # here\n  result = job * 2\n  use(result)", True),
        ("while True:\n  try:\n   job = jobs.get_nowait()  # here\n  except Empty:\n   break\n  use(job)", True),
        ("for job in iter(jobs.get, None):  # here\n  use([each for each in job])", True),
        ("for _ in range(2):\n  job = jobs.get()  # here", False),
        ("for number, job in enumerate(iter(jobs.get, None)):  # here\n  use(number)", False),
        ("mine = connect()\n while job := jobs.get():  # here\n  mine.use(job)", False),
        ("while job := jobs.get():  # here\n  if job > 1:\n   last = job\n  use(last)", False),
        ("while job := jobs.get():  # here\n  last = job\n use(last)", False),
        ("while True:\n  jobs = jobs.get()  # here", False),
        ("while True:\n  job = shared.total + jobs.get()  # here", False),
        ("while True:\n  use(jobs.get())  # here", False),
        ("with open_one():\n  while job := jobs.get():  # here\n   use(job)", False),
        ("while job := jobs.get():  # here\n  yield job", False),
    ],
)
def test_what_a_loop_carries_is_read_from_its_source(tmp_path, body, is_free):
    (path := tmp_path / "worker.py").write_text(text := f"def work(jobs):\n {body}\n")
    assert carries_nothing(Site(str(path), text[: text.index("# here")].count("\n") + 1)) == is_free
