"""An LSTM under dynamic_rnn, trained by Adam on gradients clipped by their global norm.
The loss is fetched with the train op."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(0)
rng = np.random.RandomState(0)

x = tf.placeholder(tf.float32, [None, 5, 2])
y = tf.placeholder(tf.float32, [None, 1])
_, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(4), x, dtype=tf.float32)
loss = tf.reduce_mean(tf.square(tf.layers.dense(state.h, 1) - y))

weights = tf.trainable_variables()
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 1.0)
train = tf.train.AdamOptimizer(0.05).apply_gradients(zip(gradients, weights))

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        batch = rng.randn(8, 5, 2)
        value, _ = session.run([loss, train], {x: batch, y: batch[:, :, :1].sum(axis=1)})
        print("loss:", value)
