"""Running graphs."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import workloads
from helpers import POLICIES, started
from timing import fresh, median, peak_bytes, peer, ratio_row, row, tensorflow_session, warm

import asyncgraph as ag

OPS = 10_000


def runs_by_policy(fetches):
    return [functools.partial(started(policy=policy, seed=0).run, fetches) for policy in POLICIES]


def repeated_runs():
    for kernel in ("maximum", "add"):
        with np.errstate(all="ignore"):
            runs = runs_by_policy(fresh(workloads.lattice, OPS, kernel))
            bare, *times = warm(workloads.bare_lattice(OPS, kernel), *runs, repeats=10)
        ratio_row(f"race-free `{kernel}` graph, slowest policy, over the bare loop", max(times), bare, 1.25)
    if tf := peer("tensorflow"):
        tf.reset_default_graph()
        theirs = functools.partial(tensorflow_session(tf).run, workloads.lattice(tf, OPS, "add"))
        executor, *times = warm(theirs, *runs, repeats=10)
        ratio_row("the `add` graph, slowest policy, over TensorFlow's executor", max(times), executor, 1.0)
    runs = runs_by_policy(fresh(workloads.lattice_with_race, OPS))
    bare, *times = warm(workloads.bare_lattice(OPS, "maximum"), *runs, repeats=10)
    for policy, seconds in zip(POLICIES, times, strict=True):
        target = {"fifo": 1.5, "adversarial": 1.5, "random": 3, "pct": 3}.get(policy)
        ratio_row(f"the `maximum` graph with one race, `{policy}`, over the bare loop", seconds, bare, target)


def first_runs():
    if not (tf := peer("tensorflow")):
        return

    def build_and_run(module, session):
        module.reset_default_graph()
        session().run(workloads.lattice(module, OPS, "add"))

    sides = [(ag, ag.Session), (tf, lambda: tensorflow_session(tf))]
    ratio_row("build and run once, over TensorFlow", *median(*(functools.partial(build_and_run, *s) for s in sides)))
    runs = []
    for module, make_session in sides:
        module.reset_default_graph()
        fetches, session = workloads.racing_assigns(module), make_session()
        session.run(module.global_variables_initializer())
        runs.append(functools.partial(session.run, fetches))
    ratio_row("one run of the racing assigns, over TensorFlow", *warm(*runs, repeats=1000))


def scaling():
    for build in (workloads.chain, workloads.fan_out, workloads.all_ready, workloads.lattice_with_race):
        small, large = (runs_by_policy(fresh(build, ops)) for ops in (OPS, 10 * OPS))
        ratios = [(times := warm(*pair, repeats=5))[1] / times[0] for pair in zip(small, large, strict=True)]
        name = build.__name__.replace("_", " ")
        row(f"ten times the ops, {name}, worst policy", f"{max(ratios):.1f}", "at most 12")
    peak = peak_bytes(lambda: ag.Session(graph=(last := fresh(workloads.chain, 10 * OPS)).graph).run(last))
    row("memory to build and run a chain", f"{peak / (10 * OPS):,.0f} B an op", "under 1,500")
    ag.reset_default_graph()
    value = source = ag.placeholder(ag.float64, [2**20])
    for _ in range(200):
        value = value + 1.0
    array = np.zeros(2**20)
    peaks = [peak_bytes(functools.partial(ag.Session(policy=p).run, value, {source: array})) for p in POLICIES]
    row("peak memory of a chain of 200 ops on 8 MB arrays", f"{max(peaks) / array.nbytes:.1f} arrays", "at most 4")


def scatters():
    for kind, use_resource in (("ref", False), ("resource", True)):
        steps = [(fresh(workloads.scatter, rows, use_resource), started()) for rows in (1_000_000, 1_000)]
        times = warm(*(functools.partial(session.run, step) for step, session in steps), repeats=200)
        ratio_row(f"a 10-row scatter into 1,000,000 rows over 1,000 rows, {kind} variable", *times, 2)


def heavy_kernels():
    matrix = np.eye(900, dtype=np.float32)
    products = [functools.reduce(ag.matmul, [ag.constant(matrix)] * 9) for _ in range(2)]

    def on_plain_threads(count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(functools.reduce, [np.matmul] * 2, [[matrix] * 9] * 2))

    serial, free, one, two = warm(
        *(functools.partial(ag.Session(max_concurrency=n).run, products) for n in (1, None)),
        *(functools.partial(on_plain_threads, n) for n in (1, 2)),
    )
    ceiling = f"two plain threads reach {one / two:.2f}"
    row("two matmul chains, `max_concurrency=1` over the default", f"{serial / free:.2f}", "at least 1.5", ceiling)
