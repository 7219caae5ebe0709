"""`delayed`, `map`, keys and cleanup."""

import asyncio
import collections
import dataclasses
import functools
import gc
import inspect
import re
import shlex
import subprocess
import sys
import threading
import time
import tracemalloc

import anyio
import pytest
from helpers import EXAMPLES, ROOT, TESTS

import asyncgraph as ag
from asyncgraph.testing import Undecided, assert_always, assert_always_async, assert_stable, assert_stable_async


@ag.delayed(pure=True)
def same(value=None, **keywords):
    return keywords or value


@dataclasses.dataclass(frozen=True)
class Line:
    sku: str
    count: object


Pair = collections.namedtuple("Pair", "left right")


def run(fetches, **options):
    return ag.Session(**options).run(fetches)


@pytest.mark.parametrize("value", [2**70, 0.1, "é", b"x", None, True, [1, 2], (1,), {"a": {1}}, object()], ids=type)
def test_arguments_and_results_are_untouched(value):
    assert run(same(same(value))) is value


def test_pending_values_are_resolved_wherever_they_stand():
    one = same(1)
    given = {"list": [one, 2], "tuple": (one,), "line": Line("a", one), "pair": Pair(one, ag.constant(3))}
    assert run(same(given)) == {"list": [1, 2], "tuple": (1,), "line": Line("a", 1), "pair": Pair(1, 3)}


def test_every_keyword_goes_to_the_function():
    assert run(same(name="n", timeout=same(1))) == {"name": "n", "timeout": 1}


def test_items_attributes_and_arithmetic_are_lazy():
    order = same({"line": Line("a", 2)})
    assert run([order["line"].count + 1, order["line"].sku.upper()]) == [3, "A"]
    with pytest.raises(TypeError, match="not known until it runs"):
        bool(order)


def test_methods_keep_their_signature_and_their_plain_form():
    class Till:
        rate = 2

        @ag.delayed
        async def price(self, count: int) -> int:
            """Of `count` items."""
            return count * self.rate

    assert run(Till().price(4)) == asyncio.run(Till().price.__wrapped__(4)) == 8
    assert (list(inspect.signature(Till().price).parameters), Till.price.__doc__) == (["count"], "Of `count` items.")
    with pytest.raises(TypeError, match="missing a required argument"):
        Till().price()


def seconds_for(build, **options):
    """In virtual time."""

    async def main():
        start = time.monotonic()
        await ag.Session().run_async(build())
        return round(time.monotonic() - start)

    return ag.run(main, **options)


@ag.delayed(writes=lambda key: key)
async def hold(key):
    await asyncio.sleep(10)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "keys, seconds", [("s/a s/b", 10), ("s/a s/a", 20), ("s s/a", 20), ("s s/a s/b t", 20), ("s/a s/ab", 10)]
)
def test_calls_overlap_unless_their_keys_conflict(keys, seconds, late):
    assert seconds_for(lambda: [hold(same(key) if late else key) for key in keys.split()], policy="fifo") == seconds


def test_the_finder_knows_keys_and_says_when_it_does_not():
    sell = ag.delayed(lambda sku: None, writes=lambda sku: f"stock/{sku}")
    add = ag.delayed(lambda: None, writes="count", commutes=True)
    assert ag.find_races([sell("a"), sell("b"), add(), add(), hold("other")]).clean
    assert not ag.find_races([sell("a"), hold("stock")]).clean
    known = sell("a")
    report = str(ag.find_races([known, sell(same("b"))]))
    assert "possibly equal" in report
    assert "tf." not in report
    assert "second.after(first)" in report
    other = sell("a")
    assert "other.after(known)" in str(ag.find_races([known, other]))


def test_after_orders_two_calls():
    first, second = hold("s"), hold("s")
    assert ag.find_races([first.after(second), second]).clean
    with pytest.raises(ValueError, match="needs it"):
        second.after(first)


@pytest.mark.parametrize("seed", range(4))
def test_ops_that_meet_through_a_queue_do_not_hang(seed):
    async def main():
        queue = asyncio.Queue()
        take, put = (ag.delayed(method, writes="queue") for method in (queue.get, queue.put))
        return await ag.Session(seed=seed, stall_timeout=0.05).run_async([take(), put(1)], timeout=20)

    for runner in (ag.run, lambda main: asyncio.run(main())):
        try:
            assert runner(main) == [1, None]
        except ag.errors.OpError as error:
            assert "writes=" in str(error)


def test_map_keeps_order_and_its_limit(policy, anyio_backend):
    running = [0]

    @ag.delayed
    async def double(number, factor):
        running.append(running[-1] + 1)
        await anyio.sleep(0.001 * (number % 3))
        running.append(running[-1] - 1)
        return number * factor

    mapped = ag.map(functools.partial(double, factor=2), same(range(9)), limit=3)
    assert run(mapped, policy=policy, backend=anyio_backend) == list(range(0, 18, 2))
    assert max(running) == 3
    assert run(ag.map(double, same([]), [])) == []


def test_map_gives_or_raises_exceptions():
    invert = ag.delayed(lambda number: 1 / number)
    first, second = run(ag.map(invert, [0, 2], return_exceptions=True))
    assert (type(first), second) == (ZeroDivisionError, 0.5)
    with pytest.raises(ZeroDivisionError):
        run(ag.map(invert, [0, 2]))


def test_each_mapped_item_is_a_pick():
    log = []
    note = ag.delayed(log.append, writes="log")
    found = ag.Session().explore(ag.map(note, same("abc")), reset=log.clear, observe=lambda: "".join(log))
    assert {outcome.observed for outcome in found.outcomes} == {"abc", "acb", "bac", "bca", "cab", "cba"}


def test_a_timeout_limits_one_op(anyio_backend):
    nap = ag.delayed(anyio.sleep, timeout=0.02)
    slow, quick = run(ag.map(nap, [60, 0], return_exceptions=True), backend=anyio_backend)
    assert (isinstance(slow, TimeoutError), quick) == (True, None)


def test_a_blocking_function_runs_on_a_thread():
    assert run(ag.delayed(threading.get_ident, thread=True)()) != threading.get_ident()


@pytest.mark.parametrize("rebuilds", [False, True])
@pytest.mark.slow
def test_memory_stays_flat_over_many_requests(rebuilds):
    @ag.delayed(writes=lambda key: f"stock/{key}")
    async def sell(key):
        return key

    async def serve(keys):
        for key in keys:
            await (session.run_async(same(sell(key))) if rebuilds else session.run_async(built, {given: key}))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    given, session = ag.placeholder(ag.object), ag.Session()
    built = same(sell(given))
    tracemalloc.start()
    try:
        before, after = asyncio.run(serve(range(400))), asyncio.run(serve(range(400, 1200)))
    finally:
        tracemalloc.stop()
    assert after - before < 800 * 250  # a request's own graph takes over 5,000 bytes


def payment():
    state = {"paid": False}

    @ag.delayed(writes="payments")
    async def pay():
        state["paid"] = True

    @ag.delayed(writes="stock")
    async def reserve():
        raise LookupError("sold out")

    async def reset():
        await anyio.sleep(0)
        state["paid"] = False

    return pay(), reserve(), {"reset": reset, "observe": lambda: dict(state)}


def is_fair(outcome):
    return not (outcome.error and outcome.observed["paid"])


def test_observe_sees_what_a_failure_left():
    pay, reserve, hooks = payment()
    with pytest.raises(AssertionError, match=r"(?s)breaks the invariant.*schedule="):
        assert_always(ag.Session(), [pay, reserve], is_fair, **hooks)
    assert_always(ag.Session(), pay.after(reserve), is_fair, **hooks)


@pytest.mark.anyio
async def test_assertions_run_on_the_tests_own_loop():
    pay, reserve, hooks = payment()
    with pytest.raises(AssertionError, match="breaks the invariant"):
        await assert_always_async(ag.Session(), [pay, reserve], is_fair, **hooks)
    await assert_stable_async(ag.Session(), same(1))


def test_state_that_nothing_observes_is_undecided():
    note = ag.delayed(lambda item: item, writes="log")
    with pytest.raises(Undecided, match="observe="):
        assert_stable(ag.Session(), [note(1), note(2)])


@pytest.mark.slow
def test_the_order_service_test_finds_the_oversell_and_its_replay_works(tmp_path):
    words = [sys.executable, "-m", "pytest", "-q", "-c", "/dev/null", "-p", "no:cacheprovider"]
    result = subprocess.run([*words, EXAMPLES / "test_order_service.py"], capture_output=True, text=True, cwd=tmp_path)
    assert "1 failed, 11 passed" in result.stdout
    assert "test_the_last_lamp_is_sold_once[False]" in result.stdout
    schedule = re.search(r"replay: .*schedule=('ag3:.*')", result.stdout)[1]
    source = (EXAMPLES / "test_order_service.py").read_text().replace("reset=", f"schedule={schedule}, reset=")
    (tmp_path / "test_again.py").write_text(source)
    again = [*words, "-o", f"pythonpath={shlex.quote(str(EXAMPLES))}", "test_again.py", "-k", "False"]
    assert "'lamp': -1" in subprocess.run(again, capture_output=True, text=True, cwd=tmp_path).stdout


@pytest.mark.slow
def test_a_users_file_passes_mypy_and_runs():
    pytest.importorskip("mypy")
    files = [TESTS / "typed_user.py", EXAMPLES / "order_service.py"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", *files], capture_output=True, text=True, cwd=ROOT
    )
    assert checked.returncode == 0, checked.stdout
    assert subprocess.run([sys.executable, files[0]], capture_output=True, text=True).stdout == "1 stable 2\n"
