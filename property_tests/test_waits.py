"""The search over waits, against plain enumeration and against asyncio's own loop."""

import asyncio
import random

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import asyncgraph as ag

steps = st.sampled_from(["note", "yield", "sleep", "sleep", "locked sleep", "locked yield", "put", "get", "increment"])
programs = st.lists(st.lists(steps, min_size=1, max_size=2), min_size=2, max_size=3)
few = settings(max_examples=settings().max_examples // 2, suppress_health_check=list(HealthCheck))


async def perform(program, pause):
    """Each `get` has a `put`, so that it ends. It returns all that the tasks saw, in order."""
    lock, queue, log, counter = asyncio.Lock(), asyncio.Queue(), [], [0]

    async def task(name, steps):
        for step in steps:
            if step.startswith("locked"):
                async with lock:
                    await (pause() if "sleep" in step else asyncio.sleep(0))
            elif step in ("sleep", "yield"):
                await (pause() if step == "sleep" else asyncio.sleep(0))
            elif step == "put":
                queue.put_nowait(name)
            elif step == "get":
                log.append(await queue.get())
            elif step == "increment":
                old = counter[0]
                await pause()
                counter[0] = old + 1
            log.append(name)

    async def supply():
        await pause()
        for _ in range(gets):
            queue.put_nowait("spare")

    gets = sum(steps.count("get") for steps in program)
    await asyncio.gather(*map(task, "abc", program), *[supply() for _ in range(bool(gets))])
    return " ".join([*log, str(counter[0])])


def nap():
    return asyncio.sleep(0.0005)


class Following:
    """A policy that follows a list of places in the ready set, and then takes the first."""

    def __init__(self, places):
        self.places, self.widths = places, []

    def pick(self, ready, rng):
        self.widths.append(len(ready))
        return ready[self.places[len(self.widths) - 1] if len(self.widths) <= len(self.places) else 0]


def enumerated(program, limit=400):
    outcomes, pending = set(), [()]
    for places in pending:
        policy = Following(places)
        outcomes.add(ag.run(perform, program, nap, policy=policy))
        for depth, width in list(enumerate(policy.widths))[len(places) :]:
            pending += [(*places, *[0] * (depth - len(places)), place) for place in range(1, width)]
        assume(len(pending) < limit)
    return outcomes


def explored(program):
    result = ag.explore(perform, program, nap, max_states=600)
    assume(result.complete)
    return set(result.values_of())


@pytest.mark.slow
@few
@given(programs)
def test_the_search_finds_what_trying_every_pick_does(program):
    assert enumerated(program) == explored(program)


@pytest.mark.slow
@few
@given(programs, st.integers(0, 999))
def test_what_asyncios_own_loop_does_is_among_the_outcomes(program, seed):
    latencies, outcomes = random.Random(seed), explored(program)
    for _ in range(5):
        assert asyncio.run(perform(program, lambda: asyncio.sleep(latencies.uniform(1e-6, 0.001)))) in outcomes
