"""Small races that watching must see by itself: `python -m watch.every_way`, from `tests/`.

In `ways_to_share.tsv`, one thread looks at what another changes and then changes again. The search must list what the
look gives before, between and after the two, as they are run plainly. In `ways_to_switch.tsv`, two threads run one job,
in which the GIL can pass although it has no plain call. The rows change the process, so they need one of their own.
"""

import contextlib
import functools
import importlib.util
import sys
import tempfile
import textwrap
from pathlib import Path

from helpers import reruns_of

from asyncgraph.search.rerun import Reruns

_START = """
import abc, array, bisect, builtins, collections, contextlib, contextvars, copy, csv, ctypes, dataclasses
import datetime, decimal, enum, fractions, functools, gc, glob, gzip, hashlib, heapq, importlib.util, inspect
import io, itertools, json, linecache, locale, logging, marshal, math, mmap, operator, os, pathlib, pickle, queue
import random, re, shutil, socket, sqlite3, statistics, string, struct, subprocess, sys, tempfile, threading, time
import types, typing, uuid, warnings, weakref, zlib
import xml.etree.ElementTree as ET
from unittest import mock
import numpy as np
from helpers import in_threads

class Box:
    def __init__(self, **fields):
        self.__dict__.update(fields)

def w():
    abs(0)

def main(when=None):
    folder, seen = tempfile.TemporaryDirectory(), []
    T, P = folder.name, pathlib.Path(folder.name)
"""
_TO_SHARE = """
    def look():
        try:
            seen.append(repr({3}).replace(T, ""))
        except Exception as error:
            seen.append(type(error).__name__)
    def change():
{1}
        look() if when == "between" else w()
{2}
    steps = {{"before": [look, change], "between": [change], "after": [change, look]}}
    [step() for step in steps[when]] if when else in_threads(change, look)
    folder.cleanup()
    return seen[0]
"""
_TO_SWITCH = """
    def job():
{1}
    in_threads(job, job)
    return {2}
"""


class _Prover(Reruns):
    """It has no spot check, which could find what watching has missed."""

    def _spot_check(self):
        yield from ()
        return True


def _rows(name):
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()[1:]
    return [[field.replace("\\n", "\n") for field in line.split("\t")] for line in lines]


def _main_of(row, template, path):
    blocks = [textwrap.indent(each, " " * 8) for each in row[:-1]]
    path.write_text(_START + textwrap.indent(row[0], " " * 4) + template.format(*blocks, row[-1]), "utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(sys.modules.setdefault(path.stem, importlib.util.module_from_spec(spec)))
    return sys.modules[path.stem].main


def is_missed(row, template, path):
    main = _main_of(row, template, path)
    wanted = {main(when) for when in ("before", "between", "after")} if template is _TO_SHARE else set()

    def has_all(reruns):
        found = {trial.outcome.error or trial.outcome.facts[0] for trial in reruns.found.values()}
        return len(found) > 1 and wanted <= found

    return not has_all(reruns_of(main, kind=functools.partial(_Prover, is_enough=has_all)))


if __name__ == "__main__":
    cases = [(row, _TO_SHARE) for row in _rows("ways_to_share.tsv")]
    cases += [(row, _TO_SWITCH) for row in _rows("ways_to_switch.tsv")]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        missed = [case[0] for place, case in enumerate(cases) if is_missed(*case, Path(folder, f"way_{place}.py"))]
    print(*missed, f"{len(cases) - len(missed)} of {len(cases)} are seen", sep="\n")
    sys.exit(bool(missed))
