"""Rewritten bytecode is verified before it runs, and the verifier refuses what would crash."""

import asyncio
import dis
import random
import sys
import sysconfig
import threading
from pathlib import Path

import pytest
from benchmarks.rewriting import code_in, refusals

import asyncgraph as ag
from asyncgraph.watch import instrument, operands
from asyncgraph.watch.rewrite import SHARED_CONSTANTS, rewrite
from asyncgraph.watch.verifier import Unsafe, verify

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


async def rows():
    for number in range(3):
        yield number


async def awkward(items, kind=list):
    """Each call has an empty slot on the stack while a handler or a second path is under way."""
    try:
        raise KeyError
    except KeyError:
        found = bool(await asyncio.sleep(0, items))
    with threading.Lock():
        listed = len([row async for row in rows()])
    while items and not isinstance(items, kind):
        items = kind(items)
    return found, listed, max(items if found else [0], key=lambda item: -item), "".join([str(n) for n in items])


def rewritten(code):
    result = rewrite(code, None)
    return result.applied_to(code, [None] * (len(code.co_consts) + SHARED_CONSTANTS + len(result.hooks)))


def test_calls_beside_handlers_and_awaits_give_what_they_give_unwatched():
    assert ag.explore(awkward, (1, 2)).values_of() == [asyncio.run(awkward((1, 2)))]


def test_a_seeded_sample_of_the_standard_library_is_rewritten_and_verified():
    files = random.Random(0).sample(sorted(STANDARD_LIBRARY.glob("*.py")), 6)
    files += [STANDARD_LIBRARY / "asyncio" / "taskgroups.py", STANDARD_LIBRARY / "contextlib.py"]
    codes = [code for file in files for code in code_in(file)]
    assert len(codes) > 100 and refusals(codes) == {}


def test_the_verifier_refuses_a_hook_that_copies_an_empty_slot(monkeypatch):
    """The rewriter is made to forget which slots are empty, which is the fault that crashes the interpreter."""
    monkeypatch.setattr("asyncgraph.watch.rewrite.NO_OBJECT", ())
    assert rewrite(awkward.__code__, None).startswith("a hook copies a slot that may hold no object")


@pytest.mark.parametrize("field", ["co_code", "co_exceptiontable"])
def test_the_verifier_refuses_a_change_to_the_programs_own_instructions_or_handlers(field):
    original = awkward.__code__
    good = rewritten(original)
    verify(original, good)
    if field == "co_code":
        own = ("STORE_FAST", "LOAD_ATTR", "RAISE_VARARGS", "BUILD_TUPLE", "JUMP_FORWARD", "JUMP_BACKWARD")
        places = [each.offset + 1 for each in dis.get_instructions(good) if each.opname in own]
    else:
        places = range(len(good.co_exceptiontable))
    assert len(places) > 10
    for place in places:
        changed = bytearray(getattr(good, field))
        changed[place] ^= 2
        with pytest.raises((Unsafe, LookupError, ValueError)):
            verify(original, good.replace(**{field: bytes(changed)}))


def test_the_verifier_refuses_a_stack_that_is_too_small():
    code = rows.__code__
    with pytest.raises(Unsafe, match="no room"):
        verify(code, rewritten(code).replace(co_stacksize=code.co_stacksize))


def test_a_function_with_an_unknown_instruction_runs_as_written_and_is_a_doubt(monkeypatch):
    def invert(box):
        box[0] = ~box[0]

    def main():
        box = [0]
        threads = [threading.Thread(target=lambda: invert(box)) for _ in range(2)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        return box

    monkeypatch.delitem(operands._RESULTS, "UNARY_INVERT")
    result = ag.explore(main)
    assert (result.verdict, result.values_of()) == ("undecided", [[0]])
    assert "invert ran unwatched" in result.reason
    assert instrument.REFUSED in instrument.code_kinds.values()


def test_only_a_jump_that_closes_a_loop_gets_the_hook_of_a_loop():
    def handles(work):
        try:
            work()
        except KeyError:
            work = None
        work = [work, work, work, work, work]
        return work

    def polls(flag):
        while not flag:
            try:
                flag.pop()
            except IndexError:
                flag.clear()

    def has_a_loop(function):
        return any(hook.kind == "loop" for hook in rewrite(function.__code__, None).hooks)

    assert (has_a_loop(handles), has_a_loop(polls)) == (False, True), sys.version
