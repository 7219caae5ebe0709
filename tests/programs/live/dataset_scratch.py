"""Parallel calls of a Dataset.map function build their rows in one shared scratch variable.
With --fixed, the map handles one element at a time."""

import sys

import tensorflow as tf

FIXED = "--fixed" in sys.argv

scratch = tf.get_variable("scratch", initializer=tf.zeros([6]), trainable=False, use_resource=True)


def one_hot(index):
    with tf.control_dependencies([scratch.assign(tf.zeros([6]))]):
        mark = tf.scatter_update(scratch, [index], [1.0])
    with tf.control_dependencies([mark]):
        return scratch.read_value()


rows = tf.data.Dataset.range(6).map(one_hot, num_parallel_calls=None if FIXED else 3).batch(3)
iterator = tf.data.make_initializable_iterator(rows)
batch = iterator.get_next()

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(iterator.initializer)
    for _ in range(2):
        print(session.run(batch).astype(int).tolist())
