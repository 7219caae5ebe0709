"""Times asyncgraph and its peers on the same work, and prints the ratios: `python tests/benchmarks/run.py`.

A peer that is not installed (tensorflow, dask, detangle) has its rows skipped. Name sections to run only those.
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}

import asyncio
import functools
import gc
import importlib
import importlib.util
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import numpy as np
import workloads

import asyncgraph as ag

sys.path.append(str(Path(__file__).parents[1]))
from helpers import EXAMPLES, POLICIES, build_case, conformance_cases, run_case, started

OPS = 10_000
PATIENCE = 40  # seconds for a peer's search


def row(measure, figure, target="", detail=""):
    print(f"| {measure} | {figure} | {target} | {detail} |", flush=True)


def best(*works, rounds=7):
    """The fastest time of each, taking turns so that a slow moment of the machine hits all alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def peer(name):
    if importlib.util.find_spec(name) is None:
        row(f"rows that need {name}", "skipped")
        return None
    module = importlib.import_module(name)
    if name == "tensorflow":
        module = module.compat.v1
        module.logging.set_verbosity(module.logging.ERROR)
        module.disable_v2_behavior()
    return module


def tensorflow_session(tf):
    """With rewrites on, TensorFlow would fold the whole graph into constants."""
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.Session(config=config)


def fresh(build, *arguments):
    ag.reset_default_graph()
    return build(ag, *arguments)


def per_op(seconds, ops=OPS):
    return f"{seconds / ops * 1e6:.2f} µs an op"


def repeated_runs():
    fetches, bare = fresh(workloads.lattice, OPS), workloads.bare_lattice(OPS)
    runs = [functools.partial(ag.Session(policy=policy, seed=0).run, fetches) for policy in POLICIES]
    with np.errstate(all="ignore"):
        baseline, *times = best(bare, *runs, rounds=25)
    ours = dict(zip(POLICIES, times, strict=True))
    row("bare loop over the NumPy calls", "1", "", per_op(baseline))
    for name, target in {"fifo": 2, "lifo": None, "random": 4, "pct": 6, "adversarial": 6}.items():
        limit = f"at most {target}" if target else ""
        row(f"repeated run, `{name}`, over the bare loop", f"{ours[name] / baseline:.2f}", limit, per_op(ours[name]))
    if dask := peer("dask"):
        with np.errstate(all="ignore"):
            (theirs,) = best(functools.partial(dask.get, *workloads.dask_lattice(OPS)), rounds=3)
        row(
            "Dask's synchronous scheduler over `random`",
            f"{theirs / ours['random']:.0f}",
            "at least 25",
            per_op(theirs),
        )
    if tf := peer("tensorflow"):
        tf.reset_default_graph()
        (theirs,) = best(functools.partial(tensorflow_session(tf).run, workloads.lattice(tf, OPS)))
        row("TensorFlow's executor over `fifo`", f"{theirs / ours['fifo']:.2f}", "", per_op(theirs))


def against_tensorflow():
    if not (tf := peer("tensorflow")):
        return

    def build_and_run(module, session):
        module.reset_default_graph()
        session().run(workloads.lattice(module, OPS))

    sides = [(ag, ag.Session), (tf, lambda: tensorflow_session(tf))]
    ours, theirs = best(*(functools.partial(build_and_run, *side) for side in sides), rounds=3)
    row(
        "build and run once, TensorFlow over ours",
        f"{theirs / ours:.1f}",
        "at least 15",
        f"{per_op(ours)} against {per_op(theirs)}",
    )
    loops = []
    for module, make_session in sides:
        module.reset_default_graph()
        fetches, session = workloads.racing_assigns(module), make_session()
        session.run(module.global_variables_initializer())
        loops.append(lambda run=session.run, fetches=fetches: [run(fetches) for _ in range(1000)])
    ours, theirs = best(*loops)
    detail = f"{ours * 1e3:.0f} µs against {theirs * 1e3:.0f} µs"
    row("one run of the racing assigns, TensorFlow over ours", f"{theirs / ours:.1f}", "at least 5", detail)


def search_time(build, *arguments):
    """Each round builds a new graph, so planning is included."""
    times = []
    for _ in range(3):
        fetches = fresh(build, *arguments)
        session, start = started(), time.perf_counter()
        result = session.explore(fetches)
        times.append(time.perf_counter() - start)
        assert result.complete
    return min(times), result.count


def detangle_search(detangle, count, increments):
    finals = set()

    async def program():
        cell = [0]

        async def write(value):
            cell[0] = value

        async def increment(_):
            old = cell[0]
            await asyncio.sleep(0)
            cell[0] = old + 1

        async def finishing(work):
            await work
            left[0] -= 1
            if not left[0]:
                done.set_result(None)

        # One future for all, since gather's callbacks would be further orders to search.
        left, done = [count], asyncio.get_running_loop().create_future()
        tasks = [asyncio.create_task(finishing((increment if increments else write)(n))) for n in range(count)]
        await done
        assert all(task.done() for task in tasks)
        finals.add(cell[0])

    start = time.perf_counter()
    detangle.explore(
        program, runs=10**9, strategy=detangle.DFS(max_delays=10**9), max_duration=PATIENCE, database=False
    )
    return time.perf_counter() - start, len(finals)


def searches():
    if detangle := peer("detangle"):
        for label, build, count in (
            ("8 writers", workloads.writers, 8),
            ("5 unlocked increments", workloads.increments, 5),
        ):
            ours, outcomes = search_time(build, count)
            theirs, their_outcomes = detangle_search(detangle, count, build is workloads.increments)
            stopped = theirs >= PATIENCE
            assert stopped or outcomes == their_outcomes
            detail = f"{ours * 1e3:.0f} ms against {theirs:.1f} s{', stopped unfinished' * stopped}"
            ratio = f"{'over ' * stopped}{theirs / ours:.0f}"
            row(f"search of {label}, detangle over ours", ratio, "at least 30", detail)
    for label, build, count, limit in (
        ("10 writers", workloads.writers, 10, 1),
        ("12 writers", workloads.writers, 12, 5),
        ("6 unlocked increments", workloads.increments, 6, 3),
        ("64 independent pairs", workloads.racing_pairs, 64, 1),
    ):
        seconds, outcomes = search_time(build, count)
        row(f"search of {label}", f"{seconds:.2f} s", f"at most {limit} s", f"{outcomes:,} outcomes")
    fetches = fresh(workloads.lattice_with_race, OPS)
    session = started()
    search, run = best(lambda: session.explore(fetches), lambda: session.run(fetches))
    row(
        "search of 10,000 ops with one race, over one run",
        f"{search / run:.1f}",
        "at most 10",
        f"{search * 1e3:.0f} ms",
    )
    fetches = fresh(workloads.deep_model, 100_000, 1000)
    (seconds,) = best(lambda: ag.find_races(fetches), rounds=2)
    peak = peak_bytes(lambda: ag.find_races(fetches))
    row(
        "`find_races` on 100,000 ops and 1,000 variables",
        f"{seconds:.1f} s, {peak / 2**20:.0f} MB",
        "at most 5 s, 1 GB",
    )


def peak_bytes(work):
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling():
    for build in (workloads.chain, workloads.fan_out, workloads.all_ready):
        graphs = []
        for ops in (OPS, 10 * OPS):
            fetches = fresh(build, ops)
            graphs.append((ag.get_default_graph(), fetches))
        ratios = {}
        for policy in POLICIES:
            small, large = (functools.partial(ag.Session(graph=g, policy=policy, seed=0).run, f) for g, f in graphs)
            small_time, large_time = best(small, large, rounds=5)
            ratios[policy] = large_time / small_time
        detail = ", ".join(f"{policy} {ratio:.1f}" for policy, ratio in ratios.items())
        name = build.__name__.replace("_", " ")
        row(f"ten times the ops, {name}, worst policy", f"{max(ratios.values()):.1f}", "at most 13", detail)
        peak = peak_bytes(lambda build=build: (f := fresh(build, 10 * OPS), ag.Session(policy="adversarial").run(f)))
        row(f"memory to build and run, {name}", f"{peak / (10 * OPS):.0f} B an op", "under 1,500")
    ag.reset_default_graph()
    value = source = ag.placeholder(ag.float64, [2**20])
    for _ in range(200):
        value = value + 1.0
    array = np.zeros(2**20)
    peaks = [peak_bytes(functools.partial(ag.Session(policy=p).run, value, {source: array})) for p in POLICIES]
    row("peak memory of a chain of 200 ops on 8 MB arrays", f"{max(peaks) / array.nbytes:.1f} arrays", "at most 4")


def overlap():
    @ag.op(ag.int32)
    async def pause(value):
        await anyio.sleep(0.05)
        return value

    ag.reset_default_graph()
    chains = [pause(pause(pause(index))) for index in range(100)]
    sessions = [ag.Session(policy=policy, backend=backend) for policy in POLICIES for backend in ("asyncio", "trio")]
    slowest = max(best(*(functools.partial(session.run, chains) for session in sessions), rounds=3))
    row("100 chains of 3 async sleeps over the critical path, worst case", f"{slowest / 0.15:.2f}", "at most 1.5")
    matrix = np.eye(900, dtype=np.float32)
    products = [functools.reduce(ag.matmul, [ag.constant(matrix)] * 9) for _ in range(2)]

    def on_plain_threads(count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(functools.reduce, [np.matmul] * 2, [[matrix] * 9] * 2))

    serial, free, one, two = best(
        *(functools.partial(ag.Session(max_concurrency=n).run, products) for n in (1, None)),
        *(functools.partial(on_plain_threads, n) for n in (1, 2)),
        rounds=25,
    )
    ceiling = f"two plain threads reach {one / two:.2f}"
    row("two matmul chains, `max_concurrency=1` over the default", f"{serial / free:.2f}", "at least 1.5", ceiling)


def commands():
    def command(*words):
        # -P takes the installed package, with its bytecode, and not the source in the working directory.
        line = [sys.executable, "-P", *map(str, words)]
        return functools.partial(subprocess.run, line, capture_output=True)

    imports = ["import numpy", "import asyncgraph", "import asyncgraph; asyncgraph.Session"]
    numpy, *times = best(*(command("-c", code) for code in imports), command("-m", "asyncgraph", "--help"), rounds=15)
    labels = ["`import asyncgraph`", "the same, and first use", "`asyncgraph --help`"]
    for label, seconds in zip(labels, times, strict=True):
        row(f"{label}, over `import numpy`", f"{seconds / numpy:.2f}", "at most 2", f"{seconds * 1e3:.0f} ms")
    script, run = EXAMPLES / "racing_assigns.py", command("-m", "asyncgraph", "run", EXAMPLES / "racing_assigns.py")
    sweep, runs = best(
        command("-m", "asyncgraph", "sweep", script, "--seeds", 1000), lambda: [run() for _ in range(30)], rounds=2
    )
    row(
        "a sweep of 1,000 seeds over 30 `run` commands",
        f"{sweep / runs:.2f}",
        "under 1",
        f"{sweep:.1f} s against {runs:.1f} s",
    )


def coverage():
    racy = [(case, len(r["outcomes"])) for _, case, r in conformance_cases("generated") if len(r["outcomes"]) > 1]
    counts, total = (2, 5, 20, 100), sum(outcomes for _, outcomes in racy)
    print(f"\nOf {total} outcomes, the share found; and of {len(racy)} racy programs, how many showed two.\n")
    print("| policy |", " | ".join(f"{count} seeds" for count in counts), "|\n|---|" + "---|" * len(counts))
    for policy in POLICIES:
        seen = []
        for case, _ in racy:
            built = build_case(case)
            seen.append([run_case(*built, policy=policy, seed=seed) for seed in range(counts[-1])])
        found = [[len(set(outcomes[:count])) for outcomes in seen] for count in counts]
        print(f"| `{policy}` |", " | ".join(f"{sum(f) / total:.0%}; {sum(n > 1 for n in f)}" for f in found), "|")


if __name__ == "__main__":
    print("| measure | figure | target | detail |\n|---|---|---|---|")
    for section in (commands, overlap, scaling, searches, repeated_runs, against_tensorflow, coverage):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
            ag.reset_default_graph()
            gc.collect()
