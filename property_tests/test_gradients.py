"""Every gradient rule against finite differences."""

import numpy as np
import pytest
from gradient_cases import CASES, inputs_for, weighted_sum
from hypothesis import given, settings
from hypothesis import strategies as st

import asyncgraph as ag
from asyncgraph.dataflow.graph.records import RECORDS
from asyncgraph.dataflow.ops import foreign  # noqa: F401 - it records every op
from asyncgraph.dataflow.ops.backward import blocks

HAS_STEPS = ("mod",)  # a step can fall between the two points


def build(name, known):
    function, shapes = CASES[name]
    xs = [ag.placeholder(ag.float64, shape if known else [None, *shape[1:]][: len(shape)]) for shape in shapes]
    y = function(ag, *xs)
    return xs, y, weighted_sum(ag, y)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings().max_examples // 20)
@given(seed=st.integers(0, 2**31), known=st.booleans(), gated=st.booleans())
def test_the_gradient_predicts_a_small_step(name, seed, known, gated):
    with ag.Graph().as_default(), ag.Session(policy="random", seed=seed) as session:
        xs, y, total = build(name, known)
        grads = [ag.convert_to_tensor(grad) for grad in ag.gradients(total, xs, gate_gradients=gated)]
        values, random = inputs_for(name, seed), np.random.default_rng(seed)
        size, tolerance = (
            (2e-4, 2e-2) if y.dtype is ag.float32 else (1e-8 if name.startswith(HAS_STEPS) else 1e-6, 1e-5)
        )
        for place, grad in enumerate(session.run(grads, dict(zip(xs, values, strict=True)))):
            assert grad.shape == values[place].shape
            step = random.uniform(-1, 1, grad.shape)
            feed = dict(zip(xs, values, strict=True))
            ahead, behind = (
                session.run(total, feed | {xs[place]: values[place] + way * size * step}) for way in (1, -1)
            )
            slope = float(ahead - behind) / (2 * size)
            assert np.sum(grad * step) == pytest.approx(slope, rel=tolerance, abs=tolerance * (1 + abs(float(ahead))))


def test_every_rule_has_a_case():
    for name in CASES:
        build(name, known=False)
    built = {op.type for op in ag.get_default_graph().get_operations()}
    with_rules = {name for name, record in RECORDS.items() if record.gradient not in (None, blocks)}
    of_variables = "ReadVariableOp ResourceGather RefIdentity RefMerge RefSwitch"  # in test_training
    same_rule = "BatchMatMul Gather"
    assert with_rules - built <= set(f"{of_variables} {same_rule}".split())
