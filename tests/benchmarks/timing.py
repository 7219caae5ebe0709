"""Taking times, and printing them as rows of a table."""

import gc
import importlib
import importlib.util
import statistics
import subprocess
import sys
import time
import tracemalloc

import asyncgraph as ag


def row(measure, figure, target="", detail=""):
    print(f"| {measure} | {figure} | {target} | {detail} |", flush=True)


def median(*works, rounds=5, repeats=1):
    """Each one's median time. They take turns, so that a slow moment of the machine hits all alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            taken.append((time.perf_counter() - start) / repeats)
    return [statistics.median(taken) for taken in times]


def warm(*works, **counts):
    """`median`, of work that has been done before."""
    median(*works, rounds=3)
    return median(*works, **counts)


def ratio_row(measure, ours, theirs, target=None):
    scale, unit = (1e6, "µs") if min(ours, theirs) < 1e-2 else (1e3, "ms")
    detail = f"{ours * scale:,.0f} against {theirs * scale:,.0f} {unit}"
    row(measure, f"{ours / theirs:.2f}", f"at most {target}" if target else "", detail)


def command(*words):
    def run():
        # -P takes the installed package, with its bytecode, and not the source in the working directory.
        return subprocess.run([sys.executable, "-P", *map(str, words)], capture_output=True, text=True)

    return run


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


def peak_bytes(work):
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
