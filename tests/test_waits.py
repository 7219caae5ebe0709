"""Awaits, time, threads and simultaneous runs under the policy."""

import asyncio
import json
import re
import shlex
import signal
import subprocess
import sys
import threading
import time

import anyio
import pytest
from helpers import PROGRAMS, TESTS, cli, interruptible, started, with_the_command
from hypothesis import given

import asyncgraph as ag
from asyncgraph.testing import Undecided, assert_always, assert_outcomes, assert_possible, assert_stable, schedules


async def lost_update(lock=None):
    balance = [0]

    async def deposit(delay):
        await asyncio.sleep(delay)
        async with lock or asyncio.Lock():
            old = balance[0]
            await asyncio.sleep(0.001)
            balance[0] = old + 1

    await asyncio.gather(deposit(0.0001), deposit(0.002))
    return balance[0]


async def locked_update():
    return await lost_update(asyncio.Lock())


def test_a_search_lists_outcomes_that_replay():
    result = ag.explore(lost_update)
    assert (result.complete, result.verdict, sorted(result.values_of())) == (True, "unstable", [1, 2])
    assert [ag.run(lost_update, schedule=outcome.schedule) for outcome in result.outcomes] == result.values_of()
    assert_stable(locked_update)
    with pytest.raises(AssertionError, match=r"(?s)asyncgraph.run\(lost_update, schedule='ag3:.*test_waits.py:\d+"):
        assert_always(lost_update, lambda outcome: outcome.values == 2)


def test_a_seed_repeats_and_seeds_differ():
    results = [ag.run(lost_update, seed=seed, policy="adversarial") for seed in range(20)]
    assert results == [ag.run(lost_update, seed=seed, policy="adversarial") for seed in range(20)]
    assert set(results) == {1, 2}


@given(schedules())
def test_hypothesis_can_pick_the_waits(policy):
    assert ag.run(locked_update, policy=policy) == 2


def test_time_is_virtual_and_everything_is_put_back():
    async def backoff():
        starts = time.time(), time.monotonic(), asyncio.get_running_loop().time()
        await anyio.sleep(3600)
        ends = time.time(), time.monotonic(), asyncio.get_running_loop().time()
        return [round(end - start) for start, end in zip(starts, ends, strict=True)]

    def patched():
        return time.time, time.sleep, threading.Lock, threading.Thread.start, asyncio.SelectorEventLoop.run_forever

    before = patched()
    assert ag.run(backoff) == [3600] * 3
    assert patched() == before


def test_a_deadlock_names_its_waits():
    async def stuck():
        first, second = asyncio.Lock(), asyncio.Lock()

        async def take(outer, inner):
            async with outer:
                await asyncio.sleep(0)
                await inner.acquire()

        await asyncio.gather(take(first, second), take(second, first))

    with pytest.raises(ag.errors.DeadlockError, match=r"(?s)take.*a lock.*test_waits.py:\d+"):
        ag.run(stuck)


def test_a_program_that_never_ends_is_undecided():
    async def poll():
        while True:
            await asyncio.sleep(1)

    with pytest.raises(ag.errors.LimitError, match="1,000 steps"):
        ag.run(poll, max_steps=1000)
    with pytest.raises(Undecided):
        assert_stable(poll, max_seconds=0.1)


@pytest.mark.parametrize("policy", ["lifo", "pct", "adversarial"])
def test_no_policy_starves_a_wait(policy):
    async def spin():
        job = asyncio.create_task(asyncio.to_thread(int))
        while not job.done():
            await asyncio.sleep(0)
        return job.result()

    assert {ag.run(spin, policy=policy, seed=seed) for seed in range(4)} == {0}


def test_faults_are_off_unless_asked_for():
    async def call():
        try:
            return await asyncio.wait_for(asyncio.sleep(1, "reply"), 5)
        except TimeoutError:
            return "late"

    assert_outcomes(call, ["reply"])
    assert_possible(call, "late", faults="timeout")
    assert_possible(call, "late", faults="delay")


def test_the_awaits_inside_an_op_are_searched():
    op = ag.op(ag.int32, pure=True)(lost_update)
    session, fetch = ag.Session(), op()
    result = session.explore(fetch)
    assert sorted(result.values_of(fetch)) == [1, 2]
    assert [session.run(fetch, schedule=outcome.schedule) for outcome in result.outcomes] == result.values_of(fetch)


@pytest.mark.parametrize("by_threads", [False, True])
def test_a_reader_can_see_half_of_another_runs_update(by_threads):
    a, b = ag.Variable(0), ag.Variable(0)
    write, read = [a.assign(1), b.assign(1)], a + 2 * b

    async def with_tasks():
        session = started()
        return int((await asyncio.gather(session.run_async(write), session.run_async(read)))[1])

    def with_threads():
        session = ag.Session(graph=a.graph)
        session.run([a.initializer, b.initializer])
        writer = threading.Thread(target=session.run, args=[write])
        writer.start()
        seen = session.run(read)
        writer.join()
        return int(seen)

    assert_outcomes(with_threads if by_threads else with_tasks, [0, 1, 2, 3])


def test_queue_runners_repeat_by_seed():
    def batch():
        with ag.Graph().as_default(), ag.Session() as session:
            queue, coordinator = ag.FIFOQueue(2, ag.int32, shapes=[()]), ag.train.Coordinator()
            runner = ag.train.QueueRunner(queue, [queue.enqueue(1), queue.enqueue(2)])
            threads = runner.create_threads(session, coordinator, start=True)
            taken = session.run(queue.dequeue_many(6)).tolist()
            coordinator.request_stop()
            coordinator.join(threads)
            return tuple(taken)

    batches = [ag.run(batch, seed=seed) for seed in range(6)]
    assert batches == [ag.run(batch, seed=seed) for seed in range(6)]
    assert len(set(batches)) > 1


def script(tmp_path, source):
    (tmp_path / "program.py").write_text("import asyncio\n" + source)
    return tmp_path / "program.py"


def test_a_report_tells_the_story_and_its_command_fails_alike():
    result = cli("explore", PROGRAMS / "awaits" / "cache_filled_stale.py", "--quiet")
    assert result.returncode == 1
    assert "cache_filled_stale.py:" in result.stdout
    assert "asyncio/" not in result.stdout
    commands = re.findall(r"asyncgraph run .*", result.stdout)
    statuses = {
        subprocess.run(shlex.split(c), capture_output=True, env=with_the_command()).returncode for c in commands
    }
    assert statuses == {0, 1}


def test_a_task_left_running_and_a_lost_exception_are_named(tmp_path):
    source = """
async def forgotten(): await asyncio.sleep(99)
async def broken(): raise KeyError("lost")
async def main():
    asyncio.create_task(forgotten()), asyncio.create_task(broken())
    await asyncio.sleep(1)
    raise SystemExit(4)
asyncio.run(main())
"""
    text = cli("run", script(tmp_path, source)).stderr
    assert re.search("forgotten.*running|running.*forgotten", text)
    assert re.search("(?i)nobody retrieved.*KeyError|KeyError.*nobody retrieved", text)


def test_a_script_on_trio_is_decided(tmp_path):
    assert cli("explore", script(tmp_path, "import trio\ntrio.run(trio.sleep, 0)")).returncode == 0


def test_ctrl_c_prints_what_the_search_knows(tmp_path):
    source = f"""
async def nap(n): await asyncio.sleep(0.001); print(n)
async def main(): await asyncio.gather(*map(nap, range(9)))
asyncio.run(main())
open({str(tmp_path / "runs")!r}, "a").write("x")
"""
    process = interruptible([sys.executable, "-m", "asyncgraph", "explore", script(tmp_path, source), "--json"])
    while process.poll() is None and not ((tmp_path / "runs").exists() and (tmp_path / "runs").stat().st_size > 20):
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate(timeout=30)[0])["verdict"] == "unstable"


@pytest.mark.parametrize("program, version", [("waits", "v2"), ("threads", "v2_threads")])
def test_the_frozen_schedules_and_recordings_of_programs_replay(program, version):
    frozen = TESTS / "formats"
    for schedule, expected in json.loads((frozen / f"schedules_{version}.json").read_text()).items():
        assert cli("run", frozen / f"frozen_{program}.py", "--schedule", schedule).stdout == expected
    expected = (frozen / f"recording_{version}.out").read_text()
    assert cli("replay", frozen / f"recording_{version}.json").stdout == expected


SUITE = """
import asyncio, unittest, pytest, pytest_asyncio

async def order():
    seen = []
    async def nap(name):
        await asyncio.sleep(100)
        seen.append(name)
    await asyncio.gather(nap("a"), nap("b"))
    return seen

@pytest_asyncio.fixture
async def seen():
    yield await order()

@pytest.mark.asyncio
async def test_with_pytest_asyncio(seen):
    assert seen == ["a", "b"]

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_with_anyio(anyio_backend):
    assert await order() == ["a", "b"]

class Case(unittest.IsolatedAsyncioTestCase):
    async def test_with_unittest(self):
        self.assertEqual(await order(), ["a", "b"])

def test_plain():
    assert asyncio._get_running_loop() is None
"""


@pytest.mark.slow
def test_an_option_puts_a_whole_suite_under_seeds(pytester):
    pytester.makepyfile(SUITE)
    pytester.runpytest_subprocess("--asyncgraph-seeds=2", "--asyncgraph-policy=fifo").assert_outcomes(passed=7)
    output = pytester.runpytest_subprocess("--asyncgraph-seeds=6").stdout.str()
    commands = {re.search(r"test_with_\w+", c)[0]: c for c in re.findall("^Repeat with: (.*)", output, re.MULTILINE)}
    assert len(commands) == 3
    pytester.runpytest_subprocess(*shlex.split(commands["test_with_unittest"])[1:]).assert_outcomes(failed=1)
