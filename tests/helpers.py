"""What many tests need."""

import csv
import json
import os
import runpy
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np

import asyncgraph as ag
from asyncgraph.search.budget import Budget
from asyncgraph.search.functions import FunctionSearch
from asyncgraph.search.rerun import Reruns

TESTS = Path(__file__).parent
ROOT = TESTS.parent
EXAMPLES = ROOT / "docs" / "examples"
GRAPHS = TESTS / "graphs"
PROGRAMS = TESTS / "programs"
POLICIES = ("fifo", "lifo", "random", "pct", "adversarial")


def started(**options):
    """A session with the default graph's variables initialized."""
    session = ag.Session(**options)
    session.run(ag.global_variables_initializer())
    return session


def evaluate(fetches, feeds=None):
    return plain(started().run(fetches, feeds))


def plain(value):
    """Fetched values as JSON data, floats to five significant digits."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return float(f"{value:.5g}") + 0.0 if isinstance(value, float) else value


def racing_assigns():
    x = ag.Variable(42, name="x")
    return [x, ag.assign(x, 13), ag.assign(x, 14)]


def cli(*arguments, **options):
    command = [sys.executable, "-m", "asyncgraph", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def write_script(directory, source, name="script.py"):
    path = directory / name
    path.write_text("import tensorflow as tf\n" + textwrap.dedent(source), "utf-8")
    return path


def conformance_cases(*files):
    """(name, function, what TensorFlow 1.15.5 gave for it) for each recorded case."""
    for file in files or ("core", "reported", "generated"):
        path = TESTS / "conformance" / file
        functions = runpy.run_path(f"{path}.py")
        for name, recorded in json.loads(path.with_suffix(".json").read_text()).items():
            yield name, functions[name], recorded


def build_case(case):
    ag.reset_default_graph()
    built = case(ag)
    return built if type(built) is tuple else (built, {})


def run_case(fetches, feeds, schedule=None, **options):
    """The outcome in the form of the conformance records."""
    session = started(**options)
    try:
        values = session.run(fetches, feeds, schedule=schedule)
    except ag.errors.OpError as error:
        return json.dumps({"error": type(error).__name__})
    state = {variable.op.name: session.run(variable) for variable in ag.global_variables()}
    return json.dumps({"values": plain(values), "variables": plain(state)}, sort_keys=True)


def interruptible(command, **options):
    """A process that hears Ctrl-C, even if the tests run in a shell's background, where it is ignored."""

    def hear():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, preexec_fn=hear, **options)


def labelled(folder):
    """The rows of a folder of programs, each with its script's path."""
    with open(PROGRAMS / folder / "cases.tsv", encoding="utf-8") as file:
        return [
            row | {"script": PROGRAMS / folder / f"{row['case']}.py"} for row in csv.DictReader(file, delimiter="\t")
        ]


def with_the_command():
    """An environment in which `asyncgraph` and `pytest` are this interpreter's."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def apply_edits(edits):
    """Paste the advice of a JSON report into the source."""
    for edit in sorted(edits, key=lambda edit: -edit["first"]):
        lines = Path(edit["file"]).read_text("utf-8").splitlines(keepends=True)
        lines[edit["first"] - 1 : edit["last"]] = [edit["text"]]
        Path(edit["file"]).write_text("".join(lines), "utf-8")


def in_threads(*functions):
    threads = [threading.Thread(target=function, daemon=True) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def reruns_of(main, faults=(), most=1000, kind=Reruns, **settings):
    """A search that explains nothing. Each outcome that it finds has been replayed from its schedule."""
    search = FunctionSearch(main, (), None, None, faults)
    reruns = kind(search.base._replace(**settings), Budget(None, most, None))
    search.play(reruns.search(shrinks=False))
    return reruns
