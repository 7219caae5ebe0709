"""Two tasks share a layer, and both of their optimizers update it in one run call.
With --fixed, each optimizer has a call of its own."""

import sys

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
tf.set_random_seed(0)
rng = np.random.RandomState(0)

x = tf.placeholder(tf.float32, [None, 3])
shared = tf.get_variable("shared", [3, 2])


def task_loss(name, goal):
    with tf.variable_scope(name):
        features = tf.tanh(tf.matmul(x, shared, name="features"))
        return tf.reduce_mean(tf.square(tf.matmul(features, tf.get_variable("head", [2, 1])) - goal))


train_a = tf.train.AdamOptimizer(0.1).minimize(task_loss("a", 1.0))
train_b = tf.train.MomentumOptimizer(0.1, 0.9).minimize(task_loss("b", -1.0))

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        feed = {x: rng.randn(8, 3)}
        if FIXED:
            session.run(train_a, feed)
            session.run(train_b, feed)
        else:
            session.run([train_a, train_b], feed)
    print("shared:", session.run(shared).ravel())
