"""Crowds and races in the form that all three tools take: new state, workers that are given it, and an invariant."""

import asyncio
import csv
import functools
import importlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class State:
    def __init__(self):
        self.count = self.a = self.b = self.c = 0
        self.value = self.cached = None
        self.table, self.made = {}, []
        self.locks = threading.Lock(), threading.Lock()
        self.slots, self.queue = asyncio.Semaphore(5), asyncio.Queue(4)


class Case(NamedTuple):
    workers: list[Callable]
    invariant: Callable
    is_racy: bool = False
    state: Callable = State
    faults: tuple = ()


def numbered(worker, count):
    return [functools.partial(worker, number) for number in range(count)]


async def bystander(state):
    for _ in range(3):
        await asyncio.sleep(0.01)


async def store_a_key(key, state):
    await asyncio.sleep(0.01)
    state.table[key] = 1


async def count_one(state):
    await asyncio.sleep(0.01)
    state.count += 1


async def wait_for_a_slot(state):
    async with state.slots:
        await bystander(state)


async def produce(state):
    for number in range(100):
        await asyncio.sleep(0.01)
        await state.queue.put(number)


async def consume(state):
    for _ in range(100):
        state.count += await state.queue.get()
        await asyncio.sleep(0.01)


def count_under_a_lock(state):
    for _ in range(3):
        with state.locks[0]:
            state.count += 1


async def connect(wait, state):
    await asyncio.sleep(wait)
    if state.value is None:
        state.made.append(await asyncio.sleep(0.01))
        state.value = "pool"


def register(state):
    if "client" not in state.table:
        state.made.append(1)
        state.table["client"] = 1


def work_then_register(state):
    mine = State()
    for number in range(10_000):
        mine.count += abs(number)
    register(state)


async def raise_flag(name, state):
    await asyncio.sleep(0.011)
    setattr(state, name, 1)


async def look_at_flags(state):
    await asyncio.sleep(0.01)
    state.value = state.a and state.b and state.c


async def add_slowly(wait, state):
    await asyncio.sleep(wait)
    old = state.count
    await asyncio.sleep(0.001)
    state.count = old + 1


async def fill_the_cache(state):
    seen = state.count
    await asyncio.sleep(0.01)
    state.cached = seen


async def change_the_source(state):
    await asyncio.sleep(0.011)
    state.count, state.cached = 1, None


def add_through_a_call(state):
    state.count = max(state.count, 0) + 1


def nest_locks(first, state):
    with state.locks[first], state.locks[1 - first]:
        state.count += 1


def made_once(state):
    return len(state.made) == 1


TWO_CONNECTS = [functools.partial(connect, wait) for wait in (0.01, 0.021)]
FLAGS = [look_at_flags, *(functools.partial(raise_flag, name) for name in "abc")]
CASES = {
    "12 tasks that share nothing": Case([bystander] * 12, bool),
    "1,000 tasks that share nothing": Case([bystander] * 1000, bool),
    "200 tasks with a key each": Case(numbered(store_a_key, 200), lambda state: len(state.table) == 200),
    "100 tasks that count": Case([count_one] * 100, lambda state: state.count == 100),
    "50 tasks behind a semaphore": Case([wait_for_a_slot] * 50, bool),
    "a producer and a consumer": Case([produce, consume], lambda state: state.count == 4950),
    "20 threads that count under a lock": Case([count_under_a_lock] * 20, lambda state: state.count == 60),
    "one race among 1,000 tasks": Case([*TWO_CONNECTS, *[bystander] * 1000], made_once, True),
    "one race after much private work": Case([work_then_register] * 2, made_once, True),
    "three reorderings among 100 tasks": Case([*FLAGS, *[bystander] * 100], lambda state: not state.value, True),
    "tasks: a pool made twice": Case(TWO_CONNECTS, made_once, True),
    "tasks: a lost update": Case(
        [functools.partial(add_slowly, wait) for wait in (0.01, 0.012)], lambda state: state.count == 2, True
    ),
    "tasks: a stale cache": Case([fill_the_cache, change_the_source], lambda state: state.cached != 0, True),
    "threads: a lost update": Case([add_through_a_call] * 2, lambda state: state.count == 2, True),
    "threads: locks in both orders": Case(numbered(nest_locks, 2), lambda state: state.count == 2, True),
}


def classic(row):
    """These are written for threads that can switch at any access, as frontrun's do."""
    program = importlib.import_module(row["case"])
    check = getattr(program, "check", lambda state: True)

    def noting_a_failure(worker, state):  # frontrun judges by the invariant alone
        try:
            worker(state)
        except AssertionError:
            state.has_failed = True

    def invariant(state):
        return not hasattr(state, "has_failed") and check(state)

    workers = [functools.partial(noting_a_failure, worker) for worker in program.WORKERS]
    is_racy = row["expect"] == "bug"  # the others need no wrapper, which slows both tools
    return Case(workers if is_racy else program.WORKERS, invariant, is_racy, program.State, ("preempt",))


FOLDER = Path(__file__).parents[1] / "programs" / "classics"
sys.path.append(str(FOLDER))
with open(FOLDER / "cases.tsv", encoding="utf-8") as file:
    CLASSICS = {row["case"]: classic(row) for row in csv.DictReader(file, delimiter="\t")}
