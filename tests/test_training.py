"""Training on the built-in executor. `with_tensorflow/test_training.py` holds its values against TensorFlow's."""

import numpy as np
import pytest
from helpers import TESTS, cli, evaluate, started, write_script
from training_cases import MODELS, training_step

import asyncgraph as ag
from asyncgraph.testing import assert_stable, assert_varies


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_an_ordinary_step_is_clean_and_learns(model, use_resource):
    loss, train = training_step(ag, model, "adam", use_resource)
    assert ag.find_races([loss, train]).races == []
    session = started()
    losses = [session.run([loss, train])[0] for _ in range(5)]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("gate, is_racy", [(0, True), (1, False), (2, False)])
def test_gating_decides_whether_an_update_races_with_a_gradients_read(gate, is_racy):
    a, b = ag.Variable([[2.0]]), ag.Variable([[3.0]])
    train = ag.train.GradientDescentOptimizer(0.5).minimize(ag.matmul(a, b), gate_gradients=gate)
    assert ag.find_races(train).clean != is_racy
    (assert_varies if is_racy else assert_stable)(started(), train, only=[a, b])


def test_a_read_in_a_loop_that_the_gradient_does_not_wait_for_still_races():
    w, seen = ag.Variable(2.0), ag.Variable(0.0)
    _, power, total = ag.while_loop(lambda i, *_: i < 2, lambda i, x, t: (i + 1, x * w, t + w), [0, 1.0, 0.0])
    train = ag.train.GradientDescentOptimizer(0.5).minimize(power * power, var_list=[w])
    assert ag.find_races([train, power]).clean
    assert not ag.find_races([train, seen.assign(total)]).clean
    assert_varies(started(), [train, total])


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("taken", [False, True])
def test_gradients_reach_a_variable_through_cond_and_gather(use_resource, taken):
    table = ag.Variable([1.0, 2.0], use_resource=use_resource)
    y = ag.cond(ag.constant(taken), lambda: ag.gather(table, 1) * 3, lambda: ag.reduce_sum(table * table))
    assert evaluate(ag.convert_to_tensor(ag.gradients(y, table)[0])) == ([0, 3] if taken else [2, 4])


def test_explore_lists_a_gan_steps_outcomes_with_their_sizes(tmp_path):
    source = """
    def critic(x):
        with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
            return tf.layers.dense(tf.layers.dense(x, 4, tf.tanh, name="first"), 1, name="second")
    fake = critic(tf.layers.dense(tf.random_normal([8, 2]), 3, name="maker"))
    losses = tf.nn.softplus(fake) + tf.nn.softplus(-critic(tf.random_normal([8, 3]))), tf.nn.softplus(-fake)
    steps = [
        tf.train.AdamOptimizer(0.1).minimize(tf.reduce_mean(loss), var_list=tf.trainable_variables(scope))
        for loss, scope in zip(losses, ["c", "maker"])
    ]
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(steps)
    """
    result = cli("explore", write_script(tmp_path, source))
    assert result.returncode == 1
    assert "unstable: 4 outcomes" in result.stdout
    assert "final maker/kernel differs by up to" in result.stdout


def saved_model():
    values = [ag.Variable([[1.5, 2]], name="w"), ag.Variable(7, name="step", use_resource=True)]
    return [*values, ag.Variable([b"a\0", "é"], name="words")]


def test_a_checkpoint_goes_round_and_old_ones_are_removed(tmp_path):
    variables, folder = saved_model(), tmp_path / "my modèle"
    folder.mkdir()
    saver, session = ag.train.Saver(max_to_keep=2), started()
    for _ in range(3):
        session.run(variables[1].assign_add(1))
        saver.save(session, folder / "model", variables[1])
    assert sorted(path.name for path in folder.glob("*.npz")) == ["model-10.npz", "model-9.npz"]
    with ag.Graph().as_default(), ag.Session() as other:
        path = ag.train.latest_checkpoint(folder)
        ag.train.import_meta_graph(path + ".meta").restore(other, path)
        assert other.run("w:0").tolist() == [[1.5, 2]]
    assert ag.train.load_variable(str(folder), "step") == 10
    assert cli("check", path + ".meta", "--fetch", "w:0").returncode == 0


def test_the_frozen_checkpoint_opens():
    variables, session = saved_model(), ag.Session()
    ag.train.Saver().restore(session, TESTS / "formats" / "checkpoint_v1")
    assert [value.tolist() for value in session.run(variables)] == [[[1.5, 2]], 7, [b"a\0", "é".encode()]]


@pytest.mark.parametrize(
    "name, error, words", [("m.index", "UnimplementedError", "--tensorflow"), ("m.npz", "DataLossError", "Cannot read")]
)
def test_other_checkpoints_are_explained(tmp_path, name, error, words):
    saved_model()
    (tmp_path / name).write_bytes(b"something else")
    with pytest.raises(getattr(ag.errors, error), match=words):
        ag.train.Saver().restore(ag.Session(), tmp_path / "m")


def test_metrics_accumulate():
    labels = ag.placeholder(ag.int32, [None])
    accuracy, update = ag.metrics.accuracy(labels, ag.ones_like(labels))
    session = ag.Session()
    session.run(ag.local_variables_initializer())
    assert [session.run(update, {labels: batch}) for batch in ([1, 0], [1, 1])] == [0.5, 0.75]
    assert session.run(accuracy) == 0.75
    assert not ag.find_races([accuracy, update], [labels]).clean


def test_a_script_has_flags_import_paths_readers_and_summaries(tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"1,2\r\n3,4\r\n")
    source = """
    from tensorflow.contrib import rnn
    from tensorflow.python.framework import ops
    from tensorflow.python.ops import math_ops
    tf.app.flags.DEFINE_integer("size", 1, "")
    def main(_):
        ops.reset_default_graph()
        _, line = tf.TextLineReader().read(tf.train.string_input_producer(["rows.csv"], shuffle=False))
        batch = tf.train.batch([tf.decode_csv(line, [[0], [0]])], tf.app.flags.FLAGS.size)
        with tf.Session() as session, tf.summary.FileWriter("log") as writer:
            coordinator = tf.train.Coordinator()
            threads = tf.train.start_queue_runners(session, coordinator)
            print(session.run(math_ops.add(batch, 1)).tolist(), rnn.GRUCell(3).state_size)
            writer.add_summary(session.run(tf.summary.histogram("h", [1.0, 2.0])))
            coordinator.request_stop()
            coordinator.join(threads)
    tf.app.run()
    """
    script = write_script(tmp_path, source)
    assert cli("run", script, "--", "--size=2", cwd=tmp_path).stdout == "[[2, 3], [4, 5]] 3\n"
    assert cli("check", script, cwd=tmp_path).returncode == 0


def test_arguments_and_shapes_are_tensorflows():
    assert not ag.Variable([0.3], ag.float32).dtype.is_integer
    assert evaluate(ag.atan2(x=0.0, y=1.0)) == pytest.approx(np.pi / 2, 1e-4)
    assert ag.stack([1, ag.constant(0.1, ag.float64), 0.2]).dtype is ag.float64
    assert ag.stack([[0.1], ag.constant([0.1], ag.float64)], 1).dtype is ag.float64
    ag.TensorShape([None, 2]).assert_is_compatible_with([3, 2])
    with pytest.raises(ValueError, match="compatible"):
        ag.TensorShape([1]).assert_is_compatible_with([3])
    assert ((ag.Dimension(None) + 1).value, ag.Dimension(None) == 2) == (None, None)
    shards = [ag.constant([0, 2, 4]), ag.constant([1, 3])]
    assert evaluate(ag.nn.embedding_lookup(shards, [4, 1, 2])) == [4, 1, 2]
    assert evaluate(ag.nn.embedding_lookup(shards, [4, 1, 2], "div")) == [3, 2, 4]
    assert ag.nn.softmax_cross_entropy_with_logits_v2([[[0.0, 1]]], [[1.0, 2]]).shape == [1]


def test_names_and_attrs_are_tensorflows():
    with ag.variable_scope("a") as scope:
        first = ag.get_variable("v", ())
    with ag.variable_scope(scope, reuse=True):
        assert (ag.get_variable("v") is first, ag.constant(1).name) == (True, "a_1/Const:0")
    step = ag.train.get_or_create_global_step()
    assert (step.name, step.dtype.base_dtype, ag.train.get_or_create_global_step()) == ("global_step:0", ag.int64, step)
    ag.enable_resource_variables()
    with ag.Graph().as_default() as graph:
        ag.Variable(1, name="r")
        ag.Variable(1, name="s", use_resource=False)
    nodes = {node.name: node for node in graph.as_graph_def().node}
    assert (nodes["r"].op, nodes["r"].attr["shared_name"].s, "container" in nodes["s"].attr) == (
        "VarHandleOp",
        b"r",
        True,
    )
    assert list(nodes["s/read"].attr["_class"].list.s) == [b"loc:@s"]
