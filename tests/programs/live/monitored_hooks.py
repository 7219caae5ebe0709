"""Of two hooks in a MonitoredTrainingSession, one logs the weights' norm while the step is changing them.
With --fixed, the norm is taken after the step."""

import sys

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
rng = np.random.RandomState(0)


class PrintHook(tf.train.SessionRunHook):
    def __init__(self, tensor):
        self.tensor = tensor

    def before_run(self, context):
        return tf.train.SessionRunArgs(self.tensor)

    def after_run(self, context, values):
        print("norm:", values.results)


w = tf.Variable(tf.ones([3, 1]), name="w")
x = tf.placeholder(tf.float32, [None, 3])
loss = tf.reduce_mean(tf.square(tf.matmul(x, w) - 1.0))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
with tf.control_dependencies([train] if FIXED else []):
    norm = tf.sqrt(tf.reduce_sum(tf.square(w.read_value(), name="squares")))

with tf.train.MonitoredTrainingSession(hooks=[tf.train.NanTensorHook(loss), PrintHook(norm)]) as session:
    for _ in range(3):
        session.run(train, {x: rng.randn(8, 3)})
