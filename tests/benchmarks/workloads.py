"""The graphs that the benchmark runs. Each is built with `tf`, which is asyncgraph or TensorFlow."""

import numpy as np

WIDTH = 100


def lattice_wiring(ops):
    """The two inputs of each op; values 0 to WIDTH-1 are the graph's own."""
    return [(op, op - op % WIDTH + (op * 7 + 1) % WIDTH) for op in range(ops)]


def lattice(tf, ops, kernel):
    values = [tf.constant(float(index)) for index in range(WIDTH)]
    for left, right in lattice_wiring(ops):
        values.append(getattr(tf, kernel)(values[left], values[right]))
    return values[-WIDTH:]


def bare_lattice(ops, kernel):
    steps = [(getattr(np, kernel), left, right, WIDTH + op) for op, (left, right) in enumerate(lattice_wiring(ops))]
    values = [np.float32(index) for index in range(WIDTH)] + [None] * ops

    def run():
        for function, left, right, out in steps:
            values[out] = function(values[left], values[right])

    return run


def chain(tf, ops):
    value = one = tf.constant(1.0)
    for _ in range(ops):
        value = tf.add(value, one)
    return value


def fan_out(tf, ops):
    source = tf.constant(1.0)
    return tf.group([tf.add(source, source) for _ in range(ops)])


def all_ready(tf, ops):
    return tf.group([tf.constant(1.0) for _ in range(ops)])


def racing_assigns(tf):
    x = tf.Variable(42)
    return [x, tf.assign(x, 13), tf.assign(x, 14)]


def writers(tf, count):
    x = tf.Variable(0)
    return [tf.assign(x, value + 1) for value in range(count)]


def increments(tf, count):
    x = tf.Variable(0)
    return [tf.assign_add(x, 1) for _ in range(count)]


def racing_pairs(tf, count):
    variables = [tf.Variable(0) for _ in range(count)]
    return tf.group([tf.assign(variable, value) for variable in variables for value in (1, 2)])


def lattice_with_race(tf, ops):
    return [lattice(tf, ops, "maximum"), racing_assigns(tf)]


def deep_model(tf, ops, variable_count):
    """Every op reads a variable; each variable's update waits for the last op, and one more read does not."""
    variables = [tf.Variable(1.0) for _ in range(variable_count)]
    value = tf.constant(1.0)
    for op in range(ops - 3 * variable_count):
        value = tf.multiply(value, variables[op % variable_count])
    return [tf.group([tf.assign_sub(variable, value) for variable in variables]), tf.add_n(variables)]


def locked_adds(tf, count):
    x = tf.Variable(0)
    return tf.group([tf.assign_add(x, amount, use_locking=True) for amount in range(count)])


def scatter(tf, rows, use_resource):
    table = tf.Variable(tf.zeros([rows, 16]), use_resource=use_resource)
    return tf.group(tf.scatter_add(table, np.arange(10) * 7, tf.ones([10, 16])))


def fed(tf, *shapes):
    random = np.random.RandomState(0)
    return {tf.placeholder(tf.float32, [None, *shape[1:]]): np.float32(random.rand(*shape)) for shape in shapes}


def weights(tf, *shape):
    return tf.Variable(tf.random_normal(shape, stddev=0.05))


def regression(tf):
    x, y = feeds = fed(tf, (100, 3), (100, 1))
    loss = tf.reduce_mean(tf.square(tf.matmul(x, weights(tf, 3, 1)) + weights(tf, 1) - y))
    return tf.train.GradientDescentOptimizer(0.01).minimize(loss), feeds


def classify(tf, hidden, labels):
    logits = tf.matmul(hidden, weights(tf, int(hidden.shape[1]), 10)) + weights(tf, 10)
    losses = tf.nn.softmax_cross_entropy_with_logits_v2(labels=tf.nn.softmax(labels), logits=logits)
    return tf.train.AdamOptimizer(1e-4).minimize(tf.reduce_mean(losses))


def mlp(tf):
    x, labels = feeds = fed(tf, (128, 784), (128, 10))
    return classify(tf, tf.nn.relu(tf.matmul(x, weights(tf, 784, 256)) + weights(tf, 256)), labels), feeds


def convolutional(tf):
    """Two 3 by 3 layers of 16 and 32 filters, each pooled, on 32 images of 28 by 28."""
    x, labels = feeds = fed(tf, (32, 28, 28, 1), (32, 10))
    for depths in ((1, 16), (16, 32)):
        x = tf.nn.relu(tf.nn.conv2d(x, weights(tf, 3, 3, *depths), [1, 1, 1, 1], "SAME") + weights(tf, depths[1]))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    return classify(tf, tf.reshape(x, [-1, 7 * 7 * 32]), labels), feeds
