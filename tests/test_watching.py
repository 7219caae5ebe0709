"""Races in plain Python: what is seen, how it is named, and that watching changes nothing."""

import asyncio
import collections
import ctypes
import gc
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import PROGRAMS, cli

import asyncgraph as ag
from asyncgraph.testing import assert_stable

SCRIPT = """
import threading
stock = {"lamp": 1}
def buy():
    if stock["lamp"] > 0:
        print(end="")
        stock["lamp"] -= 1
threads = [threading.Thread(target=buy) for _ in range(2)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert stock["lamp"] == 0
"""


def in_threads(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Pool:
    client = None

    def get(self):
        if self.client is None:
            self.client = object()
        return id(self.client)


def test_a_race_names_its_state_and_lines_and_its_advice_is_checked():
    def main():
        pool, seen = Pool(), []
        in_threads(lambda: seen.append(pool.client or pool.get()), lambda: seen.append(pool.get()))
        return type(seen[0]).__name__ + type(seen[1]).__name__

    def made_twice():
        pool, made = Pool(), []

        def get():
            if pool.client is None:
                made.append(1)
                pool.client = object()

        in_threads(get, get)
        return len(made)

    assert ag.explore(main).verdict == "unstable"
    (race,) = ag.explore(made_twice).races
    assert (race.code, race.resources[0], race.fix.verified) == ("result", "Pool.client", True)
    assert {access.actor for access in race.accesses} == {"thread get #1", "thread get #2"}
    assert "threading.Lock" in race.fix.advice[0]
    assert ag.run(made_twice, schedule=race.schedule) == 2


def test_a_deadlock_says_who_holds_what():
    def main():
        left, right = threading.Lock(), threading.Lock()

        def forwards():
            with left, right:
                pass

        def backwards():
            with right, left:
                pass

        in_threads(forwards, backwards)

    (race,) = ag.explore(main).races
    assert (race.code, sorted(race.resources)) == ("deadlock", ["left", "right"])
    assert "thread forwards holds left" in str(race)


def test_an_increment_is_atomic_with_the_gil_and_not_under_preempt():
    def main():
        count = [0]

        def add():
            count[0] += 1

        in_threads(add, add)
        return count[0]

    if getattr(sys, "_is_gil_enabled", lambda: True)():
        result = ag.explore(main)
        assert (result.verdict, "GIL" in result.assumptions[0]) == ("stable", True)
    assert sorted(ag.explore(main, faults="preempt").values_of()) == [1, 2]


@pytest.mark.slow
def test_a_thousand_tasks_that_share_nothing_take_a_few_runs():
    async def main():
        return sum(await asyncio.gather(*(asyncio.sleep(0.01, number) for number in range(1000))))

    result = ag.explore(main)
    assert (result.verdict, result.states <= 5) == ("stable", True)


def test_a_bounded_delay_reaches_only_so_far():
    async def main():
        log = []

        async def note(name, seconds):
            await asyncio.sleep(seconds)
            log.append(name)

        await asyncio.gather(note("a", 0.01), note("b", 0.06))
        return log

    assert "by 50 ms" in ag.explore(main).assumptions[0]
    assert ag.explore(main, faults="delay=0.02").verdict == "stable"
    assert "the least delay that breaks it is 50 ms" in str(ag.explore(main, faults="delay").races[0])


@pytest.mark.parametrize("fault, wanted", [("split", b"hello"), ("reset", ConnectionResetError)])
def test_a_network_fault_breaks_a_careless_read_and_replays(fault, wanted):
    async def main():
        async def greet(reader, writer):
            writer.write(b"hello")
            writer.close()

        async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            try:
                return await reader.read(100)
            except ConnectionResetError:
                return b"reset"
            finally:
                writer.close()

    assert ag.explore(main).values_of() == [b"hello"]
    odd = next(each for each in ag.explore(main, faults=fault).outcomes if each.values != b"hello")
    assert wanted.startswith(odd.values) if fault == "split" else odd.values == b"reset"
    assert ag.run(main, schedule=odd.schedule) == odd.values


def test_watching_keeps_tracebacks_lifetimes_and_code():
    def main():
        pool = Pool()
        gone = weakref.ref(pool)
        in_threads(pool.get)
        del pool
        try:
            [][0]
        except IndexError as error:
            return gone() is None, [frame.line for frame in traceback.extract_tb(error.__traceback__)]

    code = Pool.get.__code__
    gc.disable()
    try:
        assert ag.explore(main).values_of() == [main()] == [(True, ["[][0]"])]
    finally:
        gc.enable()
    assert Pool.get.__code__ is code


@pytest.mark.slow
def test_check_takes_a_program_with_baselines_comments_and_sarif(tmp_path):
    (script := tmp_path / "shop.py").write_text(SCRIPT)
    (race,) = json.loads(cli("check", script, "--json").stdout)["races"]
    assert (race["code"], race["resources"][0]) == ("result", "stock['lamp']")
    (result,) = json.loads(cli("check", script, "--format", "sarif").stdout)["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] in (5, 7)
    assert [cli("check", script, "--baseline", tmp_path / "known.json").returncode != 1 for _ in "ab"] == [True, True]
    script.write_text(SCRIPT.replace("-= 1", "-= 1  # asyncgraph: ignore[result]"))
    assert json.loads(cli("check", script, "--json").stdout)["races"] == []


def test_a_plain_programs_search_loads_no_numpy(tmp_path):
    (tmp_path / "a.py").write_text(
        "import asyncio, sys\nasyncio.run(asyncio.sleep(1))\nassert 'numpy' not in sys.modules"
    )
    assert cli("explore", tmp_path / "a.py").returncode == 0
    source = "import asyncgraph.testing, asyncio, sys; asyncgraph.explore(asyncio.sleep, 1)\n"
    source += "asyncgraph.testing.assert_stable(asyncio.sleep, args=[1]); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0


@pytest.mark.slow
def test_the_ways_of_sharing_state_and_the_crowds():
    result = subprocess.run([sys.executable, PROGRAMS / "state" / "check.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="where threads can switch depends on the version of Python")
def test_the_frozen_schedules_with_switch_points_replay():
    frozen = PROGRAMS.parent / "formats"
    for schedule, expected in json.loads((frozen / "schedules_v3.json").read_text()).items():
        assert cli("run", frozen / "frozen_points.py", "--schedule", schedule).stdout == expected


class Proxy:
    """As a lazy object, it must be asked nothing that the program does not ask."""

    asked: typing.ClassVar = []

    def __getattribute__(self, name):
        Proxy.asked.append(name)
        return object.__getattribute__(self, name)

    def __await__(self):
        yield


class TupleProxy(tuple):
    def __getattribute__(self, name):
        Proxy.asked.append(name)
        return tuple.__getattribute__(self, name)


def test_watching_asks_a_proxy_nothing():
    async def main():
        Proxy.asked.clear()
        proxy, pair, table = Proxy(), TupleProxy((1, 2)), {}
        await proxy
        table[proxy] = proxy.size = [proxy, pair.count(1), pair == (1, 2), repr([proxy]) and getattr(proxy, "size", 0)]
        list(map(id, table.values())), vars(proxy), f"{pair}", pair in table
        return list(Proxy.asked)

    assert ag.explore(main).values_of() == [asyncio.run(main())]


def after_a_sleep(*acts):
    async def later(act):
        await asyncio.sleep(0.01)
        return act()

    return asyncio.gather(*map(later, acts))


def test_a_class_attribute_that_getattr_reads_through_a_new_object_is_seen():
    async def main():
        kind, name = type("Kind", (Account,), {"level": 0}), "level"
        return (await after_a_sleep(lambda: setattr(kind, name, 1), lambda: getattr(kind(), name)))[1]

    class Account:
        def __init__(self):
            pass

    result = ag.explore(main)
    assert (sorted(result.values_of()), result.complete) == ([0, 1], True)


def test_a_file_is_known_through_any_path_object_and_named_alike_in_every_run(tmp_path):
    class Place:
        def __init__(self, path):
            self.path = path

        def __fspath__(self):
            return self.path

    async def main():
        with tempfile.TemporaryDirectory() as folder:
            place = Place(f"{folder}/done")
            return (await after_a_sleep(lambda: os.mkdir(place), lambda: os.access(place, os.F_OK)))[1]

    result = ag.explore(main)
    assert (result.complete, result.races[0].resources) == (True, ("file done",))


def test_code_that_only_c_calls_is_found_in_a_run_that_is_not_traced_throughout(pytester):
    pytester.makepyfile(
        """
        import asyncio
        import numpy

        seen = []
        note = numpy.frompyfunc(lambda value: seen.append(value), 1, 1)

        async def later(value):
            await asyncio.sleep(0.01)
            note(value)

        async def both(first, second):
            await asyncio.gather(first, second)

        def test_one_that_is_traced():
            asyncio.run(both(asyncio.sleep(0.01), asyncio.sleep(0.01)))

        def test_racy():
            seen.clear()
            asyncio.run(both(later(1), later(2)))
            assert seen == [1, 2]
        """
    )
    pytester.runpytest_subprocess("--asyncgraph").stdout.fnmatch_lines(["asyncgraph: * 1 unstable*"])


class HoldsAnArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [
        lambda array: np.add(array, 1, out=array),
        lambda array: np.cos(array, array),
        lambda array: np.add.at(array, 0, 1),
        lambda array: np.copyto(array, 1),
        lambda array: np.add(array, 1, out=(array,)),
        lambda array: np.asarray(array).fill(1),
        lambda array: np.asarray(HoldsAnArray(array)).fill(1),
    ],
)
def test_what_numpys_functions_write_and_read_is_seen(write):
    async def main():
        array = np.zeros(1)
        return float((await after_a_sleep(lambda: write(array), lambda: np.sum(array)))[1])

    result = ag.explore(main)
    assert (sorted(result.values_of()), result.complete) == ([0, 1], True)


def test_a_limit_that_the_run_meets_is_an_assumption_and_one_that_it_does_not_is_not():
    async def main(act):
        await after_a_sleep(act, int)

    def assumed(act):
        return " ".join(ag.explore(main, act).assumptions)

    def read_a_socket():
        left, right = socket.socketpair()
        with left, right:
            left.send(b"x"), right.recv(1)

    assert assumed(lambda: list({1, 2})) == ""
    assert "in which order the set at" in assumed(lambda: list({Pool(), Pool()}))
    assert "the C code that ctypes runs" in assumed(ctypes.pythonapi.Py_IsInitialized)
    assert "the fault split" in assumed(read_a_socket)


def test_two_jobs_that_run_only_a_librarys_code_are_told_apart():
    def main():
        table = collections.UserDict()
        with ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(table.setdefault, "key", value) for value in (1, 2)]
        return jobs[0].result() == jobs[1].result()

    (race,) = ag.explore(main).races
    assert "['key']" in race.resources[0] and len({access.actor for access in race.accesses}) == 2


def test_spare_seeds_pause_a_thread_just_before_its_last_access():
    def main():
        cache, errors = {}, []

        def fill():
            for key in range(40):
                cache[key] = key
                try:
                    while len(cache) > 3:
                        cache.pop(next(iter(cache)))
                except (KeyError, RuntimeError, StopIteration) as error:
                    errors.append(error)

        threads = [threading.Thread(target=target) for target in (fill, lambda: cache.clear())]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert not errors, "the cache was cleared during an eviction"

    with pytest.raises(AssertionError, match="cleared during an eviction"):
        assert_stable(main, sample=10)
