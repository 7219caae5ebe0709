"""A MonitoredTrainingSession logs the loss with a hook. The loss reads the weights before the step changes them."""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
logged = []


def record(values):
    logged.append(float(values["loss"]))
    return "loss = %f" % values["loss"]


w = tf.Variable(tf.ones([3, 1]), name="w")
b = tf.Variable(0.0, name="b")
x = tf.placeholder(tf.float32, [None, 3])
loss = tf.reduce_mean(tf.square(tf.matmul(x, w) + b - 1.0))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())

hook = tf.train.LoggingTensorHook({"loss": loss}, every_n_iter=1, formatter=record)
with tf.train.MonitoredTrainingSession(hooks=[hook]) as session:
    for _ in range(3):
        session.run(train, {x: rng.randn(8, 3)})
print("logged:", logged)
