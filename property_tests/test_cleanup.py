"""Pipelines with random delays, failures and cancellations, on asyncio's own loop and on ours."""

import asyncio
import collections
import itertools

from hypothesis import given
from hypothesis import strategies as st

import asyncgraph as ag

Call = collections.namedtuple("Call", "key turns cleanup_turns fails follows is_mapped")
turns = st.integers(0, 4)
calls = st.builds(
    Call,
    st.sampled_from(["s", "s/a", "s/b", "t"]),
    turns,
    turns,
    st.integers(0, 5).map(lambda n: n == 5),
    *[st.booleans()] * 2,
)
requests = st.lists(
    st.tuples(st.lists(calls, min_size=1, max_size=4), st.none() | st.integers(0, 15)), min_size=1, max_size=3
)


async def wait(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def serve(requests, policy, seed):
    holding, overlaps, session = [], [], ag.Session(graph=ag.Graph(), policy=policy, seed=seed)

    @ag.delayed(writes=lambda call: call.key)
    async def work(call, earlier=None):
        overlaps.extend(other for other in holding if other.startswith(call.key) or call.key.startswith(other))
        holding.append(call.key)
        try:
            await wait(call.turns)
            if call.fails:
                raise LookupError
            return call
        except asyncio.CancelledError:
            cancelled.append(call)
            await wait(call.cleanup_turns)  # a rollback, which a second cancellation would cut short
            rolled_back.append(call)
            raise
        finally:
            holding.remove(call.key)

    def add(earlier, call):
        if call.is_mapped:
            return ag.map(work, ag.delayed(list, pure=True)([call, call]), limit=2)
        return work(call, earlier if call.follows else None)

    async def request(calls, cancel_after):
        with session.graph.as_default():
            fetches = list(itertools.accumulate(calls, add, initial=0))[1:]
        task = asyncio.create_task(session.run_async(fetches))
        if cancel_after is not None:
            await wait(cancel_after)
            task.cancel()
        (result,) = await asyncio.gather(task, return_exceptions=True)
        if not task.cancelled():
            assert isinstance(result, LookupError if any(call.fails for call in calls) else list)

    cancelled, rolled_back = [], []
    before = asyncio.all_tasks()
    await asyncio.gather(*itertools.starmap(request, requests))
    assert not overlaps
    assert not holding
    assert sorted(rolled_back) == sorted(cancelled)
    assert asyncio.all_tasks() == before


@given(requests, st.sampled_from(["fifo", "lifo", "random", "pct", "adversarial"]), st.integers(0, 99), st.booleans())
def test_every_cleanup_runs_no_task_is_left_and_one_key_never_overlaps(requests, policy, seed, is_controlled):
    if is_controlled:
        ag.run(serve, requests, policy, seed, policy=policy, seed=seed)
    else:
        asyncio.run(serve(requests, policy, seed))
