"""Async ops, and programs under the scheduler."""

import asyncio
import functools

import anyio
from helpers import POLICIES
from timing import peer, ratio_row, row, warm

import asyncgraph as ag

CALLS = 1_000
ROUNDS = 51  # for short work, of which five rounds are mostly noise


async def ping_pong():
    async def player(inbox, outbox):
        for _ in range(10_000):
            await outbox.put(await inbox.get())

    left, right = asyncio.Queue(), asyncio.Queue()
    left.put_nowait("ball")
    await asyncio.gather(player(left, right), player(right, left))


def controlled_tasks():
    works = [lambda: ag.run(ping_pong, policy="adversarial", seed=0), lambda: asyncio.run(ping_pong())]
    if detangle := peer("detangle"):
        works.append(lambda: detangle.explore(ping_pong, runs=1, max_steps=10**6, database=False))
    ours, stock, *theirs = warm(*works, rounds=ROUNDS)
    ratio_row("a ping-pong of two tasks, over asyncio's own loop", ours, stock, 3)
    for seconds in theirs:
        ratio_row("the same, over detangle", ours, seconds, 1)


async def reply(item):
    await asyncio.sleep(0.05)
    return item


async def nothing(item):
    return item


def pipelines():
    async def with_gather():
        async def limited(item):
            async with room:
                return await reply(item)

        room = asyncio.Semaphore(100)
        await asyncio.gather(*map(limited, range(CALLS)))

    async def with_a_task_group():
        async with asyncio.TaskGroup() as group:
            for item in range(CALLS):
                group.create_task(nothing(item))

    session = ag.Session()
    mapped, calls = ag.map(reply, range(CALLS), limit=100), list(map(ag.delayed(nothing), range(CALLS)))
    with asyncio.Runner() as runner:
        times = warm(lambda: runner.run(session.run_async(mapped)), lambda: runner.run(with_gather()))
        ratio_row("1,000 mapped calls of 50 ms, `limit=100`, over `gather` with a semaphore", *times, 1.15)
        works = lambda: runner.run(session.run_async(calls)), lambda: runner.run(with_a_task_group())
        times = warm(*works, rounds=ROUNDS, repeats=4)
        ratio_row("1,000 async ops that do nothing, over `TaskGroup` tasks", *times, 3)


def overlap():
    @ag.op(ag.int32)
    async def pause(value):
        await anyio.sleep(0.05)
        return value

    chains = [pause(pause(pause(index))) for index in range(100)]
    sessions = [ag.Session(policy=policy, backend=backend) for policy in POLICIES for backend in ("asyncio", "trio")]
    slowest = max(warm(*(functools.partial(session.run, chains) for session in sessions)))
    row("100 chains of 3 async sleeps over the critical path, worst case", f"{slowest / 0.15:.2f}", "at most 1.5")
