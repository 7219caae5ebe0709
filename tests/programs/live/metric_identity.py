"""A streaming mean is wrapped in an identity that waits for its update, but the mean itself does not wait.
With --fixed, the identity wraps the value that the update returns."""

import sys

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
rng = np.random.RandomState(0)

errors = tf.placeholder(tf.float32, [None])
mean, update = tf.metrics.mean(errors, name="error")
with tf.control_dependencies([update]):
    report = tf.identity(update if FIXED else mean)

with tf.Session() as session:
    session.run(tf.local_variables_initializer())
    history = []
    for _ in range(3):
        history.append(float(session.run(report, {errors: rng.rand(4)})))
    print("running mean:", history)
