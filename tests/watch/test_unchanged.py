"""A watched program is the same program: no hook runs its code, calls what it has patched, or keeps its objects."""

import ast
import asyncio
import builtins
import collections
import contextlib
import copy
import dataclasses
import difflib
import enum
import functools
import gc
import heapq
import io
import json
import marshal
import operator
import os
import queue
import re
import sqlite3
import sys
import threading
import types
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from helpers import ROOT, cli

import asyncgraph as ag
from asyncgraph.watch import containers, keys, links

CALLS = []


def noting(name, act):
    def method(self, *arguments):
        CALLS.append((name, *(each for each in arguments if type(each) is str)))
        return act(self, *arguments)

    return method


def nosy(base, metaclass=type, **more):
    """A subclass that notes each question that it is asked."""
    asked = {
        "__getattribute__": base.__getattribute__,
        "__hash__": lambda self: 7,
        "__eq__": lambda self, other: self is other,
        "__repr__": lambda self: "nosy",
        "__str__": lambda self: "nosy",
        "__bool__": lambda self: True,
        "__len__": lambda self: 1,
        "__iter__": lambda self: iter([1]),
        "__index__": lambda self: -9,  # which is no file descriptor
        "__fspath__": lambda self: os.devnull,
    }
    return metaclass("Nosy", (base,), {name: noting(name, act) for name, act in (asked | more).items()})


NosyType = nosy(type)
CALLABLE = {"__call__": lambda self, *arguments: 1}
SUBJECTS = {
    "object": lambda: nosy(object, NosyType, **CALLABLE)(),
    "class": lambda: NosyType("Plain", (), {}),
    "dict": lambda: nosy(dict, NosyType)(a=1),
    "defaultdict": lambda: nosy(collections.defaultdict, NosyType)(int),
    "list": lambda: nosy(list, NosyType)([1]),
    "set": lambda: nosy(set, NosyType)([1]),
    "tuple": lambda: nosy(tuple, NosyType)([1]),
    "str": lambda: nosy(str, NosyType)("a"),
    "int": lambda: nosy(int, NosyType)(-9),
    "deque": lambda: nosy(collections.deque, NosyType)([1]),
    "module": lambda: nosy(types.ModuleType, NosyType)("nosy"),
    "local": lambda: nosy(threading.local, NosyType, __init__=lambda self: None)(),
    "stream": lambda: nosy(io.StringIO, NosyType)("a"),
    "error": lambda: nosy(Exception, NosyType)(),
}
USES = """
it.size; it.size = 1; del it.size; it.missing; getattr(it, "size", 0); setattr(it, "size", 2); vars(it); it.__dict__
it(); it(1); it[0]; it["a"]; it[0] = 1; it["a"] = 1; del it["a"]; it[:1]; it + it; it == it; it < it; not it; -it
f"{it}"; "%s" % it; "{}".format(it); str(it); repr([it]); len(it); list(it); sorted(it); sum(it); max(it, key=it)
[*it]; a, = it; [each for each in it]; next(iter(it)); 1 in it; it in [1]; it in table; it in {1}; {it: 1}; {it}
table[it] = 1; table[it]; table.get(it); table.pop(it, 0); table.setdefault(it, 1); table[(it, 1)] = 1; table[7] = 1
table.update({it: 1}); members.add(it); members.discard(it); members.update([it]); counts[it] += 1; sum(counts.values())
ordered[it] = 1; sum(ordered.values()); items.append(it); items.extend(it); items += it; items.count(it); sorted(items)
it.append(1); it.add(1); it.update(a=2); it.pop(); it.write("a"); it.read(); it.close(); it.upper(); it.copy()
print(it, file=io.StringIO()); print(1, file=it); json.dumps(it); copy.copy(it); heapq.heappush([], it); cached(it)
os.stat(it); open(it).close(); os.path.exists(it); os.listdir(it); os.write(it, b""); isinstance(it, int); type(it)()
operator.attrgetter("size.real")(it); operator.itemgetter(it)(table); operator.methodcaller("get", it)(table); max(*it)
functools.partial(it, it)(); weakref.ref(it) in table; dict(**{"a": it}); re.sub("a", it, "a"); list(map(it, [it]))
queue.Queue().put(it, it, None); threading.Event().wait(0); pool.submit(it).result(); pool.submit(id, it).result()
database.execute("select ?", it); database.execute("select 1 where 1 = ?", [it]); database.execute(it)
"""


def in_company(act):
    """Threads make every hook take its slower way, and give the scheduler something to name."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        return act(pool)


@functools.cache
def every_use():
    uses = [use.strip() for line in USES.strip().splitlines() for use in line.split(";")]
    attempt = "    CALLS.append({0!r})\n    try: {0}\n    except Exception as error: CALLS.append(type(error))\n"
    tries = list(map(attempt.format, uses))
    modules = collections, copy, functools, heapq, io, json, operator, os, queue, re, threading, weakref
    names = {module.__name__: module for module in modules} | {"CALLS": CALLS, "__name__": __name__}
    exec(
        "def use(it, pool, database):\n    table, members, items, cached = {}, set(), [], functools.cache(id)\n"
        "    counts, ordered = collections.Counter(), collections.OrderedDict()\n    pool.submit(int).result()\n"
        + "".join(tries),
        names,
    )
    return names["use"]


@pytest.mark.parametrize("subject", SUBJECTS)
def test_no_hook_runs_the_programs_code(subject):
    use = every_use()

    def main():
        it = SUBJECTS[subject]()
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            gc.collect()  # or an earlier run's stream may be finalized in this one, which asks it a question
            CALLS.clear()
            in_company(lambda pool: use(it, pool, database))
            return list(CALLS)

    main()  # the first run fills the caches of abstract classes
    (watched,) = ag.explore(main, max_states=1).values_of()
    plain = main()
    assert watched == plain, "\n".join(difflib.unified_diff(list(map(str, plain)), list(map(str, watched))))


def test_no_callback_is_asked_anything_on_a_loop():
    async def main():
        it, loop = SUBJECTS["object"](), asyncio.get_running_loop()
        CALLS.clear()
        loop.call_soon(it, it), loop.call_later(0.001, it, it)
        await asyncio.gather(asyncio.sleep(0.01, it), asyncio.to_thread(it, it))
        return list(CALLS)

    assert ag.explore(main, max_states=1).values_of() == [asyncio.run(main())]


PATCHED = [
    *((builtins, name) for name in "hasattr getattr isinstance issubclass len id open sorted min max any iter".split()),
    (sys, "_getframe"),
    (gc, "get_referents"),
    *((os, name) for name in "stat lstat fstat getcwd listdir readlink".split()),
    *((os.path, name) for name in "exists realpath join abspath split".split()),
    *((re, name) for name in "sub match compile".split()),
]


@pytest.mark.parametrize("owner, name", PATCHED, ids=[name for _, name in PATCHED])
def test_no_hook_calls_what_a_test_has_patched(owner, name, tmp_path):
    getframe = sys._getframe
    original, lock, calls = getattr(owner, name), threading.Lock(), []

    def counting(*arguments, **options):
        calls.append(getframe(1).f_code.co_qualname)
        return original(*arguments, **options)

    def work(state):
        with lock, io.FileIO(f"{tmp_path}/file", "w") as file:
            state.items = [*state.items, {"a": state}]
            file.write(b"%r" % (state.items == [],))
            os.access(f"{tmp_path}/file", os.F_OK)

    def act(pool):
        setattr(owner, name, counting)
        try:
            work(types.SimpleNamespace(items=[]))
        finally:
            setattr(owner, name, original)

    ag.explore(in_company, act, max_states=1)
    assert calls == []


def test_all_that_runs_inside_a_program_has_its_own_builtins():
    for folder in ("runtime", "watch", "policies"):
        for file in (ROOT / "asyncgraph" / folder).rglob("*.py"):
            tree = ast.parse(file.read_text())
            if any(isinstance(node, ast.FunctionDef) for node in ast.walk(tree)):
                assert "from asyncgraph.core.unpatched import __builtins__" in file.read_text(), file


def test_a_class_and_a_generated_function_are_freed():
    def act(pool):
        kind, names = type("Passing", (), {"size": 1}), {}
        exec("def size_of(thing): return thing.size", names)
        pool.submit(names["size_of"], kind()).result()
        pool.submit(int).result()
        gone = weakref.ref(kind), weakref.ref(names["size_of"])
        del kind, names
        gc.collect()
        return [each() for each in gone]

    assert ag.explore(in_company, act, max_states=1).values_of() == [[None, None]]


def test_watched_code_is_marshalled_as_it_was_written():
    def size(items):
        return len(items)

    def act(pool):
        pool.submit(size, []).result()
        return marshal.loads(marshal.dumps({"code": [size.__code__]}))["code"][0].co_code

    assert ag.explore(in_company, act, max_states=1).values_of() == [size.__code__.co_code]


def test_a_loop_whose_progress_is_in_unwatched_code_is_no_deadlock():
    def main():
        scanner = iter(range(50))
        following = eval("lambda: next(scanner, None)", {"__name__": "tokenize", "scanner": scanner})
        while following() is not None:
            pass
        return "done"

    assert ag.explore(main).values_of() == ["done"]


class Colour(enum.StrEnum):
    RED = "red"


@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    note: str = dataclasses.field(default="", compare=False)


def test_keys_that_are_equal_have_one_token_and_known_keys_that_differ_have_two():
    thing, pair = threading.Event(), collections.namedtuple("pair", "a b")
    samples = [1, 1.0, True, 2, "red", Colour.RED, b"red", (1, 2), pair(1, 2), (1, (2, Colour.RED)), (1, (2, "red"))]
    samples += [thing, object(), weakref.ref(thing), weakref.ref(thing, id), thing.set, thing.set, thing.wait, None]
    samples += [Point(1), Point(1, "a"), Point(2), uuid.UUID(int=5), uuid.UUID(int=5), frozenset("ab"), frozenset("ba")]
    for one in samples:
        assert keys.token_of(one) is not keys.ANY_KEY
        assert [keys.token_of(one) == keys.token_of(other) for other in samples] == [one == other for other in samples]
    assert keys.token_of((1, SUBJECTS["object"]())) is keys.ANY_KEY


def test_a_key_with_its_own_equality_conflicts_with_every_key():
    class Name:
        __hash__, __eq__ = lambda self: hash("a"), lambda self, other: other == "a"

    async def main():
        async def store(key, value):
            await asyncio.sleep(0.01)
            table[key] = value

        table = {"a": 0}
        await asyncio.gather(store("a", 1), store(Name(), 2))
        return table["a"]

    assert sorted(ag.explore(main).values_of()) == [1, 2]


@pytest.mark.parametrize("owner, name", [(containers, "write_item"), (links.Recorder, "lock_used")])
def test_an_error_of_ours_is_never_an_outcome(owner, name):
    table, caught = {}, []

    def act(pool):
        try:
            with threading.Lock():
                table["a"] = 1
        except Exception as error:
            caught.append(error)

    def broken(*arguments, **options):
        return {}[name]

    broken.__code__ = broken.__code__.replace(co_filename=containers.__file__)
    with mock.patch.object(owner, name, broken), pytest.raises(ag.errors.InternalFailure) as raised:
        ag.explore(in_company, act)
    assert (caught, type(raised.value.__cause__)) == ([], KeyError)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "explore", "check", "sweep"])
def test_an_error_of_ours_ends_a_command_with_status_2(command, tmp_path):
    (script := tmp_path / "breaks.py").write_text(
        "import threading, asyncgraph.watch.containers as ours\nours.write_item = None\ntable = {}\n"
        "thread = threading.Thread(target=table.clear)\nthread.start()\ntable[()] = 1\nthread.join()\n"
    )
    result = cli(command, script)
    assert (result.returncode, "Traceback" in result.stderr, "InternalFailure" in result.stderr) == (2, True, True)
