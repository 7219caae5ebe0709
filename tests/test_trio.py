"""trio, as a second back end of the scheduler."""

import itertools

import anyio
import pytest

import asyncgraph as ag

trio = pytest.importorskip("trio")


def on_trio(main, *arguments):
    return lambda: anyio.run(main, *arguments, backend="trio")


def test_a_batch_can_run_in_any_order_and_each_replays():
    async def main():
        log = []

        async def note(name):
            log.append(name)

        async with trio.open_nursery() as nursery:
            for name in "abc":
                nursery.start_soon(note, name)
        return "".join(log)

    result = ag.explore(on_trio(main))
    assert sorted(result.values_of()) == ["".join(each) for each in itertools.permutations("abc")]
    assert [ag.run(on_trio(main), schedule=each.schedule) for each in result.outcomes] == result.values_of()


@pytest.mark.slow
@pytest.mark.parametrize("shares_a_lock, wanted", [(False, [1, 2]), (True, [2])])
def test_a_lost_update_is_found_and_its_fix_is_proved(shares_a_lock, wanted):
    async def main():
        count, lock = {"n": 0}, anyio.Lock()

        async def add(delay):
            await anyio.sleep(delay)
            async with lock if shares_a_lock else anyio.Lock():
                old = count["n"]
                await anyio.sleep(0.001)
                count["n"] = old + 1

        async with anyio.create_task_group() as group:
            group.start_soon(add, 0.0001)
            group.start_soon(add, 0.002)
        return await anyio.to_thread.run_sync(count.get, "n")

    result = ag.explore(on_trio(main))
    assert (result.complete, sorted(result.values_of())) == (True, wanted), str(result)


def test_time_is_virtual_a_deadline_is_a_fault_and_a_deadlock_is_told():
    async def main():
        with trio.move_on_after(7200) as scope:
            await trio.sleep(3600)
        return scope.cancelled_caught

    assert ag.explore(on_trio(main)).values_of() == [False]
    assert ag.explore(on_trio(main), faults="timeout").values_of() == [False, True]
    with pytest.raises(ag.errors.DeadlockError, match="waits"):
        ag.run(on_trio(trio.sleep_forever))
