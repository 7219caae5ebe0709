"""A target network is blended toward the policy in the run call that trains the policy.
With --fixed, the blend waits for the training step."""

import sys

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
rng = np.random.RandomState(0)
start = rng.randn(3, 1).astype(np.float32)

policy = tf.Variable(start, name="policy")
target = tf.Variable(start, name="target", trainable=False)
states = tf.placeholder(tf.float32, [None, 3])
actions = tf.tanh(tf.matmul(states, policy))
loss = tf.reduce_mean(tf.square(actions - 0.5))
train = tf.train.AdamOptimizer(0.1).minimize(loss)

with tf.control_dependencies([train] if FIXED else []):
    blend = tf.assign(target, 0.9 * target + 0.1 * policy.read_value(), name="blend")

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        session.run([loss, train, blend], {states: rng.randn(8, 3)})
    print("target:", session.run(target).ravel())
