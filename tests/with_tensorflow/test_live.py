"""Scripts on real TensorFlow, with --tensorflow."""

import json

import pytest
from helpers import cli, write_script

pytestmark = pytest.mark.tensorflow

ODE = """
x, v = tf.Variable(1.0), tf.Variable(0.5)
move = x.assign(x + 0.1 * v)
pull = v.assign(v - 0.1 * x)
step = tf.group(move, pull)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(50):
        session.run(step)
    print(session.run([x, v]), len(session.graph.get_operations()))
"""
ODE_AS_ADVISED = ODE.replace("pull = ", "with tf.control_dependencies([move]):\n    pull = ")
GAN = """
tf.reset_default_graph()
def layer(x, name):
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        return tf.tanh(tf.matmul(x, tf.get_variable("w", [4, 4])))
fake = layer(layer(tf.random_normal([8, 4]), "maker"), "critic")
real = layer(tf.random_normal([8, 4], 1.0), "critic")
loss_1, loss_2 = tf.reduce_mean(fake - real), tf.reduce_mean(-fake)
optimizer_1, optimizer_2 = tf.train.AdamOptimizer(0.1), tf.train.GradientDescentOptimizer(0.5)
{}
with tf.train.MonitoredSession() as session:
    for _ in range(20):
        print(session.run({{"train": [train_1, train_2], "loss": loss_2}})["loss"])
"""
RACY_GAN = GAN.format("""\
train_1 = optimizer_1.minimize(loss_1, var_list=tf.trainable_variables("critic"))
train_2 = optimizer_2.minimize(loss_2, var_list=tf.trainable_variables("maker"))""")
GAN_AS_ADVISED = GAN.format("""\
first = optimizer_1.compute_gradients(loss_1, var_list=tf.trainable_variables("critic"))
second = optimizer_2.compute_gradients(loss_2, var_list=tf.trainable_variables("maker"))
with tf.control_dependencies([gradient for gradient, _ in first + second]):
    train_1 = optimizer_1.apply_gradients(first)
    train_2 = optimizer_2.apply_gradients(second)""")
REGRESSION = """
import numpy as np
x, y = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
w, b = tf.Variable(0.0), tf.Variable(0.0, use_resource=True)
loss = tf.reduce_mean(tf.square(w * x + b - y))
step = tf.train.get_or_create_global_step()
train = tf.train.AdamOptimizer(0.1).minimize(loss, step)
session = tf.Session()
session.run(tf.global_variables_initializer())
while True:
    session.run([train, loss, step], {x: np.arange(4), y: np.ones(4)})
"""
RNN = """
inputs = tf.random_normal([2, 5, 3])
outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(4), inputs, dtype=tf.float32)
loss = tf.reduce_mean(tf.square(tf.layers.dense(outputs, 1)))
train = tf.train.RMSPropOptimizer(0.1).minimize(loss)
session = tf.Session()
session.run(tf.global_variables_initializer())
session.run([train, loss])
"""


def checked(tmp_path, source, *options):
    result = cli("check", "--tensorflow", write_script(tmp_path, source), "--json", *options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)["races"]


@pytest.mark.parametrize(
    ("source", "lines", "advice"),
    [
        (ODE, {4, 5}, "with tf.control_dependencies([move]):\n        pull = "),
        (RACY_GAN, {11, 12}, "compute_gradients"),
    ],
    ids=["ode", "gan"],
)
def test_a_race_is_reported_at_its_lines_varies_by_seed_and_repeats(tmp_path, source, lines, advice):
    status, (race,) = checked(tmp_path, source)
    assert (status, {access["line"] for access in race["accesses"]}) == (1, lines)
    assert advice in race["fix"]["advice"][0]
    report = json.loads(cli("sweep", "--tensorflow", tmp_path / "script.py", "--seeds", 6, "--json").stdout)
    assert len(report["groups"]) > 1
    assert ({group["status"] for group in report["groups"]}, report["unrepeatable_seeds"]) == ({"exit 0"}, [])
    outputs = {cli("run", "--tensorflow", tmp_path / "script.py", "--seed", 3).stdout for _ in range(3)}
    assert len(outputs - {""}) == len(outputs) == 1


@pytest.mark.parametrize(
    "source", [ODE_AS_ADVISED, GAN_AS_ADVISED, REGRESSION, RNN], ids=["ode", "gan", "regression", "rnn"]
)
def test_clean_scripts(tmp_path, source):
    if source is RNN:
        pytest.importorskip("tf_keras")
    assert checked(tmp_path, source, "--max-runs", 30) == (0, [])


def test_a_race_in_a_loop_is_warned_of_and_a_blocking_op_waits_for_its_producer(tmp_path):
    source = """
    x, y, queue = tf.Variable(0), tf.Variable(0), tf.FIFOQueue(1, tf.int32, shapes=[()])
    loop = tf.while_loop(lambda i, _: i < 3, lambda i, _: (i + 1, tf.assign(y, i)), [0, 0])
    fetches = [tf.assign(x, queue.dequeue()), queue.enqueue(x + 1), loop, tf.assign(y, 9)]
    session = tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=20000))
    session.run(tf.global_variables_initializer())
    print(session.run(fetches)[0])
    """
    result = cli("sweep", "--tensorflow", write_script(tmp_path, source), "--seeds", 6, "--by", "stdout")
    assert result.returncode == 3
    assert "exit 0" in result.stdout
    assert "inside a loop" in result.stdout
