"""Gradients and optimizers against TensorFlow's: their values, and which reads they leave unordered."""

import itertools

import numpy as np
import pytest
from gradient_cases import CASES, inputs_for, weighted_sum
from training_cases import MODELS, OPTIMIZERS, trained, training_step

import asyncgraph as ag
from asyncgraph.compat.interop.loading import load_nodes, saved_nodes

pytestmark = pytest.mark.tensorflow


def gradient_values(tf, name, session_for):
    with tf.Graph().as_default() as graph:
        xs = [tf.constant(value) for value in inputs_for(name, 0)]
        y = CASES[name][0](tf, *xs)
        fetches = [y, *map(tf.convert_to_tensor, tf.gradients(weighted_sum(tf, y), xs))]
        return session_for(graph).run([fetch.name for fetch in fetches])


@pytest.mark.parametrize("name", CASES)
def test_gradient_values(tf, plain_config, name):
    def exported(graph):
        with tf.Graph().as_default():
            tf.import_graph_def(tf.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name="")
            return tf.Session(config=plain_config)

    theirs = gradient_values(tf, name, lambda graph: tf.Session(config=plain_config))
    for session_for in (lambda graph: ag.Session(), exported)[
        : 1 if name == "atrous" else 2
    ]:  # TensorFlow's CPU lacks it
        for mine, other in zip(gradient_values(ag, name, session_for), theirs, strict=True):
            assert (mine.dtype, mine.shape) == (other.dtype, other.shape)
            np.testing.assert_allclose(mine, other, rtol=1e-4, atol=1e-5)


def races_of_a_step(tf, name, gate):
    """The variables that race in a step of plain descent, with and without the loss fetched."""
    with tf.Graph().as_default() as graph:
        xs = [tf.Variable(value, name=f"x{place}") for place, value in enumerate(inputs_for(name, 0))]
        loss = tf.reduce_sum(CASES[name][0](tf, *map(tf.convert_to_tensor, xs)), name="loss")
        tf.train.GradientDescentOptimizer(0.1).minimize(loss, gate_gradients=gate, name="train")
    graph_def = ag.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    loaded = load_nodes(list(saved_nodes(graph_def.node, graph_def.versions.producer, 1000)))
    runs = [list(map(loaded.as_graph_element, fetches)) for fetches in (["train"], ["train", "loss:0"])]
    return [{(name, race.severity) for race in ag.find_races(run).races for name in race.resources} for run in runs]


# These are made of other ops than TensorFlow's, which shows when a variable itself is their input.
BUILT_OTHERWISE = (
    "atrous",
    "softmax loss",
    "gather in a cond",
    "TensorArray",
    "map_fn",
    "scan",
    "nested",
    "second order",
)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(BUILT_OTHERWISE) and name != "loop"])
def test_gradients_race_as_tensorflows_do(tf, name):
    ours, theirs = ([races_of_a_step(each, name, gate) for gate in range(3)] for each in (ag, tf))
    assert ours == theirs


@pytest.mark.parametrize("model", MODELS)
def test_an_ordinary_training_step_raises_no_alarm(tf, model):
    pytest.importorskip("tf_keras")
    with tf.Graph().as_default() as graph:
        loss, train = training_step(tf, model, "adam", False)
    graph_def = ag.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    loaded = load_nodes(list(saved_nodes(graph_def.node, graph_def.versions.producer, 1000)))
    assert ag.find_races([loaded.as_graph_element(each.name) for each in (loss, train)]).races == []


STEPS = [(*pair, False) for pair in itertools.product(MODELS, OPTIMIZERS)]
STEPS += [
    (model, optimizer, True) for model in MODELS for optimizer in (OPTIMIZERS if model == "embedding" else ["adam"])
]
STEPS += [("mlp", optimizer, True) for optimizer in OPTIMIZERS if optimizer != "adam"]


@pytest.mark.parametrize(("model", "optimizer", "use_resource"), STEPS)
def test_twenty_steps(tf, plain_config, model, optimizer, use_resource):
    pytest.importorskip("tf_keras")
    theirs, ours = (
        trained(tf, model, optimizer, use_resource, plain_config),
        trained(ag, model, optimizer, use_resource),
    )
    assert sorted(ours) == sorted(theirs)
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], rtol=1e-4, atol=1e-4, err_msg=name)
