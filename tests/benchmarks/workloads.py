"""The graphs that the benchmark runs. Each is built with `tf`, which is asyncgraph or TensorFlow."""

import numpy as np

WIDTH = 100


def lattice_wiring(ops):
    """(function name, left input, right input) for each op; values 0 to WIDTH-1 are the inputs."""
    return [(("add", "subtract")[op // WIDTH % 2], op, op - op % WIDTH + (op * 7 + 1) % WIDTH) for op in range(ops)]


def lattice(tf, ops):
    values = [tf.constant(float(index)) for index in range(WIDTH)]
    for name, left, right in lattice_wiring(ops):
        values.append(getattr(tf, name)(values[left], values[right]))
    return values[-WIDTH:]


def bare_lattice(ops):
    steps = [(getattr(np, name), left, right, WIDTH + op) for op, (name, left, right) in enumerate(lattice_wiring(ops))]
    values = [np.float32(index) for index in range(WIDTH)] + [None] * ops

    def run():
        for function, left, right, out in steps:
            values[out] = function(values[left], values[right])

    return run


def dask_lattice(ops):
    tasks = {f"v{index}": np.float32(index) for index in range(WIDTH)}
    for op, (name, left, right) in enumerate(lattice_wiring(ops)):
        tasks[f"v{WIDTH + op}"] = (getattr(np, name), f"v{left}", f"v{right}")
    return tasks, list(tasks)[-WIDTH:]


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
    return [lattice(tf, ops), racing_assigns(tf)]


def deep_model(tf, ops, variable_count):
    """Every op reads a variable; each variable's update waits for the last op, and one more read does not."""
    variables = [tf.Variable(1.0) for _ in range(variable_count)]
    value = tf.constant(1.0)
    for op in range(ops - 3 * variable_count):
        value = tf.multiply(value, variables[op % variable_count])
    return [tf.group([tf.assign_sub(variable, value) for variable in variables]), tf.add_n(variables)]
