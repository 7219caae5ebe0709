"""A WGAN critic's weights are clipped in the run call that also trains them.
With --fixed, the clip has a call of its own."""

import sys

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
tf.set_random_seed(0)
rng = np.random.RandomState(0)


def critic(points):
    with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
        hidden = tf.tanh(tf.matmul(points, tf.get_variable("hidden", [2, 3])))
        return tf.matmul(hidden, tf.get_variable("score", [3, 1]))


real = tf.placeholder(tf.float32, [None, 2])
fake = tf.placeholder(tf.float32, [None, 2])
loss = tf.reduce_mean(critic(fake)) - tf.reduce_mean(critic(real))
train = tf.train.RMSPropOptimizer(0.1).minimize(loss)
weights = tf.trainable_variables()
clip = tf.group(*[tf.assign(w, tf.clip_by_value(w, -0.1, 0.1)) for w in weights])

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        feed = {real: rng.randn(8, 2) + 2, fake: rng.randn(8, 2)}
        if FIXED:
            session.run(train, feed)
            session.run(clip)
        else:
            session.run([train, clip], feed)
    print("largest weights:", [float(np.abs(w).max()) for w in session.run(weights)])
