"""Hunts for accesses that the watcher misses: `python -m watch.every_call [SEED [PATTERN]]`, from `tests/`.

Each public function, method and operator is called on shared objects. Stock Python says whether the call commutes with
each simple read and write of those: the two are run in both orders, and their results and all that they leave are
compared. Where they do not commute, a watched run must have recorded a conflict between them.
"""

import array
import asyncio
import bisect
import builtins
import collections
import contextlib
import copy
import functools
import heapq
import io
import itertools
import json
import multiprocessing
import operator
import os
import pathlib
import random
import re
import shutil
import sys
import tempfile
import types
import warnings

import numpy

from asyncgraph.runtime.control import controlling, parent_scope, within
from asyncgraph.runtime.scope import Scope
from asyncgraph.search.dpor.events import Run
from asyncgraph.search.dpor.races import HappensBefore
from asyncgraph.search.orders import Order
from asyncgraph.search.trials import set_to_try
from asyncgraph.watch.links import Recorder
from asyncgraph.watch.patches import watching


class Job:
    def __init__(self, load):
        self.load = load


def _file(name):
    with open(name, "w") as file:
        file.write("one\ntwo\n")
    return name


def _folder(name):
    os.mkdir(name)
    _file(f"{name}/inside")
    return name


def _of_a_path(name):
    """The ways to read and to change what is at a path, which use none of the call's own objects."""
    reads = [f"os.path.lexists({name!r})", f"pathlib.Path({name!r}).read_bytes()", "sorted(os.listdir())"]
    changes = [f"pathlib.Path({name!r}).write_text('new')", f"os.rename({name!r}, 'moved')"]
    return [*reads, *changes, f"os.stat({name!r}).st_mode"]


_OF_A_LIST = ["list(X)", "len(X)", "X[0]", "X.insert(0, 7)", "X.append(0)", "X.__setitem__(1, 9)", "X.clear()"]
_OF_A_DICT = ["list(X.items())", "len(X)", "X.get('a')", "X.update(a=9)", "X.update(z=0)", "X.pop('a', 0)"]
_OF_INNER_LISTS = ["list(X[0])", "list(X[-1])", "X[0].insert(0, 9)", "X[-1].insert(0, 0)", "X[0].clear()", "len(X)"]
_OF_A_STREAM = ["X.read(2)", "X.seek(1)", "X.tell()", "X.truncate(1)", "X.close()", "X.closed"]
_OF_AN_ARRAY = ["X.tolist()", "X.fill(0)", "X.__setitem__(0, 9)"]
_AWAY = "os.chdir('..')"
# Each shared object: how it is made, and the reads and writes of it that a call is set against.
SHARED = {
    "numbers": ("[3, 1, 2]", _OF_A_LIST),
    "words": ("['b', 'a']", ["list(X)", "X.append('c')", "X.reverse()"]),
    "lists": ("[[3, 1], [1, 2], [2, 0]]", _OF_INNER_LISTS),
    "pair": ("([1, 2], [1, 2])", _OF_INNER_LISTS),
    "row": ("[1, 2]", ["list(X)", "X.insert(0, 3)"]),
    "mapping": ("{'a': 2, 'b': 1}", _OF_A_DICT),
    "deep": ("{'a': [1, 2], 'b': [0]}", ["list(X['a'])", "X['a'].clear()", "X['b'].insert(0, 5)"]),
    "ordered": ("collections.OrderedDict(a=2, b=1)", [*_OF_A_DICT, "X.move_to_end('a')"]),
    "counter": ("collections.Counter(a=2, b=1)", _OF_A_DICT),
    "default": ("collections.defaultdict(int, b=1)", _OF_A_DICT),
    "chained": ("collections.ChainMap({'b': 1}, {'a': 2})", ["dict(X)", "X.maps[1].clear()", "X.update(a=9)"]),
    "keys": ("{'a': 2, 'b': 1}.keys()", ["list(X)"]),
    "members": ("{1, 2}", ["sorted(X)", "len(X)", "1 in X", "X.add(3)", "X.discard(1)"]),
    "line": ("collections.deque([3, 1, 2])", _OF_A_LIST),
    "data": ("bytearray(b'a b')", _OF_A_LIST),
    "packed": ("array.array('B', [3, 1, 2])", _OF_A_LIST[:-1]),
    "view": ("memoryview(bytearray(b'a b'))", ["bytes(X.obj)", "X.obj.__setitem__(0, 98)"]),
    "walker": ("iter([3, 1, 2])", ["next(X)"]),
    "counting": ("itertools.islice(itertools.count(), 5)", ["next(X)"]),
    "job": ("Job(1)", ["X.load", "setattr(X, 'load', 5)", "setattr(X, 'other', 0)", "vars(X).update(load=3)"]),
    "jobs": ("[Job(2), Job(1)]", ["X[0].load", "setattr(X[0], 'load', 0)", "setattr(X[1], 'load', 7)"]),
    "space": ("types.SimpleNamespace(load=[1])", ["list(X.load)", "setattr(X, 'load', 5)", "X.load.append(2)"]),
    "text": ("io.StringIO('[1]\\ntwo\\n')", [*_OF_A_STREAM, "X.write('z')", "X.getvalue()"]),
    "binary": ("io.BytesIO(b'[1]\\ntwo\\n')", [*_OF_A_STREAM, "X.write(b'z')", "X.getvalue()"]),
    "vector": ("numpy.array([3, 1, 2])", _OF_AN_ARRAY),
    "other": ("numpy.array([0, 1, 1])", _OF_AN_ARRAY),
    "matrix": ("numpy.array([[3.0, 1.0], [2.0, 5.0]]).T", ["X.base.tolist()", "X.base.fill(1)"]),
    "lookup": ("{'a': 2, 'b': 1, 1: 5, 2: 0, 3: 1}.get", ["X.__self__.update({'a': 0, 1: -1})", "dict(X.__self__)"]),
    "collect": ("[].append", ["list(X.__self__)"]),
}
ON_DISK = {
    "name": ("_file('name')", [*_of_a_path("name"), _AWAY]),
    "absent": ("'absent'", [*_of_a_path("absent"), _AWAY]),
    "folder": ("_folder('folder')", [*_of_a_path("folder/inside"), "os.rename('folder', 'gone')", "os.listdir(X)"]),
    "path": ("pathlib.Path(_file('path'))", [*_of_a_path("path"), _AWAY]),
    "new_path": ("pathlib.Path('new')", _of_a_path("new")),
    "tree": ("pathlib.Path(_folder('tree'))", [*_of_a_path("tree/inside"), "os.mkdir('tree/more')"]),
    "link": ("os.symlink(_file('target'), 'link') or 'link'", [*_of_a_path("target"), "os.remove('link')"]),
    "twin": ("os.link(_file('first'), 'twin') or 'twin'", _of_a_path("first")),
    "file": ("open(_file('file'), 'r+')", [*_OF_A_STREAM, "X.write('z'), X.flush()", *_of_a_path("file")]),
    "raw": ("open(_file('raw'), 'r+b', 0)", [*_OF_A_STREAM, "os.lseek(X.fileno(), 2, 0)", *_of_a_path("raw")]),
    "descriptor": ("os.open(_file('descriptor'), os.O_RDWR)", ["os.read(X, 2)", *_of_a_path("descriptor")]),
}
SHARED |= ON_DISK
_FUNCTIONS = ["len", "sum", "list", "operator.attrgetter('load')", "operator.itemgetter(0)", "operator.add", "max"]
_FUNCTIONS += ["operator.methodcaller('pop')"]
_CONSTANTS = ["0", "1", "2", "'a'", "'load'", "b'a'", "None", "[1, 2]", "'{0.load}'", "'%s'", *_FUNCTIONS]
_KEYWORDS = ["key=lookup", "key=len", "key=sum", "key=operator.attrgetter('load')", "out=other", "file=text"]
_CONSTANTS_ON_DISK = ["'a'", "b'a'", "'w'", "'r+'", "'x'", "'*'", "data", "[data]"]
_NUMBERS_ON_DISK = ["0", "2", "0o600"]  # never first, where one would stand for the terminal

_MODULES = [builtins, collections, itertools, functools, operator, heapq, bisect, array, json, copy, io, os, os.path]
_MODULES += [pathlib]
_OF_NUMPY = """
    array asarray ascontiguousarray copy copyto sum mean min max argmax argmin cumsum prod std var median
    sort argsort partition unique concatenate stack vstack hstack append insert delete where nonzero take
    put putmask place fill_diagonal dot matmul outer add subtract multiply maximum negative sqrt exp abs
    equal array_equal allclose any all clip round reshape ravel transpose tile repeat flip roll isin
    searchsorted bincount diff einsum frombuffer fromiter zeros_like nan_to_num count_nonzero add.at
    add.reduce add.accumulate random.shuffle linalg.norm""".split()
_OWNERS = [*(name for name in SHARED if name not in ("lookup", "collect", "descriptor", "name", "absent", "folder"))]
_OWNERS = [name for name in _OWNERS if name not in ("link", "twin", "other", "row")] + ["'a'", "'{0.load}'", "b'a'"]
_OWNERS += ["frozenset({1})", "dict", "itertools.chain", "vector.flat"]
_OPERATORS = [f"{{}} {sign} {{}}" for sign in "+ - * % @ & | ^ == < in".split()]
_OPERATORS += ["{}[{}]", "{}[1:]", "not {}", "-{}", "[*{}]", "{{*{}}}", "{{**{}}}", 'f"{{({})}}"', "[x for x in {}]"]
_OPERATORS += [f"_statement(r'''a {sign}= b''', {{}}, {{}})" for sign in ("+", "-", "*", "|", "&", "[0]", "[:1]")]
# These wait, end or start a process, act on another, or change the hunt's own process for good.
_NEVER_CALLED = re.compile(
    r"builtins\.(help|exit|quit|input|breakpoint|license|copyright|credits|exec|eval|id)$|\.(tofile|dump|ctypes)$"
    r"|os\.(abort|exec|spawn|posix_spawn|fork|kill|wait|system|popen|set|ch(root|own)|[fl]chown|nice|init|login|plock"
    r"|close|dup2|unshare|sched|tc|openpty|pidfd|register|mkfifo|mknod|umask|sync|pipe|eventfd|timerfd|memfd|grantpt)"
)
_TRIES, _ITEMS = 400, 6


@functools.cache
def _statement_of(text):
    exec(f"def run(a, b):\n    {text.replace('a [', 'a[')}", names := {"__name__": __name__})
    return names["run"]


def _statement(text, a, b):
    _statement_of(text)(a, b)


def _used(result):
    """A lazy result does its work only now."""
    is_lazy = hasattr(type(result), "__next__") and not isinstance(result, io.IOBase)
    return list(itertools.islice(result, _ITEMS)) if is_lazy else result


@functools.lru_cache(10_000)
def _compiled(expression, names):
    return eval(compile(f"lambda {', '.join(names)}: _used(({expression}))", "<a call>", "eval"), globals())


@functools.cache
def _maker(name):
    return eval(f"lambda: {SHARED[name][0]}")


def names_in(expression):
    return tuple(name for name in dict.fromkeys(re.findall(r"(?<![\w.'])\w+(?![\w='])", expression)) if name in SHARED)


@contextlib.contextmanager
def _made(names):
    """New objects, and an empty directory if any of them is a file."""
    if ON_DISK.keys().isdisjoint(names):
        yield [_maker(name)() for name in names]
        return
    home = os.getcwd()
    os.mkdir("here")
    os.chdir("here")
    objects = [_maker(name)() for name in names]
    try:
        yield objects
    finally:
        for name, each in zip(names, objects, strict=True):
            with contextlib.suppress(Exception):
                os.close(each) if name == "descriptor" else each.close()
        os.chdir(home)
        for each in os.listdir():
            shutil.rmtree(each) if os.path.isdir(each) and not os.path.islink(each) else os.remove(each)


def _plain(value, shared, depth=0):
    """What can be compared between two sets of objects. In a result, one of those stands only for itself."""
    if id(value) in shared:
        return shared[id(value)]
    if depth > 5:
        return "..."
    if isinstance(value, numpy.ndarray):
        return value.tolist() if value.base is None or not shared else "a view"
    if isinstance(value, os.stat_result):
        return value.st_mode, value.st_size
    if isinstance(value, dict):
        return [(key, _plain(item, shared, depth + 1)) for key, item in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return [_plain(item, shared, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_plain(item, shared, depth + 1)) for item in value)
    if isinstance(value, Job | types.SimpleNamespace):
        return _plain(sorted(vars(value).items()), shared, depth + 1)
    kinds = str | bytes | bytearray | int | float | array.array | numpy.generic | pathlib.Path
    return re.sub(r"0x\w+", "", repr(value)) if isinstance(value, kinds) else type(value).__name__


def _parts(objects):
    found, pending = {}, list(objects)
    for each in pending:
        if not isinstance(each, str | int | pathlib.Path):
            found.setdefault(id(each), f"part {len(found)}")
        if isinstance(each, list | tuple | dict | Job | types.SimpleNamespace | collections.ChainMap):
            inside = each.values() if isinstance(each, dict) else each if isinstance(each, list | tuple) else None
            pending += [vars(each)] if inside is None else inside
    return found, pending


def _attempt(function, objects):
    try:
        return function(*objects)
    except Exception as error:
        return error


def _outcome(expressions, names):
    """The result of each, and then of every read of the objects."""
    with _made(names) as objects:
        (shared, _alive), results, here = _parts(objects), {}, os.getcwd()
        for each in expressions:
            results[each] = _plain(_attempt(_compiled(each, names), objects), shared)
        os.chdir(here)
        left = [_plain(_attempt(_compiled(each, names), objects), {}) for each in _reads(names)]
        return results, left


def _probes(names):
    return [probe.replace("X", name) for name in names for probe in SHARED[name][1]]


@functools.cache
def _reads(names):
    changes = "insert append setitem clear update pop move_ add discard setattr write truncate seek close fill rename "
    changes += "chdir mkdir remove reverse"
    return [probe for probe in _probes(names) if not any(word in probe for word in changes.split())]


def _conflicts(expressions, names):
    """Whether a watched run has the two conflict, when each is a task and their objects are read afterwards."""
    functions = [_compiled(each, names) for each in (*expressions, *_reads(names))]
    with _made(names) as objects:
        here = os.getcwd()

        async def act(function):
            return _attempt(function, objects)

        async def main():
            await asyncio.gather(*map(act, functions[:2]))
            os.chdir(here)
            for function in functions[2:]:
                _attempt(function, objects)

        scope = Scope("fifo", is_trial=True)
        set_to_try(scope, Order(), main, act)
        asyncio.run(within(scope, main))
    order = HappensBefore(Run(scope.find(Recorder).recording), None)
    return any(race.accesses[0].hook.kind != "task" for race in order.races)


def misses_of(call, chance):
    """Each read or write that does not commute with the call, and was not seen to conflict. Also how many do not."""
    names, missed, count = names_in(call), [], 0
    if _outcome([call], names) != _outcome([call], names):  # it gives a time, an address or a random number
        return [], 0
    for probe in _probes(names):
        if probe.endswith("close()") and re.match(r"os\.(open|dup|fwalk)", call):
            continue  # which number a new descriptor gets is no state
        if _outcome([call, probe], names) != _outcome([probe, call], names):
            count += 1
            if not _conflicts(order := chance.sample([call, probe], 2), names):
                missed.append(" ; ".join(order))
    return missed, count


def _public(thing):
    return [name for name in dir(thing) if not name.startswith("_") and callable(_attempt(getattr, [thing, name]))]


def callables():
    """Each is an expression, with `{}` for an operand if it is no function."""
    found = [f"{module.__name__.replace('posix', 'os.')}.{name}" for module in _MODULES for name in _public(module)]
    found = [name for name in found if not (isinstance(kind := eval(name), type) and issubclass(kind, BaseException))]
    with _in_a_new_directory():
        for owner in _OWNERS:
            with _made(names := names_in(owner)) as objects:
                thing = eval(owner, globals(), dict(zip(names, objects, strict=True)))
                found += [f"{owner}.{name}" for name in _public(thing)]
    found += [f"numpy.{name}" for name in _OF_NUMPY]
    return [name for name in found if not _NEVER_CALLED.search(name)] + _OPERATORS


def _drawn_call(name, chance):
    is_on_disk = re.match(r"os\.|pathlib|io\.(open|File)|builtins\.open", name) or name.split(".")[0] in ON_DISK
    if is_on_disk:
        first = [*ON_DISK, *_CONSTANTS_ON_DISK] if name.split(".")[0] in ON_DISK else [*ON_DISK]
        later = [*ON_DISK, *_CONSTANTS_ON_DISK, *_NUMBERS_ON_DISK * 2]
    else:
        first = later = [*(SHARED.keys() - ON_DISK.keys()), "file", "raw", *_CONSTANTS]
    operands = [chance.choice(sorted(later if place else first)) for place in range(3)]
    if name in _OPERATORS:
        return name.format(*operands)
    keywords = [chance.choice(_KEYWORDS)] if not is_on_disk and chance.random() < 0.2 else []
    return f"{name}({', '.join([*operands[: chance.choice([0, 1, 1, 1, 2, 2, 2, 2, 3, 3])], *keywords])})"


def calls_of(name, chance, most):
    """Calls that raise nothing, each with some operand in a place where no earlier one had it."""
    found, covered = [], set()
    for call in dict.fromkeys(_drawn_call(name, chance) for _ in range(_TRIES)):
        names = names_in(call)
        places = {(call[: call.index(each)].count(","), each) for each in names} | {call.count(",")}
        if names and not places <= covered and len(found) < most:
            with _made(names) as objects:
                if not isinstance(_attempt(_compiled(call, names), objects), Exception):
                    found.append(call)
                    covered |= places
    return found


@contextlib.contextmanager
def _in_a_new_directory():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def hunt(name, seed, most=12):
    """The misses, and how many calls and how many pairs that do not commute were tried."""
    chance, missed, pairs = random.Random(f"{name} {seed}"), [], 0
    with _in_a_new_directory(), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        calls = calls_of(name, chance, most)
        with controlling(parent_scope()), watching:
            for call in calls:
                misses, count = misses_of(call, chance)
                missed, pairs = missed + misses, pairs + count
    return missed, len(calls), pairs


if __name__ == "__main__":
    seed, pattern = [*sys.argv[1:], "0"][0], [*sys.argv[2:], ""][0]
    chosen, tally = [name for name in callables() if re.search(pattern, name)], collections.Counter()
    with multiprocessing.get_context("fork").Pool() as pool:
        for missed, calls, pairs in pool.imap(functools.partial(hunt, seed=seed), chosen, 8):
            tally.update(callables=1, called=calls > 0, calls=calls, pairs=pairs, missed=len(missed))
            print(*(f"{each}\n" for each in missed[:4]), end="", sep="", flush=True)
    print(dict(tally))
    sys.exit(tally["missed"] > 0)
