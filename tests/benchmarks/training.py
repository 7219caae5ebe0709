"""Training steps beside TensorFlow's, and what `check` adds to those."""

import functools
import json
import statistics
import sys
import tempfile
from pathlib import Path

import workloads
from timing import command, peer, ratio_row, warm

import asyncgraph as ag

STEPS = (
    ("linear regression", workloads.regression, 1.0, 2000),
    ("784-256-10 MLP, batch 128", workloads.mlp, 1.5, 300),
    ("small convolutional net", workloads.convolutional, 4, 50),
)
WATCHED = """
import json, sys, time
sys.path.append({folder!r})
import tensorflow.compat.v1 as tf, workloads
tf.disable_v2_behavior()
def seconds(work, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats
train, feeds = workloads.mlp(tf)
session = tf.Session()
session.run(tf.global_variables_initializer())
step = [seconds(lambda: session.run(train, feeds), 300) for _ in range(3)][-1]
tf.reset_default_graph()
built = []
build = seconds(lambda: built.append(workloads.deep_model(tf, 20000, 200)))
session = tf.Session()
first = seconds(lambda: (session.run(tf.global_variables_initializer()), session.run(built[0])))
print("times", json.dumps([step, build, first]))
"""


def training_steps():
    for label, build, target, repeats in STEPS if (tf := peer("tensorflow")) else ():
        steps = []
        for module in (ag, tf):
            module.reset_default_graph()
            (train, feeds), session = build(module), module.Session()
            session.run(module.global_variables_initializer())
            steps.append(functools.partial(session.run, train, feeds))
        ratio_row(f"a training step over TensorFlow's: {label}", *warm(*steps, repeats=repeats), target)


def watching():
    if not peer("tensorflow"):
        return
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(WATCHED.format(folder=str(Path(__file__).parent)))
        sides = command(script), command("-m", "asyncgraph", "check", script, "--python", sys.executable)
        rounds = [[json.loads(side().stdout.partition("\n")[0][6:]) for side in sides] for _ in range(5)]
    (step, build, first), (checked_step, _, checked_first) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*rounds, strict=True)
    )
    ratio_row("a step of the MLP under `check`, over plain TensorFlow", checked_step, step, 1.1)
    ratio_row("what `check` adds to the first run of 20,000 ops, over building them", checked_first - first, build, 3)
