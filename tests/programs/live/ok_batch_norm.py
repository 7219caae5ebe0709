"""Textbook batch norm, with a training placeholder and a train op that waits for UPDATE_OPS."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(0)
rng = np.random.RandomState(0)

x = tf.placeholder(tf.float32, [None, 3])
y = tf.placeholder(tf.float32, [None, 1])
training = tf.placeholder(tf.bool, [])
hidden = tf.layers.dense(x, 4, use_bias=False)
hidden = tf.nn.relu(tf.layers.batch_normalization(hidden, momentum=0.5, training=training))
loss = tf.losses.mean_squared_error(y, tf.layers.dense(hidden, 1))
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        batch = rng.randn(8, 3)
        feed = {x: batch, y: batch.sum(axis=1, keepdims=True)}
        print("training loss:", session.run([train, loss], {training: True, **feed})[1])
    print("inference loss:", session.run(loss, {training: False, **feed}))
